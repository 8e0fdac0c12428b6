"""Writes the manual's tables of results from the shipped records. CONTRIBUTING.md describes their directives."""

import csv
import re
import shlex
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from factbench.records.result import nats
from factbench.spec.figures import FITNESS, STRICT_RESTRAINT
from factbench.spec.version import VERSION
from factbench.support.errors import UserError, unknown

from .boards import Board, BoardRow
from .comparison import Comparison, Difference, compare_entries
from .entries import Entry, entries_by_row, read_entries
from .folders import SHIPPED, Places
from .formats.cells import listed_factors, starred
from .formats.markdown import escaped, pipe_table
from .page.example import example
from .ranking import make_boards

_BLOCK = re.compile(
    r"^(?P<directive><!-- (?P<kind>results|differences|replies|trials):(?P<options>[^>]*)-->\n)"
    r"(?:\|.*\n|\n)*(?P<end><!-- end -->)?",
    re.MULTILINE,
)
_HEADLINES = ("score", "unseen_score", *FITNESS)
_SHORT_TRIALS = Path(__file__).with_name("short_trials.csv")

Names = Annotated[list[str], BeforeValidator(lambda text: text.split(",") if text else [])]


class Directive(BaseModel):
    """What the comment above a table asks for. An empty list of names stands for all."""

    model_config = ConfigDict(extra="forbid")

    benchmark: int = VERSION
    protocol: str = "quick"
    filler: str = ""
    task: Names = []
    model: Names = []
    method: Names = []

    def takes(self, board: Board) -> bool:
        is_chosen = (board.benchmark, board.protocol) == (self.benchmark, self.protocol)
        is_plain = (
            board.experiment.endswith(f", {self.protocol} with filler {self.filler}") if self.filler else board.standard
        )
        return is_chosen and is_plain and _is_among(board.task, self.task)


class ResultsDirective(Directive):
    columns: Names
    track: Names = []
    top: int | None = None
    intervals: Names = ["score", *FITNESS, STRICT_RESTRAINT]


class DifferencesDirective(Directive):
    columns: Names
    of: str


class TrialsDirective(BaseModel):
    model_config = ConfigDict(extra="forbid")

    columns: Names
    method: Names


