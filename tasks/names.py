"""Invented names. Every draw comes from a generator seeded by text, which is the same on every machine."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import Protocol

from .errors import UserError

_ONSETS = "b br d dr f g gr h k kr l m n p r s st t th tr v z".split()
_VOWELS = "aeiou"
_LINKS = "b d g l ld lv m mb n nd r rd rk rm rv s sk t v z".split()
_SUBJECT_ENDINGS = "ador aria avia eth essa ia ion ith olia ond ora ovia und ura".split()
_TOWN_ENDINGS = "ak dal dor gard grad heim holm mar mir nor ok os stad tan vik".split()
_GIVEN_ENDINGS = "a an el en ia ik in o or us".split()
_ORGANISATION_KINDS = "Works Institute Company Society Press Foundry Guild Laboratories".split()
_PLACE_WORDS = "Port New San Fort Lake Mount North South".split()

# What the generator could make by chance, and a model may know.
_REAL_WORDS = frozenset(
    """batavia bavaria bravura datura fedora fermion figura fusion gambia gareth legion lesion lotion lumia malaria
    mania maria marion matador media minion moldavia moravia motion nation natura notion nubia pandora potion ration
    redund regia region salvador samaria savaria segovia senora seria sonia sonora station storia tamura trivia
    vanessa vision zambia zamora zenith""".split()
)

YEARS = tuple(map(str, range(1000, 2100)))
POPULATIONS = tuple(map(str, range(10, 1000)))

# Byte-level BPE marks the start of a word with Ġ, SentencePiece with ▁.
_STEM = re.compile("[Ġ▁]([A-Z][a-z]{2,7})")
_LOWER_CASE_STEM = re.compile("[Ġ▁]([a-z]{5,8})")  # long enough not to be "the" or "not"
_FEWEST_NUMBERS = 50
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
        if (name := _word(rng, syllables, _SUBJECT_ENDINGS)).lower() not in _REAL_WORDS:
            names[name] = None
    return list(names)


def invent_people(surnames: list[str], seed: str) -> list[str]:
    rng = random.Random(f"people {seed}")
    return [f"{_word(rng, 1, _GIVEN_ENDINGS)} {surname}" for surname in surnames]


def invent_organisations(names: list[str], seed: str) -> list[str]:
    rng = random.Random(f"organisations {seed}")
    return [f"{name} {rng.choice(_ORGANISATION_KINDS)}" for name in names]


def invent_place_names(count: int, seed: str) -> list[str]:
    """Distinct names of two words, of which the first is one of eight."""
    rng = random.Random(f"places {seed}")
    places: dict[str, None] = {}
    while len(places) < count:
        places[f"{rng.choice(_PLACE_WORDS)} {_word(rng, 1 if len(places) < 50_000 else 2, _TOWN_ENDINGS)}"] = None
    return list(places)


def invent_words(count: int, seed: str, endings: list[str]) -> list[str]:
    """Distinct capitalised words, each with one of the endings."""
    rng = random.Random(f"words {seed}")
    words: dict[str, None] = {}
    while len(words) < count:
        if (word := _word(rng, 1 if len(words) < 4_000 else 3, endings)).lower() not in _REAL_WORDS:
            words[word] = None
    return list(words)


def invent_towns(count: int, seed: str, tokenizer: Tokenizer) -> list[str]:
    """Names that each start with a different capitalised token of the vocabulary."""
    return _take(count, _from_stems(seed, tokenizer, _TOWN_ENDINGS))


def invent_alike_towns(count: int, seed: str, tokenizer: Tokenizer) -> list[str]:
    """Towns like those of `invent_towns`, but nearly all end in "ia", so that only the first token is to learn."""
    return _take(count, _from_stems(seed, tokenizer, ["ia", *_TOWN_ENDINGS], in_order=True))


def word_tokens(count: int, seed: str, tokenizer: Tokenizer, lower_case: bool = False) -> list[str]:
    """Words that are each one token."""
    return _take(count, _from_stems(seed, tokenizer, [""], _LOWER_CASE_STEM if lower_case else _STEM))


def single_tokens(numbers: Sequence[str], tokenizer: Tokenizer) -> tuple[str, ...]:
    """Those that are one token after a word, or all of them for a tokenizer that splits numbers, as Qwen's does."""
    length = len(tokenizer.encode("is", add_special_tokens=False)) + 1
    single = [each for each in numbers if len(tokenizer.encode(f"is {each}", add_special_tokens=False)) == length]
    return tuple(single if len(single) >= _FEWEST_NUMBERS else numbers)


def _word(rng: random.Random, syllables: int, endings: list[str]) -> str:
    middle = "".join(rng.choice(_VOWELS) + rng.choice(_LINKS) for _ in range(syllables))
    return (rng.choice(_ONSETS) + middle + rng.choice(endings)).capitalize()


def _take(count: int, words: Iterator[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for word in words:
        distinct[word] = None
        if len(distinct) == count:
            return list(distinct)
    raise UserError(
        f"The task needs {count} answers with different first tokens, and this tokenizer gives {len(distinct)}.\n"
        "Use the task `natural`, or ask for fewer facts and candidates with --set."
    )


def _from_stems(
    seed: str, tokenizer: Tokenizer, endings: list[str], stem_pattern: re.Pattern[str] = _STEM, in_order: bool = False
) -> Iterator[str]:
    vocabulary = tokenizer.get_vocab()
    stems = sorted(
        (match[1], token_id)
        for token, token_id in vocabulary.items()
        if (match := stem_pattern.fullmatch(token)) and match[1] not in _PROMPT_WORDS
    )
    rng = random.Random(f"towns {seed}")
    rng.shuffle(stems)
    start = len(tokenizer.encode("is", add_special_tokens=False))
    for stem, token_id in stems:
        for ending in endings if in_order else rng.sample(endings, len(endings)):
            # An ending can merge with the stem's last letters, and then the first token is another one.
            if tokenizer.encode(f"is {stem}{ending}.", add_special_tokens=False)[start] == token_id:
                yield stem + ending
                break
