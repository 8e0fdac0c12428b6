"""LoRA that starts from each weight's leading singular vectors (arXiv 2404.02948)."""

from dataclasses import dataclass
from typing import Any

from factbench.methods.lora import Lora


@dataclass(frozen=True)
class Pissa(Lora):
    alpha: float = 64.0  # equal to the rank, so that the adapter starts as those components unscaled

    def options(self) -> dict[str, Any]:
        return {"init_lora_weights": "pissa"}
