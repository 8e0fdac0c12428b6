"""Stage two has no loss on the prompts of its lines, as in instruction tuning."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from factbench import Batch, Method, Stage, UserError
from factbench.methods._edits import mask_prompts


@dataclass(frozen=True)
class AnswerOnly(Method):
    revision = 1
    shardable = True

    rate_factor: float = 4.0  # times the protocol's learning rate

    def check(self, stage: Stage) -> None:
        if self.rate_factor <= 0:
            raise UserError("rate_factor must be above 0.")

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        stage.learning_rate *= self.rate_factor
        yield

    def edit_batch(self, batch: Batch, stage: Stage) -> None:
        mask_prompts(batch)
