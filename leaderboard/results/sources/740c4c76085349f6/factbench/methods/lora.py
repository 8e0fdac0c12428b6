"""Stage two trains a low-rank adapter, which is merged afterwards (arXiv 2106.09685)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

from factbench import Method, Stage, UserError


@dataclass(frozen=True)
class Lora(Method):
    adapter: ClassVar[bool] = True

    rank: int = 64
    alpha: float = 128.0
    rate_factor: float = 6.0  # times the protocol's learning rate
    targets: tuple[str, ...] = ()  # names of modules; with none, every linear layer of the blocks

    def options(self) -> dict[str, Any]:
        """What a variant adds to peft's LoraConfig."""
        return {}

    def check(self, stage: Stage) -> None:
        if min(self.rank, self.alpha, self.rate_factor) <= 0:
            raise UserError("rank, alpha and rate_factor must be above 0.")
        stage.check_modules(self.targets)

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        from peft import LoraConfig

        targets = list(self.targets) or "all-linear"
        config = LoraConfig(r=self.rank, lora_alpha=self.alpha, target_modules=targets, **self.options())
        stage.learning_rate *= self.rate_factor
        with stage.adapter(config):
            yield
