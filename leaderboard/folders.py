"""Reading folders of records. A file that cannot be used is named and skipped, and no method's code runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from factbench.records.consistency import wrong_figures
from factbench.records.fields import CurvePoint
from factbench.records.replies import by_form
from factbench.records.result import Result
from factbench.records.saved_folder import is_saved_folder, is_saved_record, missing_record, record_file
from factbench.records.store import DEFAULT_FOLDER, named, read_result
from factbench.records.verdict import Findings
from factbench.spec.question_sets import EXTRA_FORMS, FORMS, UNSEEN_FORMS
from factbench.support.errors import UserError

from . import method_files
from .reruns import Rerun, read_rerun
from .tallies import Tally, tallies, unit_of

SHIPPED = Path(__file__).resolve().with_name("results")

Note = Callable[[str], None]
Places = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class StoredRun:
    file: Path
    shipped: bool
    record: Result  # without facts and replies, which would take gigabytes for 10,000 runs
    marks: dict[str, str]  # `exact` as a digit for each fact, by form
    subjects: tuple[str, ...]  # of the facts
    tallies: dict[str, Tally]  # by further figure
    findings: Findings
    curve: Sequence[CurvePoint]
    rerun: Rerun | None


def as_paths(places: Places) -> list[Path]:
    return [Path(place) for place in ([places] if isinstance(places, str | Path) else places)]


def record_files(place: Path) -> list[Path]:
    """A file, a saved model's record, or the records in a folder and the folders below it."""
    if place.is_file():
        return [place]
    if saved := record_file(place):
        return [saved]
    if problem := missing_record(place):
        raise UserError(f"{problem}.")
    if not place.is_dir():
        raise UserError(f"There is no folder {place}. Give a folder of results, such as the --out of `factbench eval`.")
    found = ((file.relative_to(place).parts, file) for file in named(place, "**/*"))
    return [
        file
        for steps, file in sorted(found)
        if not any(step == method_files.FOLDER or step.startswith(".") for step in steps)
        and (is_saved_record(file) or not is_saved_folder(file.parent))
    ]


def read_runs(places: Places, note: Note) -> list[StoredRun]:
    """Shipped runs come first. With no places: the shipped results and the user's own."""
    folders = as_paths(places) or [folder for folder in (SHIPPED, DEFAULT_FOLDER) if folder.is_dir()]
    runs = [run for folder in {each.resolve(): each for each in folders}.values() for run in _read(folder, note)]
    return sorted(runs, key=lambda run: not run.shipped)


def make_run(file: Path, result: Result, shipped: bool = False, rerun: Rerun | None = None) -> StoredRun:
    forms = by_form(row for row in result.table if row.set in (FORMS, EXTRA_FORMS, UNSEEN_FORMS))
    marks = {form: "".join("01"[row.exact] for row in rows) for (_, form, _), rows in forms.items()}
    sets = {name: info.model_copy(update={"forbidden": ()}) for name, info in result.question_sets.items()}
    subjects = tuple(unit_of(fact.subject, fact.relation, result.definition) for fact in result.facts)
    emptied = {"facts": [], "table": [], "question_sets": sets, "relations": {}, "unseen_forms": {}}
    record = result.model_copy(update=emptied | {"diagnostics": None})
    curve = result.diagnostics.curve
    return StoredRun(file, shipped, record, marks, subjects, tallies(result), Findings.of(result), curve, rerun)


def _read(place: Path, note: Note) -> Iterator[StoredRun]:
    shipped: dict[Path, bool] = {}
    for file in record_files(place):
        try:
            result = read_result(file)
        except UserError as error:
            note(f"Skipped: {error}")
            continue
        try:
            rerun = read_rerun(file, result)
        except UserError as error:
            note(f"Skipped: {error}")
            rerun = None
        if (folder := file.parent) not in shipped:
            shipped[folder] = folder.resolve().is_relative_to(SHIPPED)
        if not result.facts:
            note(f"Skipped: {file} was asked no questions about its documents, so it has no figure to rank.")
        elif result.has_true_id and not any(wrong_figures(result)):
            yield make_run(file, result, shipped[folder], rerun)
        else:
            note(f"Skipped: {file} does not agree with itself. `factbench verify` on it says how.")
