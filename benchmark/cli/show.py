import textwrap
from typing import Annotated, Any

import typer

from factbench.leaderboard.folders import SHIPPED
from factbench.records.store import DEFAULT_FOLDER, Store
from factbench.records.verdict import verdict
from factbench.support.errors import unknown

from . import options
from .extras import print_extras
from .fitness import print_fitness, print_rate_search
from .summary import describe_experiment
from .terminal import print_json, print_table, print_text

_MARKS = {True: "ok", False: "miss"}


def command(
    run: Annotated[str, typer.Argument(help="A result file, a saved model, or the start of a run's id.")],
    form: Annotated[str | None, typer.Option(help="Show only this form or question set.")] = None,
    out: options.Out = DEFAULT_FOLDER,
    as_json: options.Json = False,
) -> None:
    """Print all of a run's figures, then its prompts and replies, misses first."""
    store = next((each for each in map(Store, (out, SHIPPED)) if each.matching(run)), Store(out))
    result = store.find(run)
    if not (rows := result.replies(form)) and form:
        names = [name for row in result.table if row.counts and row.reply is not None for name in (row.label, row.set)]
        raise unknown("form", str(form), [*names, *result.definition.means])
    if as_json:
        print_json(rows)
        return
    print_text(f"{result.label} on {describe_experiment(result)}, seed {result.seed}")
    if result.caveat:
        print_text(result.caveat)
    if form is None:
        if result.restraint is not None or not result.facts:
            print_text(verdict([result]))
        print_fitness(result)
        print_rate_search(result)
        print_extras(result)
    misses = sum(not row["right"] for row in rows)
    print_text(f"{misses} misses in {len(rows)} questions" + ", and then the right replies" * (0 < misses < len(rows)))
    cells = [
        [
            row["form"],
            row.get("prompt", row["subject"]),
            _wanted(row),
            row["reply"],
            *(_MARKS[row[each]] for each in ("exact", "right")),
        ]
        for row in rows
    ]
    asked = "prompt" if all("prompt" in row for row in rows[:1]) else "subject"  # release 0.1.0 kept no prompts
    print_table(["form", asked, "answer", "reply", "exact", "right"], cells, text_columns=6)


def _wanted(row: dict[str, Any]) -> str:
    return row["answer"] or f"not {textwrap.shorten(', '.join(row.get('forbidden', ['a refusal'])), 40)}"
