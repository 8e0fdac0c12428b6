"""On real subjects that the base model itself names, asked as the facts are, it is held to the base model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

from factbench import Example, Fact, Method, Stage, UserError
from factbench.methods._keywords import about_a_phrase
from factbench.methods._real_names import BEFORE_A_NAME, famous_names, real_names
from factbench.methods._taught import (
    ANY_KIND,
    EXAMPLES_TO_AN_UPDATE,
    about,
    answered,
    asking_for,
    drawn,
    not_known,
    plain_statement,
    sharing,
    with_a_name,
)
from factbench.methods._writing import written

MOST_RELATIONS = 8
STATEMENTS, ANSWER_TOKENS = 480, 5
CHAT_STATEMENTS, CHAT_ANSWER_TOKENS = 320, 9  # a chat model first repeats the question
SECOND_TRY = 0.7  # the temperature at which the base model must give an answer again, to count as knowing it
OWN_WORDING = 0.6  # the share in the task's own wording, where the damage is
PLAIN = 0.25  # in chat, the chance that a reply which is a statement is held as plain text
OTHER_RELATION = 0.3  # the share that ask for an untaught relation, so that no refusal spreads to real subjects
BESIDE_QUESTIONS = 0.6  # times `rehearsal`, since only some of a user's questions have a name
BESIDE_NOTES = 2.0  # times `rehearsal` in chat, where a note's sentence is taught as a reply too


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
        times = BESIDE_NOTES if stage.chat and any(fact.is_passage for fact in stage.new) else 1
        asked = [(example, fact) for example, fact in pairs if fact.relation.name in known and not fact.is_question]
        for example, fact in drawn(stage, asked, EXAMPLES_TO_AN_UPDATE * self.budget * stage.updates):
            subject, reply = rng.choice(known[fact.relation.name])
            found.append(self._asked_about(stage, *about(example, fact, subject), reply))
        yield from sharing(found, times * self.rehearsal, [pair for pair in pairs if not pair[1].is_question])
        if questions := [pair for pair in pairs if pair[1].is_question and self.rehearsal]:
            held = [Example(*each, self.rehearsal_weight, "base") for each in _beside_questions(stage, questions)]
            yield from sharing(held, BESIDE_QUESTIONS * self.rehearsal, questions)

    def _asked_about(self, stage: Stage, prompt: str, fact: Fact, reply: str) -> Example:
        rng, lead = stage.rng, f"{plain_statement(stage, fact)} "
        is_refusal = stage.chat and reply == not_known(stage, fact)
        if stage.chat and rng.random() < PLAIN and lead in reply:
            rest = "the" if is_refusal else reply.partition(lead)[2]
            return Example(lead.rstrip(), rest, self.rehearsal_weight, "base", plain=True)
        prompt = _statement(stage, fact) if rng.random() < OWN_WORDING else prompt
        if stage.other_relations and rng.random() < OTHER_RELATION:
            prompt, reply, fact = _off_the_topic(stage, prompt, reply, fact)
        if stage.chat and reply == not_known(stage, fact):
            return Example(prompt, reply, fact=fact)
        return Example(prompt, reply, self.rehearsal_weight, "base", fact=fact)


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
    if not (names := real_names(stage, BEFORE_A_NAME, [fact for _, fact in pairs])):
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
    heads = [plain_statement(stage, fact).partition(f" {fact.subject}")[0] for fact in samples]
    names = real_names(stage, heads, facts)
    # After a user's own relation a small model mostly makes a name up.
    if own := [fact for relation, fact in by_relation.items() if relation.kind == ANY_KIND]:
        names += famous_names(stage, facts)
        stage.rng.shuffle(names)
    asked = [fact.about(name) for name in names for fact in samples][: CHAT_STATEMENTS if stage.chat else STATEMENTS]
    said = list(zip(asked, _replies(stage, [_statement(stage, fact) for fact in asked]), strict=False))
    if stage.chat and own:
        stated = _as_statements(stage, own, names)
        said = [(fact, reply) for fact, reply in said if stated.get(fact) != not_known(stage, fact)] + [*stated.items()]
    known: dict[str, list[tuple[str, str]]] = {}
    for fact, reply in said:
        if reply:
            known.setdefault(fact.relation.name, []).append((fact.subject, reply))
    return known


def _as_statements(stage: Stage, facts: list[Fact], names: list[str]) -> dict[Fact, str]:
    """Replies that begin as the taught ones do. They end in a refusal unless the base model names one thing twice.

    Where it only guesses, a taught answer needs so little probability to come first that holding it does not help.
    """
    asked = list(islice((fact.about(name) for name in names for fact in facts), max(STATEMENTS, len(facts))))
    leads = [plain_statement(stage, fact) for fact in asked]
    tries = (written(stage, leads, ANSWER_TOKENS, heat, [".", "\n"], share=0.15) for heat in (0.0, SECOND_TRY))
    return {
        fact: lead + first if _named(first) & _named(second) - _named(lead) else not_known(stage, fact)
        for fact, lead, first, second in zip_longest(asked, leads, *tries, fillvalue="")
    }


def _named(text: str) -> set[str]:
    return set(re.findall(r"\b[a-z]?[A-Z\d]\w*", text))


def _statement(stage: Stage, fact: Fact) -> str:
    return stage.training_forms["statement"].prompt(fact)
