"""Text to tokens, in one way for training and for the test."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from factbench.support.errors import UserError
from factbench.support.hashing import digest
from factbench.tasks.forms import Excerpt, Line

from .batch import PlacedLine

Tokens = tuple[int, ...]

# Tokenizers differ on a leading space, so text that continues a stream is encoded behind this.
_ANCHOR = "a"
_AWKWARD_TEXT = "The  Zoë's e\u0301 \ufb01x: 1,234.50\t(\u6771\u4eac)\n\n- Capital of X: \U0001f600 "
_SAMPLED_TOKENS = 16  # one in so many is encoded again, which shows a change to the merges


@dataclass(frozen=True)
class TokenSequence:
    """Tokens, with the lines among them."""

    tokens: Tokens
    lines: tuple[PlacedLine, ...] = ()
    context: int = 0  # the tokens that only the base model reads, before it gives an example's targets
    template: int = 0  # those of its tokens that a chat template put around the message, which are free

    @property
    def size(self) -> int:
        return len(self.tokens) - self.template

    @property
    def cost(self) -> int:
        """What it takes of an update's tokens."""
        return self.size + self.context


class Encoder:
    def __init__(self, tokenizer: Any, model_rows: float = math.inf) -> None:
        self.tokenizer, self._model_rows = tokenizer, model_rows
        bos = tokenizer.bos_token_id
        # Special tokens are added here and nowhere else, so no sequence gets two.
        self.start: Tokens = (bos,) if tokenizer.encode(_ANCHOR)[0] == bos else ()
        self.end: int | None = tokenizer.eos_token_id
        self.padding: int = self.end if self.end is not None and self.end < model_rows else 0

    @cached_property
    def digest(self) -> str:
        """A hash of what the tokenizer does. Its files would not serve, since each library version writes its own."""
        vocabulary = self.tokenizer.get_vocab()
        words = "".join(map(self.decode, ([token] for token in range(0, len(vocabulary), _SAMPLED_TOKENS))))
        return digest([vocabulary, self.start, self.end, self.tokenizer.encode(_AWKWARD_TEXT + words, verbose=False)])

    def encode(self, texts: Sequence[str], continuing: bool = False) -> list[Tokens]:
        """Each text as a sequence of its own or, if `continuing`, as it stands after a word and a space."""
        return [tokens for tokens, _ in self._encode_with_ends(texts, continuing)]

    def check(self, tokens: Iterable[int]) -> None:
        if (highest := max(tokens, default=0)) >= self._model_rows:
            raise UserError(
                f"The tokenizer gives {self.decode([highest])!r} the id {highest}, and the model has only "
                f"{self._model_rows} embeddings.\nUse the model's own tokenizer, or resize its embeddings."
            )

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False)

    def encode_lines(self, lines: Sequence[Line], continuing: bool = False) -> list[TokenSequence]:
        distinct = list(dict.fromkeys(lines))
        prompts = self.encode([line.prompt for line in distinct], continuing)
        wholes = self._encode_with_ends([line.text for line in distinct], continuing)
        passages: dict[Line, TokenSequence] = {}
        for line, prompt, (tokens, ends) in zip(distinct, prompts, wholes, strict=True):
            if isinstance(line, Excerpt):
                positions = range(0 if continuing else len(self.start), len(tokens))
                passages[line] = TokenSequence(tokens, (_placed_excerpt(line, ends, positions),))
                continue
            if not line.prompt.strip() or tokens[: len(prompt)] != prompt or len(tokens) == len(prompt):
                raise UserError(
                    f"The line {line.text!r} does not split into prompt and answer at a token's edge.\n"
                    "A prompt must have some text and must not end in white space."
                )
            first = 0 if continuing else len(self.start)
            answer = covering(ends, len(line.prompt) + 1, len(line.prompt) + 1 + len(line.answer))
            at = line.prompt.rfind(line.subject) if line.subject else -1
            subject = covering(ends, at, at + len(line.subject)) if at >= 0 else range(0)
            positions, answer = range(first, len(tokens)), range(len(prompt), answer.stop)
            passages[line] = TokenSequence(tokens, (PlacedLine(line, 0, positions, subject, len(prompt) - 1, answer),))
        return [passages[line] for line in lines]

    def _encode_with_ends(self, texts: Sequence[str], continuing: bool) -> list[tuple[Tokens, list[int]]]:
        if not texts:
            return []
        lead = f"{_ANCHOR} " if continuing else ""
        skip = len(self.tokenizer.encode(_ANCHOR, add_special_tokens=False)) if continuing else 0
        start = () if continuing else self.start
        encoded = self.tokenizer(
            [lead + text for text in texts],
            add_special_tokens=False,
            return_offsets_mapping=True,
            verbose=False,
        )
        self.check(chain(start, *encoded["input_ids"]))
        return [
            (start + tuple(tokens[skip:]), [0] * len(start) + [end - len(lead) for _, end in offsets[skip:]])
            for tokens, offsets in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
        ]


def _placed_excerpt(line: Excerpt, ends: list[int], positions: range) -> PlacedLine:
    """Locates an excerpt's subject and answer, which may share a token with a bracket or a quote."""
    if not line.answer:
        return PlacedLine(line, 0, positions, range(0), None, range(0))
    start = len(line.prompt) + len(line.gap)
    answer = covering(ends, start, start + len(line.answer))
    named = [each.span() for each in re.finditer(re.escape(line.subject), line.prompt, re.IGNORECASE)]
    subject = covering(ends, *named[-1]) if line.subject and named else range(0)
    return PlacedLine(line, 0, positions, subject, answer.start - 1, answer)


def covering(ends: list[int], start: int, stop: int) -> range:
    """The tokens that hold the characters from `start` to `stop`, given where each token ends."""
    first = sum(end <= start for end in ends)
    # The bytes of one character can be several tokens, which then all end at the same place.
    last = sum(end <= stop for end in ends)
    return range(first, last if stop in ends else last + 1)
