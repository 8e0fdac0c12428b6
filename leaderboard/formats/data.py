"""Standings for programs: CSV and JSON."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

from factbench.support.progress import printable

from ..boards import Board, BoardRow


def flat_rows(boards: list[Board]) -> list[dict[str, Any]]:
    """Each entry with its board's names, and with a column for each form and figure."""
    flat = []
    for board in boards:
        for row in board.entries:
            cells: dict[str, Any] = {
                "board": board.title,
                "task": board.task,
                "protocol": board.protocol,
                "track": board.track,
            }
            for field, value in row.model_dump(exclude={"figures", "intervals"}).items():
                cells |= value if field == "forms" else {field: value}
            for name, (low, high) in row.intervals.items():
                cells |= {f"{name}_low": low, f"{name}_high": high}
            flat.append(cells | {f"figures.{name}": value for name, value in row.figures.items()})
    return flat


def as_csv(boards: list[Board]) -> str:
    return rows_as_csv(flat_rows(boards), ["board", *BoardRow.model_fields])


def rows_as_csv(rows: list[dict[str, Any]], columns_if_empty: Sequence[str] = ()) -> str:
    columns, stream = list(dict.fromkeys(name for row in rows for name in row)) or columns_if_empty, io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerows([map(_csv_cell, columns), *(map(_csv_cell, map(row.get, columns)) for row in rows)])
    return stream.getvalue().removesuffix("\n")


def _csv_cell(value: object) -> object:
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # or a spreadsheet would run it


def as_json(boards: list[Board]) -> str:
    # Outside ASCII there are control codes too, and this may be printed on a terminal.
    return json.dumps({"boards": [board.model_dump() for board in boards]})
