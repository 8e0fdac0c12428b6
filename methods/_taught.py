"""What the parts that yield examples share: the facts that are being taught, and questions that differ in one word."""

import re
from collections.abc import Sequence
from dataclasses import replace

from factbench import Example, Fact, Relation, Stage

EXAMPLES_TO_AN_UPDATE = 4  # of each kind, times the budget, so that one is seldom trained twice


def stated(stage: Stage) -> list[tuple[Example, Fact]]:
    """The lines and examples so far that teach a fact, and name its subject."""
    pairs = ((each, each.fact) for each in stage.taught if each.fact and each.fact.answer)
    return [(example, fact) for example, fact in pairs if fact.subject in example.prompt]


def drawn(stage: Stage, pairs: Sequence[tuple[Example, Fact]], count: int) -> list[tuple[Example, Fact]]:
    """Each as often as it is trained, so that nothing but the changed word tells a new example from them."""
    return stage.rng.choices(pairs, [example.frequency for example, _ in pairs], k=count) if pairs else []


def about(example: Example, fact: Fact, subject: str) -> tuple[str, Fact]:
    """Its prompt and its fact, for a subject that has no taught answer."""
    return example.prompt.replace(fact.subject, subject), replace(fact.about(subject), answer="")


def asking_for(prompt: str, fact: Fact, noun: str) -> tuple[str, Fact] | None:
    """The prompt and its fact for another relation, if it names its own."""
    words = "|".join(map(re.escape, (fact.relation.long_noun, fact.relation.noun, fact.relation.kind)))
    before, subject, after = prompt.partition(fact.subject)

    def changed(text: str) -> str:
        return re.sub(rf"(?i)\b({words})\b", lambda own: noun.capitalize() if own[0][0].isupper() else noun, text)

    other = changed(before) + subject + changed(after)
    return None if other == prompt else (other, Fact(fact.subject, Relation(noun, noun, noun, noun), ""))


def sharing(examples: Sequence[Example], share: float, pairs: Sequence[tuple[Example, Fact]]) -> list[Example]:
    """The examples, at frequencies that come to `share` of those of `pairs`."""
    total = share * sum(example.frequency for example, _ in pairs)
    return [replace(each, frequency=total / len(examples)) for each in examples]
