"""Choosing a run's arithmetic. The mixed path is trusted on a model only after one gradient agrees with fp32's."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Literal, NamedTuple

import torch

from factbench.data.corpus import make_batch
from factbench.data.filler import held_out_text
from factbench.forward.passes import predict
from factbench.hardware.kernels import has_fast_bf16
from factbench.hardware.resources import release_memory
from factbench.model.language_model import LanguageModel
from factbench.model.pretrained import Pretrained
from factbench.support.errors import UserError
from factbench.tokens.batch import Batch
from factbench.tokens.encoding import TokenSequence

from .arithmetic import Arithmetic
from .memory import TRIAL_SAMPLE, TRIAL_TOKENS

MIN_COSINE = 0.99
MAX_LOSS_GAP = 0.01  # nats

_TRIAL_ROWS = 4
_TRIAL_WIDTH = TRIAL_TOKENS // _TRIAL_ROWS


class Agreement(NamedTuple):
    cosine: float
    loss_gap: float

    @property
    def is_close(self) -> bool:
        return self.cosine >= MIN_COSINE and abs(self.loss_gap) <= MAX_LOSS_GAP

    def __str__(self) -> str:
        return (
            f"its gradient has a cosine of {self.cosine:.4f} with fp32's, and its loss differs by {self.loss_gap:+.4f}"
        )


def choose_arithmetic(precision: str, base: Pretrained, note: Callable[[str], None]) -> Literal["fp32", "bf16"]:
    if precision == "fp32":
        return "fp32"
    if not has_fast_bf16(base.device):
        if precision == "auto":
            note(f"Training in fp32: this {base.device.type} device gains nothing from bf16.")
            return "fp32"
        note(f"This {base.device.type} device has no bf16 instructions, so precision=fp32 would be faster.")
    lm = base.load()
    found = agreement(lm, trial_batch(lm), sample=TRIAL_SAMPLE)
    del lm
    release_memory()
    if found.is_close:
        note(f"Training in mixed bf16: {found}.")
        return "bf16"
    if precision == "bf16":
        raise UserError(f"Mixed bf16 is wrong on this model: {found}.\nRun it with --set precision=fp32.")
    note(f"Training in fp32, since mixed bf16 is wrong on this model: {found}.")
    return "fp32"


def trial_batch(lm: LanguageModel) -> Batch:
    start = lm.encoder.start
    tokens = lm.encoder.encode([held_out_text()])[0][len(start) :]
    rows = [TokenSequence(start + tokens[row * _TRIAL_WIDTH : (row + 1) * _TRIAL_WIDTH]) for row in range(_TRIAL_ROWS)]
    return make_batch(rows, lm.encoder.padding)


def agreement(
    lm: LanguageModel, batch: Batch, arithmetic: AbstractContextManager[object] | None = None, sample: float = math.inf
) -> Agreement:
    """Compares `arithmetic`, by default the mixed path, with fp32 on about `sample` entries of the gradient."""
    weights = [weight for weight in lm.model.parameters() if weight.requires_grad]
    stride = max(1, math.ceil(sum(weight.numel() for weight in weights) / sample))
    while any(math.gcd(stride, weight.shape[-1]) > 1 for weight in weights if weight.ndim > 1):
        stride += 1  # so that every column has its share

    def loss_and_gradient() -> tuple[float, list[torch.Tensor]]:
        kept = {id(weight): weight.new_zeros(math.ceil(weight.numel() / stride)) for weight in weights}

        def keep(weight: torch.Tensor) -> None:
            if weight.grad is not None:
                kept[id(weight)].copy_(weight.grad.flatten()[::stride])
            weight.grad = None

        lm.model.zero_grad()
        loss = predict(lm, batch)[0].mean_loss()
        with ExitStack() as hooks:
            for weight in weights:
                hooks.enter_context(weight.register_post_accumulate_grad_hook(keep))
            loss.backward(inputs=weights)
        return loss.item(), list(kept.values())

    def dot(first: list[torch.Tensor], second: list[torch.Tensor]) -> float:
        return sum(float(torch.dot(*pair)) for pair in zip(first, second, strict=True))

    plain_loss, plain = loss_and_gradient()
    with arithmetic or Arithmetic(lm, is_mixed=True, is_lean=True).applied():
        mixed_loss, mixed = loss_and_gradient()
    lengths = math.sqrt(dot(plain, plain) * dot(mixed, mixed))
    return Agreement(dot(plain, mixed) / lengths if lengths else 0.0, mixed_loss - plain_loss)
