"""Stage two reads lines with random words in them, and predicts the true ones (D-AR, arXiv 2402.12170)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from factbench import Batch, Method, Stage, UserError
from factbench.methods._edits import word_tokens


@dataclass(frozen=True)
class CorruptedInputs(Method):
    revision = 2
    shardable = True

    fraction: float = 0.2  # the share of each line's tokens that are random

    def check(self, stage: Stage) -> None:
        if not 0 <= self.fraction <= 1:
            raise UserError("fraction must be from 0 to 1.")

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        stage.memory(self)["words"] = word_tokens(stage)
        yield

    def edit_batch(self, batch: Batch, stage: Stage) -> None:
        for line in batch.lines:
            for position in line.positions:
                if stage.rng.random() < self.fraction:
                    batch.tokens[line.row, position] = stage.rng.choice(stage.memory(self)["words"])
