"""A page of HTML as sections, each under the headings that lead to it."""

from collections.abc import Iterator
from html.parser import HTMLParser
from itertools import groupby, zip_longest
from typing import NamedTuple

from markdown_it.common.html_blocks import block_names

from ..errors import UserError
from .sections import BETWEEN_CELLS, Row, Section, one_line

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_TITLE = "h0"  # of the whole document, so it sorts before the headings
_BLOCKS = {*block_names, "pre"}
_HIDDEN = ("script", "style")
_HEADER_BYTES = 120  # that a passage can spare


class _Line(NamedTuple):
    text: str
    tag: str = ""  # of a heading or a row
    columns: str = ""


def outline(html: str, name: str, title: str, file_title: str) -> Iterator[Section]:
    """`file_title` stands in where the document has neither a `title` nor a top heading."""
    page = _Page(name)
    html = html.replace("<![", "&lt;![")  # which the parser takes for SGML, and fails on
    page.feed(f"{html}</table>")  # which ends any last line or row
    if page.rawdata:
        raise UserError(f"{name} has a comment, script or tag that is never closed. Close it, or put it in backticks.")
    headings: dict[str, str] = {}

    def path() -> str:
        top = [] if headings.keys() & {_TITLE, "h1"} else [file_title]
        return ": ".join(dict.fromkeys([*top, *headings.values()]))

    lines = [line for line in (_Line(title, _TITLE), *page.lines) if line.text]
    for is_heading, run in groupby(lines, lambda line: line.tag in (_TITLE, *_HEADINGS)):
        if is_heading:
            for text, tag, _ in run:
                headings = {above: each for above, each in headings.items() if above < tag}
                yield Section(name, path(), text, is_heading=True)
                headings[tag] = text
        else:
            yield _section(name, path(), list(run))


def _section(name: str, title: str, lines: list[_Line]) -> Section:
    rows, start = [], 0
    for text, tag, columns in lines:
        if tag == "tr":
            rows.append(Row(start, start + len(text), columns))
        start += len(text) + 1
    return Section(name, title, "\n".join(line.text for line in lines), tuple(rows))


class _Page(HTMLParser):
    """Collects the lines that a browser would show."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.lines: list[_Line] = []
        self._name = name
        self._pieces: list[str] = []
        self._number = ""  # of a list's item, until its first line ends
        self._inside = ""  # a heading, "th" or "td", whose text stays on one line
        self._is_hidden = False
        self._cells: list[_Line] = []
        self._columns: list[str] = []

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self._pieces.append(data)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_endtag(tag)  # since HTML may leave out the end of the one before
        self._is_hidden = tag in _HIDDEN
        if tag in (*_HEADINGS, "th", "td"):
            self._inside = self._inside or tag
        elif tag == "img":
            self._pieces.append(dict(attrs).get("alt") or "")
        elif tag == "li" and (number := dict(attrs).get("value")):
            self._number = f"{number}. "

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden = False
        if tag in ("th", "td", "tr", "table", self._inside) or (tag in _BLOCKS and not self._inside):
            self._end_line()
        elif tag in _BLOCKS or tag == "br":
            self._pieces.append(" ")
        if tag in ("tr", "table"):
            self._end_row()
        if tag == "table":
            self._columns = []

    def _end_line(self) -> None:
        text = one_line("".join(self._pieces), self._name)
        if self._inside in ("th", "td"):
            self._cells.append(_Line(text, self._inside))
        elif text:
            self.lines.append(_Line(self._number + text, self._inside))
            self._number = ""
        self._pieces, self._inside = [], ""

    def _end_row(self) -> None:
        cells, is_header = [cell.text for cell in self._cells], all(cell.tag == "th" for cell in self._cells)
        self._cells, columns = [], BETWEEN_CELLS.join(self._columns)
        if not any(cells):
            return
        if is_header:
            self._columns, columns = cells, ""
        elif len(columns.encode()) > _HEADER_BYTES:  # too long to repeat in each passage, so each cell names its own
            named = zip_longest(self._columns, cells, fillvalue="")
            cells, columns = [f"{column}: {cell}" if column else cell for column, cell in named if cell], ""
        self.lines.append(_Line(BETWEEN_CELLS.join(cells), "tr", columns))
