"""A run's answers behind each further figure of a board, counted by unit so that they give intervals."""

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from factbench.records.figures import is_declined, recall_parts
from factbench.records.replies import Reply, counted_by_figure
from factbench.records.result import Result
from factbench.spec.figures import DECLINED, Definition
from factbench.spec.question_sets import FORMS
from factbench.support.grouping import grouped
from factbench.tasks.batches import BY_BATCH
from factbench.tasks.corrections import OLD_ANSWER
from factbench.tasks.forms import STATEMENT

OLD_ANSWER_GONE = f"{OLD_ANSWER.name}_gone"
BATCH_PREFIX = "batch_"


class Tally(NamedTuple):
    """One run's answers to a set, by unit: a taught subject, or a question that is about none."""

    units: Sequence[str]
    right: Sequence[int]
    asked: Sequence[int]

    @property
    def share(self) -> float:
        return sum(self.right) / sum(self.asked)


def tallies(result: Result) -> dict[str, Tally]:
    return {figure: _tally(rows, result.definition) for figure, rows in _rows_by_figure(result)}


def _rows_by_figure(result: Result) -> Iterator[tuple[str, list[Reply]]]:
    by_figure = counted_by_figure(result.table)
    by_figure |= recall_parts(by_figure, result.definition)
    unfitting = (row for name in result.definition.restraint_sets for row in by_figure.get(name, ()))
    if DECLINED in result.figures:
        by_figure[DECLINED] = [row._replace(right=is_declined(row)) for row in unfitting]
    for figure in filter(by_figure.__contains__, result.listed_figures):  # a mean of sets has no rows of its own
        yield figure, by_figure[figure]
    if OLD_ANSWER.name in by_figure:
        # Turned round, since on a board more is always better.
        yield OLD_ANSWER_GONE, [row._replace(right=not row.right) for row in by_figure[OLD_ANSWER.name]]
    if BY_BATCH.name in result.question_sets:
        statements = zip(result.facts, result.rows(FORMS, STATEMENT.name), strict=True)
        for batch, pairs in sorted(grouped(statements, lambda pair: pair[0].batch).items()):
            yield f"{BATCH_PREFIX}{batch}", [row for _, row in pairs]


def unit_of(subject: str, relation: str, definition: Definition) -> str:
    """Many of a user's questions may name one firm, so each is a unit of its own."""
    return sys.intern(subject if definition.has_forms else f"{subject}\n{relation}")


def _is_about_a_fact(row: Reply, definition: Definition) -> bool:
    return bool(row.subject) and bool(definition.has_forms or row.set not in definition.restraint_sets)


def _tally(rows: list[Reply], definition: Definition) -> Tally:
    units = grouped(
        rows,
        lambda row: unit_of(row.subject, row.relation, definition) if _is_about_a_fact(row, definition) else row.prompt,
    )
    return Tally(list(units), [sum(row.right for row in own) for own in units.values()], list(map(len, units.values())))
