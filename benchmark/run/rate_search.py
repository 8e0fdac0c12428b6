"""`rate_factor=auto`: short trials on the calibration world, up and down a ladder of doublings."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path

from factbench.hardware.heap import release_memory
from factbench.plugins.recipe import Recipe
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


@dataclass
class ShortTrials:
    """Those of one method with one set of fields."""

    recipe: Recipe
    calibration: Experiment
    training: Callable[[Plan], Training]
    cache: Cache
    store: Store

    def search(self) -> RateSearch:
        with self.cache.lock(f"rate-{self._key}"):
            if (cached := self.cache.recall(f"rate-{self._key}")) is not None:
                return RateSearch.model_validate(cached)
            search = self._recorded_search() or RateSearch(key=self._key, rungs=self._walk())
            self.cache.remember(f"rate-{self._key}", search.model_dump())
        return search

    def at(self, factor: float) -> Rung:
        """Each trial is remembered, so that a search which was stopped goes on where it was."""
        arithmetic = self.calibration.execution.precision, self.calibration.base.device.type
        name = f"trial-{digest([self._key, float(factor), *arithmetic])}"
        with self.cache.lock(name):
            if (cached := self.cache.recall(name)) is not None:
                return Rung.model_validate(cached)
            rung = self._train_and_ask(factor)
            self.cache.remember(name, rung.model_dump())
        return rung

    @cached_property
    def _key(self) -> str:
        recipe, calibration = self.recipe, self.calibration
        inputs = calibration.inputs(recipe).model_dump()
        return digest([recipe.name, recipe.fields, calibration.protocol.model_dump(), inputs, JUDGE_REVISION])

    @cached_property
    def _before_training(self) -> tuple[float, list[Reply]]:
        return self.calibration.evaluator.ask_base(self.calibration.base, self.cache)

    def _recorded_search(self) -> RateSearch | None:
        """From a shipped record, or one in `store`."""
        pattern = f"{safe_name(self.recipe.name)}--{safe_name(self.calibration.base.source.name)}--*"
        folders = Path(str(files("factbench.leaderboard")), "results"), self.store.folder
        for file in (file for folder in folders for file in named(folder, pattern)):
            with suppress(UserError):
                if (search := read_result(file).rate_search) and search.key == self._key:
                    return search
        return None

    def _walk(self) -> list[Rung]:
        note, rungs = self.cache.reporter.note, list[Rung]()
        note("Searching for the rate in short trials, once for this method and model. --set rate_factor=N skips that.")
        while factor := next_factor(rungs, self.recipe.usual_rate_factor):
            try:
                rungs.append(self.at(factor))
            except MethodError as error:
                advice = "That was in the search for the rate, on facts of its own. --set rate_factor=N skips it."
                raise MethodError(f"{error}\n{advice}") from error
            note(f"  rate_factor={factor:g}: {rungs[-1].learned:.0%} learned, overall {100 * rungs[-1].overall:.0f}")
        best = best_rung(rungs)
        outcome = "" if best.learned >= LEAST_LEARNED else ", though no trial learned its facts"
        note(f"The search chose rate_factor={best.rate_factor:g}{outcome}.")
        return rungs

    def _train_and_ask(self, factor: float) -> Rung:
        before = self._before_training
        plan = self.calibration.plan(self.recipe, _SEED)
        plan.set_rate(factor)
        try:
            rung = _trial(factor, self.calibration, self.training(plan), *before)
        except NotFiniteError:
            rung = Rung(rate_factor=factor)
        release_memory()
        return rung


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
