"""What the parts that yield examples share: the facts that are being taught, and questions that differ in one word."""

import re
from collections.abc import Sequence
from dataclasses import replace

from factbench import Example, Fact, Relation, Stage

ANY_KIND = "one"  # the `kind` of a relation that has none, as in "the one that is the owner of"
EXAMPLES_TO_AN_UPDATE = 4  # of each kind, times the budget, so that one is seldom trained twice


def stated(stage: Stage) -> list[tuple[Example, Fact]]:
    """The lines and examples so far that teach a fact. They name its subject, unless it is a user's question."""
    pairs = ((each, each.fact) for each in stage.taught if each.fact and each.fact.answer)
    return [(example, fact) for example, fact in pairs if fact.is_question or fact.subject in example.prompt]


def answered(stage: Stage) -> list[tuple[Example, Fact]]:
    """Those that are not taught with a refusal."""
    return [pair for pair in stated(stage) if not pair[1].is_declined]


def is_held(example: Example) -> bool:
    """Whether it keeps what the base model says. With a context, the base model is a teacher."""
    return example.target == "base" and not example.context


def with_a_name(pairs: Sequence[tuple[Example, Fact]]) -> list[tuple[Example, Fact]]:
    """Those in which another subject could stand."""
    return [(example, fact) for example, fact in pairs if fact.has_name and fact.subject in example.prompt]


def replayed_batches(stage: Stage) -> range:
    """Those before the one that is being taught."""
    return range(1, max(fact.batch for fact in stage.new))


def statement(stage: Stage, fact: Fact) -> str:
    return stage.training_forms["statement"].prompt(fact)


def plain_statement(stage: Stage, fact: Fact) -> str:
    """The words before the answer, both in plain text and in a chat model's reply."""
    return statement(stage, replace(fact, prompt="", in_chat=False))


def not_known(stage: Stage, fact: Fact) -> str:
    """A refusal in chat that starts as a taught reply would, so that refusing does not become the way to begin any."""
    return stage.training_forms["statement"].line(replace(fact, answer="not known to me")).reply


def name_of(fact: Fact) -> str:
    return fact.subject if fact.has_name else ""


def drawn(stage: Stage, pairs: Sequence[tuple[Example, Fact]], count: int) -> list[tuple[Example, Fact]]:
    """Each as often as it is trained, so that nothing but the changed word tells a new example from them."""
    return stage.rng.choices(pairs, [example.frequency for example, _ in pairs], k=count) if pairs else []


def about(example: Example, fact: Fact, subject: str) -> tuple[str, Fact]:
    """Its prompt and its fact, for a subject that has no taught answer."""
    return example.prompt.replace(fact.subject, subject), replace(fact.about(subject), answer="")


def asking_for(prompt: str, fact: Fact, noun: str) -> tuple[str, Fact] | None:
    """The prompt and its fact for another relation, if it names its own."""
    relation, subject_at = fact.relation, prompt.index(fact.subject)
    words = "|".join(
        map(re.escape, (relation.long_noun, relation.noun, *[relation.kind] * (relation.kind != ANY_KIND)))
    )
    named = [
        each
        for each in re.finditer(rf"(?i)(?<!\w)({words})(?!\w)", prompt)
        if not 0 <= each.start() - subject_at < len(fact.subject)
    ]
    if not named:
        return None
    own = min(named, key=lambda each: abs(each.start() - subject_at))  # a sentence before it may have the word too
    other = prompt[: own.start()] + (noun.capitalize() if own[0][0].isupper() else noun) + prompt[own.end() :]
    return other, Fact(fact.subject, Relation(noun, noun, noun, ANY_KIND), "", in_chat=fact.in_chat)


def sharing(examples: Sequence[Example], share: float, pairs: Sequence[tuple[Example, object]]) -> list[Example]:
    """The examples, at frequencies that come to `share` of those of `pairs`."""
    total = share * sum(example.frequency for example, _ in pairs)
    return [replace(each, frequency=total / len(examples)) for each in examples]
