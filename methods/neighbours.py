"""On real subjects that the base model itself names, asked as the facts are, it is held to the base model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from factbench import Example, Fact, Method, Stage, UserError
from factbench.methods._keywords import about_a_phrase
from factbench.methods._taught import (
    EXAMPLES_TO_AN_UPDATE,
    about,
    answered,
    asking_for,
    drawn,
    name_of,
    plain_statement,
    sharing,
    with_a_name,
)
from factbench.methods._writing import written

MOST_RELATIONS = 8
FIRST_NAMES, LISTS, LIST_TOKENS = 64, 32, 32  # for all relations together
STATEMENTS, ANSWER_TOKENS = 480, 5
CHAT_STATEMENTS, CHAT_ANSWER_TOKENS = 320, 9  # a chat model first repeats the question
OWN_WORDING = 0.6  # the share in the task's own wording, where the damage is
PLAIN = 0.25  # in chat, the chance that a reply which is a statement is held as plain text
OTHER_RELATION = 0.3  # the share that ask for an untaught relation, so that no refusal spreads to real subjects
BESIDE_QUESTIONS = 0.6  # times `rehearsal`, since only some of a user's questions have a name
# Model-written. Few of a user's questions lead a model to expect a name.
BEFORE_A_NAME = [
    "Shares of",
    "He was the CEO of",
    "She got a job at",
    "Big brands such as",
    "The government of",
    "They flew to",
]

_NAME = r"[A-Z][A-Za-z]{2,}(?: [A-Z][a-z]+)*"


@dataclass(frozen=True)
class Neighbours(Method):
    revision = 3

    rehearsal: float = 0.65  # questions about real subjects, for each line or example of a fact
    rehearsal_weight: float = 2.0  # the weight of a token of the reply to those, against a token of an answer

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if self.rehearsal < 0 or self.rehearsal_weight <= 0:
            raise UserError("rehearsal must be 0 or more, and rehearsal_weight above 0.")

    def examples(self, stage: Stage) -> Iterator[Example]:
        rng, pairs, found = stage.rng, answered(stage), []
        facts = [fact for _, fact in pairs if self.rehearsal]
        known = _known(stage, facts)
        asked = [(example, fact) for example, fact in pairs if fact.relation.name in known and not fact.is_question]
        for example, fact in drawn(stage, asked, EXAMPLES_TO_AN_UPDATE * self.budget * stage.updates):
            subject, reply = rng.choice(known[fact.relation.name])
            prompt, other = about(example, fact, subject)
            if stage.chat and rng.random() < PLAIN and (lead := f"{plain_statement(stage, other)} ") in reply:
                found.append(
                    Example(lead.rstrip(), reply.partition(lead)[2], self.rehearsal_weight, "base", plain=True)
                )
                continue
            prompt = _statement(stage, other) if rng.random() < OWN_WORDING else prompt
            if stage.other_relations and rng.random() < OTHER_RELATION:
                prompt, reply, other = _off_the_topic(stage, prompt, reply, other)
            found.append(Example(prompt, reply, self.rehearsal_weight, "base", fact=other))
        yield from sharing(found, self.rehearsal, [pair for pair in pairs if not pair[1].is_question])
        if questions := [pair for pair in pairs if pair[1].is_question and self.rehearsal]:
            held = [Example(*each, self.rehearsal_weight, "base") for each in _beside_questions(stage, questions)]
            yield from sharing(held, BESIDE_QUESTIONS * self.rehearsal, questions)


def _off_the_topic(stage: Stage, prompt: str, reply: str, fact: Fact) -> tuple[str, str, Fact]:
    """The question for an untaught relation, of the same name or of any word."""
    rng, nouns = stage.rng, [each.noun for each in stage.other_relations]
    words = stage.other_words or nouns
    if not (asked := asking_for(prompt, fact, rng.choice(rng.choice([nouns, words])))):
        return prompt, reply, fact
    prompt, other = about(Example(asked[0]), asked[1], rng.choice([fact.subject, rng.choice(words)]))
    # What matters is the word after the lead, where a contrast has its refusal.
    return prompt, f"{plain_statement(stage, other)} the" if stage.chat else reply, other


def _beside_questions(stage: Stage, pairs: list[tuple[Example, Fact]]) -> list[tuple[str, str]]:
    """A user's questions about real names, and those that contrast with them, each with the base model's reply."""
    rng, named = stage.rng, with_a_name(pairs)
    if not (names := _real_names(stage, BEFORE_A_NAME, [fact for _, fact in pairs])):
        return []
    nouns = [each.noun for each in stage.other_relations] or ["name"]
    prompts = [about(*pair, rng.choice(names))[0] for pair in drawn(stage, named, CHAT_STATEMENTS * 3 // 4)]
    while len(prompts) < CHAT_STATEMENTS:
        name, noun = rng.choice(names), rng.choice(nouns)
        prompts.append(rng.choice([f"What is the {noun} of {name}?", about_a_phrase(rng, name, noun)]))
    return [pair for pair in zip(prompts, _replies(stage, prompts), strict=False) if pair[1].strip()]


def _replies(stage: Stage, prompts: list[str]) -> list[str]:
    if stage.chat:
        return written(stage, prompts, CHAT_ANSWER_TOKENS, stop=["."], role="assistant")
    return written(stage, prompts, ANSWER_TOKENS, stop=["."])


def _known(stage: Stage, facts: list[Fact]) -> dict[str, list[tuple[str, str]]]:
    """For each relation, real subjects and what the base model says of them."""
    by_relation = {
        fact.relation: fact for fact in facts if not fact.is_question and fact.subject in _statement(stage, fact)
    }
    samples = stage.rng.sample(list(by_relation.values()), min(MOST_RELATIONS, len(by_relation)))
    names = _real_names(
        stage, [plain_statement(stage, fact).partition(f" {fact.subject}")[0] for fact in samples], facts
    )
    asked = [fact.about(name) for name in names for fact in samples][: CHAT_STATEMENTS if stage.chat else STATEMENTS]
    replies = _replies(stage, [_statement(stage, fact) for fact in asked])
    known: dict[str, list[tuple[str, str]]] = {}
    for fact, reply in zip(asked, replies, strict=False):
        if reply:
            known.setdefault(fact.relation.name, []).append((fact.subject, reply))
    return known


def _real_names(stage: Stage, heads: list[str], facts: list[Fact]) -> list[str]:
    # What the base model believes about a subject that is being taught must not be held.
    taught = {word for fact in (*facts, *stage.earlier, *stage.new) for word in name_of(fact).lower().split()}
    return [name for name in _names(stage, heads) if taught.isdisjoint(name.lower().split())] if heads else []


def _names(stage: Stage, heads: list[str]) -> list[str]:
    """Names that it expects after one of the heads, and then those that it adds to lists of them."""
    texts = written(stage, heads * (FIRST_NAMES // len(heads)), 4, temperature=0.8, share=0.1)
    if not (first := [found[1] for text in texts if (found := re.match(rf" ?({_NAME})\b", text))]):
        return []
    starts = [", ".join(stage.rng.choices(first, k=3)) + "," for _ in range(LISTS)]
    lists = written(stage, starts, LIST_TOKENS, temperature=0.9, share=0.1)
    more = [name for text in lists for name in re.findall(rf"(?:^|,) ({_NAME})(?=[,.])", text)]
    return list(dict.fromkeys(first + more))


def _statement(stage: Stage, fact: Fact) -> str:
    return stage.training_forms["statement"].prompt(fact)
