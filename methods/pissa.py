"""LoRA that starts from each weight's leading singular vectors (arXiv 2404.02948)."""

from dataclasses import dataclass, replace
from typing import Any

from factbench import MemoryNeeds, Stage
from factbench.methods.lora import Lora


@dataclass(frozen=True)
class Pissa(Lora):
    revision = 1

    alpha: float = 64.0  # equal to the rank, so that the adapter starts as those components unscaled

    def memory_needs(self, stage: Stage) -> MemoryNeeds:
        return replace(super().memory_needs(stage), rewrites_base=True)

    def options(self) -> dict[str, Any]:
        return {"init_lora_weights": "pissa"}
