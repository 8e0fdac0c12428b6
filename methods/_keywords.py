"""The words of a question that say what it is about, and variations that keep enough of them."""

import random
import re
from collections.abc import Sequence

from factbench import Fact, Form, Relation
from factbench.methods._messages import FRAMES, MESSAGES, PLAIN_QUESTIONS
from factbench.methods._wordings import WORDINGS

QUESTION_WORDS = ("what", "who", "when", "where", "which", "why", "how")
SMALL_WORDS = frozenset(
    """a an the i me my we our you your it its he his she her they their this that these those there is are was were be
    been am do does did can could will would should may have has had of to in on at by for from with as and or but if
    not no so than then also about into any s""".split()
)
SKIPPED_WORDS = SMALL_WORDS | set(QUESTION_WORDS)
DROPPED, REPLACED, INSERTED = 0.12, 0.08, 0.12  # the chance for each word
SHUFFLED, LOWERED = 0.25, 0.2  # the chance for the whole
_STEM = 5  # letters, so that "repairs" meets "repair"


def keywords(text: str) -> set[str]:
    words = re.findall(r"\w+", text.lower())
    return {word.removesuffix("s")[:_STEM] for word in words if word not in SKIPPED_WORDS}


def varied(rng: random.Random, question: str, name: str, related: Sequence[str], others: Sequence[str]) -> str:
    """It loses, gains and swaps words, as another asker's would. The name stays whole."""
    words = []
    for word in re.findall(rf"{re.escape(name)}\S*|\S+" if name else r"\S+", question):
        chance = 1.0 if name and name in word else rng.random()
        if chance >= DROPPED:
            words.append(rng.choice(others) if others and chance < DROPPED + REPLACED else word)
        if rng.random() < INSERTED:
            words.append(rng.choice(rng.choice([each for each in (related, others, sorted(SMALL_WORDS)) if each])))
    if rng.random() < SHUFFLED:
        rng.shuffle(words)
    if rng.random() < LOWERED:
        words = [word if name and name in word else word.lower().rstrip("?") for word in words]
    return " ".join(words).strip() or question


def about_a_phrase(rng: random.Random, name: str, phrase: str) -> str:
    """A question that treats any phrase as a relation of the name."""
    template = rng.choice(rng.choice([MESSAGES, MESSAGES, WORDINGS, PLAIN_QUESTIONS]))
    return Form("wording", template).prompt(Fact(name, Relation(phrase, phrase, phrase, "one"), ""))


def framed(rng: random.Random, question: str) -> str:
    return rng.choice(FRAMES).format(question)
