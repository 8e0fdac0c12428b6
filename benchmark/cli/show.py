import textwrap
from typing import Annotated, Any

import typer

from factbench.leaderboard.folders import SHIPPED
from factbench.records.store import DEFAULT_FOLDER, Store
from factbench.records.verdict import verdict
from factbench.support.errors import UserError, unknown
from factbench.versions.version import STRICT_RESTRAINT

from . import options
from .summary import describe_experiment
from .terminal import print_json, print_table, print_text


def command(
    run: Annotated[str, typer.Argument(help="A result file, or the start of a run's id.")],
    form: Annotated[str | None, typer.Option(help="Show only this form or question set.")] = None,
    out: options.Out = DEFAULT_FOLDER,
    as_json: options.Json = False,
) -> None:
    """Print a run's prompts and replies, misses first."""
    store = next((each for each in map(Store, (out, SHIPPED)) if each.matching(run)), Store(out))
    result = store.find(run)
    if not (rows := result.replies(form)):
        if form in result.version.strict_figures:
            raise UserError(f"This run's replies are too short for {form}. Run it again with `factbench eval --force`.")
        names = [name for each in result.rounds() for name in (each.label, each.set)]
        raise unknown("form", str(form), [*names, *result.version.strict_figures])
    if as_json:
        print_json(rows)
        return
    print_text(f"{result.label} on {describe_experiment(result)}, seed {result.seed}")
    print_text(f"{sum(not row['exact'] for row in rows)} misses in {len(rows)} questions")
    if form is None and result.version.ranks_by_overall(result.task):
        print_text(verdict([result]))
        if STRICT_RESTRAINT in result.figures:
            print_text(f"--form {STRICT_RESTRAINT} also marks answers after a lead-in, as that verdict does.")
    if result.used_autocast:
        print_text("Release 0.1.0 trained this run in plain bf16, with wrong gradients on Pythia. Run it again.")
    print()
    # Release 0.1.0 kept no prompts.
    cells = [
        [row["form"], row.get("prompt", row["subject"]), _wanted(row), row["reply"], "ok" if row["exact"] else "miss"]
        for row in rows
    ]
    asked = "prompt" if result.question_sets else "subject"
    print_table(["form", asked, "answer", "reply", "exact"], cells, text_columns=5)


def _wanted(row: dict[str, Any]) -> str:
    return row["answer"] or f"not {textwrap.shorten(', '.join(row['forbidden']), 40)}"
