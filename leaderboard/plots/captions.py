"""What every figure says of itself, so that it can be read away from its board."""

import textwrap
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure

from factbench.support.progress import printable

from ..boards import Board, BoardRow

_WIDTH = 6.5  # inches: a page's text
_NAME_WIDTH, _NOTE_WIDTH = 44, 120  # characters
_MARKERS = "os^DvP<X>"
_OBVIOUS_FLAGS = {"local", "provisional"}  # the count of seeds says the second


def titled_figure(board: Board, height: float, note: str) -> Figure:
    return figure_with(board.caption, height, note)


def figure_with(title: str, height: float, note: str) -> Figure:
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    figure.suptitle(textwrap.fill(printable(f"factbench: {title}"), 90), fontsize=9)
    figure.supxlabel(textwrap.fill(note, _NOTE_WIDTH), fontsize=7, color="0.3")
    return figure


def label(row: BoardRow) -> str:
    """The method, with whatever a reader must know before comparing it."""
    seeds = f"{len(row.seeds)} seed{'s' * (len(row.seeds) > 1)}"
    remarks = [
        *([] if row.rank or row.reference else [seeds]),
        *(each for each in row.flags if each not in _OBVIOUS_FLAGS),
    ]
    name = printable(row.method) + "†" * row.ours
    return textwrap.fill(f"{name} ({', '.join(remarks)})" if remarks else name, _NAME_WIDTH, break_on_hyphens=False)


def ours_note(board: Board) -> str:
    return " † designed by those who keep the benchmark." if any(row.ours for row in board.entries) else ""


def styles(board: Board) -> dict[str, dict[str, Any]]:
    """A method looks the same in every panel. Ten colours and nine markers repeat only after 90."""
    colours = colormaps["tab10"]
    methods = dict.fromkeys(row.method for row in board.entries)
    return {
        method: {"color": colours(at % colours.N), "marker": _MARKERS[at % len(_MARKERS)]}
        for at, method in enumerate(methods)
    }
