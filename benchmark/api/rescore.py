"""`factbench.rescore`. It loads no model, runs no method's code and never changes a file that it is given."""

import shutil
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from factbench.leaderboard import method_files, reruns
from factbench.leaderboard.folders import SHIPPED, Places, as_paths, record_files
from factbench.leaderboard.trials import trials_file
from factbench.records.consistency import is_nearly
from factbench.records.marking import rescored
from factbench.records.result import Result
from factbench.records.saved_folder import is_saved_record
from factbench.records.store import beside, compression, file_name, read_as_stored, record_bytes
from factbench.spec.version import VERSION
from factbench.support.errors import UserError
from factbench.support.files import filling, is_in_use, write_file


@dataclass(frozen=True)
class Rescoring:
    """What marking one record again changed."""

    file: Path
    changed_marks: int = 0  # how many replies are marked otherwise
    changes: dict[str, tuple[float | None, float | None]] = field(default_factory=dict)  # figures, before and after
    problem: str | None = None  # why the file was skipped
    is_cut_short: bool = False  # its release stopped each reply at the answer, so the judge may miss what followed


def rescore(paths: Places = (), *, to: str | Path | None = None) -> list[Rescoring]:
    """Marks the stored replies in `paths` again: folders, records or saved models, and by default the shipped results.

    With `to`, a new or empty folder, it writes the rescored records there, with their methods' source.
    """
    places = as_paths(paths) or [SHIPPED]
    files = list({file.resolve(): file for place in places for file in record_files(place)}.values())
    if not files:
        raise UserError(f"There are no result records in {', '.join(map(str, places))}.")
    if to is None:
        return [_rescore(file, None) for file in files]
    if is_in_use(Path(to)):
        raise UserError(f"{to} is in use, and rescoring never overwrites a file. Give --to a new folder.")
    if inside := [place for place in places if Path(to).resolve().is_relative_to(place.resolve())]:
        raise UserError(f"{to} is inside {inside[0]}, which would then hold each run twice. Give --to another place.")
    try:
        with filling(Path(to)) as partial:
            return [_rescore(file, partial) for file in files]
    except OSError as error:
        raise UserError(f"Cannot write to {to}: {error.strerror}.") from error


def _rescore(file: Path, folder: Path | None) -> Rescoring:
    try:
        before = read_as_stored(file)
    except UserError as error:
        return Rescoring(file, problem=str(error))
    if not before.has_true_id:
        return Rescoring(file, problem=f"{file} does not agree with itself. `factbench verify` on it says how.")
    after = rescored(before)
    if folder:
        _write_copy(file, before, after, folder)
    then, now = _figures(before), _figures(after)
    changes = {
        name: (then.get(name), now.get(name)) for name in then | now if not is_nearly(then.get(name), now.get(name))
    }
    return Rescoring(
        file, (Counter(after.table) - Counter(before.table)).total(), changes, is_cut_short=before.benchmark < VERSION
    )


def _figures(result: Result) -> dict[str, float]:
    forms = {name: form.exact for name, form in (result.forms | result.unseen_forms).items()}
    chat = {"chat": result.chat.score} if result.chat else {}
    headlines = {name: getattr(result, name) for name in result.definition.headlines}
    return headlines | result.fitness | forms | result.figures | chat


def _write_copy(file: Path, before: Result, after: Result, folder: Path) -> None:
    """Writes the record, and copies what `verify` and a board read beside it."""
    target = folder / (file_name(after) + compression(file))
    if is_saved_record(file):  # by that name `verify` knows not to look for a source
        target = folder / after.id / file.name
    if target.exists() and reruns.fingerprint(read_as_stored(target)) != reruns.fingerprint(after):
        raise UserError(f"{file} and another file hold run {after.id}, with other results. Rescore one at a time.")
    write_file(target, record_bytes(after, target))
    source = method_files.source_place(file.parent, before.inputs.method_source)
    companions = [source, *source.rglob("*"), trials_file(file.parent, before)]
    for each in (each for each in companions if each.is_file()):
        write_file(folder / each.relative_to(file.parent), each.read_bytes())
    # A note of `verify --rerun` holds only for the figures that it was compared with.
    if beside(file, reruns.SUFFIX).is_file() and reruns.fingerprint(before) == reruns.fingerprint(after):
        shutil.copyfile(beside(file, reruns.SUFFIX), beside(target, reruns.SUFFIX))
