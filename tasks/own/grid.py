"""Turning a grid of cells, or an object, into rows of named cells."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UserError, some

HEADER_ROWS = 50  # how far down a header may stand
MAX_ROWS = 200_000
_LONGEST_HEADING = 100


@dataclass(frozen=True)
class Table:
    """A file that is being read, and what is looked for in it."""

    file: Path
    is_header: Callable[[Iterable[str]], bool]
    used_columns: Callable[[Iterable[str]], Container[str]]  # given those that the file has
    remarks: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # with their places

    def check_size(self, rows: int) -> None:
        if rows > MAX_ROWS:
            raise UserError(f"{self.file} has more than {MAX_ROWS:,} rows, which is the limit. Split it.")


class FileRow(NamedTuple):
    place: str  # such as "row 7"
    cells: dict[str, Any]  # by column name in lower case; `a.b` for a nested field
    header: str = ""  # the place of the row that names the columns, if one does


class Unreadable(NamedTuple):
    """A cell whose text is in doubt. That is an error only if its column is used."""

    reason: str


TWICE = Unreadable("is one of two columns or fields of that name. Keep one")


def column_name(cell: object) -> str:
    if is_blank(cell):
        return ""
    return re.sub(r"[\s_-]+", "_", str(cell)[:_LONGEST_HEADING].strip("\ufeff \t\n\r\xa0#:*").lower())


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def flat(item: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for key, value in item.items():
        name = prefix + column_name(key)
        cells[name] = TWICE if name in cells else value
        if isinstance(value, dict) and prefix.count(".") < 2:
            cells |= flat(value, f"{name}.")
    return cells


def below_header(table: Table, grid: Iterable[tuple[str, Sequence[Any]]]) -> Iterator[FileRow]:
    """Names the cells of a grid's rows, each of which comes with its place."""
    filled = ((place, cells) for place, cells in grid if not all(map(is_blank, cells)))
    if not (top := list(islice(filled, HEADER_ROWS))):
        return
    names = [list(map(column_name, cells)) for _, cells in top]
    fullest = max(names, key=lambda row: sum(map(bool, row)))
    at = names.index(next(filter(table.is_header, names), fullest))
    header = _Header(top[at][0], names[at])
    if is_known := table.is_header(header.names):
        _check_titles(table, header, top[:at])
    for place, cells in chain(top[at + 1 :], filled):
        as_names = list(map(column_name, cells))
        if as_names == header.names or (not header.filled.isdisjoint(as_names) and table.is_header(as_names)):
            header = _Header(place, as_names)  # files that were joined each bring their own
        elif is_known and not all(map(is_blank, cells[header.width :])):
            raise UserError(
                f"{table.file}, {place} has more cells than the header has names.\n"
                "Name the extra column or, in a text file, put double quotes around a cell that holds the separator."
            )
        else:
            if not all(is_blank(cells[at]) for at in header.nameless if at < len(cells)):
                table.remarks["Ignored, since the cell's column has no name"].append(place)
            yield FileRow(place, header.name(cells), header.place)


class _Header:
    def __init__(self, place: str, names: list[str]) -> None:
        self.place, self.names, self.filled = place, names, set(names) - {""}
        self.width = max((at + 1 for at, name in enumerate(names) if name), default=0)
        self.nameless = [at for at in range(self.width) if not names[at]]
        self._twice = {name: TWICE for name in self.filled if names.count(name) > 1}

    def name(self, cells: Sequence[Any]) -> dict[str, Any]:
        return dict.fromkeys(self.names) | dict(zip(self.names, cells, strict=False)) | self._twice


def _check_titles(table: Table, header: _Header, above: list[tuple[str, Sequence[Any]]]) -> None:
    """Refuses facts above the header, as after a sheet was sorted with its header among them."""

    def is_whole(cells: Sequence[Any]) -> bool:
        return table.is_header(name for name, cell in header.name(cells).items() if not is_blank(cell))

    if whole := [place for place, cells in above if is_whole(cells)]:
        raise UserError(
            f"{table.file} has what look like facts above its header: {some(whole)}.\n"
            "Move the header to the top, or delete those rows."
        )
    for place, _ in above:
        table.remarks["Skipped, as a title above the header"].append(place)
