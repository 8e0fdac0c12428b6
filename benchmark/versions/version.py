"""All that a benchmark version fixes. A record is read through the version that made it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from factbench.support.errors import unknown
from factbench.tasks.forms import Form
from factbench.tasks.questions import QuestionSet, in_forms
from factbench.tasks.task import Task

from .protocol import Protocol

# The question sets that a record keeps in `answers`. The third holds a user's paraphrases and forms.
FORMS, UNSEEN_FORMS, EXTRA_FORMS, CHAT = BANKS = ("forms", "unseen_forms", "extra_forms", "chat")

RESTRAINT, KEPT, OVERALL = FITNESS = ("restraint", "kept", "overall")


def strict(figure: str) -> str:
    """What `restraint`, or a half of it, is called when a taught answer also counts after a lead-in."""
    return f"strict_{figure}"


STRICT_RESTRAINT = strict(RESTRAINT)
FITNESS_WITH_STRICT = (*FITNESS, STRICT_RESTRAINT)


class Tolerances(NamedTuple):
    """The most that one run may move when it is trained again. Training magnifies rounding."""

    score: float
    form: float
    loss: float


@dataclass(frozen=True, eq=False)
class Version:
    number: int
    forms: tuple[Form, ...]
    unseen_forms: tuple[Form, ...]
    chat_forms: tuple[Form, ...]
    more_sets: Callable[[Task], list[QuestionSet]]
    set_names: frozenset[str]  # of all its sets, whatever the task
    unlisted: frozenset[str]  # those that reports, boards and exports leave out, and `show` gives only by name
    headlines: Mapping[str, tuple[str, ...]]  # each headline figure, and the forms that it is the mean of
    protocols: Mapping[str, Protocol]
    summaries: Mapping[str, str]  # of the protocols
    ranked_seeds: Mapping[str, tuple[int, ...]]  # a ranked entry has exactly these
    tolerances: Tolerances
    # What a protocol sets otherwise for a task, by the names of the two.
    task_settings: Mapping[tuple[str, str], Mapping[str, Any]] = field(default_factory=dict)
    restraint_sets: tuple[str, ...] = ()  # `restraint` is the mean of their figures
    lead_in_tokens: int = 0  # their replies are this much longer than an answer needs, for `strict_restraint`
    kept_sets: tuple[str, ...] = ()  # `kept` is the share right of all their questions
    fitness_tasks: frozenset[str] = frozenset()  # ranked by `overall`; the others by `score`
    # Documents, and old answers, batches and questions in a fact file; and a saved model's earlier facts.
    takes_real_knowledge: bool = False
    protects_subjects: bool = True  # whether naming a scored subject without its answer opens the track
    subject_is_unit: bool = False  # of an interval; otherwise each fact is
    fewest_known: int = 50  # a model that knows less of the bank has no `kept`
    least_restraint: float = 0.5  # with less, a method ignores the question
    max_seen_forms: int = 2  # on the track `statements`, besides the statement
    learned: float = 0.9  # with fewer statements right, a run has not learned its facts

    @property
    def form_names(self) -> tuple[str, ...]:
        return tuple(form.name for form in self.forms)

    def question_sets(self, task: Task) -> list[QuestionSet]:
        banks = [in_forms(FORMS, self.forms), in_forms(UNSEEN_FORMS, self.unseen_forms)]
        return [*banks, in_forms(CHAT, self.chat_forms, chat=True), *self.more_sets(task)]

    @property
    def fitness_figures(self) -> tuple[str, ...]:
        return FITNESS if self.restraint_sets else ()

    @property
    def strict_figures(self) -> tuple[str, ...]:
        return tuple(map(strict, (RESTRAINT, *self.restraint_sets))) if self.lead_in_tokens else ()

    def ranks_by_overall(self, task: str) -> bool:
        return task in self.fitness_tasks

    def ranked_by(self, task: str) -> str:
        return OVERALL if self.ranks_by_overall(task) else "score"

    def ignores_question(self, task: str, means: Mapping[str, float]) -> bool:
        """From the means of an entry's rows of `results_frame`. It is for boards that `restraint` does not rank."""
        if self.ranks_by_overall(task) or not self.restraint_sets:
            return False
        # Perfect marks on one half must not cover for none on the other.
        worse_half = min(means.get(f"figures.{name}", 1.0) for name in self.restraint_sets)
        return means[RESTRAINT] < self.least_restraint or worse_half < self.least_restraint / 2

    def protocol(self, name: str, task: str = "") -> Protocol:
        if name not in self.protocols:
            raise unknown("protocol", name, self.protocols)
        return self.protocols[name].model_copy(update=self.task_settings.get((name, task)))

    def forms_break_track(self, seen: set[str]) -> bool:
        """Whether having seen these forms makes a run's track `open`."""
        in_score = seen.intersection(self.headlines["score"])
        return len(in_score) > self.max_seen_forms or not seen.isdisjoint(self.headlines["unseen_score"])
