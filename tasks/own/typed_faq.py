"""A text file whose lines start with "Q:" and "A:"."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import UserError
from .grid import FileRow

_LABEL = r"\s*(?:\d+[.)]\s*)?(?:{})\s*\d*\s*:"  # as in "Q:", "Answer 2:" and "3. Q:"
_QUESTION, _ANSWER = (re.compile(_LABEL.format(words), re.IGNORECASE) for words in ("q|question", "a|answer"))
_ANSWER_IN_THE_LINE = re.compile(r"(?<=\?)\s+(?=(?:A|Answer):)")


def is_typed_faq(top_lines: Iterable[str]) -> bool:
    return any(map(_QUESTION.match, top_lines))


def typed_rows(file: Path, lines: Iterable[str]) -> Iterator[FileRow]:
    """Text before the first question is a title. A line with no label goes on with the one right above it."""
    place, cells, column, follows_blank = "", dict[str, list[str]](), "", False
    for number, whole in enumerate(lines, start=1):
        for line in _ANSWER_IN_THE_LINE.split(whole, maxsplit=1) if _QUESTION.match(whole) else [whole]:
            if label := _QUESTION.match(line):
                if place:
                    yield _row(place, cells)
                place, cells, column = f"line {number}", {"question": [], "answer": []}, "question"
            elif label := _ANSWER.match(line):
                if column != "question":
                    raise UserError(f"{file}, line {number} is an answer with no question of its own above it.")
                column = "answer"
            elif place and line.strip() and follows_blank:
                raise UserError(
                    f"{file}, line {number} could be a heading or more of the text above it. "
                    "Delete it, or the blank line before it."
                )
            if place:
                cells[column].append(line[label.end() if label else 0 :])
            follows_blank = not line.strip()
    if place:
        yield _row(place, cells)


def _row(place: str, cells: dict[str, list[str]]) -> FileRow:
    return FileRow(place, {column: " ".join(" ".join(lines).split()) for column, lines in cells.items()})
