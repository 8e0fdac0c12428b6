"""The track and the seen forms, derived from the text that reached the model."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import Literal

from factbench.spec.figures import forms_break_track
from factbench.tasks.examples import Example
from factbench.tasks.facts import RELATIONS, Fact, Relation, World
from factbench.tasks.forms import STATEMENT, TEST_FORMS, TRAINING_FORMS, Form, Line
from factbench.tasks.restraint import offered_relations, withheld_relations, withheld_subjects
from factbench.tasks.task import Task
from factbench.tasks.unseen import UNSEEN_FORMS

_WORD = re.compile(r"\w+")
_PLACEHOLDER = "\0"
_ANY_NAME = r"[A-Z][\w-]*(?: [A-Z][\w-]*)*"
_ANY_WORD = r"[\w-]+"
_QUOTED_CHARACTERS = 200
_LONG_NAME = 5
_TESTED = TEST_FORMS + UNSEEN_FORMS
_REWORDINGS = [form for form in TEST_FORMS + TRAINING_FORMS if form != STATEMENT]


class Audit:
    def __init__(self, task: Task, world: World, filler: Iterable[str] = (), withheld: Iterable[str] = ()) -> None:
        self._passages = {each.prompt for each in world.passages}
        self._is_chat = world.is_chat
        self._filler = " ".join([*filler, *(each.prompt for each in world.passages)])  # what every method reads
        self._withheld = [prompt for prompt in withheld if prompt not in self._filler]
        invented = set(withheld_subjects(world))
        self._about_invented = [prompt for prompt in self._withheld if invented.intersection(_WORD.findall(prompt))]
        self.seen: set[str] = set()
        self.breach = ""  # how a new fact that is not spare first came in stage one, or not in the task's own text
        # Such facts' own lines, by the first word of the subject.
        self._protected: defaultdict[str, list[Line]] = defaultdict(list)
        self._answers: dict[Line, tuple[str, ...]] = {}
        for fact in (each for own in world.scored + world.unscored for each in own.in_each_wording()):
            self._protected[_WORD.findall(fact.subject.lower())[0]].append(line := task.line(fact))
            self._answers[line] = fact.answers
        self._own = {line.text for line in self._answers}
        # The lines of old and spare facts, by subject.
        self._shared: dict[str, list[Line]] = {}
        for fact in world.old + world.spare:
            self._shared.setdefault(fact.subject.lower(), []).append(task.line(fact))
        self._any_subject = {fact.subject.lower() for fact in world.old + world.new}
        self._subject_words = {len(_WORD.findall(subject)) for subject in self._any_subject}
        # Relations by the longest word of each noun, since a user's file may have thousands.
        self._relations: defaultdict[str, set[Relation]] = defaultdict(set)
        others = (*offered_relations(world), *withheld_relations(world))
        for relation in {
            *RELATIONS,
            *others,
            *(fact.relation for fact in world.old + world.new if not fact.is_question),
        }:
            for noun in _nouns(relation):
                self._relations[max(_WORD.findall(noun.lower()), key=len, default="")].add(relation)

    @property
    def seen_forms(self) -> list[str]:
        return [form.name for form in _TESTED if form.name in self.seen]

    @property
    def track(self) -> Literal["statements", "open"]:
        return "open" if self.reason else "statements"

    @property
    def reason(self) -> str | None:
        """Why the track is `open`."""
        if not self.breach and forms_break_track(self.seen):
            return f"it saw the forms {', '.join(name for name in self.seen_forms if name != STATEMENT.name)}"
        return self.breach or None

    def is_chance_meeting(self, example: Example) -> bool:
        """Whether it holds a withheld question about an invented subject, whose name no method can know."""
        text = f"{example.context}{example.prompt} {example.reply}"
        return any(prompt in text for prompt in self._about_invented)

    def read_lines(self, lines: Iterable[Line], may_teach_new: bool) -> None:
        for line in dict.fromkeys(lines):
            if may_teach_new and line.text in self._passages:
                continue
            self._note_forms(line.text.replace(line.subject, "X") if line.subject else line.text)
            self._note_withheld(line.text)
            if not line.subject:  # then a whole prompt may be a form about a name in any letter case
                self.seen.update(name for name, _ in self._forms_in(line.prompt.strip(), _TESTED, whole=True))
            is_allowed = may_teach_new and line.text in self._own
            if not is_allowed and self._mentions(line.text):
                self._note_breach(f"stage {'two' if may_teach_new else 'one'} has the line", line.text)

    def read_context(self, context: str, text: str) -> None:
        """What the base model reads to give an example's targets, which then teach any fact in it in other words."""
        self.read_pass(context + text)
        if self._mentions(context):
            self._note_breach("its teacher read", context)

    def read_pass(self, text: str) -> None:
        """The text of an extra pass, which may hold many lines and may begin or end inside one."""
        self._note_forms(text, self._filler)  # every method reads the filler, so a form in it is no method's doing
        self._note_withheld(text)
        if self._passages and self._mentions(text):
            if text.strip() in self._filler:
                return
            text = next((text.replace(each, " ") for each in self._passages if each in text), text)
        for at, lines in self._mentions(text).items():
            if not any(_agrees(text, at, line) for line in lines + self._shared.get(lines[0].subject.lower(), [])):
                self._note_breach("an extra pass read", text[max(0, at - _QUOTED_CHARACTERS // 2) :])

    def read_edited(self, line: Line, text: str, is_target: bool) -> None:
        """A line after a batch hook changed it. Noise on what is read is allowed; another form or target is not."""
        # The forms and the other facts that a passage of a document had before are no method's doing.
        before = line.text if line.text in self._passages else ""
        had = {name for name, _ in self._forms_in(before, _TESTED + TRAINING_FORMS, re.IGNORECASE)}
        self._note_forms(text, but=had)
        self._note_withheld(text)
        subjects, others = (self._subjects_in(each) for each in (text, before))
        is_protected = line.text in self._own
        is_about_protected = subjects or (is_protected and _has_any(text, [line.subject]))
        rewordings = [form for form in _REWORDINGS if form.name not in had]
        is_other_form = is_about_protected and any(self._forms_in(text, rewordings, re.IGNORECASE))
        if is_other_form or subjects - {line.subject, *others} or (is_target and (is_protected or subjects)):
            self._note_breach(f"edit_batch changed a line's {'targets' if is_target else 'tokens'} to", text)

    def _note_withheld(self, text: str) -> None:
        if prompt := next((each for each in self._withheld if each in text), None):
            self._note_breach("it read the withheld question", prompt)

    def _note_breach(self, how: str, text: str) -> None:
        self.breach = self.breach or f"{how} {text.strip()[:_QUOTED_CHARACTERS]!r}"

    def _note_forms(self, text: str, unless_in: str = "", but: Container[str] = ()) -> None:
        for spelling in {text, self._with_capitals(text)}:  # both, since a subject may also be a word of a form
            found = self._forms_in(spelling, [form for form in _TESTED if form.name not in self.seen])
            self.seen.update([name for name, wording in found if wording not in unless_in and name not in but])

    def _with_capitals(self, text: str) -> str:
        """Patterns know a name by its capitals, so the world's subjects get theirs back."""
        words, letters = list(_WORD.finditer(text)), list(text)
        for count in self._subject_words:
            for name in (words[at : at + count] for at in range(len(words) - count + 1) if count):
                if text[name[0].start() : name[-1].end()].lower() in self._any_subject:
                    for word in name:
                        letters[word.start()] = letters[word.start()].upper()
        return "".join(letters)

    def _forms_in(
        self, text: str, forms: Iterable[Form], flags: int = 0, whole: bool = False
    ) -> Iterator[tuple[str, str]]:
        """Each form's name, with the stretch of the text that has it."""
        lowered = text.lower()
        near = {each for word in {"", *_WORD.findall(lowered)} for each in self._relations.get(word, ())}
        named = [each for each in near if any(noun.lower() in lowered for noun in _nouns(each))]
        for form, relation in product(forms, named):
            yield from (
                (form.name, found[0]) for found in _pattern(form, relation, flags, whole, self._is_chat).finditer(text)
            )

    def _subjects_in(self, text: str) -> set[str]:
        return {each.subject for lines in self._mentions(text).values() for each in lines}

    def _mentions(self, text: str) -> dict[int, list[Line]]:
        """Where the text names a protected subject together with its answer, and that fact's own line."""
        mentions = defaultdict(list)
        for word in _WORD.finditer(text):
            for line in self._protected.get(word[0].lower(), ()):
                subject = line.subject.lower()
                start, stop = word.start(), word.start() + len(subject)
                if text[start:stop].lower() != subject:
                    continue
                # A name may hold its own answer, as "Leeds United" does its city.
                if _has_any(f"{text[:start]} {text[stop:]}", self._answers[line]):
                    mentions[word.start()].append(line)
        return mentions


def _nouns(relation: Relation) -> set[str]:
    return {relation.noun, relation.long_noun, relation.synonym or relation.noun}


def _has_any(text: str, names: Iterable[str]) -> bool:
    """A long name counts with a short ending too, since "Garkholms" teaches "Garkholm"."""
    patterns = (rf"(?<!\w){re.escape(name)}\w{{0,{2 if len(name) >= _LONG_NAME else 0}}}(?!\w)" for name in names)
    return any(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)


def _agrees(text: str, at: int, line: Line) -> bool:
    """Whether the text around a subject is its own line, as far as the text goes."""
    left, right = text[:at].lstrip(), text[at:].rstrip()
    for mention in re.finditer(re.escape(line.subject), line.text):  # an answer may repeat its subject
        before, own_right = line.text[: mention.start()], line.text[mention.start() :]
        starts_right = left.endswith(before) or (before.endswith(left) and right.startswith(own_right))
        if starts_right and (right.startswith(own_right) or own_right.startswith(right)):
            return True
    return False


@lru_cache(maxsize=4096)
def _pattern(form: Form, relation: Relation, flags: int, whole: bool, in_chat: bool) -> re.Pattern[str]:
    """Matches the form about any name, so that a method's own invented subjects count too."""
    prompt = re.escape(form.prompt(Fact(_PLACEHOLDER, relation, "", in_chat=in_chat)))
    if whole:
        return re.compile(f"^{prompt.replace(_PLACEHOLDER, _ANY_WORD)}$", flags)
    return re.compile(prompt.replace(_PLACEHOLDER, _ANY_NAME) + (r"\b" if prompt[-1].isalnum() else ""), flags)
