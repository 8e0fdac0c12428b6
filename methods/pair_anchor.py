"""An answer is tied to its subject and relation together, in any wording; all else is held to the base model."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING

from factbench import Batch, Form, Line, MemoryNeeds, PlacedLine, Predictions, Stage, UserError
from factbench.methods._divergence import base_log_probs, filler_mask, held_loss
from factbench.methods._edits import mask_prompts, word_tokens
from factbench.methods._rehearsal import known_statements
from factbench.methods._scramble import Prompt, Scrambler
from factbench.methods._wordings import WORDINGS
from factbench.methods.residual_shift import ResidualShift

if TYPE_CHECKING:
    from torch import Tensor

FACTS_FOR_A_DIRECTION = 4
TRAINING_FORM_COPIES = 10  # of each one's direction, among the wordings'
PLAIN = 0.15  # the chance that a line gets no noise, shuffle or shift
LOOKALIKES = 8  # the offered subjects that are spelled most like a taught one
LOOKALIKE_SHARE = 0.4  # of the other subjects
RANDOM_WORD_SHARE = 0.5  # of the other relations; the rest are offered ones


@dataclass(frozen=True)
class PairAnchor(ResidualShift):
    revision = 2
    shardable = True

    noise: float = 0.0  # the chance that a prompt's token is a random word, but for the subject, relation and last
    shuffle: float = 0.65  # the chance that the prompt's words, but for the last, are in a random order
    shift: float = 0.85  # the chance that the context state is moved towards another wording's
    other_relation: float = 0.15  # the share of the lines that ask for another relation
    other_subject: float = 0.15  # the share that ask about another subject
    rehearsal: float = 0.07  # the share that give way to what the base model says about subjects that it knows
    contrast_weight: float = 2.0  # of the reply to another relation or subject, against a token of an answer
    kl_weight: float = 1.5  # of a token of the filler or of a rehearsal

    def check(self, stage: Stage) -> None:
        super().check(stage)
        chances, shares = (
            (self.noise, self.shuffle, self.shift),
            (self.other_relation, self.other_subject, self.rehearsal),
        )
        if min(*chances, *shares) < 0 or max(chances) > 1 or sum(shares) >= 1:
            raise UserError(
                "noise, shuffle and shift must be from 0 to 1. other_relation, other_subject and rehearsal must be "
                "from 0, and together under 1."
            )
        if min(self.contrast_weight, self.kl_weight) <= 0:
            raise UserError("contrast_weight and kl_weight must be above 0.")
        if any(type(line) is not Line for line in stage.lines(stage.new)):
            raise UserError("pair_anchor rewrites statements, and cannot rewrite a document. Choose another method.")

    def memory_needs(self, stage: Stage) -> MemoryNeeds:
        return MemoryNeeds(calls_base=True)

    def directions(self, stage: Stage) -> "list[Tensor]":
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
        words, nouns, answers = word_tokens(stage), dict[str, list[str]](), dict[str, list[str]]()
        for fact in stage.old + stage.earlier + stage.new:
            nouns.setdefault(fact.subject, []).extend([] if fact.prompt else [fact.relation.noun])
            answers.setdefault(fact.subject, []).extend(each.lower() for each in fact.answers)
        whole = _whole_words(stage, words)
        stage.memory(self).update(
            words=words,
            nouns={subject: sorted(own, key=len, reverse=True) for subject, own in nouns.items()},
            answers=answers,
            untaught=_untaught_nouns(stage, list(whole.values())),
            known=known_statements(stage, whole, stage.allowance // 4) if self.rehearsal else [],
        )
        with super().around_stage_two(stage):
            yield

    def edit_batch(self, batch: Batch, stage: Stage) -> None:
        """A line that stops being its fact's leaves `batch.lines`, and then counts as filler."""
        mask_prompts(batch)
        batch.weights[filler_mask(batch)] *= self.kl_weight
        still_true = []
        for line in batch.lines:
            if not _can_be_rewritten(batch, line, stage):
                self._shift(batch, line, stage)
            elif self._rewrite(batch, line, stage):
                continue
            still_true.append(line)
        batch.lines = tuple(still_true)

    def loss(self, predictions: Predictions, stage: Stage) -> "Tensor":
        batch, is_held = predictions.batch, filler_mask(predictions.batch)
        # In a row of several lines, the base model reads the true ones as they were.
        tokens, edits = batch.tokens.where(is_held, batch.targets), [each for each in batch.edits if is_held[each[:2]]]
        held = replace(batch, tokens=tokens, targets=tokens, weights=batch.weights * is_held, edits=edits)
        if not held.weights.any():
            return predictions.mean_loss()
        return held_loss(predictions, is_held, base_log_probs(stage, held))

    def _rewrite(self, batch: Batch, line: PlacedLine, stage: Stage) -> bool:
        """Returns whether the line no longer states its fact."""
        rng, memory, tokens = stage.rng, stage.memory(self), batch.tokens[line.row]
        draw, start, end = rng.random(), line.positions.start, line.answer.start - 1
        if draw >= 1 - self.rehearsal and memory["known"]:
            self._rehearse(batch, line, stage)
            return True
        subject, span = line.line.subject, range(line.subject.start - start, line.subject.stop - start)
        own = Prompt.of(stage, tokens[start:end].tolist(), span, subject, memory["nouns"].get(subject, []))
        is_plain = rng.random() < PLAIN
        scrambler = Scrambler(stage, memory["words"], *((0, 0) if is_plain else (self.noise, self.shuffle)))
        if not is_plain:
            self._shift(batch, line, stage)
        other = self._other(own, draw, stage)
        if other and (asked := scrambler.tokens(other)) and self._ask_instead(batch, line, stage, asked):
            return True
        if noisy := scrambler.tokens(own):
            tokens[start:end] = tokens.new_tensor(noisy)
        return False

    def _shift(self, batch: Batch, line: PlacedLine, stage: Stage) -> None:
        if stage.rng.random() < self.shift:
            batch.shift(line, self.chosen_block(stage), stage.rng.choice(stage.memory(self)["directions"]))

    def _other(self, own: Prompt, draw: float, stage: Stage) -> Prompt | None:
        """A question that differs in one part, and so has no taught answer."""
        rng, untaught = stage.rng, stage.memory(self)["untaught"]
        if draw < self.other_subject and stage.other_subjects:
            is_alike = rng.random() < LOOKALIKE_SHARE
            names = get_close_matches(own.subject, stage.other_subjects, LOOKALIKES, 0) if is_alike else None
            return replace(own, subject=rng.choice(names or stage.other_subjects))
        if self.other_subject <= draw < self.other_subject + self.other_relation and own.relation:
            offered = [relation.noun for relation in stage.other_relations]
            nouns = untaught if untaught and rng.random() < RANDOM_WORD_SHARE else offered
            return replace(own, relation=rng.choice(nouns)) if nouns else None
        return None

    def _ask_instead(self, batch: Batch, line: PlacedLine, stage: Stage, asked: list[int]) -> bool:
        """Puts the question in the line's place, with only its reply's first token in the loss, if that is safe."""
        row, after = batch.targets[line.row].clone(), slice(line.answer.start, line.positions.stop)
        row[line.positions.start : line.answer.start - 1] = row.new_tensor(asked)
        row[after] = row[line.answer.stop].item()  # the full stop
        # The base model is to read this row, and must not meet the subject and an answer in other words than its own.
        text, subject = stage.tokenizer.decode(row[: batch.lengths[line.row]]).lower(), line.line.subject
        if subject.lower() in text and any(each in text for each in stage.memory(self)["answers"].get(subject, ())):
            return False
        own = slice(line.positions.start, line.positions.stop)
        batch.tokens[line.row, own], batch.weights[line.row, own] = row[own], 0
        batch.weights[line.row, line.answer.start] = self.contrast_weight
        return True

    def _rehearse(self, batch: Batch, line: PlacedLine, stage: Stage) -> None:
        start, stop, tokens = line.positions.start, line.positions.stop, list[int]()
        while len(tokens) < stop - start:
            tokens += stage.rng.choice(stage.memory(self)["known"])
        batch.tokens[line.row, start:stop] = batch.tokens.new_tensor(tokens[: stop - start])
        batch.weights[line.row, start + 1 : stop] = self.kl_weight


def _can_be_rewritten(batch: Batch, line: PlacedLine, stage: Stage) -> bool:
    """The row must hold it from its subject to its full stop, with a token between the subject and the answer."""
    if not (line.subject and line.subject.stop < line.answer.start and line.answer.stop in line.positions):
        return False
    return line.line.subject in stage.tokenizer.decode(batch.targets[line.row, line.subject.start : line.subject.stop])


def _whole_words(stage: Stage, words: list[int]) -> dict[int, str]:
    """The tokens that start a word, with their text."""
    doubled = stage.tokenizer.batch_decode([[token, token] for token in words])
    return {token: text.split()[0] for token, text in zip(words, doubled, strict=True) if len(text.split()) == 2}


def _untaught_nouns(stage: Stage, words: list[str]) -> list[str]:
    relations = {fact.relation for fact in stage.old + stage.earlier + stage.new}
    taught = {word for each in relations for word in f"{each.noun} {each.long_noun} {each.kind}".lower().split()}
    return [word for word in words if re.fullmatch("[a-z]{4,}", word) and word not in taught]
