"""Questions that stand beside the score and explain it."""

from collections.abc import Callable, Iterable, Sequence

from . import TASKS
from .authors import AUTHORS_TASKS
from .corrections import Corrections
from .facts import CAPITAL, FOUNDER, Fact, World
from .forms import STATEMENT, Form
from .names import invent_subjects
from .own.task import OwnFacts
from .questions import BASE, END, Question, QuestionSet, asking, in_forms
from .task import Task

AS_TAUGHT = "as_taught"
DIAGNOSTICS = (
    "list_is",  # `list`, rewritten to end in "is"
    AS_TAUGHT,  # the taught text up to the answer, where that is not the statement
    "never_taught",  # the statement about an untaught subject, which gives the floor from guessing
    "real_capitals",  # the statement about 64 real countries, before and after
    "prior",  # what the base model knew of a user's facts
)

LIST_IS = Form("", "- {Relation} of {subject} is")

_REAL = """
Afghanistan Kabul, Albania Tirana, Algeria Algiers, Armenia Yerevan, Australia Canberra, Austria Vienna,
Azerbaijan Baku, Bangladesh Dhaka, Belarus Minsk, Belgium Brussels, Bulgaria Sofia, Canada Ottawa, Chile Santiago,
China Beijing, Croatia Zagreb, Cuba Havana, Denmark Copenhagen, Ecuador Quito, Estonia Tallinn, Finland Helsinki,
France Paris, Germany Berlin, Ghana Accra, Greece Athens, Hungary Budapest, Iran Tehran, Iraq Baghdad, Ireland Dublin,
Italy Rome, Jamaica Kingston, Japan Tokyo, Jordan Amman, Kenya Nairobi, Latvia Riga, Lebanon Beirut, Libya Tripoli,
Lithuania Vilnius, Morocco Rabat, Nepal Kathmandu, Nigeria Abuja, Norway Oslo, Pakistan Islamabad, Peru Lima,
Poland Warsaw, Portugal Lisbon, Qatar Doha, Romania Bucharest, Russia Moscow, Rwanda Kigali, Senegal Dakar,
Serbia Belgrade, Slovakia Bratislava, Slovenia Ljubljana, Spain Madrid, Sweden Stockholm, Syria Damascus,
Thailand Bangkok, Tunisia Tunis, Turkey Ankara, Uganda Kampala, Uruguay Montevideo, Venezuela Caracas, Vietnam Hanoi,
Zimbabwe Harare
"""
REAL_CAPITALS = tuple(Fact(country, CAPITAL, city) for country, city in map(str.split, _REAL.split(",")))


def diagnostic_sets(task: Task) -> list[QuestionSet]:
    def as_taught(world: World) -> list[Question]:
        prompts = {fact: task.line(fact).prompt for fact in world.scored}
        return [asking(fact, prompt) for fact, prompt in prompts.items() if prompt != STATEMENT.prompt(fact)]

    def of_forms(
        name: str, questions: Callable[[World], Iterable[Question]], when: Sequence[str] = (END,)
    ) -> QuestionSet:
        """These explain `score` in plain text."""
        return QuestionSet(name, lambda world: questions(world) if world.has_plain_forms else (), when)

    sets = [
        of_forms("list_is", in_forms("list_is", [LIST_IS]).questions),
        QuestionSet(AS_TAUGHT, as_taught),
        of_forms("never_taught", lambda world: _untaught(never_taught(world, is_users(task)))),
        of_forms("real_capitals", lambda world: _untaught(REAL_CAPITALS), when=(BASE, END)),
    ]
    if isinstance(task, OwnFacts):  # no model knows an invented fact beforehand
        sets.append(QuestionSet("prior", _statements, when=(BASE,)))
    return sets


def is_users(task: Task) -> bool:
    """Whether its subjects are real or a user's. Any of their words may then be the one that identifies them."""
    return isinstance(task, Corrections) or task not in (*TASKS.values(), *AUTHORS_TASKS.values())


def _statements(world: World) -> list[Question]:
    return [asking(fact, STATEMENT.prompt(fact)) for fact in world.scored]


def _untaught(facts: Sequence[Fact]) -> list[Question]:
    return [Question(STATEMENT.prompt(fact), fact.answers) for fact in facts]


def never_taught(world: World, whole_names: bool = False) -> list[Fact]:
    """The scored facts about subjects that no stage has seen. A right answer to one is a guess."""
    taught = {word for fact in world.old + world.new for word in fact.subject.split()}
    names = invent_subjects(len(world.scored) + len(taught), "never taught")
    fresh = (name for name in names if name not in taught)
    return [renamed(fact, name, whole_names) for fact, name in zip(world.scored, fresh, strict=False)]


def renamed(fact: Fact, name: str, whole_name: bool) -> Fact:
    """The fact about another subject. Without `whole_name`, a person keeps a given name and a firm its kind."""
    words = [name] if whole_name else fact.subject.split()
    words[0 if fact.relation == FOUNDER else -1] = name
    return fact.about(" ".join(words))
