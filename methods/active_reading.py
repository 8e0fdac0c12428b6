"""It also trains on study material that the base model writes about each text (arXiv 2508.09494)."""

from collections.abc import Iterator
from dataclasses import dataclass

from factbench import Example, Method, Stage, UserError
from factbench.methods._writing import note_shortfall, written

# Model-written. A small base model cannot propose ways to study, so each is the start of a text for it to go on with.
STRATEGIES = (
    "In other words,",
    "Quiz question:",
    "Summary:",
    "To remember this, note that",
    "A student wrote in her notes that",
    "True or false?",
    "Put the other way round,",
    "Here is the same for a child:",
)
STUDY_TOKENS = 28


@dataclass(frozen=True)
class ActiveReading(Method):
    revision = 1

    temperature: float = 0.7  # the temperature at which the model writes
    study: float = 3.0  # how many pieces of study material are trained for each time that their text is
    budget: int = 3  # how many times the protocol's lines an update holds

    def check(self, stage: Stage) -> None:
        if self.study <= 0 or self.temperature < 0:
            raise UserError("study must be above 0, and temperature 0 or more.")

    def examples(self, stage: Stage) -> Iterator[Example]:
        asked = [(text, strategy) for strategy in STRATEGIES for text in stage.texts]
        pieces = written(
            stage, [f"{text}\n{strategy}" for text, strategy in asked], STUDY_TOKENS, self.temperature, share=0.6
        )
        note_shortfall(stage, "pieces of study material", len(pieces), len(asked))
        for (_, strategy), piece in zip(asked, pieces, strict=False):
            if piece:
                yield Example(strategy + piece, frequency=self.study / len(STRATEGIES))
