import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from factbench import compare
from factbench.leaderboard.formats.tex import PREAMBLE_NOTE
from factbench.support.errors import UserError, unknown

from . import board_options, options
from .terminal import print_table, print_text

if TYPE_CHECKING:
    from factbench.leaderboard.comparison import Comparison

_FORMATS = ("table", "latex", "json")


def command(
    a: Annotated[str, typer.Argument(help="A method or a model, as the leaderboard names it.")],
    b: Annotated[str, typer.Argument(help="Another of the same kind.")],
    model: Annotated[str | None, typer.Option(help="Compare two methods only on this model.")] = None,
    method: Annotated[str | None, typer.Option(help="Compare two models only under this method.")] = None,
    task: Annotated[str | None, typer.Option(help="Only on this task.")] = None,
    protocol: Annotated[str | None, typer.Option(help="Only on this protocol.")] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="A folder of results; may be repeated. Default: shipped and ./results."),
    ] = None,
    benchmark: board_options.Benchmark = None,
    format: Annotated[str, typer.Option(help="table, latex or json.")] = "table",
    as_json: options.Json = False,
) -> None:
    """Print A minus B for each form, with 95% intervals."""
    if format not in _FORMATS:
        raise unknown("format", format, _FORMATS)
    if as_json and format == "latex":
        raise UserError("--json and --format latex ask for different things. Give one.")
    comparisons = compare(
        a, b, folders=out or (), task=task, protocol=protocol, model=model, method=method, benchmark=benchmark
    )
    if as_json or format == "json":
        print(json.dumps([comparison.model_dump() for comparison in comparisons]))
    elif format == "latex":
        print(PREAMBLE_NOTE, *(comparison.to_latex() for comparison in comparisons), sep="\n\n")
    else:
        for index, comparison in enumerate(comparisons):
            if index:
                print()
            _print_comparison(comparison)


def _print_comparison(comparison: "Comparison") -> None:
    print_text(f"A: {comparison.a.method} on {comparison.a.model}")
    print_text(f"B: {comparison.b.method} on {comparison.b.model}")
    print_text(comparison.setting)
    print()
    header = ["form", "A", "B", "A - B", "95%", "better"]
    print_table(
        header,
        comparison.rows(),
        rules_before=[at for at, name in enumerate(comparison.differences) if name == "score"],
    )
    for note in comparison.footnotes:
        print_text(note)
