"""Fine-tuning that holds the model's predictions on ordinary text to the base model's."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from factbench import MemoryNeeds, Method, Predictions, Stage, UserError
from factbench.methods._divergence import base_log_probs, filler_mask, held_loss

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class KlReplay(Method):
    revision = 1
    shardable = True

    kl_weight: float = 3.0  # the weight of a token of the filler, against a token of a line

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if self.kl_weight <= 0:
            raise UserError("kl_weight must be above 0.")

    def memory_needs(self, stage: Stage) -> MemoryNeeds:
        return MemoryNeeds(calls_base=True)

    def loss(self, predictions: Predictions, stage: Stage) -> "Tensor":
        batch, is_filler = predictions.batch, filler_mask(predictions.batch)
        # Without the noise and the shifts that another part may have put on the lines.
        filler = replace(batch, tokens=batch.targets, weights=batch.weights * is_filler, edits=[])
        if not filler.weights.any():
            return predictions.mean_loss()
        return held_loss(predictions, is_filler, base_log_probs(stage, filler), self.kl_weight)
