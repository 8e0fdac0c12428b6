"""`rate_factor=auto`: short trials on the calibration world, up and down a ladder of doublings."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from factbench.hardware.heap import release_memory
from factbench.records.fields import RateSearch, Rung, scored_facts
from factbench.records.figures import fitness
from factbench.records.marking import JUDGE_REVISION, mark
from factbench.records.rate_ladder import best_rung, next_factor
from factbench.records.replies import Reply, counted_by_figure, share_right
from factbench.records.store import Store, named, read_result, safe_name
from factbench.scoring.evaluator import AskedModel
from factbench.spec.calibration import CALIBRATION, FEWEST_KNOWN
from factbench.spec.figures import LEAST_LEARNED
from factbench.support.cache import Cache
from factbench.support.errors import MethodError, NotFiniteError, UserError
from factbench.support.hashing import digest
from factbench.tasks.diagnostics import AS_TAUGHT
from factbench.tasks.questions import END
from factbench.training.phases import Training
from factbench.training.plan import Plan

from .experiment import Experiment

_SEED = 0  # one search serves every seed of an entry


def search_rate(
    run: Plan, calibration: Experiment, training: Callable[[Plan], Training], cache: Cache, store: Store
) -> RateSearch:
    """The outcome from the cache, from a record in `store` or a shipped one, or else from new trials."""
    inputs = calibration.inputs(run.recipe).model_dump()
    key = digest([run.recipe.name, run.recipe.fields, calibration.protocol.model_dump(), inputs, JUDGE_REVISION])
    with cache.lock(f"rate-{key}"):
        if (cached := cache.recall(f"rate-{key}")) is not None:
            return RateSearch.model_validate(cached)
        recorded = _recorded(run, calibration, Path(str(files("factbench.leaderboard")), "results"), store.folder)
        search = next((each for each in recorded if each.key == key), None)
        search = search or RateSearch(key=key, rungs=_walk(run, calibration, training, cache))
        cache.remember(f"rate-{key}", search.model_dump())
    return search


def _recorded(run: Plan, calibration: Experiment, *folders: Path) -> Iterator[RateSearch]:
    pattern = f"{safe_name(run.recipe.name)}--{safe_name(calibration.base.source.name)}--*"
    for file in (file for folder in folders for file in named(folder, pattern)):
        with suppress(UserError):
            if search := read_result(file).rate_search:
                yield search


def _walk(run: Plan, calibration: Experiment, training: Callable[[Plan], Training], cache: Cache) -> list[Rung]:
    note = cache.reporter.note
    note("Searching for the rate in short trials, once for this method and model. --set rate_factor=N skips that.")
    before = calibration.evaluator.ask_base(calibration.base, cache)
    rungs: list[Rung] = []
    while factor := next_factor(rungs, run.recipe.usual_rate_factor):
        plan = calibration.plan(run.recipe, _SEED)
        plan.set_rate(factor)
        try:
            rungs.append(_trial(factor, calibration, training(plan), *before))
        except NotFiniteError:
            rungs.append(Rung(rate_factor=factor))
        except MethodError as error:
            advice = "That was in the search for the rate, on facts of its own. --set rate_factor=N skips it."
            raise MethodError(f"{error}\n{advice}") from error
        release_memory()
        note(f"  rate_factor={factor:g}: {rungs[-1].learned:.0%} learned, overall {100 * rungs[-1].overall:.0f}")
    best = best_rung(rungs)
    outcome = "" if best.learned >= LEAST_LEARNED else ", though no trial learned its facts"
    note(f"The search chose rate_factor={best.rate_factor:g}{outcome}.")
    return rungs


def _trial(factor: float, calibration: Experiment, training: Training, loss: float, base_replies: list[Reply]) -> Rung:
    evaluator, cache = calibration.evaluator, training.cache
    model = AskedModel.trained(training.trial_model(), calibration.base)
    if not math.isfinite(change := evaluator.held_out_loss(model, cache) - loss):
        raise NotFiniteError("The held-out loss is not finite.")
    sets = {name: each.info for name, each in evaluator.sets.items()}
    table = mark(base_replies + evaluator.ask(model, END, cache), sets, scored_facts(calibration.world.scored))
    by_figure = counted_by_figure(table)
    figures = fitness(by_figure, CALIBRATION, fewest_known=FEWEST_KNOWN)
    found = {name: figure for name, figure in figures.items() if figure is not None}
    return Rung(rate_factor=factor, learned=share_right(by_figure[AS_TAUGHT]), loss_change=round(change, 4), **found)
