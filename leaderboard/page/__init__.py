"""Standings as one web page that needs no network."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from factbench.records.fields import MethodText
from factbench.records.verdict import LEAST_SHARE, MOST_LOSS_RISE
from factbench.spec.figures import FEWEST_KNOWN, LEAST_LEARNED, definition_for
from factbench.spec.presets import RANKED_SEEDS, SUMMARIES
from factbench.spec.version import VERSION
from factbench.support.grouping import grouped
from factbench.tasks import TASKS

from ..baseline import BASELINE
from ..boards import Board, BoardRow
from ..entries import Entry, entries_by_row
from ..formats.cells import EMPTY
from ..method_files import BUILT_IN, description
from ..reported import CITATION, PAPER_FORMS, PAPER_TITLE, PAPER_URL, all_reported
from .example import example
from .pairs import pairs
from .settings import explained_settings

_FOLDER = Path(__file__).parent
_MAIN_MODEL = "pythia-410m"  # the paper's, and large enough to show forgetting


def as_page(boards: list[Board], entries: Sequence[Entry], repository: str | None) -> str:
    entry_of = entries_by_row(entries)
    data = {
        "boards": [_described(board, entry_of) | {"pairs": pairs(board, entry_of)} for board in boards],
        "example": example(boards, entry_of),
        "is_partial": sum(len(board.entries) for board in boards) < len(entries),
        "baseline": BASELINE,
        "main_model": _MAIN_MODEL,
        "least_share": LEAST_SHARE,
        "latest": VERSION,
        "tasks": grouped(TASKS, lambda task: definition_for("quick", task).ranked_by),
    }
    templates = Environment(loader=FileSystemLoader(_FOLDER), autoescape=True, undefined=StrictUndefined)
    templates.policies["json.dumps_kwargs"] = {}  # forms keep their order
    return templates.get_template("page.html").render(
        data=data,
        fewest_known=FEWEST_KNOWN,
        least_learned=LEAST_LEARNED,
        most_loss_rise=MOST_LOSS_RISE,
        ranked_seeds=RANKED_SEEDS,
        vendored={file.name: file.read_text(encoding="utf-8") for file in (_FOLDER / "vendor").glob("*.*")},
        repository=repository and repository.rstrip("/"),
        paper={"title": PAPER_TITLE, "citation": CITATION, "url": PAPER_URL, "forms": PAPER_FORMS},
        reported=grouped(all_reported().values(), lambda each: (each.model, each.task)),
        reported_methods={each.method: _shipped_description(each.method) for each in all_reported().values()},
        empty=EMPTY,
    )


def _described(board: Board, entry_of: Mapping[tuple[str, str, str], Entry]) -> dict[str, Any]:
    entry = entry_of.get(board.key(board.entries[0]))
    task_file = inspect.getmodule(TASKS[board.task]) if board.task in TASKS else None
    return board.model_dump() | {
        "entries": [_described_row(row, entry_of.get(board.key(row))) for row in board.entries],
        "headlines": board.headlines,
        "superseded": board.is_superseded,
        "task_summary": ((task_file and task_file.__doc__) or "").partition("\n")[0],
        "protocol_summary": SUMMARIES.get(board.protocol, ""),
        "ranked_seeds": entry.ranked_seeds if entry else RANKED_SEEDS.get(board.protocol, ()),
    }


def _described_row(row: BoardRow, entry: Entry | None) -> dict[str, Any]:
    return row.model_dump() | {"settings": explained_settings(entry) if entry else []}


def _shipped_description(label: str) -> str:
    text = MethodText(parts={name: BUILT_IN + name for name in label.split()[0].split("+")}, modules={})
    return " ".join(description(text, name) for name in text.parts)
