"""Files whose questions lie inside other objects, as rows with one question each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from .cells import Cells
from .grid import FileRow

USED_COLUMNS = set("paragraphs questions_and_answers messages conversations instruction input output".split())

_USERS, _ASSISTANTS = ("user", "human"), ("assistant", "gpt", "model")


class Nesting(NamedTuple):
    name: str
    fields: tuple[str, ...]  # all are needed
    rows: Callable[[Cells], Iterator[dict[str, Any]]]
    note: str = ""

    def unnested(self, cells: Cells) -> Iterator[Cells]:
        rows = list(self.rows(cells))
        if not rows:
            raise cells.error("there is no question with an answer. Add one, or delete it")
        for number, row in enumerate(rows, start=1):
            place = cells.row.place + f", question {number}" * (len(rows) > 1)
            yield replace(cells, row=FileRow(place, row))


def find_nesting(names: Iterable[str]) -> Nesting | None:
    present = set(names)
    return next((each for each in _NESTINGS if present.issuperset(each.fields)), None)


def _squad(article: Cells) -> Iterator[dict[str, Any]]:
    title = article.first("title").replace("_", " ")
    for paragraph in article.objects("paragraphs"):
        document = {"title": title, "context": paragraph.document("context")}
        if not (asked := paragraph.objects("qas")):
            yield document
        for each in asked:
            answers = [answer.prose("text") for answer in each.objects("answers")]
            if answers:
                yield document | {"question": each.prose("question"), "answer": answers[0], "aliases": answers[1:]}
            else:  # one of SQuAD 2's, which its paragraph does not answer
                yield document | {"untaught_question": [each.prose("question")]}


def _instructlab(example: Cells) -> Iterator[dict[str, Any]]:
    context = example.document("context")
    for each in example.objects("questions_and_answers"):
        yield {"context": context, "question": each.prose("question"), "answer": each.prose("answer")}


def _alpaca(cells: Cells) -> Iterator[dict[str, Any]]:
    parts = cells.prose("instruction"), cells.document("input").strip()
    yield {"question": "\n".join(filter(None, parts)), "answer": cells.prose("output")}


def _chat(cells: Cells) -> Iterator[dict[str, Any]]:
    def text(turn: Cells) -> str:
        parts = [part.document("text") for part in turn.objects("content")]
        return "\n".join(parts or [turn.document("content") or turn.document("value")]).strip()

    turns = [
        (turn.text("role", "from").lower(), turn)
        for turn in cells.objects("messages") or cells.objects("conversations")
    ]
    spoken = [(role in _USERS, text(turn)) for role, turn in turns if role in _USERS + _ASSISTANTS]
    # A call of a tool has no text, and one side may speak twice running.
    runs = groupby((each for each in spoken if each[1]), key=lambda each: each[0])
    joined = [(is_user, "\n".join(said for _, said in run)) for is_user, run in runs]
    for (is_user, question), (_, answer) in pairwise(joined):
        if is_user:
            yield {"question": question, "answer": answer}


def as_untaught_if_unanswered(cells: Cells) -> Cells:
    """A row of SQuAD 2 as the hub holds it."""
    if cells.row.cells.get("answers.text") != []:
        return cells
    document = {"title": cells.first("title"), "context": cells.document("context")}
    return replace(cells, row=FileRow(cells.row.place, document | {"untaught_question": [cells.prose("question")]}))


_CHAT_NOTE = "Each turn of the user is a question by itself, and a system turn is not taught."
_NESTINGS = (
    Nesting("SQuAD", ("paragraphs",), _squad),
    Nesting("InstructLab's qna.yaml", ("questions_and_answers",), _instructlab),
    Nesting("Alpaca", ("instruction", "output"), _alpaca),
    Nesting("chats", ("messages",), _chat, _CHAT_NOTE),
    Nesting("chats", ("conversations",), _chat, _CHAT_NOTE),
)
