"""Standings as Markdown."""

import re
from collections.abc import Sequence

from factbench.support.progress import printable

from ..boards import Board
from ..reported import CITATION, PAPER_FORMS, all_reported
from . import cells
from .cells import EMPTY, SEEN


def as_markdown(boards: list[Board]) -> str:
    lines = []
    for whole in boards:
        lines += [f"## {escaped(whole.title)}", ""]
        for model, board in whole.by_model().items():
            header = [
                "rank",
                "method",
                *cells.headline_first(board, ["score", "95%", "unseen_score"], cells.fitness_header(board)),
                *map(escaped, board.figures),
                *board.forms,
                "worst form",
            ]
            header += ["loss change", "rate", "tokens", "trials", "status"]
            body = [
                [
                    cells.rank(row),
                    escaped(row.method),
                    *cells.headline_first(board, cells.scores(row), cells.fitness(row, board)),
                    *cells.figures(row, board.figures),
                    *map(escaped, cells.forms(row, 1)),
                    row.worst_form,
                    *cells.costs(row),
                    ", ".join(cells.statuses(row)),
                ]
                for row in board.entries
            ]
            lines += [f"### {escaped(model)}", "", *pipe_table(header, body), ""]
        notes = [
            *whole.notes,
            *([cells.fitness_meanings(whole)] if whole.fitness else []),
            f"{SEEN}.",
            *(f"{flag}: {meaning}." for flag, meaning in whole.legend.items()),
        ]
        lines += [*(f"- {escaped(note)}" for note in notes), ""]
    if not lines:
        return EMPTY
    body = [
        [each.task, each.model, each.method, *(str(each.percent.get(name, "")) for name in PAPER_FORMS), each.caveat]
        for each in all_reported().values()
    ]
    lines += ["## Reported in the paper", "", f"As reported by {CITATION}: not run here, and never ranked.", ""]
    return "\n".join([*lines, *pipe_table(["task", "model", "method", *PAPER_FORMS, "note"], body)])


def pipe_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]


def escaped(text: str) -> str:
    """An underscore inside a word starts nothing. A dot after www, a colon or an @ could start a bare link."""
    return re.sub(r"(?i)[\\`*\[\]<>&|~!#$:@]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|^[-+]", r"\\\g<0>", printable(text))
