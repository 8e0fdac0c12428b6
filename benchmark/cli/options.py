"""Options that several verbs share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from factbench.support.errors import UserError

MAX_NUMBERS = 1000

Model = Annotated[str, typer.Option("--model", help="A short name, a hub id or a folder; may end in @revision.")]
Task = Annotated[
    str | None, typer.Option("--task", help="A name from `factbench list tasks`, or a .py file. Default: capitals.")
]
Facts = Annotated[
    Path | None,
    typer.Option("--facts", metavar="FILE", help="Your own facts or questions: CSV, JSON, YAML, xlsx and more."),
]
Documents = Annotated[
    Path | None,
    typer.Option(
        "--documents", metavar="PATH", help="Text, Markdown or JSON Lines to teach. --facts says what to ask."
    ),
]
Forms = Annotated[Path | None, typer.Option("--forms", metavar="FILE", help="More test forms: JSON or YAML.")]
Questions = Annotated[Path | None, typer.Option("--questions", metavar="FILE", help="A .py file of question sets.")]
Benchmark = Annotated[int | None, typer.Option("--benchmark", metavar="N", help="Refuse to run any other version.")]
Chat = Annotated[
    bool | None, typer.Option("--chat/--no-chat", help="Use the chat template, or not. Default: as the model is.")
]
Protocol = Annotated[str, typer.Option("--protocol", help="quick, paper or smoke.")]
Seeds = Annotated[str, typer.Option("--seeds", help="Such as 0,1,2 or 0-7.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A field of the method or the protocol. May be repeated."),
]
Filler = Annotated[Path | None, typer.Option("--filler", metavar="FILE", help="UTF-8 text to use as filler.")]
Device = Annotated[str | None, typer.Option("--device", help="cpu, cuda, cuda:N or mps. Default: the fastest here.")]
Processes = Annotated[int, typer.Option("--processes", metavar="N", help="Train each model across N GPUs.")]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder of result records.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def split_names(text: str) -> list[str]:
    return [text] if text and Path(text).exists() else [name.strip() for name in text.split(",") if name.strip()]


def parse_numbers(text: str, flag: str = "--seeds") -> list[int]:
    numbers: list[int] = []
    for part in text.replace(",", " ").split():
        match = re.fullmatch(r"([0-9]{1,10})(?:-([0-9]{1,10}))?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span:
            raise UserError(f"{flag} takes whole numbers such as 1,2,3 or 1-7, not {part!r}.")
        if len(numbers) + len(span) > MAX_NUMBERS:
            raise UserError(f"{flag} takes at most {MAX_NUMBERS} numbers.")
        numbers += span
    return numbers
