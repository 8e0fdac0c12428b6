"""Gathering a run's question sets: built-in ones, those in a user's files, the task's and those of `--questions`."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from factbench.records.fields import SetInfo
from factbench.records.replies import form_label, questions_hash
from factbench.spec.figures import (
    DECLINED,
    FITNESS,
    HEADLINES,
    OTHER_RELATION_NEAR,
    RECALL_SETS,
    STRICT_RESTRAINT,
    recall_part,
)
from factbench.spec.question_sets import BUILT_IN_SETS, EXTRA_FORMS, UNLISTED_SETS, built_in_sets
from factbench.support.errors import UserError
from factbench.support.grouping import grouped
from factbench.tasks.diagnostics import AS_TAUGHT
from factbench.tasks.facts import Fact, World
from factbench.tasks.own.form_file import PARAPHRASE, FormFile
from factbench.tasks.questions import WHENS, Question, QuestionSet, ScreenedSet, asking
from factbench.tasks.task import Task

from .loading import Plugin, blaming
from .task_registry import TaskSource

MAX_QUESTIONS = 200_000  # in a set of a user's own

_NAME = re.compile("[a-z][a-z0-9_]{0,39}")


@dataclass(frozen=True)
class QuestionList:
    """A question set's questions about one world."""

    name: str
    when: Sequence[str]
    chat: bool
    forms: dict[str, list[Question]]
    is_screened: bool = False  # these two as in `ScreenedSet`
    least_probability: float = 0.0

    @cached_property
    def questions(self) -> list[Question]:
        return [question for each in self.forms.values() for question in each]

    @cached_property
    def hash(self) -> str:
        return questions_hash(self.questions)

    @property
    def labels(self) -> set[str]:
        return {form_label(self.name, form) for form in self.forms}

    @property
    def shared_forbidden(self) -> tuple[str, ...]:
        """The names that every question forbids, if they all forbid the same."""
        first = self.questions[0].forbidden
        return tuple(first) if all(each.forbidden == first for each in self.questions) else ()

    @property
    def info(self) -> SetInfo:
        return SetInfo(
            when=list(self.when),
            size=len(self.questions),
            chat=self.chat,
            built_in=self.name in BUILT_IN_SETS,
            listed=self.name not in UNLISTED_SETS,
            screened=self.is_screened,
            forbidden=self.shared_forbidden,
        )


def gather_questions(
    source: TaskSource, task: Task, world: World, forms: FormFile | None, plugin: Plugin | None, withheld_stride: int
) -> list[QuestionList]:
    sets = [*built_in_sets(task), QuestionSet(EXTRA_FORMS, lambda _: _extra_questions(source, world, forms))]
    with blaming(file for each in (source.plugin, plugin) if each for file in each.modules.values()):
        lists = list_questions(sets, world, withheld_stride)
        for own in [*_as_tuple(task.question_sets, QuestionSet, source.name), *_sets_in(plugin)]:
            taken = {
                *BUILT_IN_SETS,
                *HEADLINES,
                *FITNESS,
                STRICT_RESTRAINT,
                OTHER_RELATION_NEAR,
                DECLINED,
                *map(recall_part, RECALL_SETS),
            }
            taken.update(name for each in lists for name in (each.name, *each.labels))
            lists.append(_checked_list(own, world, taken))
    return [as_asked(each, task, world) for each in lists if each.forms]


def list_questions(sets: Iterable[QuestionSet], world: World, withheld_stride: int) -> list[QuestionList]:
    return [
        _listed(each, list(each.questions(world))[:: withheld_stride if isinstance(each, ScreenedSet) else 1])
        for each in sets
    ]


def as_asked(listed: QuestionList, task: Task, world: World) -> QuestionList:
    """In chat every set goes through the template, but for the starts of passages, which were taught without it."""
    is_prose = listed.name == AS_TAUGHT and task.line(listed.questions[0].facts[0]).is_prose
    return replace(listed, chat=True) if world.is_chat and not is_prose else listed


