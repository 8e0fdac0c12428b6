"""Trains one layer, on the answers only (LocFT-BF, arXiv 2509.22072)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from factbench import MemoryNeeds, Stage
from factbench.methods.answer_only import AnswerOnly


@dataclass(frozen=True)
class OneLayer(AnswerOnly):
    revision = 1
    shardable = True
    adapter = True  # like one, it chooses the weights that train
    usual_rate_factor = 48.0

    block: int | None = None  # the block that trains, from 0; by default about two thirds of the way up

    def chosen_block(self, stage: Stage) -> int:
        return 2 * (len(stage.blocks) - 1) // 3 if self.block is None else self.block

    def check(self, stage: Stage) -> None:
        super().check(stage)
        stage.down_projection(self.chosen_block(stage))

    def memory_needs(self, stage: Stage) -> MemoryNeeds:
        block = self.chosen_block(stage)
        return MemoryNeeds(trained=stage.down_projection(block).get_parameter("weight").numel(), first_block=block)

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        stage.model.requires_grad_(False)
        stage.down_projection(self.chosen_block(stage)).get_parameter("weight").requires_grad_(True)
        with super().around_stage_two(stage):
            yield
