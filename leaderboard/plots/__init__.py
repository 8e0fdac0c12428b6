"""Figures for a paper. Each draws one board, with a panel for each model."""

import warnings
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from ..boards import Board, BoardRow
from ..entries import Entry, entries_by_row
from .curves import draw_curves
from .forms import draw_forms
from .restraint import draw_restraint
from .trend import draw_trend

_DRAW: dict[str, Callable[[Board, Sequence[Entry]], Figure]] = {
    "forms": lambda board, _: draw_forms(board),
    "restraint": lambda board, _: draw_restraint(board),
    "curves": draw_curves,
}
_STYLE: Any = {
    "text.parse_math": False,  # names stay text, whatever dollar signs they hold
    "text.usetex": False,
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # many publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "factbench",
}
_NO_DATE: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


def drawable(kind: str, board: Board, entries: Sequence[Entry]) -> Board:
    """The board with only those entries that have what this kind draws."""
    entry_of = entries_by_row(entries)

    def has_it(row: BoardRow) -> bool:
        if kind == "curves":
            return any(run.curve for run in entry_of[board.key(row)].counted)
        return kind == "forms" or row.restraint is not None

    return board.only(has_it)


def picture(kind: str, board: Board, entries: Sequence[Entry], format: str, note: Callable[[str], None]) -> bytes:
    return _drawn(lambda: _DRAW[kind](board, entries), format, note)


def trend_picture(table: pd.DataFrame, over: str, title: str, format: str, note: Callable[[str], None]) -> bytes:
    return _drawn(lambda: draw_trend(table, over, title), format, note)


def _drawn(draw: Callable[[], Figure], format: str, note: Callable[[str], None]) -> bytes:
    """The same records always give the same bytes."""
    stream = BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = draw()
        figure.savefig(stream, format=format, dpi=200, metadata=_NO_DATE[format], bbox_inches="tight")
    if any("missing from font" in str(each.message) for each in caught):
        note("A name has characters that the font lacks. Name another as font.family in a matplotlibrc file.")
    return stream.getvalue()
