"""Runs on this machine's accelerator. With none, the last test runs this file again on a pretend one."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tiny import LEARNING, RATES, load_lm

import factbench
from factbench.hardware.devices import choose_device
from factbench.model.pretrained import Pretrained
from factbench.model.source import find_model
from factbench.plugins.method_registry import shipped_methods
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.support.cache import Cache
from factbench.support.progress import Reporter
from factbench.training.phases import Training
from factbench.training.precision import Numerics, Reference, choose_numerics, trial_batch

DEVICE = choose_device(None).type
DOCS = Path(__file__).parents[1] / "docs"
needs_accelerator = pytest.mark.skipif(DEVICE == "cpu", reason="it runs on the pretend device, in a subprocess")

# Each line mixes what a method's author cannot know to be on different devices.
CARELESS = """
import torch, factbench

class Careless(factbench.Method):
    def edit_batch(self, batch, stage):
        for line in batch.lines:
            device = stage.model.device if line.row % 2 else "cpu"
            batch.shift(line, 0, torch.full((stage.width,), 0.1, device=device))

    def loss(self, predictions, stage):
        batch, line = predictions.batch, predictions.batch.lines[0]
        labels = batch.targets[predictions.rows, predictions.positions]
        picked = predictions.log_probs().gather(1, labels[:, None])[:, 0]
        again = stage.predict(batch.rows(0, 1), base=True).losses.mean()
        answer = predictions.within(line.row, line.answer)
        return (answer * predictions.losses - predictions.rows * picked).mean() + again
"""


def trained_change(method, model, device, arithmetic, task="capitals", **more):
    settings = RATES | more | {"stage_one_updates": 0, "stage_two_updates": 3, "pieces": 1, "withheld_stride": 1000}
    request = make_request(method, make_setup(model, task, "smoke"), [0], settings)
    experiment = request.experiment(torch.device(device))
    plan = experiment.plan(request.recipes()[0], 0)
    key = experiment.training_id(plan)
    training = Training(plan, experiment.execution, Numerics(arithmetic), key, Cache(Reporter(quiet=True)), None)
    pairs = zip(training.model_after(plan.phases).model.parameters(), plan.base.load().model.parameters(), strict=True)
    return torch.cat([(new - old).detach().flatten() for new, old in pairs if new.ndim > 1]).cpu()


@needs_accelerator
@pytest.mark.parametrize("method", shipped_methods())
def test_each_shipped_method_trains_there(tiny, chat_model, method):
    model, task = (chat_model, "profiles") if method == "refusing" else (tiny(), "capitals")
    change = trained_change(method, model, DEVICE, "bf16", task)
    assert change.isfinite().all() and change.any() == (method not in ("untrained", "in_context", "retrieval"))


@needs_accelerator
@pytest.mark.parametrize("method", ["residual_shift", "careless.py"])
def test_it_trains_as_a_cpu_does(tiny, method):
    Path("careless.py").write_text(CARELESS)
    there, here = (trained_change(method, tiny("qwen2"), device, "fp32") for device in (DEVICE, "cpu"))
    assert torch.cosine_similarity(there, here, dim=0) > 0.999


@pytest.mark.skipif(DEVICE != "cuda", reason="the compiler's kernels need a real GPU")
@pytest.mark.parametrize("family", ["gpt_neox", "qwen2"])
def test_compiled_blocks_train_as_plain_ones_do(tiny, family):
    changes = [trained_change("residual_shift", tiny(family), DEVICE, "bf16", compile=each) for each in (True, False)]
    assert torch.cosine_similarity(*changes, dim=0) > 0.98


@pytest.mark.skipif(DEVICE != "cuda", reason="the fault is in a kernel of CUDA")
def test_logits_as_large_as_pythias_are_kept_from_the_fused_kernel(tiny, tmp_path):
    lm = load_lm(folder := shutil.copytree(tiny(hidden_size=256), tmp_path / "large-logits"))
    with torch.no_grad():
        for block in lm.blocks:
            block.attention.query_key_value.bias.view(4, 3, 64)[:, 1, 16:] += 10_000
    lm.model.save_pretrained(folder)
    base = Pretrained(find_model(str(folder)), False, torch.device(DEVICE))
    chosen = choose_numerics("fp32", base, Cache(Reporter(quiet=True)))
    reference = Reference(lm := base.load(), trial_batch(lm))
    assert chosen.attention == "math" and not reference.agreement(Numerics("fp32", "fused")).is_same


@needs_accelerator
def test_the_guides_methods_train_there(tiny):
    examples = re.findall(r"```python\n(.*?)```", (DOCS / "methods.md").read_text(), re.S)
    for number, code in enumerate(examples):
        Path(f"example_{number}.py").write_text(code)
        assert trained_change(f"example_{number}.py", tiny(), DEVICE, "bf16").any()
    assert examples


@needs_accelerator
def test_it_asks_as_a_cpu_does_and_can_be_probed(run, tiny):
    options = {"facts": DOCS / "example" / "facts.csv", "questions": DOCS / "example" / "reverse.py"}
    there, here = (run("untrained", device=device, out=device, **options) for device in (DEVICE, "cpu"))
    same = [one.reply == other.reply for one, other in zip(there.table, here.table, strict=True)]
    assert there.environment.device == DEVICE and sum(same) > 0.99 * len(same)
    result = run(device=DEVICE, settings=LEARNING | {"curve_every": 30})
    assert factbench.probe(result.id, model=tiny(), device=DEVICE, quiet=True).run == result.id


@pytest.mark.skipif(DEVICE != "cpu", reason="this machine has an accelerator")
@pytest.mark.slow
def test_all_of_that_on_a_pretend_device():
    script = Path(__file__).with_name("pretend_device.py")
    done = subprocess.run([sys.executable, script, "-q", "--tb=short", __file__], capture_output=True, text=True)
    assert done.returncode == 0 and " passed, 4 skipped" in done.stdout, done.stdout[-5000:]
