"""The one training loop, for every phase of every protocol."""

import math
import random
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch

from factbench.data.corpus import Stream, make_batch
from factbench.forward.prediction import predict
from factbench.hardware.heap import reusing_memory
from factbench.model.language_model import LanguageModel
from factbench.model.optimizer import clipped_step
from factbench.model.structure import has_dropout
from factbench.spec.protocol import Execution, Protocol
from factbench.support.errors import NotFiniteError, is_out_of_memory
from factbench.tokens.batch import Batch, Predictions

from .arithmetic import Arithmetic
from .compiling import compiled_blocks
from .process_group import ONE_PROCESS, ProcessGroup

# Looking at a loss waits for an accelerator, so there it is done only this often.
_ACCELERATOR_CHECK_INTERVAL = 25


@dataclass(frozen=True)
class Hooks:
    """The calls by which a method reaches into the loop. The defaults are plain training."""

    edit_batch: Callable[[Batch], None] = lambda batch: None
    loss: Callable[[Predictions], torch.Tensor] | None = None
    own_pass: Callable[[Batch], AbstractContextManager[object]] = lambda batch: nullcontext()


class Trainer:
    def __init__(
        self,
        lm: LanguageModel,
        optimizer: torch.optim.Optimizer,
        protocol: Protocol,
        execution: Execution,
        hooks: Hooks | None = None,
        is_mixed: bool = False,
        group: ProcessGroup = ONE_PROCESS,
    ) -> None:
        self.lm, self.optimizer, self.protocol, self.execution = lm, optimizer, protocol, execution
        self.hooks, self.group = hooks or Hooks(), group
        self.micro_batch = execution.micro_batch
        self._arithmetic = Arithmetic(lm, is_mixed, head_is_fixed=not protocol.train_embeddings, is_lean=lm.is_sharded)
        self.latest_loss = torch.tensor(math.nan)
        self._updates = math.inf
        self._unchecked: list[torch.Tensor] = []

    def train(self, stream: Stream, begin: Callable[[int], None], start: int = 0) -> Generator[int, None, None]:
        """Runs the updates from `start` on, and yields how many are done after each."""
        interval = 1 if self.lm.device.type == "cpu" else _ACCELERATOR_CHECK_INTERVAL
        self._updates = len(stream.updates)
        with self.training_mode(), reusing_memory(self.lm.device) as trim:
            for index in range(start, len(stream.updates)):
                begin(index)  # it seeds each update, so that a resumed run draws what an unbroken one would
                self.latest_loss = self.update(make_batch(stream.updates[index], self.lm.encoder.padding), index)
                if (index + 1) % interval == 0:
                    self.check_finite()
                trim()
                yield index + 1
            self.check_finite()

    def update(self, batch: Batch, index: int) -> torch.Tensor:
        """One step, which never waits for the device. Returns its loss."""
        self.hooks.edit_batch(batch)
        loss = self._fitting_backward(batch)
        self.group.check(self.lm, self.optimizer)
        with _scaled_rates(self.optimizer, self.protocol.rate_share(index, self._updates)):
            self._unchecked.append(loss + clipped_step(self.optimizer, self.protocol.clip_norm, self.lm.is_sharded))
        self._drop_gradients()
        return loss

    def backward(self, batch: Batch) -> torch.Tensor:
        """Adds the batch's gradient, which is the same however the batch is split."""
        rows, total = len(batch.lengths), float(batch.weights.sum())
        ways = self.group.size if self.group.size > 1 and self._is_divisible(batch) else 1
        size = min(self.micro_batch or rows, math.ceil(rows / ways))
        parts = (batch.rows(start, start + size) for start in range(0, rows, size))
        # FSDP takes the mean over the processes, and each of them must make as many passes as any other.
        shares = [(part, ways * float(part.weights.sum()) / total) for part in parts if part.weights.any()]
        shares += [(shares[0][0], 0.0)] * (-len(shares) % ways)
        return torch.stack([self._backward_part(*each) for each in shares[self.group.rank % ways :: ways]]).sum()

    def check_finite(self) -> None:
        if self._unchecked and not torch.stack(self._unchecked).isfinite().all():
            raise NotFiniteError("The loss or its gradient is not finite, so there is no result. Lower rate_factor.")
        self._unchecked.clear()

    def _is_divisible(self, batch: Batch) -> bool:
        """Whether processes can share the rows. They cannot if a method's code may draw or count by the row."""
        has_own_gradient = any(edit.vector.requires_grad for _, _, edit in batch.edits)
        return not (self.hooks.loss or has_own_gradient or self.lm.is_altered() or has_dropout(self.lm.model))

    def _backward_part(self, part: Batch, share: float) -> torch.Tensor:
        with self._arithmetic.applied(), self.hooks.own_pass(part):
            if self.hooks.loss:
                predictions, forward = predict(self.lm, part)
            else:
                loss, forward = self._arithmetic.mean_loss(part)
        loss = share * (self.hooks.loss(predictions) if self.hooks.loss else loss)
        # Gradient checkpointing runs the blocks again, and they must be edited as they were.
        with self.hooks.own_pass(part), forward.applied():
            loss.backward()
        return loss.detach()

    def _fitting_backward(self, batch: Batch) -> torch.Tensor:
        """Halves the pass until it fits the device. One of several processes cannot, since the others would not."""
        while True:
            try:
                return self.backward(batch)
            except (RuntimeError, MemoryError) as error:
                size = min(self.micro_batch or len(batch.lengths), len(batch.lengths))
                if size == 1 or self.lm.is_sharded or not is_out_of_memory(error):
                    raise
                self.micro_batch = (size + 1) // 2
            self._drop_gradients()

    def _drop_gradients(self) -> None:
        self.optimizer.zero_grad()
        self.lm.model.zero_grad()

    @contextmanager
    def training_mode(self) -> Iterator[None]:
        model = self.lm.model.train()
        if self.execution.gradient_checkpointing:
            options = {"use_reentrant": False, "context_fn": self._arithmetic.checkpoint_contexts}
            model.gradient_checkpointing_enable(options)
        try:
            with compiled_blocks(self.lm) if self.execution.compile else nullcontext():
                yield
        finally:
            model.eval()
            if self.execution.gradient_checkpointing:
                model.gradient_checkpointing_disable()


@contextmanager
def _scaled_rates(optimizer: torch.optim.Optimizer, factor: float) -> Iterator[None]:
    """The protocol's schedule goes on top of whatever rate a method has set."""
    rates = [group["lr"] for group in optimizer.param_groups]
    for group, rate in zip(optimizer.param_groups, rates, strict=True):
        group["lr"] = rate * factor
    yield
    for group, rate in zip(optimizer.param_groups, rates, strict=True):
        group["lr"] = rate


def seed_everything(rng: random.Random, *parts: object) -> None:
    """Seeds `rng` and the global generators, which peft and dropout draw on."""
    rng.seed(" ".join(map(str, parts)))
    shared = rng.getrandbits(32)
    random.seed(shared)
    np.random.seed(shared)
    # `torch.manual_seed` spends milliseconds on each kind of device that is absent.
    (torch.manual_seed if torch.accelerator.is_available() else torch.default_generator.manual_seed)(shared)
