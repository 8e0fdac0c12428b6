"""Choosing a run's arithmetic and attention kernel. A fast one is trusted on a model only after a trial gradient."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal, NamedTuple

import torch

from factbench.data.corpus import make_batch
from factbench.data.filler import held_out_text
from factbench.forward.prediction import predict
from factbench.hardware.heap import release_memory
from factbench.hardware.kernels import AttentionKernel, attention_kernel, has_fast_bf16, true_fp32
from factbench.hardware.resources import environment
from factbench.model.language_model import LanguageModel
from factbench.model.pretrained import Pretrained
from factbench.support.cache import Cache
from factbench.support.errors import UserError
from factbench.support.hashing import digest
from factbench.tokens.batch import Batch
from factbench.tokens.encoding import TokenSequence

from .arithmetic import Arithmetic
from .compiling import compiled_blocks
from .memory import TRIAL_SAMPLE, TRIAL_TOKENS

MIN_COSINE = 0.99
MAX_LOSS_GAP = 0.01  # nats
MIN_KERNEL_COSINE = 0.9999  # another kernel in fp32 should differ by rounding alone

_TRIAL_ROWS = 4
_TRIAL_WIDTH = TRIAL_TOKENS // _TRIAL_ROWS


class Agreement(NamedTuple):
    cosine: float
    loss_gap: float

    @property
    def is_close(self) -> bool:
        return self.cosine >= MIN_COSINE and abs(self.loss_gap) <= MAX_LOSS_GAP

    @property
    def is_same(self) -> bool:
        return self.is_close and self.cosine >= MIN_KERNEL_COSINE

    def __str__(self) -> str:
        return (
            f"its gradient has a cosine of {self.cosine:.4f} with fp32's, and its loss differs by {self.loss_gap:+.4f}"
        )


class Numerics(NamedTuple):
    """How a run trains."""

    arithmetic: Literal["fp32", "bf16"] = "fp32"
    attention: AttentionKernel = "math"

    @property
    def is_mixed(self) -> bool:
        return self.arithmetic == "bf16"

    @contextmanager
    def applied(self) -> Iterator[None]:
        with true_fp32(), attention_kernel(self.attention):
            yield


def choose_numerics(precision: str, base: Pretrained, cache: Cache) -> Numerics:
    note, is_fast = cache.reporter.note, has_fast_bf16(base.device)
    if precision == "auto" and not is_fast:
        note(f"Training in fp32: this {base.device.type} device gains nothing from bf16.")
    elif precision == "bf16" and not is_fast:
        note(f"This {base.device.type} device has no bf16 instructions, so precision=fp32 would be faster.")
    fused, mixed = _trials(base, cache, tries_mixed=precision == "bf16" or (precision == "auto" and is_fast))
    if not fused.is_same:
        note(f"Training with plain attention, since the fused kernel is off on this model: {fused}.")
    attention: AttentionKernel = "fused" if fused.is_same else "math"
    if mixed and mixed.is_close:
        note(f"Training in mixed bf16: {mixed}.")
        return Numerics("bf16", attention)
    if precision == "bf16":
        raise UserError(f"Mixed bf16 is wrong on this model: {mixed}.\nRun it with --set precision=fp32.")
    if mixed:
        note(f"Training in fp32, since mixed bf16 is wrong on this model: {mixed}.")
    return Numerics("fp32", attention)


def check_compiled(numerics: Numerics, base: Pretrained, cache: Cache) -> None:
    """Refuses `compile=true` where the compiler changes the gradient, which it does without an error."""

    def compiled(lm: LanguageModel, reference: Reference) -> list[Agreement]:
        with numerics.applied(), compiled_blocks(lm):
            return [reference.agreement(numerics)]

    (agreement,) = _cached_trial(base, cache, ["compiled blocks", *numerics], compiled)
    if not (agreement.is_close if numerics.is_mixed else agreement.is_same):
        raise UserError(f"Compiled, this model trains wrongly: {agreement}.\nRun it without compile=true.")


def _trials(base: Pretrained, cache: Cache, tries_mixed: bool) -> tuple[Agreement, Agreement | None]:
    """How the fused attention kernel in fp32, and then the mixed path, agree with the reference."""

    def fast_paths(lm: LanguageModel, reference: Reference) -> list[Agreement]:
        fused = reference.agreement(Numerics("fp32", "fused"))
        mixed = Numerics("bf16", "fused" if fused.is_same else "math")
        return [fused, reference.agreement(mixed)] if tries_mixed else [fused]

    found = _cached_trial(base, cache, [tries_mixed], fast_paths)
    return found[0], found[1] if tries_mixed else None


def _cached_trial(
    base: Pretrained, cache: Cache, tried: list[object], trial: "Callable[[LanguageModel, Reference], list[Agreement]]"
) -> list[Agreement]:
    machine = environment(base.device).model_dump(exclude={"threads"})
    key = f"trials-{digest([base.hashes, sorted(base.fixed), machine, *tried])}"
    if (found := cache.recall(key)) is None:
        lm = base.load()
        cache.remember(key, found := trial(lm, Reference(lm, trial_batch(lm), TRIAL_SAMPLE)))
        del lm
        release_memory()
    return [Agreement(*each) for each in found]


def trial_batch(lm: LanguageModel) -> Batch:
    start = lm.encoder.start
    tokens = lm.encoder.encode([held_out_text()])[0][len(start) :]
    rows = [TokenSequence(start + tokens[row * _TRIAL_WIDTH : (row + 1) * _TRIAL_WIDTH]) for row in range(_TRIAL_ROWS)]
    return make_batch(rows, lm.encoder.padding)


class Reference:
    """A batch's loss and about `sample` entries of its gradient, from plain torch in true fp32 with math attention."""

    def __init__(self, lm: LanguageModel, batch: Batch, sample: float = math.inf) -> None:
        self._lm, self._batch = lm, batch
        self._weights = weights = [weight for weight in lm.model.parameters() if weight.requires_grad]
        self._stride = max(1, math.ceil(sum(weight.numel() for weight in weights) / sample))
        while any(math.gcd(self._stride, weight.shape[-1]) > 1 for weight in weights if weight.ndim > 1):
            self._stride += 1  # so that every column has its share
        with Numerics("fp32", "math").applied():
            self._loss, self._gradient = self._measure(predict(lm, batch)[0].mean_loss())

    def agreement(self, numerics: Numerics) -> Agreement:
        """Compares the trainer's own path."""
        arithmetic = Arithmetic(self._lm, numerics.is_mixed, is_lean=True)
        with numerics.applied(), arithmetic.applied():
            return self.agreement_of(arithmetic.mean_loss(self._batch)[0])

    def agreement_of(self, loss: torch.Tensor) -> Agreement:
        value, gradient = self._measure(loss)
        lengths = math.sqrt(_dot(self._gradient, self._gradient) * _dot(gradient, gradient))
        return Agreement(_dot(self._gradient, gradient) / lengths if lengths else 0.0, value - self._loss)

    def _measure(self, loss: torch.Tensor) -> tuple[float, list[torch.Tensor]]:
        sampled = {id(each): each.new_zeros(math.ceil(each.numel() / self._stride)) for each in self._weights}

        def keep(weight: torch.Tensor) -> None:
            if weight.grad is not None:
                sampled[id(weight)].copy_(weight.grad.flatten()[:: self._stride])
            weight.grad = None

        self._lm.model.zero_grad()
        with ExitStack() as hooks:
            for weight in self._weights:
                hooks.enter_context(weight.register_post_accumulate_grad_hook(keep))
            loss.backward(inputs=self._weights)
        return loss.item(), list(sampled.values())


def _dot(first: list[torch.Tensor], second: list[torch.Tensor]) -> float:
    """Uses `sum`, which adds in pairs. `torch.dot` loses the fourth digit over millions of entries."""
    return sum(float((one * other).sum()) for one, other in zip(first, second, strict=True))
