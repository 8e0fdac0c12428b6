"""Standings as text. Whatever a submission names stays text in each format."""

from collections.abc import Callable

from ..boards import Board
from .cells import SEEN, listed_factors, starred
from .data import as_csv, as_json
from .latex import as_latex
from .markdown import as_markdown
from .terminal import as_terminal

__all__ = ["FORMATS", "SEEN", "listed_factors", "starred"]

FORMATS: dict[str, Callable[[list[Board]], str]] = {
    "table": as_terminal,
    "markdown": as_markdown,
    "latex": as_latex,
    "csv": as_csv,
    "json": as_json,
}
