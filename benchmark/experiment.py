"""The side of a run that no method or seed changes: the model's files, the facts, the filler and the test."""

from collections.abc import Callable
from dataclasses import asdict

import torch

from factbench.tasks.facts import RELATIONS, Fact
from factbench.tasks.forms import STATEMENT, TEST_FORMS
from factbench.tasks.unseen import UNSEEN_FORMS

from .corpus import Corpus
from .errors import UserError
from .filler import filler_sentences, held_out_text, load_filler
from .hashing import digest
from .language_model import LanguageModel, find_blocks, fixed_weights, load_encoder, load_model, load_skeleton
from .models import configuration_hash
from .protocols import BENCHMARK_VERSION, Execution, Protocol
from .record import Answers, FormAnswers, Inputs, ScoredFact, as_marks, scored_facts_hash
from .request import Request
from .scoring import HELD_OUT_WINDOW, Outcome, Scorer, held_out_loss

FORMS = TEST_FORMS + UNSEEN_FORMS


class Experiment:
    """Making one loads no weights, so every mistake that it finds is found early."""

    def __init__(self, request: Request, protocol: Protocol, execution: Execution, device: torch.device) -> None:
        self.request, self.protocol, self.execution, self.device = request, protocol, execution, device
        filler = load_filler(protocol, request.filler)
        self.folder = request.model.describe()
        self.skeleton = load_skeleton(self.folder)
        find_blocks(self.skeleton)
        self.fixed = fixed_weights(self.skeleton, protocol.train_embeddings)
        self._check_context()
        self.encoder = load_encoder(self.folder)
        self.task, self.world = request.task.build(protocol, self.encoder.tokenizer)
        self.corpus = Corpus(protocol, self.task, self.world, filler_sentences(filler, self.world), self.encoder)
        self.scorer = Scorer(self.encoder, self.world.candidates)
        self.scored_facts = [
            ScoredFact(subject=fact.subject, relation=fact.relation.name, answer=fact.answer)
            for fact in self.world.scored
        ]
        self._hashes = {
            "model_config_file": configuration_hash(self.folder),
            "tokenizer": digest([self.encoder.tokenizer.get_vocab(), self.encoder.start]),
            "facts": digest([list(self.world.rows()), dict(self.world.candidates), *self._own_wordings()]),
            "scored_facts": scored_facts_hash(self.scored_facts),
            "forms": digest([asdict(form) for form in FORMS]),
            "filler": digest(filler),
            "held_out": digest(held_out_text()),
        }
        self._has_weights = False
        self._stamp = request.model.stamp()

    def load(self) -> LanguageModel:
        """A clean copy of the base model."""
        if not self._has_weights:
            self.request.model.fetch_weights(self.folder)
            self._has_weights = True
        if self.request.model.folder and self.request.model.stamp() != self._stamp:
            raise UserError(f"The files in {self.folder} changed during the run. Run it on a copy that stays as it is.")
        lm = load_model(self.folder, self.encoder, self.device)
        for name, weight in lm.model.named_parameters():
            weight.requires_grad_(name not in self.fixed)
        return lm

    def inputs(self, method_source: str, weights: str) -> Inputs:
        return Inputs(benchmark_version=BENCHMARK_VERSION, method_source=method_source, weights=weights, **self._hashes)

    def held_out_loss(self, lm: LanguageModel) -> float:
        return held_out_loss(lm, held_out_text(), self.protocol.held_out_tokens)

    def test(self, lm: LanguageModel, context: Callable[[Fact], str], advance: Callable[[int], None]) -> Answers:
        outcomes = {}
        for done, form in enumerate(FORMS, start=1):
            outcomes[form] = self.scorer.ask(
                lm, self.scorer.questions(form, self.world.scored, context), margins=form == STATEMENT
            )
            advance(done)
        return Answers(
            forms={form.name: _form_answers(outcomes[form]) for form in TEST_FORMS},
            unseen_forms={form.name: _form_answers(outcomes[form]) for form in UNSEEN_FORMS},
            statement_nll=[round(outcome.nll, 4) for outcome in outcomes[STATEMENT]],
            statement_margin=[round(outcome.margin, 4) for outcome in outcomes[STATEMENT]],
        )

    def _own_wordings(self) -> list[object]:
        """What a task words in its own way. The shipped wordings belong to the benchmark's version."""
        return [
            [self.task.line(fact).text, asdict(fact.relation)]
            for fact in self.world.old + self.world.new
            if fact.relation not in RELATIONS or self.task.line(fact) != STATEMENT.line(fact)
        ]

    def _check_context(self) -> None:
        protocol = self.protocol
        needed = max(protocol.piece_tokens, min(protocol.held_out_tokens, HELD_OUT_WINDOW) + 1)
        if (context := getattr(self.skeleton.config, "max_position_embeddings", needed)) < needed:
            raise UserError(f"The protocol needs sequences of {needed} tokens, and this model takes {context}.")


def _form_answers(outcomes: list[Outcome]) -> FormAnswers:
    return FormAnswers(
        replies=[outcome.reply for outcome in outcomes],
        exact=as_marks(outcome.exact for outcome in outcomes),
        pool=as_marks(outcome.pool for outcome in outcomes),
    )
