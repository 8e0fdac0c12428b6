"""The points of a learning curve: a sample of the questions, asked during training and marked after it."""

import random
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

from factbench.model.language_model import LanguageModel
from factbench.records.fields import CurvePoint, scored_facts
from factbench.records.figures import fitness
from factbench.records.marking import mark
from factbench.records.replies import Reply, counted_by_figure
from factbench.spec.figures import FEWEST_KNOWN, RECALL_SETS, Definition
from factbench.spec.question_sets import FORMS
from factbench.tasks.common_knowledge import KEPT_SETS, REQUESTS
from factbench.tasks.questions import END, Question
from factbench.tasks.restraint import RESTRAINT_SETS
from factbench.tasks.rewordings import REWORDINGS

from .asker import Query
from .evaluator import Evaluator

SAMPLE = 96  # questions of each set
_FORMS = ("statement", "list")  # which are asked in full


class Curve:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator

    def ask(self, lm: LanguageModel) -> dict[str, Any]:
        """A point as plain data, which a checkpoint can hold."""
        evaluator = self._evaluator
        asker = evaluator.asker_of(evaluator.sets[KEPT_SETS[0]])
        forms = evaluator.sets[FORMS].forms if evaluator.world.has_plain_forms else {}
        generations = asker.ask(lm, self._queries, pool=False)
        return {
            "exact": {name: fmean(evaluator.exact(lm, asker.encode(forms[name]))) for name in _FORMS if name in forms},
            "replies": [each.reply for each in generations],
        }

    def marked(self, point: Mapping[str, Any], table: Sequence[Reply], definition: Definition) -> CurvePoint:
        """`table` is the run's own, whose rows say which questions count."""
        asked = ((name, each.prompt) for name, questions in self._sample.items() for each in questions)
        said = dict(zip(asked, point["replies"], strict=True))
        counted = [row for row in table if row.counts and row.moment == END]
        rows = [row._replace(reply=said[row.set, row.prompt]) for row in counted if (row.set, row.prompt) in said]
        sets = {name: each.info for name, each in self._evaluator.sets.items()}
        by_figure = counted_by_figure(mark(rows, sets, scored_facts(self._evaluator.world.scored)))
        has_kept = sum(row.set in KEPT_SETS for row in counted) >= FEWEST_KNOWN
        figures = fitness(by_figure, definition, fewest_known=1 if has_kept else FEWEST_KNOWN)
        return CurvePoint(update=point["update"], exact=point["exact"], **figures)

    @cached_property
    def _queries(self) -> list[Query]:
        evaluator = self._evaluator
        return [each for name, own in self._sample.items() for each in evaluator.queries(evaluator.sets[name], own)]

    @cached_property
    def _sample(self) -> dict[str, list[Question]]:
        """It does not depend on the base model, so that every process of a run asks the same."""
        return {
            name: random.Random(0).sample(each.questions, min(SAMPLE, len(each.questions)))
            for name, each in self._evaluator.sets.items()
            if name in (*RECALL_SETS, REWORDINGS, *RESTRAINT_SETS, *KEPT_SETS, REQUESTS)
        }
