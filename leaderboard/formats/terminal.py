"""Standings as tables that fit a terminal."""

import shutil
import textwrap
from collections.abc import Iterator

from rich.cells import cell_len, chop_cells

from factbench.support.progress import printable

from ..boards import Board
from . import cells
from .cells import EMPTY, SEEN

_GAP = "  "
_NARROWEST_NAME, _USUAL_NAME = 12, 20


def as_terminal(boards: list[Board]) -> str:
    width = max(shutil.get_terminal_size().columns, 60)
    lines: list[str] = []

    def say(text: str) -> None:
        lines.extend(_folded(printable(text), width))

    for whole in boards:
        for model, board in whole.by_model().items():
            rows = board.entries
            say(f"{model}: {board.title} ({rows[0].facts} facts)")
            tables = [
                (
                    ["score", "95%", "unseen", "loss", "rate", "tokens", "trials"],
                    [[*cells.scores(row), *cells.costs(row)] for row in rows],
                )
            ]
            if board.fitness:
                tables.append((cells.fitness_header(board), [cells.fitness(row, board, 0) for row in rows]))
            lines.append("")
            for header, body in tables if board.ranked_by == "score" else reversed(tables):
                body = [[cells.rank(row), row.method, *own] for row, own in zip(rows, body, strict=True)]
                lines += [*_columns(["rank", "method", *header], body, 1, width), ""]
            header = ["method", *(name[:5] for name in board.forms), "worst"]
            body = [[row.method, *cells.forms(row, 0), row.worst_form[:5]] for row in rows]
            lines += [*_columns(header, body, 0, width), ""]
            for names in _side_by_side(board.figures, width - _USUAL_NAME):
                body = [[row.method, *cells.figures(row, names)] for row in rows]
                lines += [*_columns(["method", *names], body, 0, width), ""]
            for status in dict.fromkeys(status for row in rows for status in cells.statuses(row)):
                holders = [row.method for row in rows if status in cells.statuses(row)]
                meaning = f" ({board.legend[status]})" if status in board.legend else ""
                say(f"{status}{meaning}: {'all' if len(holders) == len(rows) > 1 else ', '.join(holders)}")
            lines.append("")
        say(" ".join(whole.notes))
        lines.append("")
    if not lines:
        return EMPTY
    forms = dict.fromkeys(name for board in boards for name in board.forms)
    say(f"Percent exact. Forms: {', '.join(forms)}; {SEEN}.")
    for version, board in {board.benchmark: board for board in boards if board.fitness}.items():
        say(f"In version {version}: {cells.fitness_meanings(board)}")
    say("loss: the change on held-out text, in nats. rate: the learning rate, in multiples of the protocol's.")
    say("trials: of tuning, as stated by whoever submitted it.")
    say("Entries that share a rank do not differ significantly. Others may not either: see `factbench compare`.")
    return "\n".join(lines)


def _side_by_side(titles: list[str], width: int) -> list[list[str]]:
    """The titles, which hold no spaces, in groups that fit."""
    return [line.split() for line in textwrap.wrap(_GAP.join(titles), width - len(_GAP), break_long_words=False)]


def _columns(header: list[str], rows: list[list[str]], name_at: int, width: int) -> Iterator[str]:
    """Numbers align right, under a name that is too long for its column. rich's tables are slow on many rows."""
    table = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    gap = _GAP if sum(widths) + len(_GAP) * (len(widths) - 1) <= width else " "
    spare = width - sum(widths) - len(gap) * (len(widths) - 1)
    widths[name_at] = min(widths[name_at], max(widths[name_at] + spare, _NARROWEST_NAME))
    for index, row in enumerate(table):
        name, spare = row[name_at], widths[name_at] - cell_len(row[name_at])
        padded = [" " * (room - cell_len(cell)) + cell for cell, room in zip(row, widths, strict=True)]
        padded[name_at] = name + " " * spare
        if spare < 0:
            yield from _folded(gap.join(padded[: name_at + 1]), width)
            padded[: name_at + 1] = [" " * room for room in widths[: name_at + 1]]
        yield (line := gap.join(padded))
        if index == 0:
            yield "─" * len(line)


def _folded(text: str, width: int) -> list[str]:
    """textwrap counts characters, and some are two cells wide."""
    lines = textwrap.wrap(text, width, subsequent_indent=_GAP, break_on_hyphens=False)
    return [piece for line in lines for piece in chop_cells(line, width)] or [""]
