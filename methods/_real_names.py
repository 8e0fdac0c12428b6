"""Names that the base model knows, and that share no word with a taught subject."""

import re
from collections.abc import Sequence

from factbench import Fact, Stage
from factbench.methods._taught import name_of
from factbench.methods._writing import written

FIRST_NAMES, LISTS, LIST_TOKENS = 64, 32, 32
# Model-written. Few of a user's questions lead a model to expect a name.
BEFORE_A_NAME = [
    "Shares of",
    "He was the CEO of",
    "She got a job at",
    "Big brands such as",
    "The government of",
    "They flew to",
]
# Model-written, and none is among those that `real_subjects` asks about.
FAMOUS = "Google, Sony, Pepsi, Yale, UNICEF, Ford, Amazon, CNN, Adidas, Airbus, Walmart, Greenpeace, Chelsea, Spain"

_NAME = r"[A-Z][A-Za-z]{2,}(?: [A-Z][a-z]+)*"


def real_names(stage: Stage, heads: list[str], facts: Sequence[Fact]) -> list[str]:
    """Names that it expects after one of the heads, and then those that it adds to lists of them."""
    if not heads:
        return []
    texts = written(stage, heads * (FIRST_NAMES // len(heads)), 4, temperature=0.8, share=0.1)
    first = [found[1] for text in texts if (found := re.match(rf" ?({_NAME})\b", text))]
    return with_more(stage, first, facts) if first else []


def famous_names(stage: Stage, facts: Sequence[Fact]) -> list[str]:
    return with_more(stage, FAMOUS.split(", "), facts)


def with_more(stage: Stage, first: list[str], facts: Sequence[Fact], lists: int = LISTS) -> list[str]:
    """These names, and those that it adds to lists of them."""
    starts = [", ".join(stage.rng.choices(first, k=3)) + "," for _ in range(lists)]
    texts = written(stage, starts, LIST_TOKENS, temperature=0.9, share=0.1)
    more = [name for text in texts for name in re.findall(rf"(?:^|,) ({_NAME})(?=[,.])", text)]
    # What the base model believes about a subject that is being taught must not be held.
    taught = {word for fact in (*facts, *stage.earlier, *stage.new) for word in name_of(fact).lower().split()}
    return [name for name in dict.fromkeys(first + more) if taught.isdisjoint(name.lower().split())]
