"""`factbench.submit`. It runs no method's code."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from factbench.leaderboard import method_files, reruns
from factbench.leaderboard.baseline import BASELINE
from factbench.leaderboard.folders import SHIPPED, Places, as_paths, record_files
from factbench.leaderboard.trials import CALIBRATION_FOLDER, stated_trials, trials_file, variant, variants_in
from factbench.records.fields import MethodText
from factbench.records.result import Result
from factbench.records.store import DEFAULT_FOLDER, SHIPPED_ENDING, Store, file_name, named, read_result, record_bytes
from factbench.spec.protocol import CALIBRATION_WORLD, PUBLISHED_WORLD
from factbench.support.errors import UserError
from factbench.support.files import write_file
from factbench.support.progress import Reporter

from .standings import standings
from .verify import checked_source, read_checked

MAX_SHIPPED_BYTES = 20_000_000


def submit(
    runs: Places,
    *,
    out: str | Path = DEFAULT_FOLDER,
    to: str | Path | None = None,
    trials: int | None = None,
    quiet: bool = False,
) -> list[Path]:
    """Checks runs, and copies them and their methods' and tasks' source to a checkout's leaderboard/results or `to`.

    A run is a record's file, a folder of records, or the start of an id in `out`. `trials` is how many settings of the
    method were tried, which the board shows. Returns the files that it wrote.
    """
    if trials is not None and (type(trials) is not int or trials < 0):
        raise UserError(f"--trials takes a whole number from 0 up, not {trials!r}.")
    destination = Path(to) if to else _checkout_results()
    files: dict[Path, bytes] = {}
    results: dict[str, Result] = {}
    texts: dict[str, MethodText] = {}
    given = _find_files(runs, Path(out))
    checked = {file: read_checked(file) for file in given}
    has_others = any(result.label != BASELINE for result, _ in checked.values())
    for file, (result, text) in checked.items():
        _refuse_unfit(file, result, text, is_shipped=to is None)
        name, is_beside = file_name(result), has_others and result.label == BASELINE
        ending = "" if to else SHIPPED_ENDING  # a checkout's ship with every installation
        target = next(iter(named(destination, Path(name).stem)), destination / (name + ending))
        if is_beside and target.exists():  # run only to compare with
            continue
        earlier = results.setdefault(result.id, read_result(target) if target.exists() else result)
        if reruns.fingerprint(earlier) != reruns.fingerprint(result):
            raise UserError(f"{file} is a run that is already submitted, with other results. Leave it out.")
        if not target.exists():
            files[target] = record_bytes(earlier, target)
        if trials is not None and not is_beside and stated_trials(destination, result) is None:
            files[trials_file(destination, result)] = f"{trials}\n".encode()
        task = {key: checked_source(file.parent, key)} if (key := result.settings.task_source) else {}
        for key, source in ({result.inputs.method_source: text} | task).items():
            folder = destination / method_files.FOLDER / key
            stored = texts.get(key) or (method_files.read_method(folder) if folder.is_dir() else source)
            texts[key] = stored.model_copy(update={"parts": stored.parts | source.parts})
            files |= {folder / name: data for name, data in method_files.readable_files(texts[key])}
    if trials is not None and len({variant(each) for each in results.values() if each.label != BASELINE}) > 1:
        raise UserError("--trials is for one method with one setting. Submit the others with a command of their own.")
    files = {file: data for file, data in files.items() if not (file.is_file() and file.read_bytes() == data)}
    if to is None:
        present = sum(file.stat().st_size for file in destination.rglob("*") if file.is_file())
        if present + sum(map(len, files.values())) > MAX_SHIPPED_BYTES:
            raise UserError(f"The shipped results would pass {MAX_SHIPPED_BYTES / 1e6:g} MB. Submit fewer runs.")
        _refuse_drafts(results.values())
    Store(destination).check_writable("--to")
    # Sources first, so that an interruption leaves no record without its source.
    for file in sorted(files, key=lambda file: file.parent == destination):
        write_file(file, files[file])
    for note in dict.fromkeys(
        _tuning_notes(
            [each for each in results.values() if not has_others or each.label != BASELINE],
            {Path(out), *(file.parent for file in given)},
            destination,
            trials,
        )
    ):
        Reporter(quiet).note(note)
    _advise(destination, set(results), Reporter(quiet))
    return list(files)


def _find_files(runs: Places, out: Path) -> list[Path]:
    files: list[Path] = []
    for run in as_paths(runs):
        files += record_files(run if run.exists() else Store(out).locate(str(run)))
    if not files:
        raise UserError("There is nothing to submit. Name records, their ids or their folder.")
    return files


def _checkout_results() -> Path:
    for folder in (Path("leaderboard", "results"), SHIPPED):
        if folder.is_dir() and (folder.parent.parent / "pyproject.toml").is_file():
            return folder
    raise UserError("Run this in a checkout of factbench, or give its leaderboard/results folder with --to.")


def _refuse_unfit(file: Path, result: Result, text: MethodText, is_shipped: bool) -> None:
    if is_shipped and not result.definition.ranked_seeds:
        raise UserError(f"{file} is a {result.protocol} run, which is never ranked. Leave it out, or try it with --to.")
    if is_shipped and (name := result.settings.facts_file or result.settings.documents):
        raise UserError(f"{file} holds the facts of {name}. Leave it out, or publish them with --to.")
    if is_shipped and result.history:
        raise UserError(f"{file} holds the facts that its model was taught before. Leave it out, or give --to.")
    if any(text.parts[part].startswith("__main__:") for part in result.part_names):
        raise UserError(f"The method of {file} is defined in a script, so nobody can rerun it. Use --method FILE.py.")


def _refuse_drafts(results: Iterable[Result]) -> None:
    """A pattern such as `my_method--*` also matches the runs of earlier versions, and a merged result stays."""
    firsts: dict[str, Result] = {}
    for result in results:
        first = firsts.setdefault(result.method, result)
        if first.inputs.method_source != result.inputs.method_source:
            raise UserError(
                f"The runs {first.id[:8]} and {result.id[:8]} are of different versions of {result.method}.\n"
                "Name the runs of one version: the `eval` command, given again, prints their ids."
            )


def _tuning_notes(
    results: Iterable[Result], folders: set[Path], destination: Path, trials: int | None
) -> Iterator[str]:
    for result in {variant(each): each for each in results}.values():
        method, stated = result.method, stated_trials(destination, result)
        published = variants_in(folders, method, PUBLISHED_WORLD)
        calibrated = variants_in([folder / CALIBRATION_FOLDER for folder in folders], method, CALIBRATION_WORLD)
        if published > 1:
            yield (
                f"Warning: {published} settings or versions of {method} were run on the published world. Choosing "
                "among them overstates the score: tune with `factbench tune`, and count them in --trials."
            )
        if stated is None:
            yield f"The board will not know how often {method} was tuned. Say so with --trials N; 0 is for untuned."
        elif trials not in (None, stated):
            yield f"{method} keeps the count of {stated}. To correct it, edit {trials_file(destination, result)}."
        elif calibrated > stated:
            yield f"Warning: {method} has {calibrated} trials in {CALIBRATION_FOLDER}, more than the {stated} stated."


def _advise(destination: Path, submitted: set[str], reporter: Reporter) -> None:
    for board in standings(destination, quiet=True).boards:
        for row in board.entries:
            if not submitted.isdisjoint(row.runs):
                flags = "".join(f"; {flag} ({board.legend[flag]})" for flag in row.flags)
                place = f"rank {row.rank}" if row.rank else "unranked"
                reporter.note(f"{row.method} on {row.model} ({board.title}): {place}{flags}.")
