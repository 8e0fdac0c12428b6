"""Each batch is taught together with the facts of the batches before it, within the same tokens."""

from dataclasses import dataclass

from factbench import Fact, Method, Stage


@dataclass(frozen=True)
class Replay(Method):
    revision = 1

    def stage_two_facts(self, stage: Stage) -> tuple[Fact, ...]:
        return stage.earlier + stage.new
