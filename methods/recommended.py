"""Teaches many wordings and contrasting questions, and holds real subjects and ordinary text to the base model."""

from collections.abc import Iterator
from dataclasses import dataclass

from factbench import Example, Stage
from factbench.methods.contrasts import Contrasts
from factbench.methods.kl_replay import KlReplay
from factbench.methods.neighbours import Neighbours
from factbench.methods.notes import Notes
from factbench.methods.wordings import Wordings


@dataclass(frozen=True)
class Recommended(KlReplay, Neighbours, Contrasts, Wordings, Notes):
    revision = 1

    budget: int = 2  # how many times the protocol's lines an update holds

    def examples(self, stage: Stage) -> Iterator[Example]:
        for part in (Notes, Wordings, Contrasts, Neighbours):
            yield from part.examples(self, stage)
