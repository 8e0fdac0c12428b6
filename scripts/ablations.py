"""What each part of `pair_anchor` adds, on the calibration world of `profiles`. It takes about an hour on one core.

python scripts/ablations.py [FOLDER]
"""

import sys
from pathlib import Path

import factbench

SEEDS = (0, 1)
PARTS = ("other_relation", "other_subject", "shift", "shuffle", "rehearsal")
RATE = {"rate_factor": [2.0]}
VARIANTS: dict[str, tuple[str | Path, dict[str, list[float]]]] = {
    "none": ("pair_anchor", RATE),
    **{f"`{part}=0`": ("pair_anchor", RATE | {part: [0]}) for part in PARTS},
    "`noise=0.4`": ("pair_anchor", RATE | {"noise": [0.4]}),
}


def main(out: str = "results/board") -> None:
    print("| change | `overall` on each seed | `recall` | `restraint` | loss change |\n" + "| --- " * 5 + "|")
    for name, (method, grid) in VARIANTS.items():
        *each, mean = (
            factbench.tune(method, "pythia-70m", grid, task="profiles", seeds=seeds, out=out, quiet=True).trials[0]
            for seeds in (*([seed] for seed in SEEDS), SEEDS)
        )
        overall = ", ".join(_percent(trial.overall) for trial in each)
        print(
            f"| {name} | {overall} | {_percent(mean.recall)} | {_percent(mean.restraint)} | {mean.loss_change:+.2f} |"
        )


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.0f}"


if __name__ == "__main__":
    main(*sys.argv[1:])
