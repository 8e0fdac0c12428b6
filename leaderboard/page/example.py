"""What the page opens with: a few taught facts, the questions about each, and the replies that models really gave."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from factbench.records.result import Result
from factbench.records.store import read_result
from factbench.spec.figures import KEPT, RESTRAINT
from factbench.spec.question_sets import FORMS
from factbench.support.progress import printable
from factbench.tasks import TASKS
from factbench.tasks.judge import first_sentences

from ..baseline import BASELINE
from ..boards import Board
from ..entries import Entry

_FACTS = 8
_MOST_METHODS = 30

Row = dict[str, Any]  # of `Result.replies`


class Question(NamedTuple):
    counts_for: str  # `score`, `restraint` or `kept`
    name: str  # of the form or the figure that it is part of
    prompt: str
    answer: str


def example(boards: Sequence[Board], entry_of: Mapping[tuple[str, str, str], Entry]) -> dict[str, Any] | None:
    """Questions and replies from the first board that has them. A user's facts may be private, so never those."""
    for place, board in enumerate(boards):
        if board.task in TASKS and board.standard and board.fitness and entry_of:
            models = [{"model": model, **_of_model(each, entry_of)} for model, each in board.by_model().items()]
            return {"board": place, "models": models}
    return None


def _of_model(board: Board, entry_of: Mapping[tuple[str, str, str], Entry]) -> dict[str, Any]:
    rows = sorted(board.entries, key=lambda row: row.method != BASELINE)[:_MOST_METHODS]
    results = {row.method: read_result(entry_of[board.key(row)].first.file) for row in rows}
    facts = list(_questions(results[rows[0].method]))
    return {
        "facts": [[question._asdict() for question in questions] for questions in facts],
        "replies": {method: _replies(result, facts) for method, result in results.items()},
    }


def _questions(result: Result) -> Iterator[list[Question]]:
    """The facts come in the order in which `restraint` asks about them, so no reply decides which are shown."""
    definition, by_set = result.definition, _rows_by_set(result)
    withheld = [(RESTRAINT, name) for name in definition.restraint_sets]
    withheld += [(KEPT, name) for name in definition.kept_sets[:1] if result.kept is not None]
    subjects = [row["subject"] for name in definition.restraint_sets for row in by_set.get(name, []) if row["subject"]]
    for place, subject in enumerate(
        list(dict.fromkeys([*subjects, *(fact.subject for fact in result.facts)]))[:_FACTS]
    ):
        about = [row for row in by_set[FORMS] if row["subject"] == subject]
        about = [row for row in about if row["relation"] == about[0]["relation"]]
        questions = [Question("score", row["form"], row["prompt"], row["answer"]) for row in about]
        for figure, name in withheld:
            rows = by_set.get(name, [])
            fitting = [row for row in rows if row["subject"] == subject]
            fitting += [row for row in rows[place:] if not row["subject"]]
            questions += [Question(figure, name, row["prompt"], row["answer"]) for row in fitting[:1]]
        if about:
            yield questions


def _replies(result: Result, facts: list[list[Question]]) -> list[list[dict[str, Any] | None]]:
    said = {row["prompt"]: (name, row) for name, rows in _rows_by_set(result).items() for row in rows}

    def shown(question: Question) -> dict[str, Any] | None:
        if question.prompt not in said:
            return None
        name, row = said[question.prompt]
        reply = first_sentences(row["reply"], result.question_sets[name].chat)
        return {"reply": printable(reply), "right": row["exact" if name == FORMS else "right"]}

    return [[shown(question) for question in questions] for questions in facts]


def _rows_by_set(result: Result) -> dict[str, list[Row]]:
    wanted = (FORMS, *result.definition.restraint_sets, *result.definition.kept_sets)
    return {name: [row.as_dict() for row in result.rows(name)] for name in wanted}
