"""What each shipped method does to a tiny model. `python tests/revisions.py` pins those with a new revision."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import torch
from tiny import RATES, make_chat_model, save_tiny_model

from factbench.plugins.method_registry import find_parts, shipped_methods
from factbench.plugins.settings import field_values
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.support.cache import Cache
from factbench.support.hashing import digest
from factbench.support.progress import Reporter
from factbench.training.phases import Training
from factbench.training.precision import Numerics

PINNED = Path(__file__).with_name("revisions.json")
# The first has a stage one on another relation, and the second has subjects with several facts, taught in turns.
TASKS = {
    "birth_years": {},
    "batches": {"batch_shares": [], "replay": False, "spare_facts": 8, "scored_facts": 8, "new_facts": 16},
}
PROJECTIONS = 6


def revision(name):
    return find_parts(name)[0].revisions()[f"factbench.methods.{name}"]


def setups(name, model):
    found = (
        {} if name == "refusing" else {task: (make_setup(model, task, "smoke"), sizes) for task, sizes in TASKS.items()}
    )
    if name in ("recommended", "refusing"):
        chat = make_chat_model(shutil.copytree(model, model.with_name("chat"), dirs_exist_ok=True))
        (files := model.with_name("files")).mkdir(exist_ok=True)
        (files / "page.txt").write_text("Bal Works makes rope. The seat of Bal Works is Dor.")
        (files / "faq.csv").write_text("question,answer\nWho runs the Kin Mill?,Ada Renn\n")
        found["chat"] = make_setup(chat, None, "smoke", facts=files / "faq.csv", documents=files), {}
    return found


def behaviour(name, model):
    """Its defaults, a hash of its text, and random projections of its change to the weights, in units of its norm."""
    found = {"fields": field_values(find_parts(name)[0].load()())}
    for task, (setup, sizes) in setups(name, model).items():
        request = make_request(name, setup, [0], RATES | sizes | {"stage_two_updates": 8})
        experiment = request.experiment(torch.device("cpu"))
        plan = experiment.plan(request.recipes()[0], 0)
        training = Training(
            plan, experiment.execution, Numerics(), experiment.training_id(plan), Cache(Reporter(True)), None, True
        )
        pairs = zip(
            training.model_after(plan.phases).model.parameters(), plan.base.load().model.parameters(), strict=True
        )
        # A bias that attention ignores has a gradient of pure rounding, which Adam turns into whole steps.
        change = torch.cat([(new - old).detach().flatten() for new, old in pairs if new.ndim > 1])
        directions = torch.randn(PROJECTIONS, len(change), generator=torch.Generator().manual_seed(0))
        contexts = [plan.context(each) for each in experiment.evaluator.sets["forms"].questions]
        found[f"{task} text"] = digest([[stream.digest() for stream in plan.streams.values()], contexts])
        figures = [change.norm().clamp(min=1e-9).log(), *directions @ torch.nn.functional.normalize(change, dim=0)]
        found[f"{task} weights"] = [round(float(each), 4) for each in figures]
    return json.loads(json.dumps(found))


if __name__ == "__main__":
    old = json.loads(PINNED.read_text()) if PINNED.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FACTBENCH_CACHE"] = scratch
        model = save_tiny_model(Path(scratch, "tiny"), "gpt_neox")
        new = {
            name: old[name]
            if name in old and old[name]["revision"] == revision(name)
            else {"revision": revision(name), **behaviour(name, model)}
            for name in shipped_methods()
        }
    PINNED.write_text(
        "{\n" + ",\n".join(f" {json.dumps(name)}: {json.dumps(each)}" for name, each in new.items()) + "\n}\n"
    )
