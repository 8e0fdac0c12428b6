"""What `factbench.standings` returns."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel

from factbench.support.errors import UserError, unknown

from .boards import Board
from .formats import FORMATS
from .formats.data import flat_rows

if TYPE_CHECKING:
    from pandas import DataFrame

    from .entries import Entry

_PAGE = "html"  # it reads the records too, for its replies and comparisons


class Standings(BaseModel):
    boards: list[Board]
    _entries: "Sequence[Entry]" = ()

    @classmethod
    def of(cls, boards: list[Board], entries: "Sequence[Entry]") -> Self:
        standings = cls(boards=boards)
        standings._entries = entries
        return standings

    @property
    def entries(self) -> "Sequence[Entry]":
        """The runs behind the boards. The JSON does not hold them."""
        return self._entries

    def render(self, format: str = "table", *, repository: str | None = None) -> str:
        """The boards as `table`, `markdown`, `latex`, `csv`, `json` or `html`. The last links to `repository`."""
        check_format(format, repository)
        if format != _PAGE:
            return FORMATS[format](self.boards)
        from .page import as_page

        return as_page(self.boards, self.entries, repository)

    def to_frame(self) -> "DataFrame":
        """A row for each entry, with the columns of the CSV."""
        from pandas import DataFrame

        return DataFrame(flat_rows(self.boards))


def check_format(format: str, repository: str | None = None) -> None:
    if format not in (formats := [*FORMATS, _PAGE]):
        raise unknown("format", format, formats)
    if repository is not None and format != _PAGE:
        raise UserError("--repository is a link on the page. Give it with --format html.")
    if repository is not None and not re.fullmatch(r"https?://[\w.:/~%@+-]+", repository):
        raise UserError(f"--repository takes a web address that starts with https://, not {repository!r}.")
