"""Control for residual_shift: nudges of the same size, in random directions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from factbench import Stage
from factbench.methods.residual_shift import ResidualShift

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class RandomShift(ResidualShift):
    revision = 1

    def form_directions(self, stage: Stage) -> "list[Tensor]":
        randoms = []
        for direction in super().form_directions(stage):
            noise = direction.new_tensor([stage.rng.gauss() for _ in range(len(direction))])
            randoms.append(noise * direction.norm() / noise.norm())
        return randoms
