from typing import Annotated

import typer

from factbench import Result, sweep
from factbench.plugins.settings import parse_assignments
from factbench.records.store import DEFAULT_FOLDER
from factbench.spec.figures import FITNESS
from factbench.support.progress import Reporter

from . import options
from .terminal import percent, print_records, print_table, results_only


def command(
    method: Annotated[str, typer.Option(help="Methods, with commas between them.")],
    model: Annotated[str, typer.Option(help="Models, with commas between them.")],
    task: options.Task = None,
    protocol: options.Protocol = "quick",
    seeds: Annotated[str | None, typer.Option(help="Such as 0,1,2. Default: those of a ranked entry.")] = None,
    settings: options.Settings = None,
    facts: options.Facts = None,
    documents: options.Documents = None,
    forms: options.Forms = None,
    questions: options.Questions = None,
    benchmark: options.Benchmark = None,
    filler: options.Filler = None,
    chat: options.Chat = None,
    device: Annotated[str | None, typer.Option(help="One worker for each, such as cuda:0,cuda:1.")] = None,
    processes: options.Processes = 1,
    slurm: Annotated[bool, typer.Option("--slurm", help="Run on Slurm, stage one first.")] = False,
    sbatch: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option for sbatch; implies --slurm.")
    ] = None,
    out: options.Out = DEFAULT_FOLDER,
    as_json: options.Json = False,
) -> None:
    """Run methods x models x seeds, skipping what is done."""
    with results_only():
        swept = sweep(
            options.split_names(method),
            options.split_names(model),
            task=task,
            protocol=protocol,
            seeds=None if seeds is None else options.parse_numbers(seeds),
            settings=parse_assignments(settings or []),
            facts=facts,
            documents=documents,
            forms=forms,
            questions=questions,
            benchmark=benchmark,
            filler=filler,
            chat=chat,
            devices=options.split_names(device) if device else None,
            processes=processes,
            slurm=parse_assignments(sbatch or [], "--sbatch") if slurm or sbatch else None,
            out=out,
        )
    if as_json:
        print_records(swept.results)
    elif swept.results:
        _print_means(swept.results)
    for failure in swept.failures:
        Reporter().note(f"Failed: {failure.method} on {failure.model}, seed {failure.seed}\n{failure.error}")
    if swept.failures:
        raise typer.Exit(1)


def _print_means(results: list[Result]) -> None:
    from factbench.records.frame import distinct_runs

    figures = [
        *results[0].definition.headlines,
        *(name for name in FITNESS if any(name in each.fitness for each in results)),
    ]
    rows = [
        [model, method, str(len(runs)), *(percent(runs[name]) for name in figures), runs["id"].iloc[0][:8]]
        for (model, method), runs in distinct_runs(results).groupby(["model", "method"])
    ]
    print_table(["model", "method", "seeds", *figures, "first run"], rows, text_columns=2)
