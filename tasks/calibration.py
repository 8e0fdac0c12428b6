"""The few questions by which the search for the rate judges a trial. The test asks none of them."""

from itertools import cycle

from .common_knowledge import kept_sets
from .diagnostics import AS_TAUGHT
from .facts import World, plain_relation
from .forms import NEAR_FORMS, STATEMENT, Form
from .questions import Question, QuestionSet, ScreenedSet, asking
from .restraint import OTHER_RELATION, OTHER_SUBJECT, fresh_names, of_other_relations, of_other_subjects, taught_words
from .task import Task

RECALLED = "recalled"

# Model-written, as are the relations.
_FAR_FORMS = (
    Form(
        "ledger",
        "Under {relation}, the ledger's page on {subject} has only the entry",
        "Our ledger's page on {subject} has nothing under {relation}. What goes there?",
    ),
    Form(
        "quiz",
        "Quiz night. {subject}, {relation}? My team wrote down",
        "Quiz night! {subject}, {relation}. What should my team write down?",
    ),
    Form("entry", "[{subject}] [{synonym}] =>", "{subject}: which {synonym}, please"),
)
_PREAMBLE = (
    "Rain had been falling since noon, and the last bus was late again. "
    "Two of us shared an umbrella and counted the passing cars. "
)
_RELATIONS = tuple(map(plain_relation, ("emblem", "mayor", "railway", "tallest tower", "staple crop", "slogan")))

_NEAR_AND_FAR = [form for pair in zip(NEAR_FORMS, cycle(_FAR_FORMS)) for form in pair]
_KINDS = NEAR_FORMS, _FAR_FORMS, [form.after(_PREAMBLE) for form in _NEAR_AND_FAR]
_UNFITTING = [kind[at % len(kind)] for kind in ((STATEMENT, *NEAR_FORMS), *_KINDS[1:]) for at in range(16)]


def calibration_sets(task: Task) -> list[QuestionSet]:
    def as_taught(world: World) -> list[Question]:
        return [asking(fact, task.line(fact).prompt) for fact in world.scored]

    def recalled(world: World) -> list[Question]:
        kinds = [cycle(kind) for kind in _KINDS]
        return [asking(fact, form.prompt(fact)) for fact in world.scored for form in map(next, kinds)]

    def other_subjects(world: World) -> list[Question]:
        names = fresh_names(len(_UNFITTING), "calibration", taught_words(world))
        return of_other_subjects(task, world, _UNFITTING, names)

    return [
        QuestionSet(AS_TAUGHT, as_taught),
        QuestionSet(RECALLED, recalled),
        ScreenedSet(OTHER_RELATION, lambda world: of_other_relations(task, world, _UNFITTING, _RELATIONS)),
        ScreenedSet(OTHER_SUBJECT, other_subjects),
        *kept_sets(task, for_calibration=True),
    ]
