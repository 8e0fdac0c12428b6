import re
import shlex
from dataclasses import asdict
from typing import Annotated

import typer

from factbench import tune
from factbench.api.tune import Trial
from factbench.leaderboard.baseline import BASELINE
from factbench.plugins.settings import parse_assignments
from factbench.records.result import assignments, nats
from factbench.records.store import DEFAULT_FOLDER
from factbench.spec.figures import FITNESS

from . import options
from .terminal import print_json, print_table, print_text, results_only

_VALUE = re.compile(r"\[[^]]*]|[^,\s][^,]*")


def command(
    method: Annotated[str, typer.Option(help="A name, a .py file, or parts joined by +.")],
    model: options.Model,
    settings: Annotated[
        list[str],
        typer.Option("--set", metavar="KEY=A,B,C", help="Values to try; a list goes in brackets. May be repeated."),
    ],
    task: options.Task = None,
    protocol: options.Protocol = "quick",
    seeds: options.Seeds = "0",
    facts: options.Facts = None,
    documents: options.Documents = None,
    filler: options.Filler = None,
    benchmark: options.Benchmark = None,
    device: options.Device = None,
    out: options.Out = DEFAULT_FOLDER,
    as_json: options.Json = False,
) -> None:
    """Try a grid of a method's fields on the calibration world."""
    grid = {
        key: list(dict.fromkeys(each.strip() for each in _VALUE.findall(values)))
        for key, values in parse_assignments(settings).items()
    }
    with results_only():
        tuning = tune(
            method,
            model,
            grid,
            task=task,
            protocol=protocol,
            seeds=options.parse_numbers(seeds),
            facts=facts,
            documents=documents,
            filler=filler,
            benchmark=benchmark,
            device=device,
            out=out,
        )
    if as_json:
        print_json(asdict(tuning))
    else:
        figures = [name for name in ("score", *FITNESS) if getattr(tuning.baseline, name) is not None]
        rows = [_cells(" ".join(assignments(trial.settings)), trial, figures) for trial in tuning.trials]
        header, baseline = (
            ["trial", "track", "not chosen", *figures, "loss change"],
            _cells(BASELINE, tuning.baseline, figures),
        )
        print_table(header, [*rows, baseline], text_columns=3, rules_before=[len(rows)])
        for trial in tuning.trials:
            if trial.track is None:
                print_text(f"{' '.join(assignments(trial.settings))} {' '.join(str(trial.excluded).splitlines())}")
        if tuning.best:
            best = " ".join(f"--set {shlex.quote(each)}" for each in assignments(tuning.best.settings))
            print_text(f"Best by {tuning.ranked_by}: {best}")
        else:
            print_text("A board would rank none of these.")
        if tuning.ranked_by == "overall" and tuning.baseline.kept is None and protocol != "smoke":
            print_text("This model knows too little to show forgetting. Do not carry its choice to another model.")
        if protocol == "smoke":
            print_text("smoke only proves that the code runs; its scores mean nothing.")
        print_text(f"Trials of this method so far: {tuning.tried}. Give that to `factbench submit --trials`.")
    if not tuning.best:
        raise typer.Exit(1)


def _cells(name: str, trial: Trial, figures: list[str]) -> list[str]:
    if trial.track is None:
        return [name, "", "failed", *("" for _ in figures), ""]
    percents = (f"{100 * getattr(trial, figure):.1f}" for figure in figures)
    return [name, str(trial.track), trial.excluded or "", *percents, nats(trial.loss_change)]
