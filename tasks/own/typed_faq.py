"""A text file whose lines start with "Q:" and "A:"."""

import re
from collections.abc import Iterable, Iterator

from ..errors import UserError
from .grid import FileRow, Table

# As in "Q:", "Ans.", "**Answer 2:**" and "3. Q:".
_LABEL = r"[\s\ufeff#*-]*(?:\d+[.)]\s*)?(?:{}) ?\d*\**(?:[:\uff1a]|\.(?=[\s*]))\**"
_WORDS = "q|question", "a|ans|answer"
_QUESTION, _ANSWER = (re.compile(_LABEL.format(words), re.IGNORECASE) for words in _WORDS)
_BEFORE_A_FURTHER_LABEL = re.compile(rf"(?<=[?.!])\s+(?=(?:{'|'.join(_WORDS)}) ?\d*:)", re.IGNORECASE)


def _pieces(line: str) -> list[str]:
    """One line may hold a question and its answer."""
    if not (label := _QUESTION.match(line) or _ANSWER.match(line)):
        return [line] if line.strip() else []
    first, *rest = _BEFORE_A_FURTHER_LABEL.split(line[label.end() :])
    return [label[0] + first, *rest]


def is_typed_faq(top_lines: Iterable[str]) -> bool:
    pieces = [piece for line in top_lines for piece in _pieces(line)]
    return any(map(_QUESTION.match, pieces)) and any(map(_ANSWER.match, pieces))


def typed_rows(table: Table, lines: Iterable[str]) -> Iterator[FileRow]:
    row, column, follows_blank = FileRow("", {}), "", False
    for number, line in enumerate(lines, start=1):
        place = f"line {number}"
        for piece in _pieces(line):
            if label := _QUESTION.match(piece):
                if row.place:
                    yield row
                row, column = FileRow(place, {"question": "", "answer": ""}), "question"
            elif label := _ANSWER.match(piece):
                if column != "question":
                    raise UserError(f"{table.file}, {place} is an answer with no question of its own above it.")
                column = "answer"
            elif not row.place:
                table.remarks["Skipped, as a title above the first question"].append(place)
                continue
            elif row.cells[column] and follows_blank:
                raise UserError(
                    f"{table.file}, {place} could be a heading or more of the text above it. "
                    "Delete it, or the blank line before it."
                )
            elif row.cells[column]:
                table.remarks["Joined to the line above, since it has no Q: or A:"].append(place)
            text = piece[label.end() :] if label else piece
            row.cells[column] = f"{row.cells[column]} {text.strip()}".strip()
        follows_blank = not line.strip()
    if row.place:
        yield row
