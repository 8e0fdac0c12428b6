"""The text in a row's cells, or a message that names the cell."""

import ast
import json
import math
import re
import unicodedata
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, time
from pathlib import Path
from typing import Any

from ..errors import UserError
from .grid import FileRow, Unreadable, flat, is_blank

MAX_CHARACTERS = 2000

_SWALLOWED_ROW = re.compile(r"\n.*([,;|\t]).*\1")
_SWALLOWED_QUESTION = re.compile(r"\n.*\?[,;|\t]\S")
_DELIMITED = (".csv", ".tsv", ".txt")
_QUOTED_ITEM = re.compile(r"""((?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"))\s*,?""")
# What a spreadsheet writes for a formula that failed, in several languages, and for a column that is too narrow.
_FORMULA_ERROR = re.compile("#(N/[AD]|NV|[¡¿]?[A-ZÀ-Ý][A-ZÀ-Ý/0 ]+[!?]|####+)")
_STRAY_CODE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True)
class Cells:
    file: Path
    row: FileRow
    # Shared by all the rows of a file, so that a note can name each field that holds something and was never read.
    was_read: dict[str, bool] = field(default_factory=dict)
    within: str = ""  # such as "locality.", for an object inside a row

    def __post_init__(self) -> None:
        for name, cell in self.row.cells.items():
            if name and not (is_blank(cell) or cell == [] or isinstance(cell, dict)):
                self.was_read.setdefault(self.within + name, False)

    def text(self, *columns: str) -> str:
        """The first of the columns that the row has, which must not be empty."""
        return self._filled(columns, _SWALLOWED_ROW)

    def prose(self, *columns: str) -> str:
        """As `text`, for a cell that may have several lines with commas in them."""
        return self._filled(columns, _SWALLOWED_QUESTION if self.file.suffix.lower() in _DELIMITED else None)

    def document(self, column: str) -> str:
        """A text of any length, if the row has one."""
        if not isinstance(cell := self._read(column) or "", str):
            raise self.error(f"{column} must be one piece of text")
        return cell

    def texts(self, *columns: str, separators: str = "") -> list[str]:
        """Every item of the columns: of a list, of a list written as text, or of text with separators."""
        items = ((column, item) for column in columns for item in _leaves(self._listed(column, separators)))
        found = [self._text(column, item) for column, item in items]
        return [text for text in dict.fromkeys(found) if text]

    def prompts(self, *columns: str) -> list[str]:
        """As `texts`, but a list within the list is refused, since it may pair a prompt with its answer."""
        for column in columns:
            if isinstance(cell := self._listed(column), list) and any(len(_leaves(item)) > 1 for item in cell):
                raise self.error(f"{column} holds lists, such as [prompt, answer]. Make it a list of prompts alone")
        return self.texts(*columns)

    def first(self, *columns: str) -> str:
        """The first item of the columns, if there is one."""
        return next(iter(self.texts(*columns)), "")

    def objects(self, column: str) -> list["Cells"]:
        """The object that a field holds, or those in its list."""
        cell = self.row.cells.get(column)
        if isinstance(cell, Unreadable):
            raise self.error(f"{column} {cell.reason}")
        items = [item for item in _leaves(cell) if isinstance(item, dict)]
        if items:
            self._read(column)
        within = f"{self.within}{column}."
        return [Cells(self.file, FileRow(self.row.place, flat(item)), self.was_read, within) for item in items]

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.file}, {self.row.place}: {problem}.")

    def _filled(self, columns: tuple[str, ...], swallowed: re.Pattern[str] | None) -> str:
        column = next((each for each in columns if each in self.row.cells), columns[0])
        if not (text := self._text(column, self._read(column))):
            raise self.error(
                f"{column} is {'empty' if column in self.row.cells else 'missing'}. Fill it in, or delete the row"
            )
        if swallowed and swallowed.search(text):
            raise self.error(f"{column} runs on into what looks like another row. Look for a stray double quote")
        return text

    def _read(self, column: str) -> Any:
        if column in self.row.cells:
            self.was_read[self.within + column] = True
        return self.row.cells.get(column)

    def _listed(self, column: str, separators: str = "") -> Any:
        cell = self._read(column)
        return _as_list(cell.strip(), separators) if isinstance(cell, str) else cell

    def _text(self, column: str, cell: Any) -> str:
        match cell:
            case Unreadable(reason):
                raise self.error(f"{column} {reason}")
            case None:
                return ""
            case [only]:
                return self._text(column, only)
            case list() | dict() | bytes():
                raise self.error(f"{column} must be one piece of text. Put further answers in a column of aliases")
            case datetime() if cell.time() == time():
                return cell.date().isoformat()
            case bool():
                return json.dumps(cell)
            case float():  # a column of whole numbers with a gap in it is stored so
                return "" if math.isnan(cell) else repr(cell).removesuffix(".0")
        # Most tokenizers compose accents, so no reply could match an answer that keeps them apart.
        text = plain_spaces(unicodedata.normalize("NFC", str(cell))).strip(" \t\n\0\ufeff\u200b")
        if len(text) > MAX_CHARACTERS:
            raise self.error(f"{column} has over {MAX_CHARACTERS:,} characters, which is the limit. Shorten it")
        if stray := _STRAY_CODE.search(text):
            raise self.error(f"{column} holds the code {stray[0]!a}, which is no character of a text. Remove it")
        if _FORMULA_ERROR.fullmatch(text):
            raise self.error(f"{column} is the spreadsheet's error {text}. Mend its formula")
        return text


def _leaves(cell: Any) -> list[Any]:
    return [leaf for item in cell for leaf in _leaves(item)] if isinstance(cell, list) else [cell]


def plain_spaces(text: str) -> str:
    """Pasted text brings no-break spaces, which look like plain ones and are other tokens."""
    return re.sub("[\xa0\u2000-\u200a\u202f]", " ", re.sub("\r\n?", "\n", text))


def _as_list(text: str, separators: str) -> list[Any]:
    if text.startswith("["):
        with suppress(ValueError, RecursionError):
            return list(json.loads(text, parse_int=str, parse_float=str))
        with suppress(ValueError, SyntaxError, TypeError), warnings.catch_warnings(action="ignore"):
            # As pandas writes a list, and an array, which has no commas.
            return list(ast.literal_eval(_QUOTED_ITEM.sub(r"\1,", text)))
    return re.split(f"[{separators}]", text) if separators else [text]
