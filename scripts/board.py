"""Runs and submits the entries of the published board that are not shipped yet, most wanted first.

    python scripts/board.py [TASK or MODEL ...]

Run it in the root of a checkout. It goes on where it stopped, and two can run side by side on different entries.
"""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import factbench

SHIPPED, WORK = Path("leaderboard/results"), Path("results/board")
SEEDS = range(5)

# Of each method's own fields. The search for the rate is the same for all, and is not counted.
TRIALS = {
    "recommended": 14,
    "pair_anchor": 25,
    "subject_anchor": 17,
    "subject_only": 17,
    "crisp_edit": 5,
    "alpha_edit": 5,
}
TRIALS |= dict.fromkeys(["lora", "rslora", "dora", "pissa", "lora_plus", "corrupted_inputs"], 3)

LEADING = "statement_only recommended pair_anchor kl_replay"
ENTRIES = [
    ("pythia-70m", "capitals", "statement_only five_form residual_shift pair_anchor subject_only subject_anchor"),
    ("pythia-70m", "capitals", "random_shift form_mixing paraphrase_mixing lora corrupted_inputs kl_replay"),
    ("pythia-70m", "capitals", "rslora dora pissa lora_plus crisp_edit alpha_edit"),
    ("pythia-410m", "capitals", "statement_only five_form residual_shift pair_anchor"),
    ("smollm2-135m", "profiles", f"{LEADING} five_form residual_shift lora subject_only word_for_word lead_in"),
    ("pythia-410m", "profiles", LEADING),
    ("smollm2-135m", "documents", "statement_only recommended kl_replay self_distillation"),
    ("smollm2-135m", "batches", LEADING),
    ("smollm2-135m", "corrections", LEADING),
    ("qwen2.5-0.5b", "profiles", f"{LEADING} five_form residual_shift lora"),
]


def run_entry(model: str, task: str, method: str) -> None:
    runs = factbench.evaluate(method, model, task=task, seeds=SEEDS, out=WORK)
    if unshipped := [run.id for run in runs if not any(SHIPPED.glob(f"*{run.id}.json*"))]:
        factbench.submit(unshipped, out=WORK, trials=TRIALS.get(method, 0))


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
