from pathlib import Path
from typing import Annotated

import typer

from factbench import rescore
from factbench.support.progress import Reporter

from .terminal import percent, print_table, print_text


def command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Folders of results, records or saved models. Default: the shipped."),
    ] = None,
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder for the rescored records.")] = None,
) -> None:
    """Mark stored replies again, with no model. The given files stay as they are."""
    outcomes = rescore(paths or (), to=to)
    rows = [
        [each.file.name, figure, *("-" if value is None else percent([value]) for value in values)]
        for each in outcomes
        for figure, values in each.changes.items()
    ]
    if rows:
        print_table(["record", "figure", "before", "after"], rows, text_columns=2)
    problems = [each.problem for each in outcomes if each.problem]
    for problem in problems:
        Reporter().note(f"Skipped: {problem}")
    changed, marks = (
        sum(bool(each.changed_marks or each.changes) for each in outcomes),
        sum(each.changed_marks for each in outcomes),
    )
    print_text(f"Records rescored: {len(outcomes) - len(problems):,}. Changed: {changed:,}. Marks changed: {marks:,}.")
    if cut_short := sum(each.is_cut_short for each in outcomes):
        Reporter().note(f"Records of earlier versions, whose replies stop at the answer: {cut_short:,}.")
    if to and len(problems) < len(outcomes):
        Reporter().note(f"Wrote them to {to}")
    elif changed:
        Reporter().note("Nothing was written. Give --to DIR to keep the rescored records.")
    if problems:
        raise typer.Exit(1)
