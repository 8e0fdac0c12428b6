"""The side of a run that no method or seed changes: the base model, the corpus and the questions."""

from functools import cached_property
from typing import Any

import torch

from factbench.data.corpus import Corpus
from factbench.data.filler import filler_sentences, held_out_text, load_filler, split_sentences
from factbench.hardware.devices import unusable_gpu
from factbench.model.pretrained import Pretrained, load_encoder
from factbench.plugins.question_sets import as_asked, gather_questions, list_questions
from factbench.plugins.recipe import Recipe
from factbench.plugins.settings import AUTO, RATE_FACTOR
from factbench.plugins.task_registry import TaskSource, facts_hash
from factbench.records.fields import Inputs, Lineage, Settings, scored_facts, scored_facts_hash
from factbench.records.result import run_id, training_id
from factbench.scoring.curve import Curve
from factbench.scoring.evaluator import Evaluator
from factbench.scoring.held_out import HELD_OUT_WINDOW
from factbench.spec.calibration import calibration_task, trial_protocol
from factbench.spec.presets import FITNESS_TASKS, RANKED_SEEDS
from factbench.spec.protocol import Execution, Protocol
from factbench.spec.question_sets import BUILT_IN_SETS
from factbench.spec.version import VERSION
from factbench.support.errors import UserError
from factbench.support.hashing import digest
from factbench.tasks.calibration import calibration_sets
from factbench.tokens.chat import is_chat_model
from factbench.training.plan import Plan

from .original import find_original
from .setup import Setup


