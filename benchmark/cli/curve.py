from pathlib import Path
from typing import Annotated

import typer

from factbench import curve
from factbench.plugins.settings import parse_assignments
from factbench.records.store import DEFAULT_FOLDER

from . import options
from .terminal import results_only


def command(
    over: Annotated[str, typer.Argument(metavar="updates|facts", help="What the figures are set against.")],
    method: Annotated[str, typer.Option(help="A name, a .py file, or parts joined by +. Or several, with commas.")],
    model: options.Model,
    to: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it in a .pdf, .svg or .png file.")] = None,
    sizes: Annotated[str, typer.Option(help="The numbers of facts. Default: 100,300,1000.")] = "",
    task: Annotated[str, typer.Option(help="A name from `factbench list tasks`, or a .py file.")] = "profiles",
    protocol: options.Protocol = "quick",
    seeds: options.Seeds = "0",
    settings: options.Settings = None,
    device: options.Device = None,
    out: options.Out = DEFAULT_FOLDER,
) -> None:
    """Train, and print recall, restraint and kept as CSV, over the updates or the number of facts."""
    from factbench.leaderboard.formats.data import rows_as_csv

    with results_only():
        table = curve(
            over,
            options.split_names(method),
            model,
            to=to,
            sizes=options.parse_numbers(sizes, "--sizes"),
            task=task,
            protocol=protocol,
            seeds=options.parse_numbers(seeds),
            settings=parse_assignments(settings or []),
            device=device,
            out=out,
        )
    print(rows_as_csv(table.round(4).astype(object).where(table.notna(), None).to_dict("records")))