class Tables:
    def __init__(self, folders: Places = SHIPPED, short_trials: Path = _SHORT_TRIALS) -> None:
        self._short_trials = short_trials
        self.entries = read_entries(folders, quiet=False)
        self.boards = make_boards(self.entries)
        self._entry_of = entries_by_row(self.entries)

    def renewed(self, page: str) -> str:
        """The page's text, with each marked table as the records give it."""
        if len(_BLOCK.findall(page)) < page.count("\n<!-- end -->"):
            raise UserError("An <!-- end --> has no directive above it: results, differences, replies or trials.")
        return _BLOCK.sub(self._block, page)

    def _block(self, found: re.Match[str]) -> str:
        try:
            if not found["end"]:
                raise UserError("Its table must be followed by <!-- end -->.")
            options = dict(word.partition("=")[::2] for word in shlex.split(found["options"]))
            if found["kind"] == "results":
                rows = list(self._results(ResultsDirective.model_validate(options)))
            elif found["kind"] == "replies":
                rows = list(self._replies(Directive.model_validate(options)))
            elif found["kind"] == "trials":
                rows = list(self._trials(TrialsDirective.model_validate(options)))
            else:
                rows = list(self._differences(DifferencesDirective.model_validate(options)))
            if not rows:
                raise UserError("No shipped entry matches it.")
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(f"{found['directive']}{problem['loc'][0]}: {problem['msg']}.") from error
        except UserError as error:
            raise UserError(f"{found['directive']}{error}") from error
        header = [title for title in rows[0] if any(row[title] for row in rows)]
        table = pipe_table(header, [[row[title] for title in header] for row in rows])
        return "\n".join([found["directive"], *table, "", found["end"]])

    def _results(self, directive: ResultsDirective) -> Iterator[dict[str, str]]:
        boards = [board for board in self.boards if directive.takes(board) and _is_among(board.track, directive.track)]
        chosen = [
            (board, row)
            for whole in boards
            for model, board in whole.by_model().items()
            for row in [row for row in board.entries if _is_among(row.method, directive.method)][: directive.top]
            if _is_among(model, directive.model)
        ]
        _check_found(directive, [(board.task, row.model, row.method) for board, row in chosen])
        figures = {name: None for board in boards for name in (*board.forms, *board.figures)}
        names = [*_COLUMNS, *_HEADLINES, *figures]
        _check_columns(directive.columns, names)
        for board, row in chosen:
            shown = _Shown(board, row, self._entry_of[board.key(row)])
            yield {_title(name): _cell(shown, name, name in directive.intervals) for name in directive.columns}

    def _differences(self, directive: DifferencesDirective) -> Iterator[dict[str, str]]:
        tasks = {board.experiment: board.task for board in self.boards if directive.takes(board)}
        entries = [each for each in self.entries if each.experiment in tasks and _is_among(each.model, directive.model)]
        order = [(board.experiment, row.model) for board in self.boards for row in board.entries]
        found = [each for other in directive.method for each in _compared(entries, directive.of, other)]
        _check_found(directive, [(tasks[each.experiment], each.a.model, each.b.method) for each in found])
        for comparison in sorted(found, key=lambda each: order.index((each.experiment, each.a.model))):
            names = {
                "task": _code(tasks[comparison.experiment]),
                "model": escaped(comparison.a.model),
                "method": _code(comparison.b.method),
                "seeds": str(len(comparison.seeds)),
            }
            cells = names | dict.fromkeys(FITNESS, "")
            cells |= {name: _difference(each) for name, each in comparison.differences.items()}
            _check_columns(directive.columns, cells)
            yield {
                f"{_code(directive.of)} less" if name == "method" else _title(name): cells[name]
                for name in directive.columns
            }

    def _replies(self, directive: Directive) -> Iterator[dict[str, str]]:
        """The fact that the page opens with, which no reply has a part in choosing."""
        boards = [board for board in self.boards if directive.takes(board)]
        opening = example(boards, self._entry_of) or {"models": []}
        shown = next((each for each in opening["models"] if _is_among(each["model"], directive.model)), None)
        if shown is None:
            return
        if missing := set(directive.method) - set(shown["replies"]):
            raise UserError(f"Its table has no column for {', '.join(sorted(missing))}.")
        questions = shown["facts"][0]
        taught = escaped(f"{questions[0]['prompt']} {questions[0]['answer']}.")
        title = f"asked, after training on “{taught}”"
        for at, question in enumerate(questions):
            if question["counts_for"] == "score":
                said = {_code(method): _reply(shown["replies"][method][0][at]) for method in directive.method}
                yield {"form": _code(question["name"]), title: _one_line(question["prompt"]), **said}

    def _trials(self, directive: TrialsDirective) -> Iterator[dict[str, str]]:
        every = list(csv.DictReader(self._short_trials.read_text(encoding="utf-8").splitlines()))
        chosen = [row for row in every if row["method"] in directive.method]
        _check_rows(directive.method, {row["method"] for row in chosen})
        _check_columns(directive.columns, every[0])
        for row in chosen:
            yield dict(_trial_cell(name, row[name]) for name in directive.columns)


def _trial_cell(column: str, text: str) -> tuple[str, str]:
    """With its column's title."""
    return (column, _code(text)) if column in ("method", "settings") else (_title(column), escaped(text))


def _reply(said: dict[str, Any] | None) -> str:
    return f"{'✓' if said['right'] else '✗'} {_one_line(said['reply'])}" if said else ""


def _one_line(text: str) -> str:
    return escaped(" ".join(text.split()))


def _compared(entries: list[Entry], a: str, b: str) -> list[Comparison]:
    return compare_entries(entries, a, b) if entries else []


