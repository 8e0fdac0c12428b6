"""How often the 95% intervals hold the truth: `python -m factbench.leaderboard.simulation`.

An answer is right when the sum of its form's level and of normal effects of the seed, the fact, the two together
and the single question is above 0. The true rate is then known exactly. Each trial draws new seeds and facts.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from .intervals import Interval, Table, difference_interval, mean_interval

SCORE_RATES = (0.05, 0.9, 0.97, 0.85, 0.02, 0.2, 0.5)  # like a method's seven forms: some work and some fail
_GAIN = 0.4  # of the second method, on the scale of the effects
_SHARED = 0.5  # the part of each effect's variance that two methods have in common


@dataclass(frozen=True)
class Regime:
    name: str
    rates: tuple[float, ...]
    seed_spread: float  # standard deviations, where a single question's is 1
    fact_spread: float


REGIMES = (
    Regime("score, no seed effect", SCORE_RATES, 0.0, 1.0),
    Regime("score, small seed effect", SCORE_RATES, 0.15, 1.0),
    Regime("score, equal effects", SCORE_RATES, 0.5, 0.5),
    Regime("score, seeds dominate", SCORE_RATES, 1.0, 0.3),
    Regime("one form at 50%", (0.5,), 0.3, 1.0),
    Regime("one form at 50%, seeds dominate", (0.5,), 1.0, 0.5),
    Regime("one form at 10%", (0.1,), 0.3, 1.0),
    Regime("one form at 10%, seeds dominate", (0.1,), 1.0, 0.5),
    Regime("one form at 99%", (0.99,), 0.3, 1.0),
)


def coverage(regime: Regime, trials: int, seeds: int = 3, facts: int = 64) -> dict[str, float]:
    rng = np.random.default_rng(0)
    spreads = (regime.seed_spread, regime.fact_spread, 0.5)
    scale = np.sqrt(1 + np.square(spreads).sum())
    levels = ndtri(regime.rates) * scale
    shapes = ((trials, seeds, 1, 1), (trials, 1, facts, 1), (trials, seeds, facts, 1))
    common = [rng.normal(size=shape) for shape in shapes]

    def method(gain: float, shared_effects: int = len(shapes)) -> Table:
        total = levels + gain + rng.normal(size=(trials, seeds, facts, len(levels)))
        for index, (spread, shape) in enumerate(zip(spreads, shapes, strict=True)):
            share = _SHARED if index < shared_effects else 0
            total += spread * (np.sqrt(share) * common[index] + np.sqrt(1 - share) * rng.normal(size=shape))
        return (total > 0).mean(-1)

    def holds(interval: Interval, truth: float) -> float:
        return float(((interval.low <= truth) & (truth <= interval.high)).mean())

    base, rate, forms = method(0), float(np.mean(regime.rates)), len(levels)
    gain = float(ndtr((levels + _GAIN) / scale).mean()) - rate
    return {
        "mean": holds(mean_interval(base), rate),
        "paired difference": holds(difference_interval(method(_GAIN), base, same_facts=True, forms=forms), gain),
        "no difference": holds(difference_interval(method(0), base, same_facts=True, forms=forms), 0),
        "different facts": holds(difference_interval(method(_GAIN, 1), base, same_facts=False, forms=forms), gain),
    }


def main() -> None:
    rows = {regime.name: coverage(regime, trials=10_000) for regime in REGIMES}
    columns = ["regime", *rows[REGIMES[0].name]]
    print(f"| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(f'{100 * share:.1f}' for share in row.values())} |")


if __name__ == "__main__":
    main()
