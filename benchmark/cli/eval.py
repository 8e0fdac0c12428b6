from pathlib import Path
from typing import Annotated

import typer

from factbench import evaluate
from factbench.model.source import find_model
from factbench.plugins.settings import parse_assignments
from factbench.records.store import DEFAULT_FOLDER, safe_name
from factbench.support.errors import UserError
from factbench.support.files import is_in_use

from . import options
from .summary import print_summary
from .terminal import print_records, results_only


def command(
    model: Annotated[
        str, typer.Option(help="A short name, a hub id or a folder; may end in @revision. Or several, with commas.")
    ],
    method: Annotated[
        str | None,
        typer.Option(
            help="A name, a .py file, or parts joined by +; or several, with commas. For your own facts: recommended."
        ),
    ] = None,
    base: Annotated[
        str | None, typer.Option(help="With --method untrained: the model from which --model was trained elsewhere.")
    ] = None,
    task: options.Task = None,
    protocol: options.Protocol = "quick",
    seeds: options.Seeds = "0",
    settings: options.Settings = None,
    facts: options.Facts = None,
    documents: options.Documents = None,
    forms: options.Forms = None,
    questions: options.Questions = None,
    benchmark: options.Benchmark = None,
    filler: options.Filler = None,
    chat: options.Chat = None,
    lm_eval: Annotated[
        str, typer.Option(metavar="TASKS", help="lm-eval tasks to score before and after: names, .yaml files, folders.")
    ] = "",
    lm_eval_limit: Annotated[int | None, typer.Option(metavar="N", help="At most N examples of each.")] = None,
    save_model: Annotated[Path | None, typer.Option(metavar="DIR", help="Save the trained model here.")] = None,
    save_adapter: Annotated[Path | None, typer.Option(metavar="DIR", help="Save the peft adapter alone here.")] = None,
    device: options.Device = None,
    processes: options.Processes = 1,
    out: options.Out = DEFAULT_FOLDER,
    force: Annotated[bool, typer.Option("--force", help="Run even if there is a record.")] = False,
    as_json: options.Json = False,
) -> None:
    """Train with a method, ask in eight forms, and store the result."""
    models, by_model = options.split_names(model), []
    for name in models:
        find_model(name, find_model(base) if base else None)  # a mistake in the last should not wait for the first

    for given in filter(None, (save_model, save_adapter) if len(models) > 1 else ()):
        if is_in_use(given) and not all(each.name[0].isdigit() and each.is_dir() for each in given.glob("*")):
            raise UserError(f"{given} is in use. Give a new folder, in which each model gets one of its own.")

    def folder(given: Path | None, name: str) -> Path | None:
        return given / f"{models.index(name) + 1}-{safe_name(Path(name).name)}" if given and len(models) > 1 else given

    for name in models or [model]:
        with results_only():
            results = evaluate(
                None if method is None else options.split_names(method),
                name,
                base=base,
                task=task,
                protocol=protocol,
                seeds=options.parse_numbers(seeds),
                settings=parse_assignments(settings or []),
                facts=facts,
                documents=documents,
                forms=forms,
                questions=questions,
                benchmark=benchmark,
                filler=filler,
                chat=chat,
                lm_eval=options.split_names(lm_eval),
                lm_eval_limit=lm_eval_limit,
                save_model=folder(save_model, name),
                save_adapter=folder(save_adapter, name),
                device=device,
                processes=processes,
                out=out,
                force=force,
            )
        by_model.append(results)
        if results and not as_json:  # torchrun's other processes have none
            print_summary(results)
    if as_json and any(by_model):
        print_records([result for results in by_model for result in results])