class Experiment:
    """Making one loads no weights, so every mistake that it finds is found early."""

    def __init__(
        self,
        setup: Setup,
        protocol: Protocol,
        execution: Execution,
        device: torch.device,
        trials_of: "Experiment | None" = None,
    ) -> None:
        """With `trials_of`, it is that experiment's `calibration`."""
        self.setup, self.protocol, self.execution = setup, protocol, execution
        self._filler: str = trials_of._filler if trials_of else load_filler(protocol, setup.filler)
        base = trials_of._searched_model if trials_of else Pretrained(setup.model, protocol.train_embeddings, device)
        self.base: Pretrained = base
        needed = max(protocol.piece_tokens, min(protocol.held_out_tokens, HELD_OUT_WINDOW) + 1)
        if base.context < needed:
            raise UserError(f"The protocol needs sequences of {needed} tokens, and this model takes {base.context}.")
        if setup.base and load_encoder(setup.base.describe()).digest != base.encoder.digest:
            raise UserError(
                f"{setup.model.name} has another tokenizer than {setup.base.name}, so that is not its base."
            )
        self.task, self.world = setup.task.build(protocol, base.encoder.tokenizer, self._is_chat())
        sentences = filler_sentences(self._filler, self.world, base.encoder if protocol.like_authors else None)
        self.corpus = Corpus(protocol, self.task, self.world, sentences, base.encoder)
        stride = protocol.withheld_stride
        if trials_of:
            listed = list_questions(calibration_sets(self.task), self.world, stride)
            sets = [as_asked(each, self.task, self.world) for each in listed if each.forms]
        else:
            sets = gather_questions(setup.task, self.task, self.world, setup.forms, setup.questions, stride)
        unasked = [each.name for each in sets if each.chat and not (setup.chat or self.world.is_chat)]
        self.notes = [f"{name} is asked only with --chat." for name in unasked if name not in BUILT_IN_SETS]
        if self.world.is_chat and setup.chat is None:
            self.notes.append(
                "This is a chat model, so it is taught and asked through its template. --no-chat turns that off."
            )
        if device.type == "cpu" and (note := unusable_gpu()):
            self.notes.append(note)
        if setup.filler and (dropped := len(split_sentences(self._filler, protocol.like_authors)) - len(sentences)):
            self.notes.append(
                f"Sentences of the filler that name a fact's subject or answer are left out: {dropped:,}."
            )
        asked = [each for each in sets if each.name not in unasked]
        self.evaluator = Evaluator(
            asked, self.world, base, protocol.held_out_tokens, setup.task.name not in FITNESS_TASKS
        )
        self.curve = Curve(self.evaluator)

    def _is_chat(self) -> bool:
        """The paper's tasks and its blocks of running text stay plain text, whatever the model."""
        setup = self.setup
        if setup.task.name not in FITNESS_TASKS or self.protocol.layout != "lines" or setup.chat is False:
            return False
        was_chat = setup.saved and setup.saved.is_chat
        return bool(setup.chat or was_chat or is_chat_model(self.base.encoder, self.base.stops))

    @cached_property
    def original(self) -> tuple[Pretrained, Lineage | None]:
        """The model that is asked as the base model. It loads weights to be sure of it."""
        if self.setup.base:
            if (given := Pretrained(self.setup.base, False, self.base.device)).hashes["weights"] == self.base.hashes[
                "weights"
            ]:
                raise UserError("--model has the weights of --base. Give the model that it was trained from.")
            return given, None
        return find_original(self.setup.parent, self.base) if self.setup.parent else (self.base, None)

    @cached_property
    def calibration(self) -> "Experiment":
        """The short experiment on which the rate is searched for."""
        setup = self.setup
        task = calibration_task(setup.task.name)
        protocol = trial_protocol(setup.protocol, self.protocol, task, task == setup.task.name)
        plain = Setup(
            self._searched_model.source, TaskSource(task), setup.protocol, setup.filler, chat=self.world.is_chat
        )
        execution = self.execution.model_copy(update={"curve_every": None, "log": None})
        return Experiment(plain, protocol, execution, self.base.device, self)

    @property
    def _searched_model(self) -> Pretrained:
        """A saved model takes the rate of the one that it came from, or each batch would search again."""
        return self.original[0] if self.setup.parent and not self.protocol.train_embeddings else self.base

    def plan(self, recipe: Recipe, seed: int) -> Plan:
        """A plan whose rate is set, unless that has to be searched for."""
        if self.setup.base and not recipe.reference:
            raise UserError(f"--base scores a model as it is, and {recipe.name} trains. Give --method untrained.")
        plan = Plan(self.base, self.corpus, recipe, seed, self.evaluator.withheld_prompts, lambda: self.original[0])
        if isinstance(factor := self.rate_factor(recipe), float):
            plan.set_rate(factor)
        return plan

    def evaluator_for(self, recipe: Recipe) -> Evaluator:
        """A model that is asked as it stands cannot be its own base: nothing could then seem lost or given away."""
        is_unchanged = recipe.reference and not recipe.adds_context
        has_origin = self.setup.base or self.setup.parent
        return self.evaluator.without_base() if is_unchanged and not has_origin else self.evaluator

    def rate_factor(self, recipe: Recipe) -> float | str | None:
        return (recipe.rate_factor or self._default_rate_factor(recipe)) if recipe.descends else None

    def _default_rate_factor(self, recipe: Recipe) -> float | str:
        setup = self.setup
        is_chosen = self.protocol.stage_two_rate != setup.standard_protocol.stage_two_rate
        is_searched = setup.task.name in FITNESS_TASKS and setup.protocol in RANKED_SEEDS and not is_chosen
        return AUTO if is_searched else recipe.usual_rate_factor

    def run_id(self, plan: Plan) -> str:
        names = plan.recipe.name, self.setup.model.name, self.setup.task.name, self.setup.protocol
        return run_id(names, plan.seed, self.settings(plan), self.inputs(plan.recipe))

    def training_id(self, plan: Plan) -> str:
        return training_id(plan.recipe.name, plan.seed, self.settings(plan), self.inputs(plan.recipe))

    def inputs(self, recipe: Recipe) -> Inputs:
        return Inputs(benchmark_version=VERSION, method_source=recipe.source_hash, **self._hashes)

    def settings(self, plan: Plan) -> Settings:
        setup, protocol, recipe = self.setup, self.protocol.model_dump(mode="json"), plan.recipe
        given = {RATE_FACTOR: self.rate_factor(recipe), "precision": self.execution.precision if plan.phases else None}
        defaults = {RATE_FACTOR: self._default_rate_factor(recipe), "precision": AUTO}
        return Settings(
            method=recipe.fields,
            protocol=protocol,
            execution=self.execution.model_dump(),
            changed_method=recipe.changed_fields(),
            changed_protocol=setup.standard_protocol.changed_in(protocol),
            rate_factor=plan.rate_factor,
            changed_run={name: value for name, value in given.items() if value not in (None, defaults[name])},
            filler_file=setup.filler.name if setup.filler else None,
            facts_file=(setup.task.own.name or None) if setup.task.own else None,
            forms_file=setup.forms.name if setup.forms else None,
            extra_forms={form.name: form.template for form in setup.forms.forms} if setup.forms else {},
            chat=self.evaluator.template is not None,
            no_chat=setup.chat is False,
            documents=setup.task.documents,
            task_source=setup.task.source_hash,
            questions_file=setup.questions.file.name if setup.questions else None,
        )

    @cached_property
    def _hashes(self) -> dict[str, Any]:
        original, lineage = self.original
        return {
            "original_weights": original.hashes["weights"] if lineage or self.setup.base else None,
            **self.base.hashes,
            **self.evaluator.hashes(),
            "facts": facts_hash(self.task, self.world),
            "scored_facts": scored_facts_hash(scored_facts(self.world.scored)),
            "filler": digest(self._filler),
            "held_out": digest(held_out_text()),
        }
