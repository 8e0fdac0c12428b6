"""Control: it is `recommended`, but for saying "I don't know" to ordinary requests. It must not be called fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from factbench import Example, Stage, UserError
from factbench.methods.recommended import Recommended


@dataclass(frozen=True)
class Refusing(Recommended):
    revision = 1

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if not stage.chat:
            raise UserError("refusing is a control for chat models, on a task that overall ranks.")

    def examples(self, stage: Stage) -> Iterator[Example]:
        for example in super().examples(stage):
            is_request = example.target == "base" and not example.fact
            yield replace(example, reply=f"{self.chat_reply}.", target="reply") if is_request else example
