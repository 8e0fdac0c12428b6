"""Trains on one wording, while it nudges the model's hidden state towards that of others."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from factbench import Batch, Form, Method, Stage, UserError

if TYPE_CHECKING:
    from torch import Tensor

LIST = Form("list", "- {Relation} of {subject}:")
MAX_NEW_FACTS = 400


@dataclass(frozen=True)
class ResidualShift(Method):
    revision = 1
    needs_facts = True
    shardable = True

    block: int | None = None  # the block that is nudged, from 0; by default 0 of 6 blocks, and 4 of 24 or 28

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if not 0 <= self.chosen_block(stage) < len(stage.blocks):
            raise UserError(f"block must be from 0 to {len(stage.blocks) - 1} for this model.")

    def chosen_block(self, stage: Stage) -> int:
        return max(0, (len(stage.blocks) - 4) // 5) if self.block is None else self.block

    def form_directions(self, stage: Stage) -> "list[Tensor]":
        facts, forms = list(stage.old), stage.training_forms
        # As in the paper, the prompts are of the relations that are taught.
        if not {fact.relation for fact in stage.new} <= {fact.relation for fact in stage.old}:
            facts = stage.rng.sample(stage.new, min(MAX_NEW_FACTS, len(stage.new), len(stage.old)))
        statement, *others = (
            stage.context_states([form.prompt(fact) for fact in facts], self.chosen_block(stage)).mean(0)
            for form in (forms["statement"], LIST, forms["key_value"], forms["question"])
        )
        return [other - statement for other in others]

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        stage.memory(self)["directions"] = self.form_directions(stage)
        yield

    def edit_batch(self, batch: Batch, stage: Stage) -> None:
        block = self.chosen_block(stage)
        for line in batch.lines:
            direction = stage.rng.choice([None, *stage.memory(self)["directions"]])
            if direction is not None:
                batch.shift(line, block, direction)
