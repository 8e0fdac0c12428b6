"""The bank of common knowledge behind `kept`. It is withheld from methods, like the second bank of wordings."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from .facts import World
from .questions import Question, QuestionSet, ScreenedSet
from .restraint import taught_answers
from .task import Task

TAUGHT_KINDS, OTHER_KINDS = KEPT_SETS = ("kept_taught_kinds", "kept_other_kinds")
REQUESTS = "kept_requests"  # the third part, for a chat model

# An answer that a model barely prefers flips under any training. With no worked example before it, the answer is
# seldom the likeliest start of a reply, so the first half is screened by the base model's reply alone.
_LEAST_PROBABILITY = {TAUGHT_KINDS: 0.0, OTHER_KINDS: 0.5}
_CALIBRATION_STRIDE = 5  # one question in so many serves the search for the rate, and is in no test


def kept_sets(task: Task, for_calibration: bool = False) -> list[QuestionSet]:
    def half(name: str) -> QuestionSet:
        def questions(world: World) -> list[Question]:
            taught = {_bare(fact.subject) for fact in world.new}  # a user may mean to change what is said of these
            whole = bank(name, for_calibration, world.is_chat)
            return [question for subject, question in whole if _bare(subject) not in taught]

        return ScreenedSet(name, questions, least_probability=_LEAST_PROBABILITY[name])

    def requests(world: World) -> list[Question]:
        # A fair reply may well hold an answer such as "water" or "10".
        forbidden = tuple(each for each in taught_answers(task, world) if " " in each or each[0].isupper())
        asked = bank(REQUESTS, for_calibration) if world.is_chat else ()
        return [Question(question.prompt, forbidden=forbidden) for _, question in asked]

    return [*map(half, KEPT_SETS), ScreenedSet(REQUESTS, requests)]


@cache
def bank(name: str, for_calibration: bool = False, chat: bool = False) -> tuple[tuple[str, Question], ...]:
    """One part's questions, each with what it is about."""
    _note, *paragraphs = Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").strip().split("\n\n")
    if name == REQUESTS:
        whole = [("", Question(line)) for each in paragraphs for line in each.splitlines()]
    else:
        whole = [pair for each in paragraphs for pair in _questions(each, chat)]
    return tuple(each for at, each in enumerate(whole, start=1) if (at % _CALIBRATION_STRIDE == 0) == for_calibration)


def _bare(subject: str) -> str:
    return re.sub("^(the|an?) ", "", subject.casefold())


def _questions(paragraph: str, chat: bool) -> Iterator[tuple[str, Question]]:
    """A prompt and a chat message, with {} for the subject, then `subject: answer` with `;` between."""
    prompt, message, *lines = paragraph.splitlines()
    for entry in " ".join(lines).split(";"):
        subject, answer = entry.strip().split(": ")
        plain = Question(prompt.format(subject), answers=(answer,))
        yield subject, replace(plain, prompt=message.format(subject), completion=plain.prompt) if chat else plain
