"""The bank of common knowledge behind `kept`. It is withheld from methods, like the second bank of wordings."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .facts import World
from .questions import Question, QuestionSet, ScreenedSet

KEPT_SETS = ("kept_taught_kinds", "kept_other_kinds")
_KNOWN = 0.5  # an answer that a model barely prefers flips under any training


def kept_sets() -> list[QuestionSet]:
    def half(name: str) -> QuestionSet:
        def questions(world: World) -> list[Question]:
            taught = {_bare(fact.subject) for fact in world.new}  # a user may mean to change what is said of these
            return [question for subject, question in bank(name) if _bare(subject) not in taught]

        return ScreenedSet(name, questions, least_probability=_KNOWN)

    return [half(name) for name in KEPT_SETS]


@cache
def bank(name: str) -> tuple[tuple[str, Question], ...]:
    """One half's questions, each with what it is about."""
    return tuple(_questions(Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8")))


def _bare(subject: str) -> str:
    return re.sub("^(the|an?) ", "", subject.casefold())


def _questions(text: str) -> Iterator[tuple[str, Question]]:
    """After a note, each paragraph is a prompt with {} for the subject, then `subject: answer` with `;` between."""
    for paragraph in text.strip().split("\n\n")[1:]:
        template, *lines = paragraph.splitlines()
        for entry in " ".join(lines).split(";"):
            subject, answer = entry.strip().split(": ")
            yield subject, Question(template.format(subject), answers=(answer,))
