"""`factbench.verify`. It runs no method's code, unless `rerun` asks for it."""

import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from factbench.leaderboard import method_files, reruns
from factbench.leaderboard.commands import Paths
from factbench.leaderboard.folders import SHIPPED, Places, as_paths, make_run, record_files
from factbench.plugins.source_code import source_hash
from factbench.records.consistency import record_problems
from factbench.records.fields import MethodText
from factbench.records.result import Result
from factbench.records.saved_folder import is_saved_record
from factbench.records.store import read_as_stored
from factbench.support.errors import UserError
from factbench.support.progress import Reporter


@dataclass(frozen=True)
class Verification:
    """One record's file, and what is wrong with it, if anything."""

    file: Path
    problems: tuple[str, ...] = ()
    reproduced: bool = False  # by this call


def verify(
    folders: Places = (),
    *,
    rerun: bool = False,
    model: str | Path | None = None,
    filler: str | Path | None = None,
    task: str | Path | None = None,
    facts: str | Path | None = None,
    documents: str | Path | None = None,
    questions: str | Path | None = None,
    device: str | None = None,
    quiet: bool = False,
) -> list[Verification]:
    """Checks the records in `folders` (or single files; by default, the shipped results), offline.

    `rerun` also runs each sound entry's code to train it again, and notes the outcome beside its records.
    A record names folders and files without their paths: the arguments from `model` on say where they are.
    """
    problems: dict[Path, list[str]] = {}
    sound = []
    firsts: dict[tuple[Path, str], tuple[Path, str]] = {}
    for file in dict.fromkeys(file for place in as_paths(folders) or [SHIPPED] for file in record_files(place)):
        try:
            result = _read_saved(file) if is_saved_record(file) and not rerun else read_checked(file)[0]
            contents = reruns.fingerprint(result)
            twin, twin_contents = firsts.setdefault((file.parent, result.id), (file, contents))
            if contents != twin_contents:
                raise UserError(f"{file} is the same run as {twin}, with other results.")
            if not rerun:  # which replaces the note
                reruns.read_rerun(file, result)
        except UserError as error:
            problems[file] = str(error).split("\n")
        else:
            problems[file] = []
            sound.append(make_run(file, result))
    if folders and not problems:
        raise UserError(f"There are no result records in {', '.join(map(str, as_paths(folders)))}.")
    reproduced = set()
    if rerun:
        from .rerun import rerun_entries

        paths = Paths(model, filler, task, facts, questions, documents=documents)
        for file, problem in rerun_entries(sound, paths, device, Reporter(quiet), quiet):
            if problem:
                problems[file].append(f"{file}: {problem}")
            else:
                reproduced.add(file)
    return [Verification(file, tuple(found), file in reproduced) for file, found in problems.items()]


def read_checked(file: Path) -> tuple[Result, MethodText]:
    result = read_as_stored(file)
    problems = list(record_problems(result))
    try:
        text = _read_source(file.parent, result)
    except UserError as error:
        problems.append(str(error).removesuffix("."))
    else:
        problems += _contradictions(result, {text.parts[part].partition(":")[0] for part in result.part_names})
    _refuse(file, problems)
    return result, text


def _read_saved(file: Path) -> Result:
    """Checks a saved model's record, which has no method's source beside it."""
    _refuse(file, list(record_problems(result := read_as_stored(file))))
    return result


def _refuse(file: Path, problems: list[str]) -> None:
    if problems:
        raise UserError("\n".join(f"{file}: {problem}." for problem in problems))


def _contradictions(result: Result, modules: set[str]) -> Iterator[str]:
    """Where a record contradicts what is known about the shipped methods."""
    if modules & method_files.REFERENCES and not result.reference:
        yield f"{result.method} is a reference row, but `reference` is false"
    if modules & method_files.ALWAYS_OPEN and result.track != "open":
        yield f"{result.method} is on the track open, not {result.track}"


def _read_source(folder: Path, result: Result) -> MethodText:
    text = checked_source(folder, result.inputs.method_source)
    place = method_files.source_place(folder, result.inputs.method_source)
    if result.revisions != text.revisions_by_name:
        raise UserError(f"its revisions are not those in {place}")
    if any(
        text.parts.get(part, "").partition(":")[0] not in text.modules | text.revisions for part in result.part_names
    ):
        raise UserError(f"{place} does not say where each part is; `factbench eval --force` writes it anew")
    if result.settings.task_source:
        checked_source(folder, result.settings.task_source)
    return text


def checked_source(folder: Path, stated_hash: str) -> MethodText:
    """A method's or a task's stored source, if it has that hash."""
    place = method_files.source_place(folder, stated_hash)
    text = method_files.read_method(place)
    try:
        is_same = source_hash(text.modules, text.revisions, text.data) == stated_hash
    except (SyntaxError, ValueError, RecursionError, tokenize.TokenError):
        is_same = False
    if not is_same:
        raise UserError(f"{place} is not the source that ran")
    # Python would import a stray file in place of a library, though it is not in the hash.
    known = {place / name for name, _ in method_files.readable_files(text)}
    for file in place.rglob("*"):
        if file.is_file() and file not in known and file.parent.name != "__pycache__":
            raise UserError(f"{file} is not part of the source that ran")
    return text
