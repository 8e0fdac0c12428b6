"""Stage two at another learning rate. Join it with a method that has no `rate_factor` of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from factbench import Method, Stage, UserError


@dataclass(frozen=True)
class Rate(Method):
    revision = 1
    shardable = True

    rate_factor: float = 1.0  # times the protocol's learning rate

    def check(self, stage: Stage) -> None:
        if self.rate_factor <= 0:
            raise UserError("rate_factor must be above 0.")

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        stage.learning_rate *= self.rate_factor
        yield
