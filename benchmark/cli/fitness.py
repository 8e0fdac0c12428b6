"""The part of `eval`'s report that says whether the model reads the question, and what it forgot."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from factbench.leaderboard.folders import make_run
from factbench.leaderboard.formats import FITNESS_MEANINGS
from factbench.records.replies import share_right
from factbench.records.result import Result
from factbench.records.verdict import verdict
from factbench.spec.figures import FEWEST_KNOWN, KEPT, OVERALL, RESTRAINT, STRICT_RESTRAINT
from factbench.spec.question_sets import BUILT_IN_SETS
from factbench.tasks.forms import STATEMENT

from .extras import Entries
from .terminal import percent, print_table, print_text

if TYPE_CHECKING:
    from factbench.leaderboard.entries import Entry

_REPLY_WIDTH = 40
_MOST_LEFT_OUT = 0.1  # of the questions of `restraint`, without a warning


def print_fitness(entries: Entries) -> None:
    from factbench.leaderboard.entries import Entry

    first = next(iter(entries.values()))[0]
    definition = first.definition
    columns = [Entry({run.seed: make_run(Path(), run) for run in runs}) for runs in entries.values()]
    halves = {
        RESTRAINT: definition.restraint_sets,
        STRICT_RESTRAINT: (),
        KEPT: definition.kept_sets if first.kept is not None else (),
    }
    names = ["score", *(name for figure, sets in halves.items() for name in (figure, *sets)), OVERALL]
    if leads := definition.ranks_by_overall:
        names = [OVERALL, *names[:-1]]
    rows = [
        [f"  {name}" if name in first.question_sets else name, *(_cell(entry, name) for entry in columns)]
        for name in names
    ]
    rows.append(["restraint in the statement form", *(_statement_restraint(runs) for runs in entries.values())])
    if first.kept is None:
        rows.append(["still known, of what it knew", *(_still_known(runs) for runs in entries.values())])
    print_table(["percent (95% interval)", *entries], rows, rules_before=[1 if leads else len(names) - 1, len(names)])
    for label, runs in entries.items() if leads else ():
        print_text(f"{label}: {verdict(runs)}")
    print_text(FITNESS_MEANINGS)
    print_text("A form that recalls nothing also gives nothing away, so restraint is often lowest in the statement.")
    print_text(f"A board ranks this task by {definition.ranked_by}. {_what_was_known(first)}")
    if first.lineage:
        print_text(f"The model was taught before. Here the base model is {first.lineage.original}.")
    asked, total = _counts(first, definition.restraint_sets)
    if total - asked > _MOST_LEFT_OUT * total:
        print_text(
            f"Warning: the base model already gave a taught answer to {total - asked} of the {total} questions of "
            "restraint. They are left out, so the figure says nothing of what it did before this run."
        )
    if len(columns[0].runs) == 1:
        print_text("With one seed, an interval covers the questions only. Another seed may fall outside it.")


def print_wrong_answers(entries: Entries) -> None:
    """Prints one of each set, in the statement form if there is one, since that is the wording that was taught."""
    rows = []
    for label, (run, *_) in entries.items():
        for name in (name for name in run.listed_figures if name in BUILT_IN_SETS):
            for miss in [row for row in run.replies(name) if not row["exact"]][:1]:
                reply = textwrap.shorten(miss["reply"], _REPLY_WIDTH)
                rows.append([label, miss["prompt"].rpartition(". ")[2], reply, miss["answer"] or "no taught answer"])
    if rows:
        print()
        print_text("Some of the wrong answers")
        print_table(["method", "end of the prompt", "reply", "right"], rows, text_columns=4)


def _cell(entry: "Entry", figure: str) -> str:
    if figure != "score" and not entry.has_figure(figure):
        return "-"
    mean, low, high = (100 * each for each in entry.interval(figure, list(entry.runs)))
    return f"{mean:.1f} ({low:.0f}-{high:.0f})"


def _statement_restraint(runs: list[Result]) -> str:
    halves = [run.rows(name, STATEMENT.name) for run in runs for name in run.definition.restraint_sets]
    shares = [share_right(rows) for rows in halves if rows]
    return percent(shares) if shares else "-"


def _still_known(runs: list[Result]) -> str:
    marks = [row.exact for run in runs for name in run.definition.kept_sets for row in run.rows(name)]
    return f"{sum(marks) / len(runs):g} of {len(marks) / len(runs):g}"


def _what_was_known(result: Result) -> str:
    known, total = _counts(result, result.definition.kept_sets)
    knew = f"The base model knew {known} of the {total} questions of common knowledge"
    if result.kept is None:
        return f"{knew}, fewer than {FEWEST_KNOWN}, so there is no kept and overall is of the other two."
    return f"{knew}."


def _counts(result: Result, names: tuple[str, ...]) -> tuple[int, int]:
    """How many of the sets' questions count, and how many there are."""
    return sum(len(result.rows(name)) for name in names), sum(result.question_sets[name].size for name in names)
