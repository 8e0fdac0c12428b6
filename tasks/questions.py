"""Questions as data: what is asked, when, and what counts as right."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from .facts import Fact, World
from .forms import STATEMENT, Form

BASE, PHASES, END = WHENS = ("base", "phases", "end")
SAVED = "saved"  # the moment at which a model that factbench saved is asked the sets of `PHASES`


@dataclass(frozen=True)
class Question:
    prompt: str
    answers: Sequence[str] = ()  # a right reply names one of these; with none, any reply will do
    forbidden: Sequence[str] = ()  # unless it names one of these
    facts: Sequence[Fact] = ()  # the taught facts that it concerns
    form: str = ""  # names the wording, in a set that has several
    completion: str = ""  # if it is a message, the prompt that the answer would follow at once

    @property
    def subject(self) -> str:
        return self.facts[0].subject if self.facts else ""

    @property
    def relation(self) -> str:
        return self.facts[0].relation.name if self.facts else ""


@dataclass(frozen=True)
class QuestionSet:
    name: str
    questions: Callable[[World], Iterable[Question]]
    when: Sequence[str] = (END,)  # of the base model, after each phase of training, of the final model
    chat: bool = False  # through the model's chat template, and only with `--chat`


@dataclass(frozen=True)
class ScreenedSet(QuestionSet):
    """A set whose questions count only if the base model gets them right."""

    when: Sequence[str] = (BASE, END)
    least_probability: float = 0.0  # that the base model must give a question's answer for it to be asked at all


def asking(fact: Fact, prompt: str, form: str = "") -> Question:
    """A question for the fact. Its old answers are forbidden, since "Windows 11" starts with a new "Windows"."""
    return Question(prompt, fact.answers, fact.old_answers, (fact,), form)


def fitting(forms: Sequence[Form], world: World) -> list[Form]:
    """Those of the forms that its facts can take. A user's question has only its own words."""
    return [form for form in forms if world.has_forms or form == STATEMENT]


def in_forms(name: str, forms: Sequence[Form], chat: bool = False) -> QuestionSet:
    """Each scored fact in each form."""

    def questions(world: World) -> list[Question]:
        return [asking(fact, form.prompt(fact), form.name) for form in fitting(forms, world) for fact in world.scored]

    return QuestionSet(name, questions, chat=chat)
