"""Trains only the matrices of the MLPs, and leaves attention and the norms as they are."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from factbench import MemoryNeeds, Method, Stage, UserError

if TYPE_CHECKING:
    from torch.nn import Parameter


@dataclass(frozen=True)
class Mlps(Method):
    revision = 1
    shardable = True

    frozen_share: float = 0.0  # the share of the blocks, from the first, that do not train at all

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if not 0 <= self.frozen_share < 1:
            raise UserError("frozen_share must be from 0 and under 1.")

    def memory_needs(self, stage: Stage) -> MemoryNeeds:
        trained = sum(weight.numel() for weight in self._matrices(stage))
        return replace(super().memory_needs(stage), trained=trained, first_block=self._first_block(stage))

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        for weight in set(stage.model.parameters()) - self._matrices(stage):
            weight.requires_grad_(False)
        with super().around_stage_two(stage):
            yield

    def _first_block(self, stage: Stage) -> int:
        return int(self.frozen_share * len(stage.blocks))

    def _matrices(self, stage: Stage) -> "set[Parameter]":
        named = stage.blocks[self._first_block(stage) :].named_parameters()
        return {weight for name, weight in named if weight.ndim > 1 and not re.search("attn|attention", name)}
