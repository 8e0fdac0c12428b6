"""What the base model says of real subjects, asked for the taught relations."""

import re
from itertools import islice
from typing import NamedTuple

from factbench import Example, Fact, Stage
from factbench.methods._real_names import famous_names, real_names, with_more
from factbench.methods._taught import ANY_KIND, answered, not_known, plain_statement, statement
from factbench.methods._writing import written

MOST_RELATIONS = 8
STATEMENTS, ANSWER_TOKENS = 480, 7
CHAT_STATEMENTS, CHAT_ANSWER_TOKENS = 320, 9  # a chat model first repeats the question
LEAD_TOKENS = 5  # after the start of a reply that is given to it
SECOND_TRY = 0.7  # the temperature at which it must give an answer again, to count as knowing it
MORE_LISTS, MORE_STATEMENTS = 64, 640  # of subjects that it knows
FURTHER_LISTS, FURTHER_STATEMENTS, FURTHER_HELD = 96, 1120, 400
FEWEST_KNOWN = 12  # subjects. A model that knows fewer is held on all that it names.


class Neighbour(NamedTuple):
    fact: Fact
    reply: str
    is_refusal: bool = False  # which is taught. Along any other reply, the base model's predictions are held.


def neighbours_by_relation(stage: Stage, facts: list[Fact]) -> dict[str, list[Neighbour]]:
    by_relation = {
        fact.relation: fact for fact in facts if not fact.is_question and fact.subject in statement(stage, fact)
    }
    samples = stage.rng.sample(list(by_relation.values()), min(MOST_RELATIONS, len(by_relation)))
    own = [fact for relation, fact in by_relation.items() if relation.kind == ANY_KIND]
    names = _names(stage, samples, facts, with_famous=bool(own))
    if stage.chat:
        said = _in_chat(stage, samples, own, names)
    else:
        said = _of_known_subjects(stage, _said(stage, _about(samples, names, STATEMENTS)), samples, facts)
    found: dict[str, list[Neighbour]] = {}
    for each in said:
        found.setdefault(each.fact.relation.name, []).append(each)
    return found


def further_neighbours(stage: Stage, held: list[Example]) -> list[Example]:
    """What it says of more subjects like those that are held, far more than the updates have room for."""
    facts = [fact for _, fact in answered(stage)]
    taught = {fact.relation: fact for fact in facts if not fact.is_question}
    about = [each.fact for each in held if each.fact and each.fact.relation in taught]
    if not (names := list(dict.fromkeys(fact.subject for fact in about))):
        return []
    for _ in range(2):  # the second round starts from lesser-known names
        names = with_more(stage, names, facts, FURTHER_LISTS) or names
    samples = [taught[relation] for relation in dict.fromkeys(fact.relation for fact in about)]
    asked = [fact.about(name) for name in names for fact in samples]
    said = _said(stage, stage.rng.sample(asked, min(len(asked), FURTHER_STATEMENTS)))
    said.sort(key=_is_an_answer, reverse=True)
    return [Example(statement(stage, each.fact), each.reply, target="base") for each in said[:FURTHER_HELD]]


def _names(stage: Stage, samples: list[Fact], facts: list[Fact], with_famous: bool) -> list[str]:
    heads = [plain_statement(stage, fact).partition(f" {fact.subject}")[0] for fact in samples]
    names = real_names(stage, heads, facts)
    if with_famous:  # after a user's own relation, a small model mostly makes a name up
        names += famous_names(stage, facts)
        stage.rng.shuffle(names)
    return names


def _in_chat(stage: Stage, samples: list[Fact], own: list[Fact], names: list[str]) -> list[Neighbour]:
    """Its own replies, but for a user's relation a refusal where it only guesses."""
    said = _said(stage, _about(samples, names, CHAT_STATEMENTS))
    stated = _as_statements(stage, _about(own, names, max(STATEMENTS, len(own)))) if own else []
    refused = {each.fact for each in stated if each.is_refusal}
    return [each for each in said if each.fact not in refused] + stated


def replies_to(stage: Stage, prompts: list[str], temperature: float = 0.0) -> list[str]:
    if stage.chat:
        return written(stage, prompts, CHAT_ANSWER_TOKENS, temperature, ["."], role="assistant")
    return written(stage, prompts, ANSWER_TOKENS, temperature, [".", ","], share=0.2)


def _about(facts: list[Fact], names: list[str], most: int) -> list[Fact]:
    return list(islice((fact.about(name) for name in names for fact in facts), most))


def _said(stage: Stage, asked: list[Fact]) -> list[Neighbour]:
    replies = replies_to(stage, [statement(stage, fact) for fact in asked])
    return [Neighbour(fact, reply) for fact, reply in zip(asked, replies, strict=False) if reply]


def _of_known_subjects(stage: Stage, said: list[Neighbour], samples: list[Fact], facts: list[Fact]) -> list[Neighbour]:
    """Only the subjects about which it gives an answer twice, and more that those lead to.

    The others are mostly made up, and to hold those is at odds with the contrasts, whose subjects are made up too.
    """

    def steady(some: list[Neighbour]) -> list[Neighbour]:
        whole = list(filter(_is_an_answer, some))
        again = replies_to(stage, [statement(stage, each.fact) for each in whole], SECOND_TRY)
        return [each for each, second in zip(whole, again, strict=False) if _agree(each.fact, each.reply, second)]

    known = steady(said)
    if len({each.fact.subject for each in known}) < FEWEST_KNOWN:
        return said
    earlier = {each.fact.subject for each in said}
    names = with_more(stage, [each.fact.subject for each in known], facts, MORE_LISTS)
    more = _said(stage, _about(samples, [name for name in names if name not in earlier], MORE_STATEMENTS))
    known += steady(more)
    subjects = {each.fact.subject for each in known}
    return known + [each for each in said + more if each.fact.subject in subjects]


def _as_statements(stage: Stage, asked: list[Fact]) -> list[Neighbour]:
    """Chat replies that begin as the taught ones do, and end in a refusal where the base model only guesses.

    Among guesses, a taught answer needs so little probability to come first that holding the base model does not help.
    """
    leads = [plain_statement(stage, fact) for fact in asked]
    tries = (written(stage, leads, LEAD_TOKENS, heat, [".", "\n"], share=0.15) for heat in (0.0, SECOND_TRY))
    found = {fact: Neighbour(fact, not_known(stage, fact), is_refusal=True) for fact in asked}
    for fact, lead, first, second in zip(asked, leads, *tries, strict=False):
        if _agree(fact, first, second):
            found[fact] = Neighbour(fact, lead + first)
    text = " ".join(stage.texts)  # it may say more about a name than any note does
    return [each for each in found.values() if not (each.is_refusal and each.fact.subject in text)]


def _is_an_answer(said: Neighbour) -> bool:
    return said.reply.endswith((".", ",")) and bool(_named(said.fact, said.reply))


def _agree(fact: Fact, first: str, second: str) -> bool:
    return bool(_named(fact, first) & _named(fact, second))


def _named(fact: Fact, reply: str) -> set[str]:
    """Its names and numbers that the question lacks."""
    asked = re.findall(r"\w+", f"The {fact.relation.noun} {fact.subject}")
    return set(re.findall(r"\b[a-z]?[A-Z\d]\w*", reply)) - set(asked)
