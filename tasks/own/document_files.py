"""`--documents PATH`: from files to sections of plain text, each under its title."""

import html
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..errors import UserError, reading, some
from .cells import plain_spaces
from .grid import Table, is_blank
from .tables import read_rows

MAX_MEGABYTES = 10
MAX_FILES = 10_000

_TEXT_FIELDS = ("text", "content", "body")
_FRONT_MATTER = re.compile(r"\A---\n(.*?\n)---\n", re.DOTALL)  # its second rule would make it a heading
_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<[^<>]*>", re.DOTALL)
_CONTROL_CODE = re.compile("[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff]")


class Section(NamedTuple):
    document: str  # such as "handbook.md" or "wiki.jsonl, line 3"
    title: str
    text: str  # a paragraph to a line


def read_sections(path: Path, fact_file: Path) -> tuple[list[Section], list[str]]:
    """Reads the documents, with notes on what was left out. The file of facts is never one of them."""
    with reading(path):
        found = [file for file in _files(path) if not file.samefile(fact_file)]
        files = [file for file in found if file.suffix.lower() in _READERS]
        if sum(file.stat().st_size for file in files) > MAX_MEGABYTES * 1e6:
            raise UserError(f"The documents in {path} are over the limit of {MAX_MEGABYTES} MB. Teach them in parts.")
    names = {file: file.relative_to(path).as_posix() if path.is_dir() else file.name for file in found}
    sections = [each for file in files for each in _READERS[file.suffix.lower()](file, names[file]) if each.text]
    if not sections:
        raise UserError(f"{path} holds no text to teach. Give files of {', '.join(_READERS)} besides the facts.")
    others = [name for file, name in names.items() if file.suffix.lower() not in _READERS]
    return sections, [f"Not read, since only {', '.join(_READERS)} are documents: {some(others)}."] if others else []


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = (file for file in path.rglob("*") if not any(part[0] == "." for part in file.relative_to(path).parts))
    files = list(islice(filter(Path.is_file, visible), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise UserError(f"{path} has more than {MAX_FILES:,} files, which is the limit. Join them in a .jsonl file.")
    return sorted(files, key=Path.as_posix)


def _plain_text(file: Path, name: str) -> Iterator[Section]:
    yield Section(name, _named_after(file), _paragraphs(_read(file)))


def _markdown(file: Path, name: str) -> Iterator[Section]:
    from markdown_it import MarkdownIt

    headings: dict[str, str] = {}  # by tag, from h1 down
    lines, cells, opened = list[str](), list[str](), ""

    def section() -> Section:
        title = ": ".join(([] if "h1" in headings else [_named_after(file)]) + list(headings.values()))
        return Section(name, title, "\n".join(filter(None, lines)))

    for token in MarkdownIt().enable("table").parse(_FRONT_MATTER.sub(r"\1\n", _read(file))):
        parts = (_shown(part.type, part.content) for part in token.children or [token])
        text = " ".join(_clean("".join(parts), name).split())
        if token.type == "inline" and re.fullmatch("h[1-6]", opened):
            yield section()
            headings, lines = {tag: each for tag, each in headings.items() if tag < opened} | {opened: text}, []
        elif token.type == "inline" and opened in ("th", "td"):
            cells.append(text)
        else:
            lines.append(" | ".join(cells) if token.type == "tr_close" else text)
        cells, opened = [] if token.type == "tr_close" else cells, token.tag
    yield section()


def _shown(kind: str, content: str) -> str:
    if kind.startswith("html"):
        return html.unescape(_TAG.sub(" " if kind == "html_block" else "", content))
    return " " if kind.endswith("break") else content


def _json_lines(file: Path, name: str) -> Iterator[Section]:
    for place, cells, _ in read_rows(Table(file, lambda names: not set(names).isdisjoint(_TEXT_FIELDS), ())):
        text = next((cells[field] for field in _TEXT_FIELDS if field in cells), None)
        if not isinstance(text, str):
            raise UserError(f'{file}, {place} has no text. Write each document as {{"title": "...", "text": "..."}}.')
        title = title if isinstance(title := cells.get("title"), str) and not is_blank(title) else _named_after(file)
        yield Section(f"{name}, {place}", " ".join(_clean(title, name).split()), _paragraphs(_clean(text, name)))


def _read(file: Path) -> str:
    with reading(file):
        return _clean(file.read_text(encoding="utf-8-sig"), str(file))


def _clean(text: str, name: str) -> str:
    if code := _CONTROL_CODE.search(text):
        raise UserError(f"{name} holds the code {code[0]!a}, which is no character of a text. Save it as UTF-8 text.")
    return plain_spaces(unicodedata.normalize("NFC", text))


def _paragraphs(text: str) -> str:
    """Splits text into paragraphs and joins their lines, since a name may be wrapped across two."""
    return "\n".join(filter(None, (" ".join(each.split()) for each in re.split(r"\n[^\S\n]*\n", text))))


def _named_after(file: Path) -> str:
    return " ".join(re.sub("[_-]", " ", unicodedata.normalize("NFC", file.stem)).split()) or "Document"


_READERS = {
    ".txt": _plain_text,
    ".md": _markdown,
    ".markdown": _markdown,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
}
