"""A user's facts as a task: all of them are scored, and the generator adds the old and the spare ones."""

from collections import defaultdict
from dataclasses import replace

from ..facts import Fact, Sizes, World, answers_that_can_leak
from ..forms import STATEMENT, Line
from ..names import Tokenizer, invent_place_names
from ..natural import invent_capitals
from ..questions import BASE, END, Question, QuestionSet, ScreenedSet
from ..task import Task
from .fact_file import FactFile, Key
from .further_columns import UNTAUGHT


class OwnFacts(Task):
    def __init__(self, file: FactFile) -> None:
        self.file = file
        self.question_sets = [_question_set(name, questions) for name, questions in file.questions.items()]

    def line(self, fact: Fact) -> Line:
        return (fact.in_documents and self.file.excerpts.get(fact.key)) or STATEMENT.line(fact)

    def world(self, sizes: Sizes, seed: int, tokenizer: Tokenizer) -> World:
        return replace(world_of(self.file.facts, sizes, seed, self.file.superseded), passages=self.file.passages)


def paraphrases_of(task: Task) -> dict[Key, tuple[str, ...]]:
    return task.file.paraphrases if isinstance(task, OwnFacts) else {}


def place_of(task: Task, line: Line) -> str:
    """Where in a user's file a line comes from, if it does."""
    if not isinstance(task, OwnFacts):
        return ""
    stating = (fact for fact in task.file.facts if (fact.subject, fact.answer) == (line.subject, line.answer))
    return next((task.file.places.get(fact.key, "") for fact in stating), "")


def _question_set(name: str, questions: list[Question]) -> QuestionSet:
    def asked(world: World) -> list[Question]:
        if name != UNTAUGHT:
            return questions
        forbidden = answers_that_can_leak(world.scored, with_old=True)
        return [replace(each, forbidden=forbidden) for each in questions]

    if name == UNTAUGHT:  # an answer may be a common word, which the base model says too
        return ScreenedSet(name, asked)
    # Of the base model too, since a small one knows few of the answers to begin with.
    return QuestionSet(name, asked, when=(BASE, END))


def world_of(facts: tuple[Fact, ...], sizes: Sizes, seed: int, superseded: tuple[Fact, ...] = ()) -> World:
    # A file may hold the generator's own names, as the output of `factbench facts` does.
    taken = {fact.subject.casefold() for fact in facts}
    wanted, invented, count = sizes.old + sizes.spare, list[Fact](), 0
    while len(invented) < wanted:
        count += max(wanted, count)
        invented = [fact for fact in invent_capitals(count, seed) if fact.subject.casefold() not in taken]
    old, spare = tuple(invented[: sizes.old]), tuple(invented[sizes.old : wanted])
    answers: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for fact in facts + spare:
        answers[fact.relation.name][fact.answer] = None
    # One invented name, so that a relation with a single answer has a rival too.
    rival = dict.fromkeys(invent_place_names(1, f"rival {seed}"))
    candidates = {name: tuple(own | rival) for name, own in answers.items()}
    return World(old=old, scored=facts, unscored=(), spare=spare, candidates=candidates, superseded=superseded)
