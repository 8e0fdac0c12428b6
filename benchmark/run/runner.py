"""From a plan to a stored record, in three steps: train, ask and mark."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from factbench.hardware.devices import working_seconds
from factbench.hardware.heap import release_memory
from factbench.hardware.resources import peak_memory
from factbench.model.language_model import LanguageModel
from factbench.plugins.recipe import Recipe
from factbench.records.fields import Cost, Retention
from factbench.records.rate_ladder import best_rung
from factbench.records.replies import Reply
from factbench.records.result import Result
from factbench.records.saved_folder import record_place
from factbench.records.store import Store
from factbench.scoring.evaluator import AskedModel, Evaluator
from factbench.spec.question_sets import FORMS, UNSEEN_FORMS
from factbench.support.cache import Cache
from factbench.support.errors import UserError
from factbench.tasks.questions import END, PHASES, SAVED
from factbench.training.phases import Training
from factbench.training.plan import Plan
from factbench.training.precision import Numerics, check_compiled, choose_numerics
from factbench.training.process_group import ONE_PROCESS, ProcessGroup

from .adapter_saving import catching_adapter, save_adapter
from .experiment import Experiment
from .original import remember_place
from .rate_search import ShortTrials
from .recording import make_record
from .saving import holds_run, save_model

if TYPE_CHECKING:
    from factbench.scoring.abilities import Abilities


@dataclass
class Runner:
    experiment: Experiment
    store: Store
    cache: Cache
    abilities: "Abilities | None" = None
    group: ProcessGroup = ONE_PROCESS

    def run(self, plan: Plan, force: bool = False, save_to: Path | None = None) -> Result:
        return self._run(plan, force, save_to)[0]

    def _run(self, plan: Plan, force: bool, save_to: Path | None, retrain: bool = False) -> tuple[Result, Result]:
        """The stored record, and that of the weights at hand. `retrain` trains stage two even if it is cached."""
        self._choose_rate(plan)
        this_run, note = self.experiment.run_id(plan), self.cache.reporter.note
        if save_to and holds_run(save_to, this_run) and not force:
            save_to = None
        with self.cache.lock(this_run):
            earlier = self.store.get(this_run)
            finished = None if force or not earlier or self._lacks_something(earlier) else earlier
            if finished and not save_to and not retrain:
                note(f"{plan.recipe.name}, seed {plan.seed}: answered from its record; --force runs it again.")
                return finished, finished
            note(f"{plan.recipe.name}, seed {plan.seed}")
            training = self.training(plan, force or retrain)
            lm, result = self._train_and_ask(training)
            if not finished:
                result = _with_extras_of(earlier, result)
                note(f"Wrote {self.store.put(result, plan.recipe.source, self.experiment.setup.task.source)}")
            elif _replies(result) != _replies(finished):
                note("These weights answer otherwise than the record says. It is kept, and they get one of their own.")
            if save_to:
                save_model(lm, self.experiment, result, save_to, self.cache)
                remember_place(plan.base, self.cache)
                record = record_place(save_to, result.id).name
                note(f"Saved the model to {save_to}. Its record holds your facts, and lies beside it: {record}")
            training.drop_held_phases()
        return finished or result, result

    def run_for_adapter(self, plan: Plan, folder: Path, force: bool = False, save_to: Path | None = None) -> Result:
        self._choose_rate(plan)
        if holds_run(folder, self.experiment.run_id(plan)) and not force:
            return self.run(plan, save_to=save_to)
        # The cache has only merged weights, so it trains again.
        with catching_adapter(plan) as caught:
            stored, result = self._run(plan, force, save_to, retrain=True)
            release_memory()
            save_adapter(caught, self.experiment, result, folder, self.cache)
        self.cache.reporter.note(f"Saved the adapter to {folder}")
        return stored

    def training(self, plan: Plan, force: bool = False, is_trial: bool = False) -> Training:
        experiment = self.experiment.calibration if is_trial else self.experiment
        return Training(
            plan,
            experiment.execution,
            self._numerics if plan.phases else Numerics(),
            experiment.training_id(plan),
            self.cache,
            experiment.curve.ask,
            force,
            group=self.group,
            is_trial=is_trial,
        )

    def short_trials(self, recipe: Recipe) -> ShortTrials:
        training = partial(self.training, is_trial=True)
        return ShortTrials(recipe, self.experiment.calibration, training, self.cache, self.store)

    def _choose_rate(self, plan: Plan) -> None:
        if plan.rate_factor is None and plan.recipe.descends:
            search = self.short_trials(plan.recipe).search()
            plan.set_rate(best_rung(search.rungs).rate_factor, search)

    @cached_property
    def _numerics(self) -> Numerics:
        execution, base = self.experiment.execution, self.experiment.base
        numerics = choose_numerics(execution.precision, base, self.cache)
        if execution.compile:
            check_compiled(numerics, base, self.cache)
        return numerics

    def _lacks_something(self, record: Result) -> bool:
        """A learning curve, a log and lm-eval's scores are asked of a run, but are not in its id."""
        wanted = self.experiment.execution.model_dump(include={"curve_every", "log"}, exclude_none=True)
        return bool(self.abilities or any(record.settings.execution.get(key) != each for key, each in wanted.items()))

    def _train_and_ask(self, training: Training) -> tuple[LanguageModel, Result]:
        plan, cache = training.plan, self.cache
        evaluator = self.experiment.evaluator_for(plan.recipe)
        with peak_memory(plan.base.device) as peak:
            if self.abilities:
                self.abilities.score_base()
            loss_before, table = None, list[Reply]()
            if evaluator.has_base:
                loss_before, table = evaluator.ask_base(self.experiment.original[0], cache)
            if evaluator.count(PHASES):
                table += self._ask_between_phases(evaluator, training)
            lm = training.model_after(plan.phases)
            started, final = working_seconds(lm.device), AskedModel.trained(lm, plan.base, training.force)
            if plan.phases:
                table += evaluator.ask(final, PHASES, cache, plan.phases[-1].name)
            with plan.recipe.blaming():
                table += evaluator.ask(final, END, cache, context=plan.context)
            loss_after = evaluator.held_out_loss(final, cache)
        if not math.isfinite((loss_before or 0) + loss_after):
            raise UserError("The held-out loss is not finite, so there is no result.")
        seconds = dict.fromkeys(plan.streams, 0.0) | training.log.seconds
        seconds["scoring"] = working_seconds(lm.device) - started
        held = training.log.held_tokens
        cost = Cost(
            tokens=training.tokens | {"extra": training.log.extra_tokens} | ({"held": held} if held else {}),
            seconds={name: round(value, 1) for name, value in seconds.items()},
            peak_memory_bytes=peak(),
            excess_training_tokens=training.excess_tokens,
            budget=plan.recipe.budget,
        )
        retention = Retention(before=loss_before and round(loss_before, 4), after=round(loss_after, 4))
        result = make_record(self.experiment, evaluator, training, table, retention, cost)
        return lm, result.model_copy(update={"lm_eval": self.abilities.changes(lm) if self.abilities else {}})

    def _ask_between_phases(self, evaluator: Evaluator, training: Training) -> list[Reply]:
        """The replies of a saved model before any training, and those after each phase but the last."""
        ask, plan = evaluator.ask, training.plan
        rows = ask(AskedModel.pretrained(plan.base), PHASES, self.cache, SAVED) if self.experiment.setup.parent else []
        for done, phase in enumerate(plan.phases[:-1], start=1):
            model = AskedModel.trained(training.model_after(plan.phases[:done]), plan.base, training.force)
            rows += ask(model, PHASES, self.cache, phase.name)
        return rows


def _with_extras_of(earlier: Result | None, result: Result) -> Result:
    """Carries over an earlier record's curve and lm-eval scores, as long as the weights answer alike."""
    if earlier is None or _replies(earlier) != _replies(result):
        return result
    carried: dict[str, object] = {"lm_eval": earlier.lm_eval | result.lm_eval}
    if earlier.diagnostics.curve and not result.diagnostics.curve:
        carried |= {
            "diagnostics": result.diagnostics.model_copy(update={"curve": earlier.diagnostics.curve}),
            "settings": earlier.settings,
        }
    return result.model_copy(update=carried)


def _replies(result: Result) -> list[str | None]:
    return [row.reply for row in result.rows(FORMS) + result.rows(UNSEEN_FORMS)]
