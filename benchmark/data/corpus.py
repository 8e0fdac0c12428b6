"""A method's lines and the filler, laid out as a phase's updates."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TypeVar

import torch

from factbench.spec.protocol import Phase, Protocol
from factbench.support.errors import RuleError
from factbench.support.grouping import grouped
from factbench.support.hashing import digest
from factbench.tasks.examples import Example, ExampleLine
from factbench.tasks.facts import World
from factbench.tasks.forms import TRAINING_FORMS, Line
from factbench.tasks.own.task import place_of
from factbench.tasks.task import Task
from factbench.tokens.batch import Batch, PlacedLine
from factbench.tokens.chat import ChatTemplate
from factbench.tokens.encoding import Encoder, TokenSequence

from .sampling import Examples, LineSampler

T = TypeVar("T")


@dataclass(frozen=True)
class Stream:
    """All that one phase trains on."""

    updates: list[list[TokenSequence]]

    @property
    def tokens(self) -> int:
        return sum(passage.size for update in self.updates for passage in update)

    def digest(self) -> str:
        return digest([[passage.tokens for passage in update] for update in self.updates])


class Corpus:
    def __init__(self, protocol: Protocol, task: Task, world: World, filler: list[str], encoder: Encoder):
        self.protocol, self.task, self.world, self.encoder = protocol, task, world, encoder
        self.filler, self.template = filler, ChatTemplate(encoder) if world.is_chat else None
        self.sentences = [TokenSequence(tokens) for tokens in encoder.encode(filler, continuing=True)]

    def stream(
        self, phase: Phase, lines: Sequence[Line], seed: int, examples: Sequence[Example] = (), budget: int = 1
    ) -> Stream:
        layout = self._separate_lines if self.protocol.layout == "lines" else self._blocks
        return layout(self.protocol.with_budget(budget), phase, lines, examples, seed)

    def _separate_lines(
        self, protocol: Protocol, phase: Phase, lines: Sequence[Line], examples: Sequence[Example], seed: int
    ) -> Stream:
        encoded = self._each_alone(lines)
        further = self._with_frequencies(examples, self._each_alone([each.line for each in examples]))
        longest = max([*encoded, *(each for each, _ in further)], key=lambda passage: passage.cost)
        if longest.cost > protocol.line_tokens:
            line = longest.lines[0].line
            raise RuleError(
                f"A line of {longest.cost} tokens overruns an update, which has {protocol.line_tokens}: "
                f"{place_of(self.task, line) or repr(line.text[:60])}.\nShorten it, or raise line_tokens with --set."
            )
        used = protocol.pieces * phase.start  # a phase goes on in the filler where the last one stopped
        filler = islice(_reshuffled(self._cut(self.sentences), random.Random(f"filler {seed}")), used, None)
        supply = LineSampler(encoded, random.Random(f"{phase.title} lines {seed}"), further)
        return Stream(
            [supply.take(protocol.line_tokens) + list(islice(filler, protocol.pieces)) for _ in range(phase.updates)]
        )

    def _each_alone(self, lines: Sequence[Line]) -> list[TokenSequence]:
        turns = [each for each in lines if self.template and not each.is_prose]
        plain = [each for each in lines if not self.template or each.is_prose]
        # With the space before it that it would have in running text; five-form's effect depends on that.
        spaced = [each for each in plain if each.leading_space]
        bare = [each for each in plain if not each.leading_space]
        passages = dict(zip(spaced, map(self._own_sequence, self.encoder.encode_lines(spaced, True)), strict=True))
        passages |= dict(zip(bare, self.encoder.encode_lines(bare), strict=True))
        if self.template:
            passages |= dict(zip(turns, self.template.encode_lines(turns), strict=True))
        return [passages[line] for line in lines]

    def _with_frequencies(self, examples: Sequence[Example], encoded: Sequence[TokenSequence]) -> Examples:
        texts = list(dict.fromkeys(each.context for each in examples))
        sizes = {
            text: len(tokens) - len(self.encoder.start)
            for text, tokens in zip(texts, self.encoder.encode(texts), strict=True)
        }
        pairs = zip(examples, encoded, strict=True)
        return [(replace(tokens, context=sizes[each.context]), each.frequency) for each, tokens in pairs]

    def _own_sequence(self, passage: TokenSequence) -> TokenSequence:
        tokens = self.encoder.start + passage.tokens
        offset = len(self.encoder.start)
        return TokenSequence(tokens, tuple(line.moved(0, offset, range(len(tokens))) for line in passage.lines))

    def _blocks(
        self, protocol: Protocol, phase: Phase, lines: Sequence[Line], examples: Sequence[Example], seed: int
    ) -> Stream:
        encoded = self.encoder.encode_lines(lines, continuing=True)
        further = self._with_frequencies(examples, self.encoder.encode_lines([each.line for each in examples], True))
        rng = random.Random(f"{phase.title} lines {seed}")
        budget = self._line_budget(phase)
        if protocol.like_authors and phase.teaches_new:
            encoded = self._cut_unscored(encoded, budget, rng)
        chosen = LineSampler(encoded, rng, further).take(budget)
        rng.shuffle(chosen)
        blocks = self._cut(list(_spread(chosen, self.sentences)))
        order = _reshuffled(blocks, random.Random(f"{phase.title} blocks {seed}"))
        return Stream([list(islice(order, protocol.pieces)) for _ in range(phase.updates)])

    def _cut_unscored(self, passages: list[TokenSequence], budget: int, rng: random.Random) -> list[TokenSequence]:
        """Drops whole subjects that are not scored until the lines fit, so that a scored fact keeps all of its own."""
        by_subject = grouped(passages, lambda passage: passage.lines[0].line.subject)
        world, excess = self.world, _size(passages) - budget
        scored = {fact.subject for fact in world.scored}
        # Spare facts go last, since mixing is done on them.
        for fact in rng.sample(world.unscored, len(world.unscored)) + rng.sample(world.spare, len(world.spare)):
            if excess > 0 and fact.subject not in scored and len(by_subject) > 1:
                excess -= _size(by_subject.pop(fact.subject, []))
        return list(chain.from_iterable(by_subject.values()))

    def _line_budget(self, phase: Phase) -> int:
        """Every method gets the tokens of five-form's stage one and of statement-only's stage two."""
        if phase.teaches_new:
            lines = [self.task.line(fact) for fact in (*self.world.new, *self.world.passages) if not fact.in_documents]
        else:
            lines = [form.line(fact) for fact in self.world.old for form in TRAINING_FORMS]
        return self.protocol.copies * _size(self.encoder.encode_lines(lines, continuing=True))

    def _cut(self, passages: Sequence[TokenSequence]) -> list[TokenSequence]:
        """Joins the passages and cuts them into pieces of equal length."""
        start = () if self.protocol.like_authors else self.encoder.start
        step = self.protocol.piece_tokens - len(start)
        window = range(len(start), self.protocol.piece_tokens)
        tokens: list[int] = []
        placed: dict[int, list[PlacedLine]] = {}
        for passage in passages:
            at = len(tokens)
            tokens.extend(passage.tokens)
            for line in passage.lines:
                for piece in range(at // step, (len(tokens) - 1) // step + 1):
                    placed.setdefault(piece, []).append(line.moved(0, at - piece * step + len(start), window))
        if len(tokens) < step:
            raise RuleError(f"The filler has {len(tokens)} tokens, too few for one piece. Give a longer text.")
        return [
            TokenSequence(start + tuple(tokens[piece * step : (piece + 1) * step]), tuple(placed.get(piece, ())))
            for piece in range(len(tokens) // step)
        ]


def make_batch(passages: Sequence[TokenSequence], padding: int) -> Batch:
    lengths = tuple(len(passage.tokens) for passage in passages)
    width = max(lengths)
    tokens = torch.tensor([passage.tokens + (padding,) * (width - len(passage.tokens)) for passage in passages])
    # Padding is known by its place and never by its id, which a real end-of-text token shares.
    weights = (torch.arange(width) < torch.tensor(lengths)[:, None]).float()
    weights[:, 0] = 0
    lines = tuple(replace(line, row=row) for row, passage in enumerate(passages) for line in passage.lines)
    for placed in lines:
        if placed.message is not None:
            weights[placed.row, : placed.answer.start] = 0
        if isinstance(placed.line, ExampleLine):
            example = placed.line.example
            weights[placed.row, placed.positions] *= example.weight
            if placed.line.answer and example.target != "all":
                weights[placed.row, [at for at in placed.positions if at not in placed.answer]] = 0
    return Batch(tokens, tokens.clone(), weights, lengths, lines)


def _spread(lines: Sequence[TokenSequence], sentences: Sequence[TokenSequence]) -> Iterator[TokenSequence]:
    """Each line, followed by an even share of the sentences."""
    edges = [index * len(sentences) // len(lines) for index in range(len(lines) + 1)] if lines else []
    shares = zip(lines, edges, edges[1:], strict=False)
    return chain.from_iterable([line, *sentences[start:stop]] for line, start, stop in shares)


def _reshuffled(items: Sequence[T], rng: random.Random) -> Iterator[T]:
    while True:
        yield from rng.sample(items, len(items))


def _size(passages: Sequence[TokenSequence]) -> int:
    return sum(len(passage.tokens) for passage in passages)
