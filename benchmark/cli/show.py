import textwrap
from typing import Annotated, Any

import typer

from factbench.leaderboard.folders import SHIPPED
from factbench.records.store import DEFAULT_FOLDER, Store
from factbench.records.verdict import verdict
from factbench.spec.figures import STRICT_RESTRAINT
from factbench.support.errors import UserError, unknown

from . import options
from .summary import describe_experiment
from .terminal import print_json, print_table, print_text


def command(
    run: Annotated[str, typer.Argument(help="A result file, a saved model, or the start of a run's id.")],
    form: Annotated[str | None, typer.Option(help="Show only this form or question set.")] = None,
    out: options.Out = DEFAULT_FOLDER,
    as_json: options.Json = False,
) -> None:
    """Print a run's prompts and replies, misses first."""
    store = next((each for each in map(Store, (out, SHIPPED)) if each.matching(run)), Store(out))
    result = store.find(run)
    if not (rows := result.replies(form)):
        if form in result.definition.strict_figures:
            raise UserError(f"This run's replies are too short for {form}.")
        names = [name for row in result.table if row.counts and row.reply is not None for name in (row.label, row.set)]
        raise unknown("form", str(form), [*names, *result.definition.strict_figures])
    if as_json:
        print_json(rows)
        return
    print_text(f"{result.label} on {describe_experiment(result)}, seed {result.seed}")
    print_text(f"{sum(not row['exact'] for row in rows)} misses in {len(rows)} questions")
    if form is None and result.definition.ranks_by_overall:
        print_text(verdict([result]))
        if STRICT_RESTRAINT in result.figures:
            print_text(f"--form {STRICT_RESTRAINT} also marks answers after a lead-in, as that verdict does.")
    if result.caveat:
        print_text(result.caveat)
    print()
    cells = [
        [row["form"], row.get("prompt", row["subject"]), _wanted(row), row["reply"], "ok" if row["exact"] else "miss"]
        for row in rows
    ]
    asked = "prompt" if "prompt" in rows[0] else "subject"  # release 0.1.0 kept no prompts
    print_table(["form", asked, "answer", "reply", "exact"], cells, text_columns=5)


def _wanted(row: dict[str, Any]) -> str:
    return row["answer"] or f"not {textwrap.shorten(', '.join(row['forbidden']), 40)}"
