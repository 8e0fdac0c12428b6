"""What a record holds of the questions, and of the model's replies."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from factbench.support.hashing import digest
from factbench.tasks.facts import Fact
from factbench.tasks.matching import is_in_first_sentence
from factbench.tasks.questions import END
from factbench.versions.version import CHAT, EXTRA_FORMS, FORMS, UNSEEN_FORMS, strict

Fraction = Annotated[float, Field(ge=0, le=1)]
Marks = Annotated[str, Field(pattern="^[01]+$")]  # one digit for each question, in order
NOT_ASKED = "-"  # in a form that some facts have no wording for
PartialMarks = Annotated[str, Field(pattern="^[01-]+$")]
SUBJECT = "{subject}"
Prompts = list[str] | dict[str, str]  # one for each question, or one for each relation with SUBJECT in it

_OMITTED_IF_EMPTY = Field(exclude_if=lambda value: not value)


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, serialize_by_alias=True, validate_by_name=True)


class ScoredFact(Part):
    subject: str
    relation: str
    answer: str
    aliases: list[str] = []
    old_answer: Annotated[str, _OMITTED_IF_EMPTY] = ""
    old_aliases: Annotated[list[str], _OMITTED_IF_EMPTY] = []
    batch: Annotated[int, _OMITTED_IF_EMPTY] = 0

    @property
    def answers(self) -> list[str]:
        return [self.answer, *self.aliases]

    @property
    def forbidden(self) -> list[str]:
        return [self.old_answer, *self.old_aliases] if self.old_answer else []


class Target(Part):
    """What a question wants, where that is not a scored fact's own answer."""

    subject: Annotated[str, _OMITTED_IF_EMPTY] = ""
    relation: Annotated[str, _OMITTED_IF_EMPTY] = ""
    answers: Annotated[list[str], _OMITTED_IF_EMPTY] = []
    forbidden: Annotated[list[str], _OMITTED_IF_EMPTY] = []


class FormScore(Part):
    exact: Fraction
    pool: Fraction


class FormAnswers(Part):
    replies: list[str]
    exact: PartialMarks
    pool: Annotated[PartialMarks | None, _OMITTED_IF_EMPTY] = None

    def score(self, among: Sequence[int]) -> FormScore | None:
        asked = [index for index in among if self.exact[index] != NOT_ASKED]
        if not asked or not self.pool:
            return None
        exact, pool = (fmean(marks[index] == "1" for index in asked) for marks in (self.exact, self.pool))
        return FormScore(exact=exact, pool=pool)


class Answers(Part):
    """What the final model said of the scored facts. The headline figures follow from this."""

    forms: dict[str, FormAnswers]
    unseen_forms: dict[str, FormAnswers]
    statement_nll: list[float]
    statement_margin: list[float | None]  # None for a fact outside the sample of a large set
    chat: dict[str, FormAnswers] = {}
    known_before: Marks | None = None  # the base model's `statement`, for a user's own facts

    @property
    def all_forms(self) -> dict[str, FormAnswers]:
        return self.forms | self.unseen_forms

    def by_set(self, test_forms: Collection[str]) -> dict[str, dict[str, FormAnswers]]:
        return {
            FORMS: {name: each for name, each in self.forms.items() if name in test_forms},
            EXTRA_FORMS: {name: each for name, each in self.forms.items() if name not in test_forms},
            UNSEEN_FORMS: self.unseen_forms,
            CHAT: self.chat,
        }


