"""Control: stage two never shows the relation, so the model can only tie an answer to its subject."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from factbench import Stage
from factbench.methods.subject_anchor import SubjectAnchor


@dataclass(frozen=True)
class SubjectOnly(SubjectAnchor):
    revision = 2
    shardable = True

    noise: float = 1.0

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        with super().around_stage_two(stage):
            stage.memory(self)["telling"] = {}  # or the words that tell a subject's facts apart would be spared
            yield
