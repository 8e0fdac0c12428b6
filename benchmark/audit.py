"""The track and the seen forms, derived from the text that reached the model."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from factbench.tasks.facts import RELATIONS, Fact, World
from factbench.tasks.forms import STATEMENT, TEST_FORMS, TRAINING_FORMS, Form, Line
from factbench.tasks.task import Task
from factbench.tasks.unseen import UNSEEN_FORMS

MAX_SEEN_FORMS = 2  # besides the statement

_WORD = re.compile(r"\w+")
_PLACEHOLDER = "\0"
_ANY_NAME = r"[A-Z][\w-]*(?: [A-Z][\w-]*)*"


class Audit:
    def __init__(self, task: Task, world: World) -> None:
        self.seen: set[str] = set()
        self.reworded = False  # a new fact that is not spare came in stage one, or not in the task's own text
        # Such facts' own lines, by the first word of the subject.
        self._protected: defaultdict[str, list[Line]] = defaultdict(list)
        for fact in world.scored + world.unscored:
            self._protected[_WORD.findall(fact.subject.lower())[0]].append(task.line(fact))
        self._own = {line.text for lines in self._protected.values() for line in lines}
        self._subjects = {fact.subject for fact in world.scored + world.unscored}
        samples = [Fact("", each, "") for each in {*RELATIONS, *(fact.relation for fact in world.old + world.new)}]
        self._tested = {form.name: _pattern(form, samples) for form in TEST_FORMS + UNSEEN_FORMS}
        self._rewordings = [
            _pattern(form, samples, re.IGNORECASE) for form in TEST_FORMS + TRAINING_FORMS if form != STATEMENT
        ]

    @property
    def seen_forms(self) -> list[str]:
        return [name for name in self._tested if name in self.seen]

    @property
    def track(self) -> Literal["statements", "open"]:
        saw_second_bank = any(form.name in self.seen for form in UNSEEN_FORMS)
        saw_too_many = len(self.seen - {STATEMENT.name}) > MAX_SEEN_FORMS
        return "open" if self.reworded or saw_second_bank or saw_too_many else "statements"

    def read_lines(self, lines: Iterable[Line], may_teach_new: bool) -> None:
        for line in set(lines):
            self._note_forms(line.text.replace(line.subject, "X") if line.subject else line.text)
            is_allowed = may_teach_new and line.text in self._own
            if not is_allowed and (line.subject in self._subjects or self._mentions(line.text)):
                self.reworded = True

    def read_pass(self, text: str) -> None:
        """The text of an extra pass, which may hold many lines and may begin or end inside one."""
        self._note_forms(text)
        for at, lines in self._mentions(text).items():
            if not any(_agrees(text, at, line) for line in lines):
                self.reworded = True

    def read_edited(self, line: Line, text: str, is_target: bool) -> None:
        """A line after a batch hook changed it. Noise on what is read is allowed; another form or target is not."""
        self._note_forms(text)
        subjects = {each.subject for lines in self._mentions(text).values() for each in lines}
        is_other_form = subjects and any(each.search(text) for each in self._rewordings)
        if is_other_form or subjects - {line.subject} or (is_target and line.subject in self._subjects):
            self.reworded = True

    def _note_forms(self, text: str) -> None:
        self.seen.update([name for name, form in self._tested.items() if name not in self.seen and form.search(text)])

    def _mentions(self, text: str) -> dict[int, list[Line]]:
        """Where the text names a protected subject, in any letter case, with that subject's own lines."""
        mentions = defaultdict(list)
        for word in _WORD.finditer(text):
            for line in self._protected.get(word[0].lower(), ()):
                if text[word.start() : word.start() + len(line.subject)].lower() == line.subject.lower():
                    mentions[word.start()].append(line)
        return mentions


def _agrees(text: str, at: int, line: Line) -> bool:
    """Whether the text around a subject is its own line, as far as the text goes."""
    before, _, after = line.text.partition(line.subject)
    left, right = text[:at].lstrip(), text[at:].rstrip()
    own_right = line.subject + after
    starts_right = left.endswith(before) or (before.endswith(left) and right.startswith(own_right))
    return starts_right and (right.startswith(own_right) or own_right.startswith(right))


def _pattern(form: Form, samples: Iterable[Fact], flags: int = 0) -> re.Pattern[str]:
    """Matches the form about any name, so that a method's own invented subjects count too."""
    prompts = (re.escape(form.prompt(replace(fact, subject=_PLACEHOLDER))) for fact in samples)
    ending = r"\b" if form.template[-1].isalnum() else ""
    return re.compile("|".join(prompt.replace(_PLACEHOLDER, _ANY_NAME) + ending for prompt in prompts), flags)
