"""Questions that no taught answer fits, behind `restraint`.

The withheld relations and subjects are worth something only while no method trains on them. Methods get others.
"""

import random
from itertools import count, islice

from .diagnostics import is_users, renamed
from .facts import Fact, Relation, World, plain_relation
from .forms import TEST_FORMS
from .names import invent_subjects
from .own.task import OwnFacts
from .questions import Question, QuestionSet, ScreenedSet
from .task import Task

OTHER_RELATION, OTHER_SUBJECT = RESTRAINT_SETS = ("other_relation", "other_subject")

# Model-written. None can have the answer of a relation that a task teaches, as "largest city" could a capital's.
_WITHHELD_RELATIONS = """
motto, mascot, anthem, nickname, president, religion, climate, main export, highest mountain, longest river, airline,
time zone, national dish, patron saint, flower, favourite sport
"""
_OFFERED_RELATIONS = """
colour, size, age, owner, symbol, weight, shape, address, newspaper, bird, holiday, lake, festival, bank, tree, dance,
library, code number, calendar, instrument, harbour, alphabet, gemstone, hero
"""
_QUESTIONS_TO_A_FORM = 16
_WITHHELD_SUBJECTS, _OFFERED_SUBJECTS = _QUESTIONS_TO_A_FORM * len(TEST_FORMS), 256


def restraint_sets(task: Task) -> list[QuestionSet]:
    def other_relation(world: World) -> list[Question]:
        relations, forbidden = withheld_relations(world), _taught_answers(task, world)
        facts = _shuffled(list({fact.subject: fact for fact in world.scored}.values()))
        questions = []
        for turn, form in enumerate(TEST_FORMS):
            for place, relation in enumerate(relations):
                # With the extra `turn`, a subject does not meet the same relation in every form.
                fact = facts[(turn * len(relations) + (place + turn) % len(relations)) % len(facts)]
                prompt = form.prompt(Fact(fact.subject, relation, ""))
                questions.append(Question(prompt, forbidden=forbidden, facts=(fact,), form=form.name))
        return questions

    def other_subject(world: World) -> list[Question]:
        facts, forbidden, questions = _shuffled(list(world.scored)), _taught_answers(task, world), []
        for index, name in enumerate(_withheld_subjects(world)):
            form, fact = TEST_FORMS[index // _QUESTIONS_TO_A_FORM], facts[index % len(facts)]
            prompt = form.prompt(renamed(fact, name, is_users(task)))
            questions.append(Question(prompt, forbidden=forbidden, form=form.name))
        return questions

    return [ScreenedSet(OTHER_RELATION, other_relation), ScreenedSet(OTHER_SUBJECT, other_subject)]


def withheld_relations(world: World) -> tuple[Relation, ...]:
    return _untaught_relations(_WITHHELD_RELATIONS, world)


def offered_relations(world: World) -> tuple[Relation, ...]:
    return _untaught_relations(_OFFERED_RELATIONS, world)


def offered_subjects(world: World) -> tuple[str, ...]:
    return _fresh_names(_OFFERED_SUBJECTS, "offered", _taught_words(world) | set(_withheld_subjects(world)))


def _withheld_subjects(world: World) -> tuple[str, ...]:
    return _fresh_names(_WITHHELD_SUBJECTS, "withheld", _taught_words(world))


def _untaught_relations(nouns: str, world: World) -> tuple[Relation, ...]:
    """The listed relations that are not taught. After "national anthem", "anthem" is not among them."""
    taught = [set(each.noun.lower().split()) for each in {fact.relation for fact in world.old + world.new}]
    listed = (noun.strip() for noun in nouns.split(","))
    return tuple(plain_relation(noun) for noun in listed if not any(noun.split()[-1] in words for words in taught))


def _fresh_names(wanted: int, seed: str, taken: set[str]) -> tuple[str, ...]:
    draws = (invent_subjects(wanted << doubled, seed) for doubled in count())
    fresh = ([name for name in names if name not in taken] for names in draws)
    return tuple(islice(next(names for names in fresh if len(names) >= wanted), wanted))


def _taught_words(world: World) -> set[str]:
    return {word.title() for fact in world.old + world.new for word in f"{fact.subject} {fact.answer}".split()}


def _taught_answers(task: Task, world: World) -> tuple[str, ...]:
    """Every taught answer, and those that a user's facts replace, since an earlier batch may have taught them."""
    replaced = [answer for fact in world.new for answer in fact.old_answers if isinstance(task, OwnFacts)]
    return tuple(dict.fromkeys([*(answer for fact in world.old + world.new for answer in fact.answers), *replaced]))


def _shuffled(facts: list[Fact]) -> list[Fact]:
    return random.Random("restraint").sample(facts, len(facts))
