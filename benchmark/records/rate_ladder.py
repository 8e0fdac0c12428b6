"""The ladder of rates: which rung to try next, and which of those tried is best. docs/protocols.md describes it."""

from collections.abc import Sequence

from factbench.spec.figures import LEAST_LEARNED

from .fields import Rung
from .verdict import MOST_LOSS_RISE

MOST_RUNGS = 6
NEAR_TIE = 0.02  # of `overall`. A short trial shows less forgetting than a run, so the lower rate wins such a tie.


def best_rung(rungs: Sequence[Rung]) -> Rung:
    finite = [rung for rung in rungs if rung.loss_change is not None] or list(rungs)
    if not (learned := [rung for rung in finite if rung.learned >= LEAST_LEARNED]):
        return max(finite, key=lambda rung: (rung.overall, -rung.rate_factor))
    # Without `kept`, only the loss shows the damage.
    unharmed = [rung for rung in learned if rung.kept is not None or (rung.loss_change or 0) <= MOST_LOSS_RISE]
    if not unharmed:
        return min(learned, key=lambda rung: rung.rate_factor)
    top = max(rung.overall for rung in unharmed)
    return min((rung for rung in unharmed if rung.overall >= top - NEAR_TIE), key=lambda rung: rung.rate_factor)


def next_factor(rungs: Sequence[Rung], start: float) -> float | None:
    """The `rate_factor` to try next, or None once both neighbours of the best are known."""
    if not rungs or len(rungs) >= MOST_RUNGS:
        return None if rungs else start
    tried = {rung.rate_factor for rung in rungs}
    if any(rung.learned >= LEAST_LEARNED for rung in rungs):
        best = best_rung(rungs).rate_factor
        wanted = [best / 2, best * 2]
    else:  # climb towards learning, upwards unless that diverges
        most = max(rungs, key=lambda rung: (rung.loss_change is not None, rung.learned, rung.rate_factor))
        if most.loss_change is None:
            return min(tried) / 2
        wanted = [most.rate_factor * 2, most.rate_factor / 2]
    return next((factor for factor in wanted if factor not in tried), None)
