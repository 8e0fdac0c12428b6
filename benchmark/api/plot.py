"""`factbench.plot`."""

from collections.abc import Sequence
from pathlib import Path

from factbench.leaderboard.boards import Board
from factbench.leaderboard.folders import Places
from factbench.records.store import DEFAULT_FOLDER
from factbench.support.errors import UserError, unknown
from factbench.support.files import write_file
from factbench.support.progress import Reporter

from .standings import standings

_FORMATS = ("pdf", "svg", "png")
_MOST_ENTRIES = 120
# Each kind, and what to say when no entry has what it draws.
_KINDS = {
    "forms": "There are no results to plot. Run `factbench eval`, or name their folder.",
    "restraint": "None of these results has a restraint.",
    "curves": "None of these results has a learning curve. Run `factbench eval` with --set curve_every=10.",
}


def plot(
    kind: str,
    folders: Places = (),
    *,
    to: str | Path,
    task: str | None = None,
    protocol: str | None = None,
    model: str | None = None,
    methods: str | Sequence[str] = (),
    benchmark: int | None = None,
    track: str | None = None,
    quiet: bool = False,
) -> Path:
    """Draws `forms`, `restraint` or `curves` for one board, in the format that `to` ends in: pdf, svg or png.

    The folders and the keywords are those of `standings`. If they leave several boards, the first is drawn.
    """
    file, reporter = Path(to), Reporter(quiet)
    if kind not in _KINDS:
        raise unknown("plot", kind, _KINDS)
    format = picture_format(file)
    if kind == "curves" and not folders and DEFAULT_FOLDER.is_dir():
        folders = DEFAULT_FOLDER  # a shipped run, which has no curve, would stand in for the user's run of it
    found = standings(
        folders, task=task, protocol=protocol, model=model, methods=methods, benchmark=benchmark, quiet=quiet
    )
    if not found.boards:
        raise UserError(_KINDS["forms"])
    if track not in (None, *(tracks := sorted({board.track for board in found.boards}))):
        raise UserError(f"None of these results is on the track {track!r}. Choose from: {', '.join(tracks)}.")
    from factbench.leaderboard.plots import drawable, picture

    on_track = [board for board in found.boards if track in (None, board.track)]
    if not (boards := [each for board in on_track if (each := drawable(kind, board, found.entries)).entries]):
        raise UserError(_KINDS[kind])
    if len(boards[0].entries) > _MOST_ENTRIES:
        raise UserError(f"A figure holds {_MOST_ENTRIES} entries at most. Choose some with --model or --method.")
    write_file(file, picture(kind, boards[0], found.entries, format, reporter.note))
    reporter.note(_what_was_drawn(file, boards))
    return file


def picture_format(file: Path) -> str:
    if (format := file.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise UserError(f"Cannot tell a format from {file}. End --to in .pdf, .svg or .png.")
    return format


def _what_was_drawn(file: Path, boards: list[Board]) -> str:
    others = f" --task, --protocol, --benchmark and --track choose among {len(boards)} boards." * (len(boards) > 1)
    return f"Wrote {file}: {boards[0].title}.{others}"
