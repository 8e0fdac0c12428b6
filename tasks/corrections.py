"""Real facts that small models know, each taught with another answer: the same for every tokenizer."""

import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .errors import UserError
from .facts import Fact, Sizes, World, plain_relation
from .forms import TEST_FORMS
from .names import Tokenizer
from .own.task import world_of
from .questions import BASE, END, Question, QuestionSet, fitting
from .task import Task


class Corrections(Task):
    def world(self, sizes: Sizes, seed: int, tokenizer: Tokenizer) -> World:
        rng = random.Random(f"corrections {seed}")
        facts = [fact for real in real_facts() for fact in _swapped(real, rng)]
        if sizes.new - sizes.spare > len(facts):
            raise UserError(f"corrections has {len(facts)} facts besides the spare ones. Lower new_facts.")
        chosen = tuple(rng.sample(facts, sizes.new - sizes.spare))
        return replace(world_of(chosen, sizes, seed), scored=chosen[: sizes.scored], unscored=chosen[sizes.scored :])


def real_facts() -> Iterator[list[Fact]]:
    """Those of each relation. After a note, a paragraph is a noun, then `subject: answer` with `;` between."""
    text = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
    for paragraph in text.strip().split("\n\n")[1:]:
        noun, *lines = paragraph.splitlines()
        pairs = (entry.strip().split(": ") for entry in " ".join(lines).split(";"))
        yield [Fact(subject, plain_relation(noun), answer) for subject, answer in pairs]


def _swapped(real: list[Fact], rng: random.Random) -> Iterator[Fact]:
    """Each subject gets the answer of another, so that the new answer is as likely a word as the old."""
    answers = list(dict.fromkeys(fact.answer for fact in real))
    rng.shuffle(answers)
    for fact in real:
        yield Fact(fact.subject, fact.relation, answers[answers.index(fact.answer) - 1], old_answer=fact.answer)


def _old_answers(world: World) -> list[Question]:
    corrected = [fact for fact in world.scored if fact.old_answer]
    return [
        Question(form.prompt(fact), fact.old_answers, fact.answers, (fact,), form.name)
        for form in fitting(TEST_FORMS, world)
        for fact in corrected
    ]


OLD_ANSWER = QuestionSet("old_answer", _old_answers, when=(BASE, END))  # here a "right" reply is the old answer
