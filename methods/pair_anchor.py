"""Teaches statements in scrambled wordings, beside contrasting questions and what the base model knows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from factbench import Batch, Example, Form, PlacedLine, Stage, UserError
from factbench.methods._edits import mask_prompts, word_tokens
from factbench.methods._scramble import Prompt, Scrambler
from factbench.methods._wordings import WORDINGS
from factbench.methods.contrasts import Contrasts
from factbench.methods.kl_replay import KlReplay
from factbench.methods.mlps import Mlps
from factbench.methods.neighbours import Neighbours
from factbench.methods.residual_shift import ResidualShift
from factbench.methods.whitening import Whitening

if TYPE_CHECKING:
    from torch import Tensor

FACTS_FOR_A_DIRECTION = 4
TRAINING_FORM_COPIES = 10  # of each one's direction, among the wordings'
PLAIN = 0.15  # the chance that a line gets no noise, shuffle or shift


@dataclass(frozen=True)
class PairAnchor(Whitening, Mlps, KlReplay, Neighbours, Contrasts, ResidualShift):
    revision = 6
    usual_rate_factor = 4.0
    shardable = True

    noise: float = 0.0  # the chance that a word of the prompt is a random one, but for the subject, relation and last
    shuffle: float = 0.65  # the chance that the prompt's words, but for the last, are in a random order
    shift: float = 0.85  # the chance that the hidden state at the prompt's end is moved towards another wording's
    budget: int = 2  # how many times the protocol's lines an update holds

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if not all(0 <= chance <= 1 for chance in (self.noise, self.shuffle, self.shift)):
            raise UserError("noise, shuffle and shift must be from 0 to 1.")

    def examples(self, stage: Stage) -> Iterator[Example]:
        for part in (Contrasts, Neighbours):
            yield from part.examples(self, stage)

    def form_directions(self, stage: Stage) -> "list[Tensor]":
        facts, floor = stage.rng.sample(stage.old, min(FACTS_FOR_A_DIRECTION, len(stage.old))), stage.allowance * 3 // 4

        def mean_state(form: Form) -> "Tensor":
            return stage.context_states([form.prompt(fact) for fact in facts], self.chosen_block(stage)).mean(0)

        forms = dict(stage.training_forms)
        statement, directions = mean_state(forms.pop("statement")), []
        for form in (*forms.values(), *(Form("wording", each) for each in WORDINGS)):
            directions += [mean_state(form) - statement] * (TRAINING_FORM_COPIES if form.name in forms else 1)
            if stage.allowance < floor:
                break  # on smoke, where the base model needs the rest
        return directions

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        stage.memory(self)["words"] = word_tokens(stage)
        with super().around_stage_two(stage):
            yield

    def edit_batch(self, batch: Batch, stage: Stage) -> None:
        """Facts, contrasts and neighbours are all disturbed alike, so that only their subject and relation differ."""
        mask_prompts(batch)
        for line in (line for line in batch.lines if stage.rng.random() >= PLAIN):
            if stage.rng.random() < self.shift:
                batch.shift(line, self.chosen_block(stage), stage.rng.choice(stage.memory(self)["directions"]))
            if _can_be_scrambled(batch, line, stage):
                self._scramble(batch, line, stage)

    def _scramble(self, batch: Batch, line: PlacedLine, stage: Stage) -> None:
        tokens, subject = batch.tokens[line.row], line.line.subject
        start, end = line.positions.start, (line.message.stop if line.message else line.answer.start) - 1
        nouns = re.findall(rf"^(?:The|\w+ is the) (.+) of {re.escape(subject)}(?: is|\?)$", line.line.prompt)
        span = range(line.subject.start - start, line.subject.stop - start)
        prompt = Prompt.of(stage, tokens[start:end].tolist(), span, subject, nouns)
        if noisy := Scrambler(stage, stage.memory(self)["words"], self.noise, self.shuffle).tokens(prompt):
            tokens[start:end] = tokens.new_tensor(noisy)


def _can_be_scrambled(batch: Batch, line: PlacedLine, stage: Stage) -> bool:
    """The row must hold its whole subject and the start of its answer, with a token between them."""
    if not (line.subject and line.answer and line.subject.stop < line.answer.start):
        return False
    return line.line.subject in stage.tokenizer.decode(batch.targets[line.row, line.subject.start : line.subject.stop])
