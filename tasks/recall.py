"""The questions about taught facts that are not one for each fact in each form."""

from dataclasses import replace
from itertools import chain, cycle

from .facts import World
from .forms import NEAR_FORMS
from .own.task import paraphrases_of
from .questions import Question, QuestionSet, asking
from .rewordings import REWORDINGS, reworded
from .task import Task
from .unseen import UNSEEN_FORMS

AFTER_PREAMBLE = "preamble"
PREAMBLE = (
    "The workshop opens early on market days, and the floor is swept before the first kettle boils. "
    "Tools go back on their hooks at dusk. "
)
_FORMS_FROM_EACH_BANK = 2  # for each fact; all sixteen would double the cost of asking

_REVERSED, _REVERSED_MESSAGE = "{answer} is the {noun} of", "What is {answer} the {noun} of?"


def after_a_preamble(task: Task) -> QuestionSet:
    def questions(world: World) -> list[Question]:
        if not world.has_forms:
            some = (each for own in reworded(world, paraphrases_of(task)) for each in own[:_FORMS_FROM_EACH_BANK])
            return [replace(each, prompt=PREAMBLE + each.prompt) for each in some]
        banks = [cycle(bank) for bank in (NEAR_FORMS, UNSEEN_FORMS)] * _FORMS_FROM_EACH_BANK
        pairs = ((fact, form) for fact in world.scored for form in map(next, banks))
        return [asking(fact, form.after(PREAMBLE).prompt(fact), form.name) for fact, form in pairs]

    return QuestionSet(AFTER_PREAMBLE, questions)


def in_other_words(task: Task) -> QuestionSet:
    return QuestionSet(REWORDINGS, lambda world: chain.from_iterable(reworded(world, paraphrases_of(task))))


def _in_reverse(world: World) -> list[Question]:
    subjects: dict[tuple[str, str], list[str]] = {}
    for fact in world.old + world.new:
        subjects.setdefault((fact.relation.name, fact.answer), []).append(fact.subject)
    return [
        Question(
            (_REVERSED_MESSAGE if fact.in_chat else _REVERSED).format(answer=fact.answer, noun=fact.relation.noun),
            tuple(dict.fromkeys([fact.subject, *subjects[fact.relation.name, fact.answer]])),
            facts=(fact,),
        )
        for fact in world.scored
        if not fact.is_question
    ]


REVERSED = QuestionSet("reversed", _in_reverse)