def _is_among(name: str, wanted: Sequence[str]) -> bool:
    return not wanted or name in wanted


def _check_found(directive: ResultsDirective | DifferencesDirective, found: Sequence[tuple[str, str, str]]) -> None:
    for at, kind in enumerate(("task", "model", "method")):
        names = {each[at] for each in found}
        _check_rows(getattr(directive, kind), names)
        if kind != "method" and len(names) > 1 and kind not in directive.columns:
            raise UserError(f"Its rows are of {', '.join(sorted(names))}. Choose a {kind}, or add that column.")


def _check_rows(wanted: Sequence[str], found: set[str]) -> None:
    """Refuses a name that has no row, so that a misspelt one does not just shorten the table."""
    if missing := set(wanted) - found:
        raise UserError(f"Its table has no row for {', '.join(sorted(missing))}.")


def _check_columns(wanted: Sequence[str], known: Collection[str]) -> None:
    if strange := [name for name in wanted if name not in known]:
        raise unknown("column", strange[0], known)


class _Shown(NamedTuple):
    board: Board
    row: BoardRow
    entry: Entry


def _note(shown: _Shown) -> str:
    board, row, _ = shown
    track = [] if board.track == "statements" else [f"track `{board.track}`"]
    return ", ".join([*track, *([] if row.evidence == "self-reported" else [row.evidence]), *row.flags])


def _method(shown: _Shown) -> str:
    remarks = ["ours"] * shown.row.ours + ["earlier revision"] * shown.entry.is_earlier_revision
    return _code(shown.row.method) + (f" ({', '.join(remarks)})" if remarks else "")


_COLUMNS: dict[str, Callable[[_Shown], str]] = {
    "task": lambda shown: _code(shown.board.task),
    "model": lambda shown: escaped(shown.row.model),
    "rank": lambda shown: str(shown.row.rank or ""),
    "method": _method,
    "seeds": lambda shown: str(len(shown.row.seeds)),
    "worst_form": lambda shown: f"{100 * shown.row.forms[shown.row.worst_form]:.0f}",
    "learned": lambda shown: f"{100 * (shown.row.learned or 0):.0f}",
    "loss_change": lambda shown: nats(shown.row.loss_change),
    "rate": lambda shown: listed_factors(shown.row.rate_factors),
    "tokens": lambda shown: "" if shown.row.tokens is None else f"{shown.row.tokens:,}",
    "trials": lambda shown: "?" if shown.row.trials is None else str(shown.row.trials),
    "note": _note,
    "fit_to_use": lambda shown: {True: "yes", False: "no", None: ""}[shown.row.fit],
    "why_not": lambda shown: escaped("; ".join(shown.row.fit_reasons)),
}


def _title(column: str) -> str:
    return column.replace("_", " ") if column in _COLUMNS else _code(column)


def _cell(shown: _Shown, column: str, with_interval: bool) -> str:
    if column in _COLUMNS:
        return _COLUMNS[column](shown)
    row = shown.row
    if column in row.forms:
        return escaped(starred(row.forms[column], column in row.seen_forms, 0))
    if (share := row.figure(column)) is None:
        return ""
    interval = row.interval(column) if with_interval else None
    return f"{100 * share:.1f}" + (f" ({100 * interval[0]:.0f} to {100 * interval[1]:.0f})" if interval else "")


def _difference(each: Difference) -> str:
    return f"{100 * each.difference:+z.1f} ({100 * each.low:.1f} to {100 * each.high:.1f})"


def _code(name: str) -> str:
    return f"`{name}`" if re.fullmatch(r"[\w+=#@., -]+", name) else escaped(name)


def main(pages: Sequence[Path]) -> None:
    tables = Tables()
    for page in pages:
        text = page.read_text(encoding="utf-8")
        try:
            renewed = tables.renewed(text)
        except UserError as error:
            sys.exit(f"{page}: {error}")
        if renewed != text:
            page.write_text(renewed, encoding="utf-8")
            print(f"Rewrote {page}")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
