"""The `factbench` command: a file here with a `command` function is the verb of that name."""

import importlib
import io
import os
import pkgutil
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from factbench.spec.version import VERSION
from factbench.support.errors import UserError
from factbench.support.progress import Reporter

app = typer.Typer(
    help="Teach a model facts in one form, and ask for them in eight.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in pkgutil.iter_modules(__path__):
    if command := getattr(importlib.import_module(f"{__name__}.{module.name}"), "command", None):
        app.command(module.name)(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"factbench {version('factbench')}, benchmark version {VERSION}")
        raise typer.Exit


@app.callback()
def _shared_options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    # The libraries' own bars and advice would bury ours.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("DATASETS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # facts may be in any script, whatever the locale
    try:
        app(prog_name="factbench")
    except UserError as error:
        Reporter().note(f"error: {error}")
        sys.exit(2)
