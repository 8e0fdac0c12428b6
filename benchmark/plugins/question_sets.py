"""Gathering a run's question sets: the version's, those in a user's files, the task's and those of `--questions`."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from factbench.records.answers import form_label
from factbench.support.errors import UserError
from factbench.support.grouping import grouped
from factbench.tasks.facts import Fact, World
from factbench.tasks.own.form_file import PARAPHRASE, FormFile
from factbench.tasks.questions import WHENS, Question, QuestionSet, ScreenedSet, asking
from factbench.tasks.task import Task
from factbench.versions.version import EXTRA_FORMS, Version

from .loading import Plugin, blaming
from .task_registry import TaskSource

MAX_QUESTIONS = 200_000  # in a set of a user's own

_NAME = re.compile("[a-z][a-z0-9_]{0,39}")


@dataclass(frozen=True)
class Sheet:
    """A question set's questions about one world."""

    name: str
    when: Sequence[str]
    chat: bool
    forms: dict[str, list[Question]]
    base_knows: float | None = None  # of a `ScreenedSet`

    @property
    def questions(self) -> list[Question]:
        return [question for each in self.forms.values() for question in each]

    @property
    def labels(self) -> set[str]:
        return {form_label(self.name, form) for form in self.forms}


def gather_sheets(
    version: Version,
    source: TaskSource,
    task: Task,
    world: World,
    forms: FormFile | None,
    plugin: Plugin | None,
    withheld_stride: int = 1,
) -> list[Sheet]:
    sets = [*version.question_sets(task), QuestionSet(EXTRA_FORMS, lambda _: _extra_questions(source, world, forms))]
    with blaming(file for each in (source.plugin, plugin) if each for file in each.modules.values()):
        strides = [withheld_stride if isinstance(each, ScreenedSet) else 1 for each in sets]
        sheets = [
            _sheet(each, list(each.questions(world))[::stride]) for each, stride in zip(sets, strides, strict=True)
        ]
        for own in [*_as_tuple(task.question_sets, QuestionSet, source.name), *_sets_in(plugin)]:
            taken = {*version.set_names, *version.headlines, *version.fitness_figures, *version.strict_figures}
            taken.update(name for each in sheets for name in (each.name, *each.labels))
            sheets.append(_own_sheet(own, world, taken))
    return [sheet for sheet in sheets if sheet.forms]


def _extra_questions(source: TaskSource, world: World, forms: FormFile | None) -> Iterable[Question]:
    """A fact file's paraphrases, then the user's forms."""
    for fact in world.scored:
        paraphrases = source.own.paraphrases.get(fact.key, ()) if source.own else ()
        yield from (asking(fact, prompt, PARAPHRASE.format(at)) for at, prompt in enumerate(paraphrases, start=1))
    for form in forms.forms if forms else ():
        yield from (asking(fact, form.prompt(fact), form.name) for fact in world.scored)


def _sheet(question_set: QuestionSet, questions: Iterable[Question]) -> Sheet:
    forms = grouped(questions, lambda each: each.form)
    base_knows = question_set.base_knows if isinstance(question_set, ScreenedSet) else None
    return Sheet(question_set.name, question_set.when, question_set.chat, forms, base_knows)


def _sets_in(plugin: Plugin | None) -> list[QuestionSet]:
    if plugin is None:
        return []
    found = {id(each): each for each in vars(plugin.load_module()).values() if isinstance(each, QuestionSet)}
    if not found:
        raise UserError(f"{plugin.file} has no question set. Write NAME = factbench.QuestionSet(...) at its top level.")
    return list(found.values())


def _own_sheet(own: QuestionSet, world: World, taken: set[str]) -> Sheet:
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
    sheet = _sheet(replace(own, when=[each for each in WHENS if each in when]), questions)
    check(taken.isdisjoint({own.name, *sheet.labels}), "has the name of another set, form or figure. Rename it")
    return sheet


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