class Round(NamedTuple):
    """One form of one question set, asked at one moment."""

    set: str
    form: str
    moment: str  # `base`, `saved`, a phase's name or `end`
    chat: bool
    prompts: Prompts
    targets: Sequence[Target | ScoredFact]
    said: FormAnswers

    @property
    def figure(self) -> str:
        return _at(self.set, self.moment)

    @property
    def label(self) -> str:
        return _at(form_label(self.set, self.form), self.moment)

    def marked_strictly(self) -> "Round":
        """A forbidden name is a miss anywhere in the reply's first sentence."""
        marks = as_marks(
            mark == "1" and not is_in_first_sentence(reply, tuple(target.forbidden), target.subject)
            for target, reply, mark in zip(self.targets, self.said.replies, self.said.exact, strict=True)
        )
        return self._replace(set=strict(self.set), said=self.said.model_copy(update={"exact": marks}))

    def is_whole(self) -> bool:
        prompts = self.prompts if isinstance(self.prompts, list) else self.targets
        return len(self.said.replies) == len(self.said.exact) == len(self.targets) == len(prompts)

    def rows(self) -> Iterator[dict[str, Any]]:
        columns = written_out(self.prompts, self.targets), self.targets, self.said.replies, self.said.exact
        for prompt, target, reply, mark in zip(*columns, strict=True):
            if mark != NOT_ASKED:
                answer, *aliases = target.answers or [""]
                row = {"form": self.label, "subject": target.subject, "relation": target.relation, "answer": answer}
                more = {"aliases": aliases, "forbidden": target.forbidden, "prompt": prompt}
                yield row | {key: each for key, each in more.items() if each} | {"reply": reply, "exact": mark == "1"}


class Transcript(Part):
    """One question set, by form. A form without `targets` asks for the scored facts, in their order."""

    when: list[str]
    chat: bool = False
    prompts: dict[str, Prompts]
    targets: dict[str, list[Target]] = {}
    forbidden: Annotated[list[str], _OMITTED_IF_EMPTY] = []  # in place of each target's own, where all have the same
    left_out: Annotated[int, _OMITTED_IF_EMPTY, Field(ge=0)] = 0  # questions that the base model did not know
    lead_in_tokens: Annotated[int, _OMITTED_IF_EMPTY, Field(ge=0)] = 0  # that each reply had besides an answer's
    answers: dict[str, dict[str, FormAnswers]] = {}  # by moment; empty for a set that `Answers` holds

    def rounds(self, name: str, facts: Sequence[ScoredFact]) -> Iterator[Round]:
        for moment, forms in self.answers.items():
            for form, said in forms.items():
                targets: Sequence[Target | ScoredFact] = self.targets.get(form, facts)
                if self.forbidden:
                    targets = [each.model_copy(update={"forbidden": self.forbidden}) for each in targets]
                yield Round(name, form, moment, self.chat, self.prompts.get(form, []), targets, said)

    def strict_rounds(self, name: str) -> Iterator[Round]:
        """There are none if the replies were too short to show an answer after a lead-in."""
        return map(Round.marked_strictly, self.rounds(name, ()) if self.lead_in_tokens else ())

    def questions_hash(self) -> str:
        return digest(self.model_dump(exclude={"answers"}))


def form_label(question_set: str, form: str) -> str:
    """What `show` and `export` call a form, such as `list`, `chat_list` or `never_taught`."""
    if question_set in (FORMS, UNSEEN_FORMS, EXTRA_FORMS):
        return form
    return f"{question_set}_{form}" if form else question_set


def written_out(prompts: Prompts, targets: Sequence[Any]) -> list[str]:
    if isinstance(prompts, list):
        return prompts
    return [prompts.get(target.relation, "").replace(SUBJECT, target.subject) for target in targets]


def as_marks(hits: Iterable[bool | None]) -> str:
    return "".join({True: "1", False: "0", None: NOT_ASKED}[hit] for hit in hits)


def share(marks: str) -> float:
    return marks.count("1") / len(marks)


def scored_facts(facts: Iterable[Fact]) -> list[ScoredFact]:
    return [ScoredFact.model_validate(fact.row("scored")) for fact in facts]


def scored_facts_hash(facts: Sequence[ScoredFact]) -> str:
    return digest([fact.model_dump(exclude_defaults=True) for fact in facts])


def _at(name: str, moment: str) -> str:
    return name if moment == END else f"{name}@{moment}"
