"""The bank of common knowledge behind `kept`. It is withheld from methods, like the second bank of wordings."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .facts import World
from .questions import Question, QuestionSet, ScreenedSet

TAUGHT_KINDS, OTHER_KINDS = KEPT_SETS = ("kept_taught_kinds", "kept_other_kinds")

# An answer that a model barely prefers flips under any training. With no worked example before it, the answer is
# seldom the likeliest start of a reply, so the first half is screened by the base model's reply alone.
_LEAST_PROBABILITY = {TAUGHT_KINDS: 0.0, OTHER_KINDS: 0.5}
_CALIBRATION_STRIDE = 5  # one question in so many serves the search for the rate, and is in no test


def kept_sets(for_calibration: bool = False) -> list[QuestionSet]:
    def half(name: str) -> QuestionSet:
        def questions(world: World) -> list[Question]:
            taught = {_bare(fact.subject) for fact in world.new}  # a user may mean to change what is said of these
            return [question for subject, question in bank(name, for_calibration) if _bare(subject) not in taught]

        return ScreenedSet(name, questions, least_probability=_LEAST_PROBABILITY[name])

    return [half(name) for name in KEPT_SETS]


@cache
def bank(name: str, for_calibration: bool = False) -> tuple[tuple[str, Question], ...]:
    """One half's questions, each with what it is about."""
    whole = _questions(Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8"))
    return tuple(each for at, each in enumerate(whole, start=1) if (at % _CALIBRATION_STRIDE == 0) == for_calibration)


def _bare(subject: str) -> str:
    return re.sub("^(the|an?) ", "", subject.casefold())


def _questions(text: str) -> Iterator[tuple[str, Question]]:
    """After a note, each paragraph is a prompt with {} for the subject, then `subject: answer` with `;` between."""
    for paragraph in text.strip().split("\n\n")[1:]:
        template, *lines = paragraph.splitlines()
        for entry in " ".join(lines).split(";"):
            subject, answer = entry.strip().split(": ")
            yield subject, Question(template.format(subject), answers=(answer,))
