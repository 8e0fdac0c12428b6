"""Stores what a release writes on each kind of task, as VERSION/runs.tar.xz. Run it with that release installed."""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import factbench
from factbench.tasks import TASKS

TESTS = Path(__file__).resolve().parents[1]
EXAMPLE = TESTS.parent / "docs" / "example"
sys.path.insert(0, str(TESTS))

from tiny import LEARNING, save_tiny_model  # noqa: E402

COUNTERFACT = [
    {
        "requested_rewrite": {
            "prompt": "{} was founded in",
            "subject": subject,
            "relation_id": "P740",
            "target_new": {"str": new},
            "target_true": {"str": old},
        },
        "paraphrase_prompts": [f"{subject} started out in"],
    }
    for subject, new, old in [("Orvel Mills", "Bal", "Dor"), ("Tanquist Ltd", "Kel", "Mun"), ("Varnock", "Pin", "Fex")]
]


def store(name, method="statement_only", save="save_model", **options):
    options = {"protocol": "smoke", "device": "cpu", "quiet": True, "settings": LEARNING} | options
    factbench.evaluate(method, options.pop("model", "tiny"), **options | ({save: f"saved/{name}"} if save else {}))


def store_all(release):
    save_tiny_model(Path("tiny"), "qwen2", hidden_size=16, intermediate_size=16, num_hidden_layers=1)
    shutil.copytree(EXAMPLE, "files")
    Path("files/counterfact.json").write_text(json.dumps(COUNTERFACT))
    if release == "0.1.0":  # it takes no row that is only a question
        rows = Path("files/facts.csv").read_text().splitlines(keepends=True)
        Path("files/facts.csv").write_text("".join(row for row in rows if not row.startswith(",")))
    for task in TASKS:
        store(task, task=task)
    store("own_facts", facts="files/facts.csv")
    store("counterfact", facts="files/counterfact.json")
    store("shift", "residual_shift", save=None, task="capitals")
    store("reference", "in_context", save=None, task="capitals")
    if release == "0.1.0":
        store("autocast", save=None, task="natural", settings=LEARNING | {"precision": "bf16"})
        return
    store("own_documents", facts="files/facts.csv", documents="files/handbook")
    store("second_batch", "replay", model="saved/own_facts", facts="files/update.csv")
    store("questions", save=None, task="capitals", questions="files/reverse.py")
    store("adapter", "lora", save="save_adapter", task="profiles", settings={"rank": 2})


if __name__ == "__main__":
    release = version("factbench")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["FACTBENCH_CACHE"] = str(Path("cache").resolve())
        store_all(release)
        # `--rerun` leaves a note beside each record, which users keep too.
        factbench.verify(next(Path("results").glob("residual_shift--*.json")), rerun=True, model="tiny", quiet=True)
        with tarfile.open(TESTS / "released" / release / "runs.tar.xz", "w:xz") as archive:
            for folder in ("tiny", "files", "results", "saved"):
                archive.add(folder, filter=lambda entry: entry.replace(uname="", gname="", mtime=0, deep=False))
