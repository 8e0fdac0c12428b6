"""`self_distillation` into a low-rank adapter (arXiv 2412.14964)."""

from dataclasses import dataclass

from factbench.methods.lora import Lora
from factbench.methods.self_distillation import SelfDistillation


@dataclass(frozen=True)
class PromptDistillation(SelfDistillation, Lora):
    revision = 2
