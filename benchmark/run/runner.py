"""From a plan to a stored record."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from factbench.model.devices import working_seconds
from factbench.model.language_model import LanguageModel
from factbench.model.resources import environment, estimate_seconds, peak_memory, release_memory
from factbench.records.answers import scored_facts
from factbench.records.derived import derive_diagnostics, derive_scores
from factbench.records.lineage import origin
from factbench.records.result import Cost, CurvePoint, Result, Retention, run_id
from factbench.records.store import Store
from factbench.scoring.scorer import Outcome
from factbench.scoring.transcripts import Said, bank_answers, with_answers
from factbench.support.cache import Cache
from factbench.support.errors import UserError
from factbench.support.hashing import digest
from factbench.support.progress import duration
from factbench.tasks.questions import BASE, END, PHASES, SAVED
from factbench.training.phases import Training
from factbench.training.plan import Plan
from factbench.training.precision import choose_arithmetic
from factbench.training.team import ALONE, Team

from .adapter_saving import catching_adapter, save_adapter
from .capacity import check_memory
from .experiment import Experiment
from .original import identity, remember_place
from .processes import launched_processes
from .saving import holds_run, save_model

if TYPE_CHECKING:
    from factbench.scoring.abilities import Abilities


@dataclass
class Runner:
    experiment: Experiment
    store: Store
    cache: Cache
    abilities: "Abilities | None" = None
    team: Team = ALONE

    def announce(self, plans: list[Plan]) -> None:
        """Says what will run and how long it may take, and refuses what would not fit in memory."""
        experiment, note = self.experiment, self.cache.reporter.note
        protocol, request, base, exam = experiment.protocol, experiment.request, experiment.base, experiment.exam
        memory = check_memory(plans, experiment.execution, self.team.size, self.team.on_this_machine)
        work = {
            (plan if phase.teaches_new else plan.shared_work, phase): len(plan.streams[phase.name].updates)
            for plan in plans
            for phase in plan.phases
        }
        updates = sum(work.values())
        questions = sum(exam.count(END) + len(plan.phases) * exam.count(PHASES) for plan in plans)
        read = exam.tokens_to_read(questions + exam.count(BASE), len(plans))
        seconds = estimate_seconds(base.skeleton, protocol, base.device, updates, read)
        methods = ", ".join(dict.fromkeys(plan.recipe.name for plan in plans))
        # A run's id needs the weights, which are not read before the memory check, so records are found only later.
        note(
            f"{len(plans)} to run: {methods} on {request.model.name} ({request.task.name}, {request.protocol}, "
            f"{base.device}).\n{updates:,} updates and {questions:,} questions: about {duration(seconds)}, "
            f"less for what is cached or recorded, in about {memory / 1e9:.1f} GB of memory."
        )
        if self.team.size > 1:
            note(f"It trains on {self.team.size} processes. That memory is for each, and that time for one device.")
        elif (started := launched_processes()) > 1:
            note(
                f"Warning: each of the launcher's processes works alone. To share one run, give --processes {started}."
            )
        for text in experiment.notes:
            note(text)
        if (scaled := protocol.for_width(base.width)).stage_two_rate != protocol.stage_two_rate:
            note(f"At this model's width the rates are {scaled.stage_one_rate:.2g} and {scaled.stage_two_rate:.2g}.")
        if not protocol.stage_one_updates:
            for name in dict.fromkeys(name for plan in plans for name in plan.recipe.claimants("stage_one_lines")):
                note(f"With stage_one_updates=0, the stage one of {name} is never trained.")
        if not request.model.has_weights(base.folder):
            note(f"First it downloads {request.model.hub_id}.")
            request.model.fetch_weights(base.folder)
        if request.model.repeats_main(base.folder):
            note(f"Warning: {request.model.name} has the weights of the main branch, so its results are that model's.")
        if request.parent and experiment.original[0] is base:
            note(
                f"Warning: {origin(request.parent)[0].original}, which this model came from, is neither on the hub nor "
                "beside it, so kept and the loss leave out what earlier runs cost it. Put or link that folder there."
            )

    def run(self, plan: Plan, force: bool = False, save_to: Path | None = None) -> Result:
        this_run, note = self._id(plan), self.cache.reporter.note
        if save_to and holds_run(save_to, this_run) and not force:
            save_to = None
        with self.cache.lock(this_run):
            earlier = self.store.get(this_run)
            finished = None if force or not earlier or self._lacks_something(earlier) else earlier
            if finished and not save_to:
                note(f"{plan.recipe.name}, seed {plan.seed}: answered from its record; --force runs it again.")
                return finished
            note(f"{plan.recipe.name}, seed {plan.seed}")
            training = self.training(plan, force)
            lm, result = self._train_and_ask(training)
            if not finished:
                result = _with_extras_of(earlier, result)
                note(f"Wrote {self.store.put(result, plan.recipe.source)}")
            elif _replies(result) != _replies(finished):
                note(
                    f"These weights answer otherwise than the record says (score {result.score:.3f}, not "
                    f"{finished.score:.3f}). The record is kept, and the saved folder holds the new answers."
                )
            if save_to:
                save_model(lm, result, save_to, self.cache)
                remember_place(plan.base, self.cache)
                note(f"Saved the model to {save_to}")
            training.drop_held_phases()
        return finished or result

    def run_for_adapter(self, plan: Plan, folder: Path, force: bool = False, save_to: Path | None = None) -> Result:
        if holds_run(folder, self._id(plan)) and not force:
            return self.run(plan, save_to=save_to)
        # The cache has only merged weights, so it trains again, and the record becomes that of this adapter.
        with catching_adapter(plan) as caught:
            result = self.run(plan, force=True, save_to=save_to)
            release_memory()
            save_adapter(caught, self.experiment, result, folder, self.cache)
        self.cache.reporter.note(f"Saved the adapter to {folder}")
        return result

    def training(self, plan: Plan, force: bool = False) -> Training:
        experiment, training_id = self.experiment, self._id(plan, of_training=True)
        arithmetic = self._arithmetic if plan.phases else "fp32"
        return Training(
            plan,
            experiment.execution,
            arithmetic,
            training_id,
            self.cache,
            experiment.exam.curve_point,
            force,
            team=self.team,
        )

    @cached_property
    def _arithmetic(self) -> Literal["fp32", "bf16"]:
        return choose_arithmetic(self.experiment.precision, self.experiment.base, self.cache.reporter.note)

    def _id(self, plan: Plan, of_training: bool = False) -> str:
        experiment, inputs = self.experiment, self.experiment.inputs(plan.recipe)
        settings = experiment.settings(plan.recipe)
        return run_id(
            experiment.names(plan.recipe), plan.seed, settings, inputs.of_training() if of_training else inputs
        )

    def _lacks_something(self, record: Result) -> bool:
        """A learning curve and lm-eval's scores are in a record but not in its id."""
        curve_every = self.experiment.execution.curve_every
        return bool(self.abilities or (curve_every and record.settings.execution.get("curve_every") != curve_every))

    def _ask_base(self) -> tuple[float, Said]:
        """The base model's held-out loss and replies, worked out once and remembered. The exam learns what it knew."""
        (base, _), exam = self.experiment.original, self.experiment.exam
        key = f"base-{digest([exam.version.number, exam.base_hash(), base.hashes, base.device.type])}"
        if (found := self.cache.recall(key)) is None:
            lm = base.load()
            self.cache.remember(key, found := (exam.held_out_loss(lm), exam.ask(lm, BASE), exam.screen(lm)))
        loss, said, known = found
        exam.leave_out_unknown(known)
        return loss, {
            name: {form: [Outcome(*each) for each in said[name][form]] for form in said[name]} for name in said
        }

    def _train_and_ask(self, training: Training) -> tuple[LanguageModel, Result]:
        exam, plan = self.experiment.exam, training.plan
        moments: dict[str, Said] = {}
        with peak_memory(plan.base.device) as peak:
            loss_before, moments[BASE] = self._ask_base()
            if self.abilities:
                self.abilities.score_base()
            if exam.count(PHASES):
                if self.experiment.request.parent:
                    moments[SAVED] = exam.ask(plan.base.load(), PHASES)
                for done, phase in enumerate(plan.phases[:-1], start=1):
                    moments[phase.name] = exam.ask(training.model_after(plan.phases[:done]), PHASES)
            lm = training.model_after(plan.phases)
            started = working_seconds(lm.device)
            if plan.phases:
                moments[plan.phases[-1].name] = exam.ask(lm, PHASES)
            with self.cache.reporter.bar("scoring", exam.count(END)) as advance, plan.recipe.blaming():
                moments[END] = exam.ask(lm, END, plan.context, advance)
            loss_after = exam.held_out_loss(lm)
        if not math.isfinite(loss_before + loss_after):
            raise UserError("The held-out loss is not finite, so there is no result.")
        ledger = training.ledger
        seconds = dict.fromkeys(plan.streams, 0.0) | ledger.seconds
        seconds["scoring"] = working_seconds(lm.device) - started
        cost = Cost(
            tokens={name: stream.tokens for name, stream in plan.streams.items()} | {"extra": ledger.extra_tokens},
            seconds={name: round(value, 1) for name, value in seconds.items()},
            peak_memory_bytes=peak(),
            excess_training_tokens=training.excess_tokens,
        )
        result = self._record(
            training, moments, Retention(before=round(loss_before, 4), after=round(loss_after, 4)), cost
        )
        return lm, result.model_copy(update={"lm_eval": self.abilities.changes(lm) if self.abilities else {}})

    def _record(self, training: Training, moments: dict[str, Said], retention: Retention, cost: Cost) -> Result:
        experiment, exam, plan, base = self.experiment, self.experiment.exam, training.plan, self.experiment.base
        facts, answers = scored_facts(exam.world.scored), bank_answers(exam.sheets, exam.world.scored, moments)
        sets = {name: with_answers(name, transcript, moments) for name, transcript in exam.transcripts.items()}
        method, model, task, protocol = experiment.names(plan.recipe)
        settings = experiment.settings(plan.recipe)
        settings.execution["micro_batch"] = training.ledger.micro_batch
        if training.ledger.processes > 1:
            settings.execution["processes"] = training.ledger.processes
        return Result(
            id=self._id(plan),
            method=method,
            model=model,
            task=task,
            protocol=protocol,
            seed=plan.seed,
            track=plan.audit.track,
            track_reason=plan.audit.reason,
            reference=plan.recipe.reference is not None,
            seen_forms=plan.audit.seen_forms,
            retention=retention,
            settings=settings,
            inputs=experiment.inputs(plan.recipe),
            checkpoint=identity(base),
            lineage=experiment.original[1],
            cost=cost,
            environment=environment(base.device, training.arithmetic),
            facts=facts,
            answers=answers,
            question_sets=sets,
            diagnostics=derive_diagnostics(plan.version, sets, [CurvePoint(**each) for each in training.ledger.curve]),
            **derive_scores(plan.version, facts, answers, sets),
        )


def _with_extras_of(earlier: Result | None, result: Result) -> Result:
    """Asking for one of the curve and lm-eval must not lose the other, as long as the weights answer alike."""
    if earlier is None or _replies(earlier) != _replies(result):
        return result
    kept: dict[str, object] = {"lm_eval": earlier.lm_eval | result.lm_eval}
    if earlier.diagnostics.curve and not result.diagnostics.curve:
        kept |= {
            "diagnostics": result.diagnostics.model_copy(update={"curve": earlier.diagnostics.curve}),
            "settings": earlier.settings,
        }
    return result.model_copy(update=kept)


def _replies(result: Result) -> list[list[str]]:
    return [form.replies for form in result.answers.all_forms.values()]
