"""Stage two trains a low-rank adapter, which is merged afterwards (arXiv 2106.09685)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from factbench import MemoryNeeds, Method, Stage, UserError


@dataclass(frozen=True)
class Lora(Method):
    revision = 1
    shardable = True
    adapter = True
    usual_rate_factor = 6.0  # as in the paper

    rank: int = 64  # the rank of the adapter's matrices
    alpha: float = 128.0  # the adapter's output is scaled by this over the rank
    targets: tuple[str, ...] = ()  # names of modules; with none, every linear layer of the blocks

    def options(self) -> dict[str, Any]:
        """What a variant adds to peft's LoraConfig."""
        return {}

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if min(self.rank, self.alpha) <= 0:
            raise UserError("rank and alpha must be above 0.")
        stage.check_modules(self.targets)

    def memory_needs(self, stage: Stage) -> MemoryNeeds:
        endings = tuple(f".{target}.weight" for target in self.targets) or ".weight"
        weights = (stage.model if self.targets else stage.blocks).named_parameters(prefix="model")
        shapes = [weight.shape for name, weight in weights if name.endswith(endings) and weight.ndim == 2]
        magnitudes = sum(outputs for outputs, _ in shapes) if self.options().get("use_dora") else 0
        return MemoryNeeds(trained=0, added=self.rank * sum(map(sum, shapes)) + magnitudes)

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        from peft import LoraConfig

        targets = list(self.targets) or "all-linear"
        config = LoraConfig(r=self.rank, lora_alpha=self.alpha, target_modules=targets, **self.options())
        with stage.adapter(config):
            yield
