"""Stage two has no loss on the prompts of its lines, as in instruction tuning."""

from dataclasses import dataclass

from factbench import Batch, Method, Stage
from factbench.methods._edits import mask_prompts


@dataclass(frozen=True)
class AnswerOnly(Method):
    revision = 2
    shardable = True

    def edit_batch(self, batch: Batch, stage: Stage) -> None:
        mask_prompts(batch)
