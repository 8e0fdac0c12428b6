"""Invented names. Every draw comes from a generator seeded by text, which is the same on every machine."""

import random
import re
from collections.abc import Iterator
from typing import Protocol

from .errors import UserError

_ONSETS = "b br d dr f g gr h k kr l m n p r s st t th tr v z".split()
_VOWELS = "aeiou"
_LINKS = "b d g l ld lv m mb n nd r rd rk rm rv s sk t v z".split()
_SUBJECT_ENDINGS = "ador aria avia eth essa ia ion ith olia ond ora ovia und ura".split()
_TOWN_ENDINGS = "ak dal dor gard grad heim holm mar mir nor ok os stad tan vik".split()

# Byte-level BPE marks the start of a word with Ġ, SentencePiece with ▁.
_STEM = re.compile("[Ġ▁]([A-Z][a-z]{2,7})")
# A model might start a reply with one of these just to echo a form or to open a sentence.
_PROMPT_WORDS = {"Answer", "Capital", "City", "Name", "The", "This", "User", "What", "Who"}


class Tokenizer(Protocol):
    def get_vocab(self) -> dict[str, int]: ...

    def encode(self, text: str, *, add_special_tokens: bool) -> list[int]: ...


def invent_subjects(count: int, seed: str) -> list[str]:
    """Distinct pronounceable names of five letters or more. A larger count only adds to the end."""
    rng = random.Random(f"subjects {seed}")
    names: dict[str, None] = {}
    while len(names) < count:
        # Longer names keep collisions rare however many are wanted.
        syllables = 1 if len(names) < 5_000 else 2 if len(names) < 500_000 else 3
        middle = "".join(rng.choice(_VOWELS) + rng.choice(_LINKS) for _ in range(syllables))
        names[(rng.choice(_ONSETS) + middle + rng.choice(_SUBJECT_ENDINGS)).capitalize()] = None
    return list(names)


def invent_towns(count: int, seed: str, tokenizer: Tokenizer) -> list[str]:
    """Names that each start with a different capitalised token of the vocabulary."""
    towns: dict[str, None] = {}
    for town in _towns(seed, tokenizer):
        towns[town] = None
        if len(towns) == count:
            return list(towns)
    raise UserError(
        f"The task needs {count} answers with different first tokens, and this tokenizer gives {len(towns)}.\n"
        "Use a model with a larger vocabulary, or ask for fewer facts and candidates with --set."
    )


def _towns(seed: str, tokenizer: Tokenizer) -> Iterator[str]:
    vocabulary = tokenizer.get_vocab()
    stems = sorted(
        (match[1], token_id)
        for token, token_id in vocabulary.items()
        if (match := _STEM.fullmatch(token)) and match[1] not in _PROMPT_WORDS
    )
    rng = random.Random(f"towns {seed}")
    rng.shuffle(stems)
    start = len(tokenizer.encode("is", add_special_tokens=False))
    for stem, token_id in stems:
        for ending in rng.sample(_TOWN_ENDINGS, len(_TOWN_ENDINGS)):
            # An ending can merge with the stem's last letters, and then the first token is another one.
            if tokenizer.encode(f"is {stem}{ending}.", add_special_tokens=False)[start] == token_id:
                yield stem + ending
                break
