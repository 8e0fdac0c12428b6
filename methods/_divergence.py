"""A loss that holds some of an update's predictions to the base model's."""

from dataclasses import replace
from typing import TYPE_CHECKING

from factbench import Batch, Predictions, Stage

if TYPE_CHECKING:
    from torch import Tensor


def filler_mask(batch: Batch) -> "Tensor":
    """Which positions are in no line: [rows, positions]."""
    mask = batch.weights.new_ones(batch.weights.shape).bool()
    for line in batch.lines:
        mask[line.row, line.positions.start : line.positions.stop] = False
    return mask


def base_log_probs(stage: Stage, batch: Batch) -> "Tensor":
    """The base model's prediction of each weighted target. A row is read, and charged, only up to its last."""
    import torch

    lengths = ((batch.weights > 0) * torch.arange(batch.weights.shape[1], device=batch.weights.device)).amax(1) + 1
    with torch.no_grad():
        return stage.predict(replace(batch, lengths=tuple(lengths.tolist())), base=True).log_probs()


def held_loss(predictions: Predictions, is_held: "Tensor", wanted: "Tensor", factor: float = 1.0) -> "Tensor":
    """The mean loss, with `factor` times the KL divergence from `wanted` at the positions that are held."""
    chosen, losses = is_held[predictions.rows, predictions.positions], predictions.losses.clone()
    losses[chosen] = factor * predictions.divergences(chosen, wanted)
    return replace(predictions, losses=losses).mean_loss()
