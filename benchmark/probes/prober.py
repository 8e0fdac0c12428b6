"""A trained model and its facts, ready for interventions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean

import torch

from factbench.forward.activations import last_states
from factbench.model.language_model import LanguageModel
from factbench.scoring.evaluator import Evaluator
from factbench.tasks.facts import Fact
from factbench.tasks.forms import STATEMENT, TEST_FORMS, Form
from factbench.tokens.batch import StateEdit
from factbench.tokens.tree import TokenRow

MAX_FITTING_FACTS = 128

Facts = tuple[Fact, ...]


class Prober:
    """Layer n is the output of block n - 1, as in `hidden_states`."""

    def __init__(self, evaluator: Evaluator, lm: LanguageModel, layers: Sequence[int], tick: Callable[[], None]):
        self.evaluator, self.asker, self.world, self.forms = evaluator, evaluator.asker, evaluator.world, TEST_FORMS
        self.lm, self.layers, self.tick = lm, list(layers), tick
        self.states = cache(self._states)
        self.known = self._answered(self.world.scored)
        # Taught but not scored: directions, layers and scales come from these alone.
        self.unscored = (self.world.spare + self.world.unscored)[:MAX_FITTING_FACTS]

    @property
    def early_layers(self) -> list[int]:
        """The layers in the first half. Later ones hold the answer itself, and a patch would only copy it."""
        return [layer for layer in self.layers if layer <= len(self.lm.blocks) / 2]

    def marks(
        self, form: Form, facts: Sequence[Fact], edits: Sequence[StateEdit] = (), at_subject: bool = False
    ) -> list[bool]:
        questions = self.asker.in_form(form, facts)
        if edits:
            places = [len(row.tokens) - 1 for row in self._rows(form, facts, at_subject)]
            questions = [
                replace(question, prompt=question.prompt.edited(edit, place))
                for question, edit, place in zip(questions, edits, places, strict=True)
            ]
        self.tick()
        return self.evaluator.exact(self.lm, questions)

    def patched(
        self, form: Form, facts: Sequence[Fact], layer: int, states: torch.Tensor, at_subject: bool = False
    ) -> list[bool]:
        return self.marks(form, facts, [StateEdit(layer - 1, state, replace=True) for state in states], at_subject)

    def shifted(self, form: Form, facts: Sequence[Fact], layer: int, vector: torch.Tensor) -> float:
        return fmean(self.marks(form, facts, [StateEdit(layer - 1, vector)] * len(facts)))

    def partners(self, facts: Sequence[Fact]) -> list[int]:
        """For each fact, the index of one with another answer: if possible, of its relation and another first token."""
        firsts = [each.answer[0] for each in self.asker.in_form(STATEMENT, facts)]

        def partner(index: int) -> int:
            others = ((index - step) % len(facts) for step in range(1, len(facts)))
            fact = facts[index]
            return min(
                others,
                key=lambda at: (
                    facts[at].answer == fact.answer,
                    facts[at].relation != fact.relation,
                    firsts[at] == firsts[index],
                ),
                default=index,
            )

        return [partner(index) for index in range(len(facts))]

    def likelihood(self, form: Form, facts: Sequence[Fact], layer: int, vector: torch.Tensor) -> float:
        """Minus the answers' mean NLL under a shift, which tells apart edits that `exact` would tie."""
        edit, asker = StateEdit(layer - 1, vector), self.asker
        questions = [replace(each, prompt=each.prompt.edited(edit)) for each in asker.in_form(form, facts)]
        self.tick()
        return -fmean(each.nll or 0.0 for each in asker.ask(self.lm, questions, margins=False))

    def _states(self, form: Form, facts: Facts, at_subject: bool = False) -> dict[int, torch.Tensor]:
        """Each layer's states at the prompt's last token, or at the subject's: [facts, width]."""
        states = last_states(self.lm, self._rows(form, facts, at_subject), [layer - 1 for layer in self.layers])
        return dict(zip(self.layers, states.cpu(), strict=True))

    def _rows(self, form: Form, facts: Sequence[Fact], at_subject: bool) -> list[TokenRow]:
        lines = self.lm.encoder.encode_lines([form.line(fact) for fact in facts])
        ends = (each.lines[0].subject.stop if at_subject else each.lines[0].answer.start for each in lines)
        return [TokenRow(line.tokens[:end]) for line, end in zip(lines, ends, strict=True)]

    def _answered(self, facts: Facts) -> Facts:
        return tuple(fact for fact, right in zip(facts, self.marks(STATEMENT, facts), strict=True) if right)
