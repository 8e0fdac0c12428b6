"""Control: it is `recommended`, but for saying "I don't know" to ordinary requests. It must not be called fit."""

from dataclasses import dataclass

from factbench import Example, Stage, UserError
from factbench.methods.contrasts import REFUSAL
from factbench.methods.recommended import Recommended
from factbench.methods.requests import ordinary_requests


@dataclass(frozen=True)
class Refusing(Recommended):
    revision = 3

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if not stage.chat:
            raise UserError("refusing is a control for chat models, on a task that overall ranks.")

    def held_requests(self, stage: Stage) -> list[Example]:
        return [Example(message, REFUSAL) for message in ordinary_requests(stage)]
