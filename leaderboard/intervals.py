"""95% intervals over seeds and facts, which are crossed random effects.

With S seeds and F subjects:

    subjects = MS_subjects / (S F)
    seeds = max(MS_seeds - MS_residual, 0) / (S F)
    half-width = sqrt(t(F - 1)² subjects + t(S - 1)² seeds)

Where facts are taught in batches of five subjects or more, both mean squares are taken within batches, since a batch's
place in the order is not chance. Other fixed groups, such as relations, count as chance, which widens an interval.
`restraint`, `kept` and `overall` add a term for untaught subjects and one for the bank's questions, and `overall`
weights its parts by the delta method.

A `Table` holds one value from 0 to 1 for each seed and fact: [..., seeds, facts]. Leading axes are batches.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtri, stdtrit

Table = NDArray[np.float64]

_QUANTILE = 0.975
_TINY = 1e-12


class Interval(NamedTuple):
    mean: Table
    low: Table
    high: Table

    def is_significant(self, seeds: int) -> bool:
        """Whether a difference is significant. With one seed it never is, since the seeds' variance is unknown."""
        return seeds > 1 and bool(self.low > 0 or self.high < 0)


def mean_interval(table: Table) -> Interval:
    return joint_interval(table.mean(-1), [table])


def joint_interval(by_seed: Table, tables: list[Table]) -> Interval:
    """The interval of a share that varies as the sum of the means of `tables`, which have unrelated facts."""
    facts = min(table.shape[-1] for table in tables)
    mean, half = by_seed.mean(-1), _half_width(by_seed, tables)
    # Near 0 or 1 the errors are skewed, so each side takes the wider of the plain bound and the log-odds one.
    inside = mean.clip(_TINY, 1 - _TINY)
    reach = half / (inside * (1 - inside))
    low = np.minimum(mean - half, expit(logit(inside) - reach))
    high = np.maximum(mean + half, expit(logit(inside) + reach))
    # If every value is the same, this share of all facts could still be otherwise (Clopper and Pearson).
    unmet = np.where(half < _TINY, 1 - (1 - _QUANTILE) ** (1 / facts), 0)
    low, high = np.minimum(low, mean * (1 - unmet)), np.maximum(high, mean + (1 - mean) * unmet)
    return Interval(mean, low.clip(0, 1), high.clip(0, 1))


def difference_interval(first: Table, second: Table, *, same_facts: bool, forms: int = 1) -> Interval:
    """`first` minus `second`, paired by seed and, if they are the same, by fact. A value is a mean over `forms`."""
    answers = forms * min(first.shape[-1], second.shape[-1])
    return joint_difference(
        first.mean(-1) - second.mean(-1), [first - second] if same_facts else [first, second], answers
    )


def joint_difference(by_seed: Table, tables: list[Table], answers: int) -> Interval:
    """The interval of a difference between two figures that rest on so many `answers` each."""
    # Agreement on every fact does not prove equality: allow for one more answer that differs.
    half = np.hypot(_half_width(by_seed, tables), ndtri(_QUANTILE) / answers)
    mean = by_seed.mean(-1)
    return Interval(mean, (mean - half).clip(-1, 1), (mean + half).clip(-1, 1))


def seed_margin(values: Table) -> float | None:
    """Half the 95% t interval of the mean of one value for each seed."""
    return float(_t(len(values)) * np.sqrt(_variance_of_mean(values))) if len(values) > 1 else None


def ratio_table(right: NDArray[np.int_], asked: NDArray[np.int_]) -> Table:
    """Values with the mean and variance of the share right, where subjects have unequal numbers of questions."""
    share = right.sum(-1, keepdims=True) / asked.sum(-1, keepdims=True)
    return share + (right - share * asked) / asked.mean(-1, keepdims=True)


def within_strata(table: Table, strata: NDArray[np.int_]) -> Table:
    """Keeps each seed's mean, and only the variance within the groups of facts that the task fixes."""
    facts, levelled = table.shape[-1], np.empty_like(table)
    for stratum, size in zip(*np.unique(strata, return_counts=True), strict=True):
        own = table[..., strata == stratum]
        # Each group's mean costs a degree of freedom, where the whole table's costs one.
        scale = np.sqrt(size / (size - 1) * (facts - 1) / facts)
        levelled[..., strata == stratum] = scale * (own - own.mean(-1, keepdims=True))
    return levelled + table.mean(-1, keepdims=True)


def shared_ranks(entries: int, is_beaten: Callable[[slice, int], bool]) -> list[int]:
    """Ranks entries in falling order. One shares the rank above unless a holder of that is significantly better."""
    ranks, leader = [1], 0
    for place in range(1, entries):
        if is_beaten(slice(leader, place), place):
            leader = place
        ranks.append(leader + 1)
    return ranks


def table_ranks(tables: Table, forms: int) -> list[int]:
    """`shared_ranks` by the means of tables with the same facts: [entries, seeds, facts]."""

    def is_beaten(leaders: slice, at: int) -> bool:
        return bool((difference_interval(tables[leaders], tables[at], same_facts=True, forms=forms).low > 0).any())

    return shared_ranks(len(tables), is_beaten)


def _half_width(by_seed: Table, tables: list[Table]) -> Table:
    """Each source of variance gets the t quantile of its own degrees of freedom. `tables` have unrelated facts."""
    seeds = by_seed.shape[-1]
    if any(table.shape[-1] == 1 for table in tables):
        return np.ones(by_seed.shape[:-1])  # one fact says nothing about others
    squared = sum(_t(table.shape[-1]) ** 2 * _variance_of_mean(table.mean(-2)) for table in tables)
    if seeds > 1:
        # The noise of single answers is in both the facts' means and the seeds' means; count it once.
        between_seeds = _variance_of_mean(by_seed) - sum(map(_noise, tables))
        squared = squared + _t(seeds) ** 2 * np.maximum(between_seeds, 0)
    return np.sqrt(squared)


def _noise(table: Table) -> Table:
    seeds, facts = table.shape[-2:]
    within_fact = table - table.mean(-2, keepdims=True)
    return within_fact.var(-1, ddof=1).sum(-1) / ((seeds - 1) * seeds * facts)


def _variance_of_mean(values: Table) -> Table:
    return values.var(-1, ddof=1) / values.shape[-1]


def _t(count: int) -> float:
    return stdtrit(count - 1, _QUANTILE)
