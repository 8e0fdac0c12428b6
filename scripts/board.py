"""Runs and submits the entries of the published board that are not shipped yet, most wanted first.

    python scripts/board.py [TASK or MODEL ...]

Run it in the root of a checkout. It goes on where it stopped, and two can run side by side on different entries.
"""

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import factbench

SHIPPED, TRIALS, WORK = Path("leaderboard/results"), Path("scripts/trials"), Path("results/board")
SEEDS = range(5)
TUNING_MODEL = "pythia-70m"

# Tuned on `profiles` when first needed. On the other tasks they keep their defaults.
RATES_TO_TRY = {
    # `rate` alone is a tuned `statement_only`, which itself stays as it is since forgetting is judged by it.
    "rate": (0.25, 0.5, 1, 2, 4),
    "residual_shift+rate": (0.25, 0.5, 1, 2, 4),
    "five_form+rate": (0.25, 0.5, 1, 2, 4),
    "form_mixing+rate": (0.25, 0.5, 1, 2, 4),
    "paraphrase_mixing+rate": (0.25, 0.5, 1, 2, 4),
    "random_shift+rate": (0.25, 0.5, 1, 2, 4),
    "corrupted_inputs": (0.25, 0.5, 1, 2, 4),
    "lora": (1, 2, 4, 8, 16),
    "dora": (1, 2, 4, 8, 16),
    "pissa": (1, 2, 4, 8, 16),
    "rslora": (0.25, 0.5, 1, 2, 4),
    "lora_plus": (0.125, 0.25, 0.5, 1, 2),
}
# What earlier trials chose for the tasks that `overall` ranks, where that is not the default.
CHOSEN = {"kl_replay": {"rate_factor": 2}, "kl_replay+replay": {"rate_factor": 2}}
EARLIER_TRIALS = {"pair_anchor": 13, "subject_anchor": 17, "subject_only": 17}
EARLIER_TRIALS |= {"kl_replay": 5, "crisp_edit": 5, "alpha_edit": 5}
EARLIER_TRIALS |= dict.fromkeys(["lora", "rslora", "dora", "pissa", "lora_plus", "corrupted_inputs"], 3)
ABLATED_TRIALS = EARLIER_TRIALS["pair_anchor"] + 8  # with those of scripts/ablations.py
# Further rows of a method, named after a colon, with their settings and trials.
VARIANTS = {
    "pair_anchor:noiseless": ({"noise": 0}, ABLATED_TRIALS),
    "pair_anchor:gentle": ({"noise": 0, "rate_factor": 0.5}, ABLATED_TRIALS + 2),  # two more on Pythia-410m
}

BEST_RIVAL = "kl_replay"
LEADING = f"statement_only pair_anchor {BEST_RIVAL}"
ENTRIES = [
    ("pythia-70m", "profiles", f"{LEADING} subject_only subject_anchor crisp_edit alpha_edit"),
    ("pythia-70m", "profiles", " ".join(["pair_anchor:noiseless", *RATES_TO_TRY])),
    ("pythia-70m", "capitals", "statement_only five_form residual_shift pair_anchor subject_only subject_anchor"),
    ("pythia-70m", "capitals", "random_shift form_mixing paraphrase_mixing lora corrupted_inputs kl_replay"),
    ("pythia-70m", "capitals", "pair_anchor:noiseless rslora dora pissa lora_plus crisp_edit alpha_edit"),
    ("pythia-410m", "capitals", "statement_only five_form residual_shift pair_anchor"),
    ("smollm2-135m", "profiles", f"{LEADING} five_form+rate residual_shift+rate subject_anchor"),
    ("pythia-410m", "profiles", f"{LEADING} pair_anchor:gentle"),
    ("pythia-70m", "documents", f"{LEADING} residual_shift+rate"),
    ("pythia-70m", "batches", f"{LEADING} replay pair_anchor+replay {BEST_RIVAL}+replay"),
    ("smollm2-135m", "corrections", LEADING),
    ("qwen2.5-0.5b", "profiles", f"{LEADING} five_form+rate residual_shift+rate subject_anchor"),
]


def tuned(method: str, task: str) -> tuple[dict[str, Any], int]:
    """The method's settings for the task, and the number of trials behind them."""
    earlier = EARLIER_TRIALS.get(method.removesuffix("+replay"), 0)
    if task == "capitals":
        return {}, earlier
    if method not in RATES_TO_TRY:
        return CHOSEN.get(method, {}), earlier
    # Trials are kept with the code, since on another CPU they could choose another rate than the shipped runs have.
    kept = TRIALS / f"{method}.json"
    if not kept.exists():
        tuning = factbench.tune(method, TUNING_MODEL, {"rate_factor": RATES_TO_TRY[method]}, task="profiles", out=WORK)
        TRIALS.mkdir(exist_ok=True)
        kept.write_text(json.dumps(asdict(tuning), indent=1) + "\n")
    found = json.loads(kept.read_text())
    return (found["best"]["settings"] if found["best"] else {}), earlier + len(found["trials"])


def run_entry(model: str, task: str, entry: str) -> None:
    method = entry.partition(":")[0]
    settings, trials = VARIANTS[entry] if entry in VARIANTS else tuned(method, task)
    runs = factbench.evaluate(method, model, task=task, seeds=SEEDS, settings=settings, out=WORK)
    if unshipped := [run.id for run in runs if not any(SHIPPED.glob(f"*{run.id}.json*"))]:
        factbench.submit(unshipped, out=WORK, trials=trials)


def main(names: Sequence[str]) -> None:
    models = {model for model, _, _ in ENTRIES}
    tasks = {task for _, task, _ in ENTRIES}
    if unknown := set(names) - models - tasks:
        sys.exit(f"The board has no task or model {', '.join(sorted(unknown))}.")
    models = models.intersection(names) or models
    tasks = tasks.intersection(names) or tasks
    WORK.mkdir(parents=True, exist_ok=True)
    for record in SHIPPED.glob("*.json*"):  # so that a shipped run is answered from its record
        if not any(WORK.glob(f"{record.name.removesuffix('.gz')}*")):
            shutil.copy(record, WORK)
    for model, task, entries in ENTRIES:
        if model in models and task in tasks:
            for entry in entries.split():
                run_entry(model, task, entry)


if __name__ == "__main__":
    main(sys.argv[1:])
