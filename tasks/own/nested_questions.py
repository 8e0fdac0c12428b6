"""Files whose questions lie inside other objects, as rows with one question each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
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
        parts = [part.prose("text") for part in turn.objects("content")]
        return "\n".join(parts) or turn.prose("content", "value")

    turns = [
        (turn.text("role", "from").lower(), turn)
        for turn in cells.objects("messages") or cells.objects("conversations")
    ]
    for (role, turn), (next_role, following) in pairwise(turns):
        if role in _USERS and next_role in _ASSISTANTS:
            yield {"question": text(turn), "answer": text(following)}


_CHAT_NOTE = "Each turn of the user is a question by itself, and a system turn is not taught."
_NESTINGS = (
    Nesting("SQuAD", ("paragraphs",), _squad),
    Nesting("InstructLab's qna.yaml", ("questions_and_answers",), _instructlab),
    Nesting("Alpaca", ("instruction", "output"), _alpaca),
    Nesting("chats", ("messages",), _chat, _CHAT_NOTE),
    Nesting("chats", ("conversations",), _chat, _CHAT_NOTE),
)
