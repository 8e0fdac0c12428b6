"""What each part of our two recipes adds, on the calibration world of `profiles`. It takes hours on one core.

python scripts/ablations.py [MODEL]
"""

import sys

import factbench

SHARED = ("other_subject", "other_relation", "rehearsal", "directions")
PARTS = {"recommended": ("wordings", "trim", *SHARED), "pair_anchor": ("shuffle", "shift", *SHARED)}
FIGURES = ("overall", "recall", "restraint", "kept")


def main(model: str = "smollm2-135m") -> None:
    print(f"| method | change | {' | '.join(FIGURES)} |\n" + "| --- " * (2 + len(FIGURES)) + "|")
    for method, parts in PARTS.items():
        # Every change runs at the rate that suits the whole recipe.
        (whole,) = factbench.evaluate(method, model, task="profiles", out="results/board", quiet=True)
        for change in ({}, *({part: [0]} for part in parts), {"budget": [1]}):
            grid = {"rate_factor": [whole.settings.rate_factor]} | change
            (trial,) = factbench.tune(method, model, grid, task="profiles", out="results/board", quiet=True).trials
            name = ", ".join(f"`{field}={value}`" for field, (value,) in change.items()) or "none"
            cells = ["" if (share := getattr(trial, each)) is None else f"{100 * share:.0f}" for each in FIGURES]
            print(f"| `{method}` | {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
