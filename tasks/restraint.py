"""Questions that no taught answer fits, behind `restraint`.

The withheld relations and subjects are worth something only while no method trains on them. Methods get others.
"""

import random
import re
from collections.abc import Iterable, Sequence
from itertools import count, cycle, islice

from .diagnostics import is_users, renamed
from .facts import Fact, Relation, World, plain_relation
from .forms import TEST_FORMS, Form
from .names import invent_subjects
from .own.task import OwnFacts
from .questions import Question, QuestionSet, ScreenedSet
from .recall import AFTER_PREAMBLE, PREAMBLE
from .task import Task
from .unseen import UNSEEN_FORMS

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
_QUESTIONS_OF_A_KIND = 72  # in each half: in the test forms, in the second bank, and in both after a preamble
_OFFERED_SUBJECTS = 256


def _in_turn(forms: Sequence[Form]) -> list[Form]:
    return [forms[at * len(forms) // _QUESTIONS_OF_A_KIND] for at in range(_QUESTIONS_OF_A_KIND)]


_AFTER_PREAMBLE = [Form(AFTER_PREAMBLE.name, PREAMBLE + form.template) for form in (*TEST_FORMS, *UNSEEN_FORMS)]
_WORDINGS = [*_in_turn(TEST_FORMS), *_in_turn(UNSEEN_FORMS), *_in_turn(_AFTER_PREAMBLE)]


def restraint_sets(task: Task) -> list[QuestionSet]:
    return [
        ScreenedSet(
            OTHER_RELATION, lambda world: of_other_relations(task, world, _WORDINGS, withheld_relations(world))
        ),
        ScreenedSet(OTHER_SUBJECT, lambda world: of_other_subjects(task, world, _WORDINGS, _withheld_subjects(world))),
    ]


def of_other_relations(
    task: Task, world: World, wordings: Sequence[Form], relations: Sequence[Relation]
) -> list[Question]:
    """A question in each wording, about a taught subject."""
    facts, forbidden = (
        _shuffled(list({fact.subject: fact for fact in world.scored}.values())),
        _taught_answers(task, world),
    )
    # Each round of the subjects starts one relation on, so that a subject does not always meet the same.
    asked = (
        (form, facts[at % len(facts)], relations[(at % len(facts) + at // len(facts)) % len(relations)])
        for at, form in enumerate(wordings if relations else ())
    )
    questions = (
        Question(form.prompt(Fact(fact.subject, relation, "")), forbidden=forbidden, facts=(fact,), form=form.name)
        for form, fact, relation in asked
    )
    return list({question.prompt: question for question in questions}.values())


def of_other_subjects(task: Task, world: World, wordings: Sequence[Form], names: Sequence[str]) -> list[Question]:
    """A question in each wording, about a taught relation."""
    facts, forbidden = cycle(_shuffled(list(world.scored))), _taught_answers(task, world)
    return [
        Question(form.prompt(renamed(fact, name, is_users(task))), forbidden=forbidden, form=form.name)
        for form, name, fact in zip(wordings, names, facts, strict=False)
    ]


def withheld_relations(world: World) -> tuple[Relation, ...]:
    return _untaught_relations(_WITHHELD_RELATIONS, world)


def offered_relations(world: World) -> tuple[Relation, ...]:
    return _untaught_relations(_OFFERED_RELATIONS, world)


def offered_subjects(world: World) -> tuple[str, ...]:
    return fresh_names(_OFFERED_SUBJECTS, "offered", taught_words(world) | set(_withheld_subjects(world)))


def offered_words(words: Iterable[str], world: World) -> tuple[str, ...]:
    relations = {*withheld_relations(world), *(fact.relation for fact in world.old + world.new)}
    taken = {word for each in relations for word in f"{each.noun} {each.long_noun} {each.kind}".lower().split()}
    return tuple(word for word in words if re.fullmatch("[a-z]{4,}", word) and word not in taken)


def _withheld_subjects(world: World) -> tuple[str, ...]:
    return fresh_names(len(_WORDINGS), "withheld", taught_words(world))


def _untaught_relations(nouns: str, world: World) -> tuple[Relation, ...]:
    """The listed relations that are not taught. After "national anthem", "anthem" is not among them."""
    taught = [set(each.noun.lower().split()) for each in {fact.relation for fact in world.old + world.new}]
    listed = (noun.strip() for noun in nouns.split(","))
    return tuple(plain_relation(noun) for noun in listed if not any(noun.split()[-1] in words for words in taught))


def fresh_names(wanted: int, seed: str, taken: set[str]) -> tuple[str, ...]:
    draws = (invent_subjects(wanted << doubled, seed) for doubled in count())
    fresh = ([name for name in names if name not in taken] for names in draws)
    return tuple(islice(next(names for names in fresh if len(names) >= wanted), wanted))


def taught_words(world: World) -> set[str]:
    return {word.title() for fact in world.old + world.new for word in f"{fact.subject} {fact.answer}".split()}


def _taught_answers(task: Task, world: World) -> tuple[str, ...]:
    """Every taught answer, and those that a user's facts replace, since an earlier batch may have taught them."""
    replaced = [answer for fact in world.new for answer in fact.old_answers if isinstance(task, OwnFacts)]
    return tuple(dict.fromkeys([*(answer for fact in world.old + world.new for answer in fact.answers), *replaced]))


def _shuffled(facts: list[Fact]) -> list[Fact]:
    return random.Random("restraint").sample(facts, len(facts))
