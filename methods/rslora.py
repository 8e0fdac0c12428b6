"""LoRA scaled by alpha over the square root of the rank (arXiv 2312.03732)."""

from dataclasses import dataclass
from typing import Any

from factbench.methods.lora import Lora


@dataclass(frozen=True)
class RsLora(Lora):
    revision = 1
    usual_rate_factor = 2.0

    def options(self) -> dict[str, Any]:
        return {"use_rslora": True}
