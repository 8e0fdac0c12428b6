"""The headline figures: what each is made of, and which one ranks a task."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, ConfigDict

from factbench.tasks.common_knowledge import KEPT_SETS
from factbench.tasks.forms import STATEMENT, TEST_FORMS
from factbench.tasks.restraint import RESTRAINT_SETS
from factbench.tasks.unseen import UNSEEN_FORMS

from .presets import FITNESS_TASKS, RANKED_SEEDS

RESTRAINT, KEPT, OVERALL = FITNESS = ("restraint", "kept", "overall")

FEWEST_KNOWN = 50  # a model that knows less of the bank has no `kept`
LEAST_RESTRAINT = 0.5  # with less, a method ignores the question
LEAST_LEARNED = 0.9  # with fewer statements right, a run has not learned its facts
MAX_SEEN_FORMS = 2  # on the track `statements`, besides the statement

HEADLINES = {
    "score": tuple(form.name for form in TEST_FORMS if form != STATEMENT),
    "unseen_score": tuple(form.name for form in UNSEEN_FORMS),
}


def strict(figure: str) -> str:
    """What `restraint`, or a half of it, is called when a taught answer also counts after a lead-in."""
    return f"strict_{figure}"


STRICT_RESTRAINT = strict(RESTRAINT)
FITNESS_WITH_STRICT = (*FITNESS, STRICT_RESTRAINT)


class Definition(BaseModel):
    """How a run's figures follow from its marks, and how it is ranked. Each record holds its own."""

    model_config = ConfigDict(frozen=True)

    forms: tuple[str, ...]  # the test forms
    headlines: dict[str, tuple[str, ...]]  # `score` and `unseen_score`, each with the forms that it is the mean of
    restraint_sets: tuple[str, ...]  # `restraint` is the mean of their figures
    kept_sets: tuple[str, ...]  # `kept` is the share right of all their questions
    ranked_by: Literal["score", "overall"]
    ranked_seeds: tuple[int, ...]  # a ranked entry has exactly these
    interval_unit: Literal["fact", "subject"]

    @property
    def fitness_figures(self) -> tuple[str, ...]:
        return FITNESS if self.restraint_sets else ()

    @property
    def strict_figures(self) -> tuple[str, ...]:
        return tuple(map(strict, (RESTRAINT, *self.restraint_sets))) if self.restraint_sets else ()

    @property
    def ranks_by_overall(self) -> bool:
        return self.ranked_by == OVERALL

    def ignores_question(self, means: Mapping[str, float]) -> bool:
        """Takes the means of an entry's rows of `results_frame`. It is for boards that `restraint` does not rank."""
        if self.ranks_by_overall or not self.restraint_sets:
            return False
        # A perfect share on one half must not cover for none on the other.
        worse_half = min(means.get(f"figures.{name}", 1.0) for name in self.restraint_sets)
        return means[RESTRAINT] < LEAST_RESTRAINT or worse_half < LEAST_RESTRAINT / 2


def definition_for(protocol: str, task: str) -> Definition:
    return Definition(
        forms=tuple(form.name for form in TEST_FORMS),
        headlines=HEADLINES,
        restraint_sets=RESTRAINT_SETS,
        kept_sets=KEPT_SETS,
        ranked_by="overall" if task in FITNESS_TASKS else "score",
        ranked_seeds=RANKED_SEEDS.get(protocol, ()),
        interval_unit="subject",
    )


def forms_break_track(seen: set[str]) -> bool:
    """Whether having seen these forms makes a run's track `open`."""
    return len(seen.intersection(HEADLINES["score"])) > MAX_SEEN_FORMS or not seen.isdisjoint(HEADLINES["unseen_score"])
