"""A run's answers behind each further figure of a board, counted by unit so that they give intervals."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from factbench.records.derived import rounds_by_figure
from factbench.records.result import Result
from factbench.support.grouping import grouped
from factbench.tasks.batches import BY_BATCH
from factbench.tasks.corrections import OLD_ANSWER
from factbench.tasks.forms import STATEMENT

OLD_ANSWER_GONE = f"{OLD_ANSWER.name}_gone"
BATCH_PREFIX = "batch_"

Rows = Iterable[dict[str, Any]]


class Tally(NamedTuple):
    """One run's answers to a set, by unit: a taught subject, or a question that is about none."""

    units: Sequence[str]
    right: Sequence[int]
    asked: Sequence[int]

    @property
    def share(self) -> float:
        return sum(self.right) / sum(self.asked)


def tallies(result: Result) -> dict[str, Tally]:
    return {figure: _tally(rows) for figure, rows in _rows_by_figure(result)}


def _rows_by_figure(result: Result) -> Iterator[tuple[str, Rows]]:
    rounds = rounds_by_figure(result.facts, result.question_sets)
    for figure in filter(rounds.__contains__, result.listed_figures):  # `strict_restraint` is a mean of two
        yield figure, (row for each in rounds[figure] for row in each.rows())
    if OLD_ANSWER.name in rounds:
        # Turned round, since on a board more is always better.
        rows = (row for each in rounds[OLD_ANSWER.name] for row in each.rows())
        yield OLD_ANSWER_GONE, (row | {"exact": not row["exact"]} for row in rows)
    if BY_BATCH.name in result.question_sets:
        marked = zip(result.facts, result.answers.forms[STATEMENT.name].exact, strict=True)
        for batch, pairs in sorted(grouped(marked, lambda pair: pair[0].batch).items()):
            yield f"{BATCH_PREFIX}{batch}", [{"subject": fact.subject, "exact": mark == "1"} for fact, mark in pairs]


def _tally(rows: Rows) -> Tally:
    units = grouped(rows, lambda row: sys.intern(row["subject"] or row.get("prompt", "")))
    right = [sum(row["exact"] for row in own) for own in units.values()]
    return Tally(list(units), right, list(map(len, units.values())))
