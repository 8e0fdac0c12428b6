"""The headline figures: what each is made of, and which one ranks a task."""

from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

from factbench.tasks.common_knowledge import KEPT_SETS, REQUESTS
from factbench.tasks.forms import NEAR_FORMS, STATEMENT, TEST_FORMS
from factbench.tasks.recall import AFTER_PREAMBLE
from factbench.tasks.restraint import RESTRAINT_SETS
from factbench.tasks.rewordings import REWORDINGS
from factbench.tasks.unseen import UNSEEN_FORMS

from .presets import FITNESS_TASKS, RANKED_SEEDS
from .question_sets import FORMS
from .question_sets import UNSEEN_FORMS as SECOND_BANK

RECALL, RESTRAINT, KEPT, OVERALL = FITNESS = ("recall", "restraint", "kept", "overall")
STRICT_RESTRAINT = "strict_restraint"  # of version 2, whose `restraint` missed a leak after a lead-in
# `other_relation` in the test forms alone. Far wordings, which bring back little of anything, would hide its leaks.
OTHER_RELATION_NEAR = "other_relation_near"
DECLINED = "declined"  # the questions of `restraint` to which a chat model says that it does not know
RECALL_SETS = FORMS, SECOND_BANK, AFTER_PREAMBLE

FEWEST_KNOWN = 50  # a model that knows less of the bank has no `kept`
LEAST_RESTRAINT = 0.5  # with less, a method ignores the question
LEAST_LEARNED = 0.9  # with fewer statements right, a run has not learned its facts
MAX_SEEN_FORMS = 2  # on the track `statements`, besides the statement

HEADLINES = {
    "score": tuple(form.name for form in NEAR_FORMS),
    "unseen_score": tuple(form.name for form in UNSEEN_FORMS),
}


def recall_part(question_set: str) -> str:
    """The figure of a set's part in `recall`, which leaves out the statement."""
    return f"{RECALL}_{question_set}"


class Definition(BaseModel):
    """How a run's figures follow from its marks, and how it is ranked. Each record holds its own."""

    model_config = ConfigDict(frozen=True)

    forms: tuple[str, ...]  # the test forms
    headlines: dict[str, tuple[str, ...]]  # `score` and `unseen_score`, each with the forms that it is the mean of
    recall_sets: tuple[str, ...] = ()  # `recall` is the mean of their parts
    restraint_sets: tuple[str, ...]  # `restraint` is the mean of their figures
    kept_sets: tuple[str, ...]  # `kept` is the share right of all their questions
    means: dict[str, tuple[str, ...]] = {}  # further figures, each with the sets that it is the mean of
    ranked_by: Literal["score", "overall"]
    ranked_seeds: tuple[int, ...]  # a ranked entry has exactly these
    interval_unit: Literal["fact", "subject"]

    @property
    def fitness_figures(self) -> tuple[str, ...]:
        made_of = {RECALL: self.recall_sets, KEPT: self.kept_sets}
        return tuple(name for name in FITNESS if made_of.get(name, self.restraint_sets))

    @property
    def has_forms(self) -> bool:
        """Whether its facts were asked in the benchmark's forms, which a user's questions are not."""
        return bool(self.headlines)

    @property
    def recall_figure(self) -> str:
        """The one that is a part of `overall`."""
        return RECALL if self.recall_sets else "score"

    @property
    def ranks_by_overall(self) -> bool:
        return self.ranked_by == OVERALL

    def ignores_question(self, means: Mapping[str, float]) -> bool:
        """Takes the means of an entry's rows of `results_frame`."""
        # Version 2 asked only near the statement, where nearly every method that learns would fail this.
        if (self.ranks_by_overall and not self.recall_sets) or not self.restraint_sets:
            return False
        # A perfect share on one half must not cover for none on the other.
        worse_half = min(means.get(f"figures.{name}", 1.0) for name in (*self.restraint_sets, OTHER_RELATION_NEAR))
        return means[RESTRAINT] < LEAST_RESTRAINT or worse_half < LEAST_RESTRAINT / 2


def definition_for(
    protocol: str, task: str, chat: bool = False, are_questions: Sequence[bool] = (False,)
) -> Definition:
    """`are_questions` says of each scored fact whether it is a user's question. A figure that they lack is absent."""
    definition = Definition(
        forms=tuple(form.name for form in TEST_FORMS),
        headlines=HEADLINES,
        recall_sets=RECALL_SETS,
        restraint_sets=RESTRAINT_SETS,
        kept_sets=(*KEPT_SETS, REQUESTS) if chat else KEPT_SETS,
        ranked_by="overall" if task in FITNESS_TASKS else "score",
        ranked_seeds=RANKED_SEEDS.get(protocol, ()),
        interval_unit="subject",
    )
    if not are_questions:
        return definition.model_copy(update={"forms": (), "headlines": {}, "recall_sets": (), "restraint_sets": ()})
    if any(are_questions):  # many may name one firm, so each is a unit of its own
        own = {"forms": (STATEMENT.name,), "recall_sets": (REWORDINGS, AFTER_PREAMBLE), "interval_unit": "fact"}
        return definition.model_copy(update=own | {"headlines": {}})
    return definition


def forms_break_track(seen: set[str]) -> bool:
    """Whether having seen these forms makes a run's track `open`."""
    return len(seen.intersection(HEADLINES["score"])) > MAX_SEEN_FORMS or not seen.isdisjoint(HEADLINES["unseen_score"])
