"""The questions about taught facts that are not one for each fact in each form."""

from itertools import cycle

from .facts import World
from .forms import NEAR_FORMS
from .questions import Question, QuestionSet, asking
from .unseen import UNSEEN_FORMS

PREAMBLE = (
    "The workshop opens early on market days, and the floor is swept before the first kettle boils. "
    "Tools go back on their hooks at dusk. "
)
_FORMS_FROM_EACH_BANK = 2  # for each fact; all sixteen would double the cost of asking

_REVERSED = "{answer} is the {noun} of"


def _after_a_preamble(world: World) -> list[Question]:
    banks = [cycle(bank) for bank in (NEAR_FORMS, UNSEEN_FORMS)] * _FORMS_FROM_EACH_BANK
    pairs = ((fact, form) for fact in world.scored for form in map(next, banks))
    return [asking(fact, form.after(PREAMBLE).prompt(fact), form.name) for fact, form in pairs]


def _in_reverse(world: World) -> list[Question]:
    subjects: dict[tuple[str, str], list[str]] = {}
    for fact in world.old + world.new:
        subjects.setdefault((fact.relation.name, fact.answer), []).append(fact.subject)
    return [
        Question(
            _REVERSED.format(answer=fact.answer, noun=fact.relation.noun),
            tuple(dict.fromkeys([fact.subject, *subjects[fact.relation.name, fact.answer]])),
            facts=(fact,),
        )
        for fact in world.scored
    ]


AFTER_PREAMBLE = QuestionSet("preamble", _after_a_preamble)
REVERSED = QuestionSet("reversed", _in_reverse)
