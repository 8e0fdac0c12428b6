"""Paired differences between a board's entries, from which the page says whether a lead is significant."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import combinations
from typing import Any

from factbench.spec.figures import OVERALL

from ..boards import Board
from ..comparison import loss_difference, training_notes
from ..entries import Entry
from ..estimates import Estimate
from ..intervals import Interval, Table, difference_interval

_MOST_ENTRIES = 30  # of a model, from the top: pairs grow with the square

Seeds = tuple[int, ...]
Difference = tuple[float, float | None, float | None, bool]  # with its interval, and whether it is significant


def pairs(board: Board, entry_of: Mapping[tuple[str, str, str], Entry]) -> dict[str, list[dict[str, Any]]]:
    """Each model's paired differences, `a` minus `b` on the seeds that count for both, as in the ranks."""
    if not entry_of:
        return {}
    return {
        model: list(_pairs([entry_of[board.key(row)] for row in each.entries[:_MOST_ENTRIES]]))
        for model, each in board.by_model().items()
    }


def _pairs(entries: list[Entry]) -> Iterator[dict[str, Any]]:
    definition = entries[0].record.definition
    estimated = (*definition.fitness_figures, *definition.means, *definition.kept_sets)
    held = [list(filter(entry.has_figure, estimated)) for entry in entries]
    parts = [entry.fitness_figures for entry in entries]

    @cache
    def estimate(at: int, figure: str, seeds: Seeds) -> Estimate:
        return entries[at].estimate(figure, seeds)

    @cache
    def table(at: int, forms: tuple[str, ...], seeds: Seeds) -> Table:
        return entries[at].table(forms, seeds)

    def intervals(a: int, b: int, seeds: Seeds) -> Iterator[tuple[str, Interval]]:
        for name, forms in definition.headlines.items():
            tables = table(a, forms, seeds), table(b, forms, seeds)
            yield name, difference_interval(*tables, same_facts=True, forms=len(forms))
        for name in held[a]:
            if name in held[b] and (name != OVERALL or parts[a] == parts[b]):
                yield name, estimate(a, name, seeds).less(estimate(b, name, seeds), same_units=True)

    for (a, one), (b, other) in combinations(enumerate(entries), 2):
        if seeds := tuple(seed for seed in one.seeds if seed in other.seeds):
            figures = {name: _difference(interval, seeds) for name, interval in intervals(a, b, seeds)}
            if loss := loss_difference(one, other, seeds):
                figures["loss_change"] = loss.difference, loss.low, loss.high, loss.significant
            notes = list(training_notes(one, other, seeds, (one.method, other.method)))
            yield {"a": one.method, "b": other.method, "seeds": len(seeds), "figures": figures, "notes": notes}


def _difference(interval: Interval, seeds: Seeds) -> Difference:
    mean, low, high = map(float, interval)
    return mean, low, high, interval.is_significant(len(seeds))
