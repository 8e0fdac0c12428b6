"""LoRA with each weight's magnitude trained apart from its direction (arXiv 2402.09353)."""

from dataclasses import dataclass
from typing import Any

from factbench.methods.lora import Lora


@dataclass(frozen=True)
class Dora(Lora):
    revision = 1

    def options(self) -> dict[str, Any]:
        return {"use_dora": True}
