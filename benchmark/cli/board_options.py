"""Options that choose among stored results."""

from pathlib import Path
from typing import Annotated

import typer

Folders = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[DIR]...", help="Folders of results. Default: the shipped ones and ./results."),
]
Task = Annotated[str | None, typer.Option("--task", help="Only this task.")]
Protocol = Annotated[str | None, typer.Option("--protocol", help="Only this protocol.")]
Model = Annotated[str | None, typer.Option("--model", help="Only this model.")]
Methods = Annotated[
    list[str] | None, typer.Option("--method", help="Only these methods, such as lora,five_form. May be repeated.")
]
Benchmark = Annotated[int | None, typer.Option("--benchmark", metavar="N", help="Only this version of the benchmark.")]


def method_names(given: list[str] | None) -> list[str]:
    """Splits at commas, except in a name with fields such as `memit blocks=[1,2]`."""
    return [name.strip() for text in given or [] for name in ([text] if "=" in text else text.split(",")) if name]
