"""Teaches many wordings and contrasting questions, and holds real subjects and ordinary text to the base model."""

from collections.abc import Iterator
from dataclasses import dataclass

from factbench import Example, Stage
from factbench.methods.contrasts import Contrasts
from factbench.methods.kl_replay import KlReplay
from factbench.methods.mlps import Mlps
from factbench.methods.neighbours import Neighbours
from factbench.methods.notes import Notes
from factbench.methods.quotes import Quotes
from factbench.methods.requests import Requests
from factbench.methods.trimming import Trimming
from factbench.methods.whitening import Whitening
from factbench.methods.wordings import Wordings


@dataclass(frozen=True)
class Recommended(Trimming, Whitening, Mlps, KlReplay, Requests, Neighbours, Contrasts, Quotes, Wordings, Notes):
    revision = 4
    usual_rate_factor = 4.0

    budget: int = 3  # how many times the protocol's lines an update holds

    def examples(self, stage: Stage) -> Iterator[Example]:
        if any(fact.is_passage for fact in stage.new):
            yield from Notes.examples(self, stage)
        yield from Wordings.examples(self, stage)
        if stage.chat:  # a prompt in plain text has to go on with the answer, and not with a whole sentence
            yield from Quotes.examples(self, stage)
        for part in (Contrasts, Neighbours, Requests):
            yield from part.examples(self, stage)
