"""The mixed path's gradient and loss, and those of plain autocast, against fp32 on real weights."""

import argparse
from contextlib import nullcontext
from typing import Any

import peft
import torch
from cpu import prepare

from factbench.data.corpus import make_batch
from factbench.forward.prediction import predict
from factbench.model.adapters import merged_adapter
from factbench.training.precision import Numerics, Reference, trial_batch


@torch.autocast("cpu")
def autocast_loss(lm: Any, batch: Any) -> torch.Tensor:
    return predict(lm, batch)[0].mean_loss()


def measure(model: str) -> None:
    experiment, plan = prepare("statement_only", model, {})
    lm = experiment.base.load()
    text, mixed = trial_batch(lm), Numerics("bf16", "fused")
    update, shifted = (make_batch(each, lm.encoder.padding) for each in plan.streams["stage_two"].updates[:2])
    torch.manual_seed(0)
    vector = 0.3 * torch.randn(plan.stage.width)
    for line in shifted.lines[::2]:
        shifted.shift(line, 0, vector)
    lora = peft.LoraConfig(r=64, lora_alpha=128, target_modules="all-linear")
    for name, batch, numerics in [
        ("plain autocast, text", text, None),
        ("fused attention, fp32", text, Numerics("fp32", "fused")),
        ("text", text, mixed),
        ("an update", update, mixed),
        ("shifts", shifted, mixed),
        ("shifts and LoRA", shifted, mixed),
        ("text, all weights", text, mixed),
    ]:
        if "all weights" in name:
            lm.model.requires_grad_(True)
        with merged_adapter(lm.model, lora) if "LoRA" in name else nullcontext():
            reference = Reference(lm, batch)
            found = reference.agreement(numerics) if numerics else reference.agreement_of(autocast_loss(lm, batch))
        print(f"{model:16}{name:24}{found.cosine:9.5f}{found.loss_gap:+9.4f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["pythia-70m", "pythia-160m", "pythia-410m", "smollm2-135m"])
    for each in parser.parse_args().models:
        measure(each)
