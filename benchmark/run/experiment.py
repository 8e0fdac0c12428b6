"""The side of a run that no method or seed changes: the base model, the corpus and the questions."""

from functools import cached_property
from typing import Any

import torch

from factbench.data.corpus import Corpus
from factbench.data.filler import filler_sentences, held_out_text, load_filler, split_sentences
from factbench.hardware.devices import unusable_gpu
from factbench.model.pretrained import Pretrained
from factbench.plugins.question_sets import gather_questions
from factbench.plugins.recipe import Recipe
from factbench.plugins.task_registry import facts_hash
from factbench.records.fields import Inputs, Lineage, Settings, scored_facts, scored_facts_hash
from factbench.records.result import run_id, training_id
from factbench.scoring.evaluator import Evaluator
from factbench.scoring.held_out import HELD_OUT_WINDOW
from factbench.spec.protocol import Execution, Protocol
from factbench.spec.question_sets import BUILT_IN_SETS
from factbench.spec.version import VERSION
from factbench.support.errors import UserError
from factbench.support.hashing import digest
from factbench.training.plan import Plan

from .original import find_original
from .setup import Setup


class Experiment:
    """Making one loads no weights, so every mistake that it finds is found early."""

    def __init__(self, setup: Setup, protocol: Protocol, execution: Execution, device: torch.device) -> None:
        self.setup, self.protocol, self.execution = setup, protocol, execution
        self._filler = load_filler(protocol, setup.filler)
        self.base = base = Pretrained(setup.model, protocol.train_embeddings, device)
        needed = max(protocol.piece_tokens, min(protocol.held_out_tokens, HELD_OUT_WINDOW) + 1)
        if base.context < needed:
            raise UserError(f"The protocol needs sequences of {needed} tokens, and this model takes {base.context}.")
        self.task, self.world = setup.task.build(protocol, base.encoder.tokenizer)
        sentences = filler_sentences(self._filler, self.world, base.encoder if protocol.like_authors else None)
        self.corpus = Corpus(protocol, self.task, self.world, sentences, base.encoder)
        sets = gather_questions(
            setup.task, self.task, self.world, setup.forms, setup.questions, protocol.withheld_stride
        )
        unasked = [each.name for each in sets if each.chat and not setup.chat]
        self.notes = [f"{name} is asked only with --chat." for name in unasked if name not in BUILT_IN_SETS]
        if device.type == "cpu" and (note := unusable_gpu()):
            self.notes.append(note)
        if setup.filler and (dropped := len(split_sentences(self._filler, protocol.like_authors)) - len(sentences)):
            self.notes.append(
                f"Sentences of the filler that name a fact's subject or answer are left out: {dropped:,}."
            )
        asked = [each for each in sets if each.name not in unasked]
        self.evaluator = Evaluator(asked, self.world, base, protocol.held_out_tokens)

    @cached_property
    def original(self) -> tuple[Pretrained, Lineage | None]:
        """The model that is asked as the base model. It loads weights to be sure of it."""
        return find_original(self.setup.parent, self.base) if self.setup.parent else (self.base, None)

    def plan(self, recipe: Recipe, seed: int) -> Plan:
        return Plan(self.base, self.corpus, recipe, seed, self.evaluator.withheld_prompts)

    def run_id(self, plan: Plan) -> str:
        names = plan.recipe.name, self.setup.model.name, self.setup.task.name, self.setup.protocol
        return run_id(names, plan.seed, self.settings(plan.recipe), self.inputs(plan.recipe))

    def training_id(self, plan: Plan) -> str:
        return training_id(plan.recipe.name, plan.seed, self.settings(plan.recipe), self.inputs(plan.recipe))

    def inputs(self, recipe: Recipe) -> Inputs:
        return Inputs(benchmark_version=VERSION, method_source=recipe.source_hash, **self._hashes)

    def settings(self, recipe: Recipe) -> Settings:
        setup, protocol = self.setup, self.protocol.model_dump()
        return Settings(
            method=recipe.fields,
            protocol=protocol,
            execution=self.execution.model_dump(),
            changed_method=recipe.changed_fields(),
            changed_protocol=setup.standard_protocol.changed_in(protocol),
            filler_file=setup.filler.name if setup.filler else None,
            facts_file=setup.task.own.name if setup.task.own else None,
            forms_file=setup.forms.name if setup.forms else None,
            extra_forms={form.name: form.template for form in setup.forms.forms} if setup.forms else {},
            chat=setup.chat,
            documents=setup.task.documents.name if setup.task.documents else None,
            questions_file=setup.questions.file.name if setup.questions else None,
        )

    @cached_property
    def _hashes(self) -> dict[str, Any]:
        original, lineage = self.original
        return {
            "original_weights": original.hashes["weights"] if lineage else None,
            **self.base.hashes,
            **self.evaluator.hashes(),
            "facts": facts_hash(self.task, self.world),
            "scored_facts": scored_facts_hash(scored_facts(self.world.scored)),
            "filler": digest(self._filler),
            "held_out": digest(held_out_text()),
        }
