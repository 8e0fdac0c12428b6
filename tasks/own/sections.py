"""What every kind of document is read into: plain text under a title."""

import re
import unicodedata
from bisect import bisect_right
from typing import NamedTuple

from ..errors import UserError
from .cells import plain_spaces

BETWEEN_CELLS = " | "

_CONTROL_CODE = re.compile("[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff]")


class Row(NamedTuple):
    """Where a table's row stands in a section's text."""

    start: int
    stop: int
    columns: str  # the line of the table's header, if it has one


class Section(NamedTuple):
    document: str  # such as "handbook.md" or "wiki.jsonl, line 3"
    title: str
    text: str  # a paragraph or a row to a line
    rows: tuple[Row, ...] = ()
    is_heading: bool = False  # the text is a heading, with which the titles of any sections below it end

    def row_at(self, at: int) -> Row | None:
        after = bisect_right(self.rows, at, key=lambda row: row.start)
        return self.rows[after - 1] if after and at < self.rows[after - 1].stop else None


def clean(text: str, name: str) -> str:
    if code := _CONTROL_CODE.search(text):
        raise UserError(f"{name} holds the code {code[0]!a}, which is no character of a text. Save it as UTF-8 text.")
    return plain_spaces(unicodedata.normalize("NFC", text))


def one_line(text: str, name: str) -> str:
    return " ".join(clean(text, name).split())


def paragraphs(text: str) -> str:
    """Splits text into paragraphs and joins their lines, since a name may be wrapped across two."""
    return "\n".join(filter(None, (" ".join(each.split()) for each in re.split(r"\n[^\S\n]*\n", text))))
