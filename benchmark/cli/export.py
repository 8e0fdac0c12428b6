import shlex
from pathlib import Path
from typing import Annotated

import typer

from factbench import export
from factbench.api.export import GROUP
from factbench.model.source import DEFAULT_MODEL, find_model
from factbench.plugins.settings import parse_assignments
from factbench.support.progress import Reporter

from . import options
from .terminal import print_text


def command(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A new folder.")] = Path("export"),
    format: Annotated[str, typer.Option(help="test, or training for the text to teach in your own code.")] = "test",
    model: Annotated[
        str, typer.Option(help="Whose tokenizer makes the facts. A saved model also gives its task and protocol.")
    ] = DEFAULT_MODEL,
    task: options.Task = None,
    protocol: Annotated[str | None, typer.Option(help="quick, paper or smoke. Default: quick.")] = None,
    settings: options.Settings = None,
    facts: options.Facts = None,
    documents: options.Documents = None,
    forms: options.Forms = None,
    questions: options.Questions = None,
    benchmark: options.Benchmark = None,
) -> None:
    """Write the facts and the test as an lm-eval task group and a `datasets` folder, or the text to train on."""
    changes = parse_assignments(settings or [])
    tasks = export(
        folder,
        format=format,
        model=model,
        task=task,
        protocol=protocol,
        settings=changes,
        facts=facts,
        documents=documents,
        forms=forms,
        questions=questions,
        benchmark=benchmark,
    )
    if format == "training":
        given = {"base": model, "task": task, "protocol": protocol, "facts": facts, "documents": documents}
        flags = [word for name, value in given.items() if value for word in (f"--{name}", str(value))]
        flags += [word for each in settings or [] for word in ("--set", each)]
        Reporter().note(f"Wrote {tasks}. This scores what you train on it, from the folder TRAINED:")
        print_text(shlex.join(["factbench", "eval", "--method", "untrained", "--model", "TRAINED", *flags]))
        return
    Reporter().note(f"Wrote {tasks} and {folder / 'dataset'}. This scores {model} on them:")
    source = find_model(model)
    weights = f"pretrained={source.folder or source.hub_id},dtype=float32"
    weights += f",revision={source.revision}" if source.revision else ""
    run = ["--model", "hf", "--model_args", weights, "--include_path", str(tasks), "--tasks", GROUP]
    print_text(shlex.join(["lm_eval", *run]))
