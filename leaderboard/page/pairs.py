"""Paired differences in the figure that ranks a board, from which the page says whether a lead is significant."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import combinations
from typing import Any

from factbench.spec.figures import OVERALL

from ..boards import Board
from ..entries import Entry
from ..estimates import Estimate
from ..intervals import Interval, difference_interval

_MOST_ENTRIES = 30  # of a model, from the top: pairs grow with the square


def pairs(board: Board, entry_of: Mapping[tuple[str, str, str], Entry]) -> dict[str, list[dict[str, Any]]]:
    """Each model's paired differences, `a` minus `b` on the seeds that count for both, as in the ranks."""
    if not entry_of:
        return {}
    return {
        model: list(_pairs([entry_of[board.key(row)] for row in each.entries[:_MOST_ENTRIES]], board.ranked_by))
        for model, each in board.by_model().items()
    }


def _pairs(entries: list[Entry], figure: str) -> Iterator[dict[str, Any]]:
    @cache
    def overall(at: int, seeds: tuple[int, ...]) -> Estimate:
        return entries[at].estimate(OVERALL, seeds)

    def difference(a: int, b: int, seeds: tuple[int, ...]) -> Interval:
        if figure == OVERALL:
            return overall(a, seeds).less(overall(b, seeds), same_units=True)
        forms = entries[a].record.definition.headlines[figure]
        tables = (entries[at].table(forms, seeds) for at in (a, b))
        return difference_interval(*tables, same_facts=True, forms=len(forms))

    parts = [entry.fitness_figures for entry in entries]
    for (a, one), (b, other) in combinations(enumerate(entries), 2):
        is_same_figure = figure != OVERALL or (OVERALL in parts[a] and parts[a] == parts[b])
        if is_same_figure and (seeds := tuple(seed for seed in one.seeds if seed in other.seeds)):
            interval = difference(a, b, seeds)
            mean, low, high = map(float, interval)
            yield {
                "a": one.method,
                "b": other.method,
                "seeds": len(seeds),
                "difference": mean,
                "low": low,
                "high": high,
                "significant": interval.is_significant(len(seeds)),
            }
