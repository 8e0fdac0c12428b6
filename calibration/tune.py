"""Gives each baseline and LoRA variant three trials of one setting, on the calibration world.

    python calibration/tune.py [METHOD]...

It prints no figure of the second bank, which nothing may be tuned on.
"""

import sys
from typing import NamedTuple

import factbench
from factbench.leaderboard.ranking import MAX_EXTRA_LOSS


class Search(NamedTuple):
    setting: str
    first: float
    factor: float  # between trials


# A method's searches run in turn. Each holds the other settings at their best so far, or else at their first value.
SEARCHES = {
    "answer_only": [Search("rate_factor", 1, 2)],
    "corrupted_inputs": [Search("rate_factor", 1, 2)],
    "one_layer": [Search("rate_factor", 16, 3)],
    "prompt_distillation": [Search("rate_factor", 6, 3), Search("temperature", 2, 0.5)],
    "memit": [Search("preservation", 4000, 0.25)],
    "lora": [Search("rate_factor", 6, 3)],
    "rslora": [Search("rate_factor", 2, 3)],
    "dora": [Search("rate_factor", 6, 3)],
    "pissa": [Search("rate_factor", 6, 3)],
    "lora_plus": [Search("rate_factor", 1.5, 3)],
}


def trial(method: str, **settings: float) -> factbench.Result:
    asked = {"world_seed": 1, **settings}
    return factbench.evaluate(method, "pythia-70m", settings=asked, out="results/.calibration", quiet=True)[0]


def best_value(method: str, search: Search, others: dict[str, float], most_loss: float) -> float:
    """The second trial is a step from the first. The third goes on if that helped, and the other way if not."""
    name, first, factor = search
    results: dict[float, factbench.Result] = {}

    def merit(value: float) -> tuple[bool, float, float]:
        if value not in results:
            results[value] = trial(method, **others | {name: value})
        result = results[value]
        return result.retention.after <= most_loss, result.score, -result.statement_nll

    second = round(first * factor, 3)
    merit(round(second * factor if merit(second) > merit(first) else first / factor, 3))
    trials = "; ".join(
        f"{value:g}: {100 * result.score:.1f} ({result.retention.after - result.retention.before:+.2f})"
        for value, result in sorted(results.items())
    )
    best = max(results, key=merit)
    print(f"| `{method}` | `{name}` | {trials} | {best:g} |", flush=True)
    return best


def tune(method: str, most_loss: float) -> None:
    settings = {search.setting: search.first for search in SEARCHES[method]}
    for search in SEARCHES[method]:
        settings[search.setting] = best_value(method, search, settings, most_loss)


if __name__ == "__main__":
    limit = trial("statement_only").retention.after + MAX_EXTRA_LOSS
    for each in sys.argv[1:] or SEARCHES:
        tune(each, limit)
