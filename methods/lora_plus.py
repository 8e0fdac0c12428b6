"""LoRA with a higher learning rate for the B matrices (arXiv 2402.12354)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from factbench import Stage, UserError
from factbench.methods.lora import Lora

if TYPE_CHECKING:
    from torch.optim import Optimizer


@dataclass(frozen=True)
class LoraPlus(Lora):
    revision = 1
    shardable = True
    usual_rate_factor = 0.5  # for the A matrices

    ratio: float = 16.0  # the rate of the B matrices, as a multiple of the A matrices'

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if self.ratio <= 0:
            raise UserError("ratio must be above 0.")

    def optimizer(self, stage: Stage) -> "Optimizer":
        from peft.optimizers import create_loraplus_optimizer
        from torch.optim import AdamW

        return create_loraplus_optimizer(
            stage.model,
            AdamW,
            lr=stage.learning_rate,
            loraplus_lr_ratio=self.ratio,
            loraplus_weight_decay=stage.weight_decay,
            fused=True,
        )
