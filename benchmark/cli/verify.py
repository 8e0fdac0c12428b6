from pathlib import Path
from typing import Annotated

import typer

from factbench import verify

from . import options
from .terminal import print_text


def command(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Folders of results, or single files. Default: the shipped ones."),
    ] = None,
    rerun: Annotated[bool, typer.Option("--rerun", help="Train again too. This runs the submitted code.")] = False,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="For --rerun: a record's model folder.")] = None,
    filler: Annotated[Path | None, typer.Option(metavar="FILE", help="For --rerun: a record's filler file.")] = None,
    task: Annotated[Path | None, typer.Option(metavar="FILE", help="For --rerun: a record's task file.")] = None,
    facts: Annotated[Path | None, typer.Option(metavar="FILE", help="For --rerun: a record's fact file.")] = None,
    documents: Annotated[Path | None, typer.Option(metavar="PATH", help="For --rerun: its documents.")] = None,
    questions: Annotated[Path | None, typer.Option(metavar="FILE", help="For --rerun: its question sets.")] = None,
    device: options.Device = None,
) -> None:
    """Recompute every score and id from the stored replies, offline."""
    checked = verify(
        folders or (),
        rerun=rerun,
        model=model,
        filler=filler,
        task=task,
        facts=facts,
        documents=documents,
        questions=questions,
        device=device,
    )
    for each in checked:
        for problem in each.problems:
            print_text(problem)
    failed = sum(bool(each.problems) for each in checked)
    reproduced = f"; {sum(each.reproduced for each in checked)} reproduced" if rerun else ""
    print_text(f"{len(checked) - failed} of {len(checked)} records verified{reproduced}.")
    if failed:
        raise typer.Exit(1)
