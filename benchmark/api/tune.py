"""`factbench.tune`: a grid of a method's fields, on the calibration world."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from factbench.leaderboard.baseline import BASELINE, forgets
from factbench.leaderboard.trials import CALIBRATION_FOLDER, variants_in
from factbench.records.figures import fitness
from factbench.records.replies import counted_by_figure
from factbench.records.result import Result, mean_loss_change, shared_track
from factbench.records.store import DEFAULT_FOLDER
from factbench.run.evaluation import run_request
from factbench.run.request import Request, make_request
from factbench.run.setup import make_setup
from factbench.spec.figures import FEWEST_KNOWN, LEAST_LEARNED
from factbench.spec.protocol import CALIBRATION_WORLD
from factbench.spec.question_sets import UNSEEN_FORMS
from factbench.support.errors import UserError
from factbench.support.progress import Reporter

MAX_TRIALS = 1000


@dataclass(frozen=True)
class Trial:
    """Means over the seeds. They leave out the second bank, which nothing may be tuned on."""

    settings: dict[str, Any]  # its point of the grid
    score: float | None = None
    loss_change: float | None = None
    track: str | None = None
    excluded: str | None = None  # why a board would not rank it, or why it failed
    recall: float | None = None
    restraint: float | None = None
    kept: float | None = None
    overall: float | None = None


@dataclass(frozen=True)
class Tuning:
    trials: list[Trial]
    best: Trial | None
    baseline: Trial
    tried: int  # the settings and versions of the method that have records here, and at least this grid's
    ranked_by: str


def tune(
    method: str | Path,
    model: str | Path,
    grid: Mapping[str, Sequence[Any]],
    *,
    task: str | Path | None = None,
    protocol: str = "quick",
    seeds: Sequence[int] = (0,),
    facts: str | Path | None = None,
    documents: str | Path | None = None,
    filler: str | Path | None = None,
    benchmark: int | None = None,
    device: str | None = None,
    out: str | Path = DEFAULT_FOLDER,
    quiet: bool = False,
) -> Tuning:
    """Runs each point of the grid that has no record yet, and chooses the one that a board would rank first."""

    setup = make_setup(model, task, protocol, facts=facts, documents=documents, filler=filler, benchmark=benchmark)
    if setup.task.own and not setup.task.own.facts:
        raise UserError("Nothing is asked about these documents, so no trial can be judged. Give --facts.")

    def run(asked: Request) -> list[Result]:
        return run_request(asked, folder, quiet, device)

    folder, points = Path(out) / CALIBRATION_FOLDER, _points(grid)
    requests = [
        make_request(method, setup, seeds, point | {"protocol.world_seed": CALIBRATION_WORLD}) for point in points
    ]
    names = {recipe.name for each in requests for recipe in each.recipes()}  # a mistake in any value stops it here
    if len({each.fixed_settings() for each in requests}) > 1:
        raise UserError("The protocol is the same for every method, so give several values only to a method's fields.")
    baseline = run(make_request(BASELINE, setup, seeds, requests[0].settings_for([])))
    trials = []
    for number, (point, asked) in enumerate(zip(points, requests, strict=True), start=1):
        Reporter(quiet).note(f"Trial {number} of {len(points)}.")
        try:
            trials.append(_trial(point, run(asked), baseline))
        except UserError as error:  # such as a rate at which the loss is not finite
            trials.append(Trial(point, excluded=f"failed: {error}"))
    ranked = [trial for trial in trials if not trial.excluded]
    ranked = [trial for trial in ranked if trial.track == "statements"] or ranked  # the tracks are not ranked together
    ranked_by = baseline[0].definition.ranked_by
    best = max(ranked, key=lambda trial: getattr(trial, ranked_by) or 0.0, default=None)
    tried = max(len(trials), variants_in([folder], names.pop(), CALIBRATION_WORLD))
    return Tuning(trials, best, _trial({}, baseline, baseline), tried, ranked_by)


def _points(grid: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    for key, values in grid.items():
        if key.rpartition(".")[2] == "world_seed":
            raise UserError(f"Tuning is always on the calibration world, world_seed={CALIBRATION_WORLD}. Leave it out.")
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise UserError(f"Give {key} a list of one or more values.")
    if not grid or math.prod(map(len, grid.values())) > MAX_TRIALS:
        raise UserError(f"Give a grid of 1 to {MAX_TRIALS:,} trials, such as --set rate_factor=1,2,4.")
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _trial(point: dict[str, Any], runs: list[Result], baseline: list[Result]) -> Trial:
    loss, baseline_loss = (fmean(run.retention.after for run in each) for each in (runs, baseline))
    figures = list(map(_without_the_second_bank, runs))
    applies = {
        "reference": runs[0].reference,
        "not learned": runs[0].definition.ranked_seeds and fmean(run.learned for run in runs) < LEAST_LEARNED,
        "forgets": forgets(loss, baseline_loss),
        "trains more": any(run.cost.excess_training_tokens for run in runs),
    }
    return Trial(
        settings=point,
        score=fmean(run.score or 0.0 for run in runs) if runs[0].definition.has_forms else None,
        loss_change=mean_loss_change(runs),
        track=shared_track(runs),
        excluded=next((flag for flag, is_true in applies.items() if is_true), None),
        **{name: fmean(each[name] for each in figures) for name in figures[0]},
    )


def _without_the_second_bank(run: Result) -> dict[str, float]:
    definition, withheld = run.definition, run.definition.headlines.get("unseen_score", ())
    near = definition.model_copy(update={"recall_sets": tuple(set(definition.recall_sets) - {UNSEEN_FORMS})})
    found = fitness(counted_by_figure(row for row in run.table if row.form not in withheld), near, FEWEST_KNOWN)
    return {name: figure for name, figure in found.items() if figure is not None}
