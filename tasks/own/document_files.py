"""`--documents PATH`: from files to sections of plain text, each under its title."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn

from ..errors import UserError, reading, some
from .grid import Table, is_blank
from .sections import Section, clean, one_line, paragraphs
from .tables import read_rows

MAX_MEGABYTES = 10
MAX_FILES = 10_000

_TEXT_FIELDS = ("text", "content", "body")
_FOLDERS_OWN_PAGE = ("index", "readme")

Remarks = defaultdict[str, list[str]]  # each with what it is about


class _Source(NamedTuple):
    file: Path
    name: str  # from the folder that was given
    title: str  # for a document that has none of its own
    remarks: Remarks


def read_sections(path: Path, fact_file: Path | None) -> tuple[list[Section], list[str]]:
    """Reads the documents, with notes on what was left out. The file of facts is never one of them."""
    remarks: Remarks = defaultdict(list)
    with reading(path):
        found = [file for file in _files(path, remarks) if not (fact_file and file.samefile(fact_file))]
        files = [file for file in found if file.suffix.lower() in _READERS]
        if sum(file.stat().st_size for file in files) > MAX_MEGABYTES * 1e6:
            raise UserError(f"The documents in {path} are over the limit of {MAX_MEGABYTES} MB. Teach them in parts.")
    names = {file: file.relative_to(path).as_posix() if path.is_dir() else file.name for file in found}
    if others := [name for file, name in names.items() if file.suffix.lower() not in _READERS]:
        remarks[f"Not read, since only {', '.join(_READERS)} are documents"] += others
    sources = [_Source(file, names[file], title, remarks) for file, title in _titles(files).items()]
    sections = [each for source in sources for each in _READERS[source.file.suffix.lower()](source) if each.text]
    if not sections:
        raise UserError(f"{path} holds no text to teach. Give files of {', '.join(_READERS)} besides the facts.")
    return sections, [f"{remark}: {some(list(dict.fromkeys(about)), 20)}." for remark, about in remarks.items()]


def _files(path: Path, remarks: Remarks) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = list(islice(_visible_files(path, remarks), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise UserError(f"{path} has more than {MAX_FILES:,} files, which is the limit. Join them in a .jsonl file.")
    return sorted(files, key=Path.as_posix)


def _visible_files(top: Path, remarks: Remarks) -> Iterator[Path]:
    """Follows links, but to no folder that was read already or lies above the top."""

    def refuse(error: OSError) -> NoReturn:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error

    seen = set(top.resolve().parents)
    for folder, folders, files in os.walk(top, onerror=refuse, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            remarks["Not read, since a link leads back or to what is read already"].append(folder)
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != ".")
        for file in (Path(folder, name) for name in sorted(files) if name[0] != "."):
            if file.is_file():
                yield file
            else:
                remarks["Not read, since it leads to no file"].append(str(file))


def _titles(files: list[Path]) -> dict[Path, str]:
    """A file's name. Its folder's comes first if other folders have that name too, and replaces "index"."""
    folders = defaultdict[str, set[Path]](set)
    for file in files:
        folders[file.stem].add(file.parent)

    def title(file: Path) -> str:
        own, folder = _words(file.stem), _words(file.parent.name.strip(".") or file.parent.resolve().name)
        if own.lower() in _FOLDERS_OWN_PAGE:
            return folder
        return f"{folder}: {own}" if len(folders[file.stem]) > 1 else own

    return {file: title(file) for file in files}


def _words(name: str) -> str:
    return " ".join(re.sub("[_-]", " ", unicodedata.normalize("NFC", name)).split()) or "Document"


def _plain_text(source: _Source) -> Iterator[Section]:
    yield Section(source.name, source.title, paragraphs(_read(source.file)))


def _markdown(source: _Source) -> Iterator[Section]:
    from .markdown import split_front_matter, to_html
    from .outline import outline

    fields, text = split_front_matter(_read(source.file), str(source.file))
    key = next((key for key in fields if key.lower() == "title" and isinstance(fields[key], str)), None)
    if others := [other for other in fields if other != key]:
        source.remarks["Of front matter only the title is taught, and not"] += others
    return outline(to_html(text), source.name, one_line(fields[key], source.name) if key else "", source.title)


def _json_lines(source: _Source) -> Iterator[Section]:
    file, name = source.file, source.name
    for place, cells, _ in read_rows(Table(file, lambda names: not set(names).isdisjoint(_TEXT_FIELDS), set)):
        text = next((cells[field] for field in _TEXT_FIELDS if field in cells), None)
        if not isinstance(text, str):
            raise UserError(f'{file}, {place} has no text. Write each document as {{"title": "...", "text": "..."}}.')
        title = title if isinstance(title := cells.get("title"), str) and not is_blank(title) else source.title
        yield Section(f"{name}, {place}", one_line(title, name), paragraphs(clean(text, name)))


def _read(file: Path) -> str:
    with reading(file):
        return clean(file.read_text(encoding="utf-8-sig"), str(file))


_READERS = {
    ".txt": _plain_text,
    ".md": _markdown,
    ".markdown": _markdown,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
}