def _extra_questions(source: TaskSource, world: World, forms: FormFile | None) -> Iterable[Question]:
    """A fact file's paraphrases, then the user's forms."""
    for fact in world.scored:
        paraphrases = source.own.paraphrases.get(fact.key, ()) if source.own and world.has_forms else ()
        yield from (asking(fact, prompt, PARAPHRASE.format(at)) for at, prompt in enumerate(paraphrases, start=1))
    for form in forms.forms if forms else ():
        yield from (asking(fact, form.prompt(fact), form.name) for fact in world.scored if not fact.is_question)


def _listed(question_set: QuestionSet, questions: Iterable[Question]) -> QuestionList:
    listed = QuestionList(
        question_set.name, question_set.when, question_set.chat, grouped(questions, lambda each: each.form)
    )
    if isinstance(question_set, ScreenedSet):
        return replace(listed, is_screened=True, least_probability=question_set.least_probability)
    return listed


def _sets_in(plugin: Plugin | None) -> list[QuestionSet]:
    if plugin is None:
        return []
    found = {id(each): each for each in vars(plugin.load_module()).values() if isinstance(each, QuestionSet)}
    if not found:
        raise UserError(f"{plugin.file} has no question set. Write NAME = factbench.QuestionSet(...) at its top level.")
    return list(found.values())


def _checked_list(own: QuestionSet, world: World, taken: set[str]) -> QuestionList:
    def check(is_sound: object, problem: str) -> None:
        if not is_sound:
            raise UserError(f"The question set {own.name!r} {problem}.")

    check(_NAME.fullmatch(str(own.name)), "needs a name of up to 40 small letters, digits and _, with a letter first")
    when = _as_tuple(own.when, str, own.name)
    check(when and set(when) <= set(WHENS), f"must be asked at one or more of these: {', '.join(WHENS)}")
    check(_takes_one_argument(own.questions), "takes a function that makes its questions from one argument, the World")
    made = own.questions(world)
    questions = list(islice(made, MAX_QUESTIONS + 1)) if isinstance(made, Iterable) else []
    check(questions and all(isinstance(each, Question) for each in questions), "must give one or more Question objects")
    check(len(questions) <= MAX_QUESTIONS, f"has more than {MAX_QUESTIONS:,} questions, which is the limit")
    for at, each in enumerate(questions):
        check(isinstance(each.prompt, str), f"has a prompt that is no text: {each.prompt!r:.80}")
        answers, forbidden = _as_tuple(each.answers, str, own.name), _as_tuple(each.forbidden, str, own.name)
        texts = each.prompt, *answers, *forbidden
        is_clean = all(text and text == text.rstrip() for text in texts)
        check(is_clean, f"has empty text or a trailing space or line break in {texts}")
        check(answers or forbidden, f"has neither answers nor forbidden ones for {each.prompt!r}")
        check(each.form == "" or _NAME.fullmatch(str(each.form)), f"must name the form {each.form!r} as it would a set")
        answers, forbidden = tuple(map(str.strip, answers)), tuple(map(str.strip, forbidden))
        questions[at] = replace(each, answers=answers, forbidden=forbidden, facts=_as_tuple(each.facts, Fact, own.name))
    listed = _listed(replace(own, when=[each for each in WHENS if each in when]), questions)
    check(taken.isdisjoint({own.name, *listed.labels}), "has the name of another set, form or figure. Rename it")
    return listed


def _takes_one_argument(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    return True


def _as_tuple(given: object, kind: type, owner: str) -> tuple:
    """One item, or several. A Python set has no order that holds from run to run, and a run's id needs one."""
    items = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(item, kind) for item in items):
        raise UserError(f"{owner} has {given!r:.80} where it takes a {kind.__name__}, or a list of them.")
    return tuple(sorted(items, key=repr)) if isinstance(given, set | frozenset) else items
