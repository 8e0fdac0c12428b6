"""The result record. docs/records.md describes its fields. Nothing here imports torch."""

import json
import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from factbench.spec.figures import FITNESS, OTHER_RELATION_NEAR, Definition
from factbench.spec.presets import PROTOCOLS, standard_protocol
from factbench.spec.question_sets import CHAT, FORMS, UNSEEN_FORMS
from factbench.spec.version import VERSION
from factbench.support.hashing import digest
from factbench.tasks.diagnostics import AS_TAUGHT
from factbench.tasks.forms import STATEMENT
from factbench.tasks.questions import END

from .fields import (
    Ability,
    ChatScores,
    Cost,
    Diagnostics,
    Digest,
    Environment,
    ExternalBase,
    FactGroup,
    FormScore,
    Fraction,
    History,
    Inputs,
    Lineage,
    ModelIdentity,
    Passage,
    RateSearch,
    RecordModel,
    Retention,
    ScoredFact,
    SetInfo,
    Settings,
)
from .replies import Reply, ReplyTable, by_form, with_forbidden

SCHEMA = 2

_ASKING_SETTINGS = {"withheld_stride", "held_out_tokens"}
_TRAINING_INPUTS = {
    "benchmark_version",
    "method_source",
    "weights",
    "model_config_file",
    "tokenizer",
    "facts",
    "filler",
    "chat",
}


class Result(RecordModel):
    """One run: one method on one model, task, protocol and seed."""

    schema_version: Literal[2] = Field(default=2, alias="schema")
    id: Digest
    method: str
    model: str
    task: str
    protocol: str
    seed: int
    track: Literal["statements", "open"]
    track_reason: str | None = None  # why it is `open`
    reference: bool
    seen_forms: list[str]
    revisions: dict[str, int] = {}  # of the shipped methods that it is made of
    judge: int | None = None  # the revision of the judge that marked it
    caveat: str | None = None  # a known fault of the release that made it
    score: Fraction | None  # these two are None where no form fits a user's questions
    unseen_score: Fraction | None
    recall: Fraction | None = None
    restraint: Fraction | None = None
    kept: Fraction | None = None
    overall: Fraction | None = None
    fit: bool | None = None  # to use; None where that cannot be measured
    fit_reasons: list[str] = []  # why it is not
    forms: dict[str, FormScore]
    unseen_forms: dict[str, FormScore]
    relations: dict[str, dict[str, FormScore]]
    statement_nll: float | None  # these two are None there too, and in chat
    statement_margin: float | None  # above 300 facts, it may be of a sample of 32
    retention: Retention
    settings: Settings
    inputs: Inputs
    checkpoint: ModelIdentity
    base: ExternalBase | None = None  # the model that `--base` named
    external: bool = False  # its weights were trained outside the harness, on an unknown budget
    lineage: Lineage | None = None  # of a saved model that was taught again
    history: History | None = None  # a built-in task's earlier facts, which the next batch will ask
    rate_search: RateSearch | None = None
    cost: Cost  # a shared stage one counts in full
    environment: Environment
    facts: list[ScoredFact]
    passages: list[Passage] = []  # of a user's documents, which a further batch teaches again
    diagnostics: Diagnostics
    prior: dict[str, FactGroup] = {}  # a user's facts, split into `known` and `unknown` to the base model
    chat: ChatScores | None = None
    lm_eval: dict[str, Ability] = {}
    figures: dict[str, Fraction] = {}  # the share right of each set that is not reported by form
    definition: Definition
    question_sets: dict[str, SetInfo]
    table: ReplyTable = Field(alias="replies", repr=False)

    @model_validator(mode="after")
    def _has_a_reply_for_each_fact(self) -> Self:
        groups, facts = by_form(self.table), [(fact.subject, fact.relation) for fact in self.facts]
        if unknown := {name for name, _, _ in groups} - self.question_sets.keys():
            raise ValueError(f"it has replies to {min(unknown)}, which is none of its question sets")
        forms, headlines = self.definition.forms, self.definition.headlines
        has_forms = bool(facts) and not any(fact.is_question for fact in self.facts)
        wanted = {"score", "unseen_score"} if has_forms else set()
        if (STATEMENT.name in forms) != bool(facts) or headlines.keys() != wanted or not all(headlines.values()):
            raise ValueError("its definition lacks the statement or a headline figure")
        due = [(FORMS, form) for form in (*forms, *headlines.get("score", ()))]
        due += [(UNSEEN_FORMS, form) for form in headlines.get("unseen_score", ())]
        for name, form in due + [(CHAT, form) for form in forms if CHAT in self.question_sets]:
            if (
                not facts
                or [(row.subject, row.relation) for row in groups.get((name, form, END), ()) if row.counts] != facts
            ):
                raise ValueError(f"the form {form} does not have one reply for each fact")
        needed = {*self.definition.recall_sets, *self.averaged_sets}
        if lacking := needed - {
            row.set for row in self.table if row.counts and row.moment == END and row.reply is not None
        }:
            raise ValueError(f"it lacks the question set {min(lacking)}")
        if any(form not in (self.forms if name == FORMS else self.unseen_forms) for name, form in due):
            raise ValueError("a form's score is missing")
        statements = groups[FORMS, STATEMENT.name, END] if has_forms and not self.is_chat else None
        if statements and (any(row.nll is None for row in statements) or all(row.margin is None for row in statements)):
            raise ValueError("the statements lack their nll or their margin")
        return self

    @property
    def benchmark(self) -> int:
        return self.inputs.benchmark_version

    @property
    def is_chat(self) -> bool:
        """Whether it was taught and asked through the model's chat template."""
        return self.inputs.chat is not None

    @property
    def names(self) -> tuple[str, str, str, str]:
        return self.method, self.model, self.task, self.protocol

    @property
    def task_label(self) -> str:
        files = " and ".join(filter(None, [self.settings.documents, self.settings.facts_file]))
        return f"{self.task} from {files}" if files else self.task

    @property
    def label(self) -> str:
        """The method with its changed settings, such as `form_mixing fraction=0.2`, after any external model's name."""
        return " ".join(
            [
                f"{self.model} ({self.method})" if self.base else self.method,
                *assignments(self.settings.changed_method | self.settings.changed_run),
            ]
        )

    @property
    def has_base(self) -> bool:
        """Whether there is a base model to set its figures against."""
        return self.retention.before is not None

    @property
    def is_reference_row(self) -> bool:
        return self.reference and not self.external

    @property
    def part_names(self) -> list[str]:
        """The names in `a+b`, in order. A lone file's name may itself hold a plus."""
        return [self.method] if self.method in self.settings.method else self.method.split("+")

    @property
    def protocol_changes(self) -> dict[str, Any]:
        if self.benchmark != VERSION or self.protocol not in PROTOCOLS:
            return self.settings.changed_protocol
        return standard_protocol(self.protocol, self.task).changed_in(self.settings.protocol)

    @property
    def protocol_label(self) -> str:
        """The protocol, with whatever gives a run a board of its own."""
        changes = ["chat"] * self.is_chat + assignments(self.protocol_changes)
        changes += [f"filler {self.settings.filler_file}"] if self.settings.filler_file else []
        changes += [f"questions {', '.join(self.inputs.question_sets)}"] if self.inputs.question_sets else []
        return f"{self.protocol} with {' '.join(changes)}" if changes else self.protocol

    @property
    def fitness(self) -> dict[str, float]:
        """Those of `recall`, `restraint`, `kept` and `overall` that it has."""
        return {name: getattr(self, name) for name in FITNESS if getattr(self, name) is not None}

    @property
    def learned(self) -> float:
        """The share of the facts that come back in the words in which they were taught. With none, it is NaN."""
        return self.figures.get(AS_TAUGHT, self.forms[STATEMENT.name].exact) if self.forms else math.nan

    @property
    def listed_figures(self) -> list[str]:
        """Those of `figures` that stand in reports and on boards."""
        unlisted = {name for name, info in self.question_sets.items() if not info.listed}
        unlisted.update((AS_TAUGHT, OTHER_RELATION_NEAR))
        unlisted.update(self.definition.kept_sets if self.kept is None else ())
        return [name for name in self.figures if name.partition("@")[0] not in unlisted]

    @property
    def averaged_sets(self) -> set[str]:
        """The sets that are reported only through a mean of several."""
        return {name for sets in self.definition.means.values() for name in sets}

    @property
    def has_true_id(self) -> bool:
        return self.id == run_id(self.names, self.seed, self.settings, self.inputs)

    @property
    def training_id(self) -> str:
        return training_id(self.method, self.seed, self.settings, self.inputs)

    def rows(self, question_set: str, form: str | None = None, moment: str = END) -> list[Reply]:
        """The replies that count in one set, or in one form of it."""
        asked = (row for row in self.table if row.set == question_set and row.moment == moment)
        return [row for row in asked if row.counts and form in (None, row.form)]

    def replies(self, name: str | None = None) -> list[dict[str, Any]]:
        """A dict for each question, misses first. `name` picks one question set or form, even an unlisted one."""
        whole = with_forbidden(self.table, self.question_sets)
        rows = [row for row in whole if row.reply is not None and (row.counts or "@" in (name or ""))]
        if name is None:
            chosen = [row for row in rows if self.question_sets[row.set].listed and row.set not in self.averaged_sets]
        else:
            names = self.definition.means.get(name, (name,))
            chosen = [row for row in rows if row.label == name]
            chosen = chosen or [row for row in rows if row.set in names or row.figure in names]
        return [row.as_dict() for row in sorted(chosen, key=lambda row: row.right)]

    def to_json(self) -> str:
        return self.model_dump_json()


def mean_loss_change(results: Iterable[Result]) -> float | None:
    changes = [result.retention.change for result in results]
    return None if None in changes else fmean(each or 0.0 for each in changes)


def nats(change: float | None) -> str:
    return "-" if change is None else f"{change:+z.2f}"


def shared_track(results: Iterable[Result]) -> str:
    """The seeds of an entry are on `open` if any of them is."""
    return "open" if any(result.track == "open" for result in results) else "statements"


def assignments(changes: dict[str, Any]) -> list[str]:
    """`KEY=VALUE` for each change, as `--set` takes it."""
    return [
        f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"
        for key, value in sorted(changes.items())
    ]


def training_id(method: str, seed: int, settings: Settings, inputs: Inputs) -> str:
    """The key of a run's weights, which no question set and no rule of decoding changes."""
    protocol = {name: value for name, value in settings.protocol.items() if name not in _ASKING_SETTINGS}
    return digest(
        [
            method,
            seed,
            settings.method,
            settings.rate_factor,
            protocol,
            inputs.model_dump(include=_TRAINING_INPUTS, exclude_none=True),
        ]
    )


def run_id(names: Sequence[str], seed: int, settings: Settings, inputs: Inputs) -> str:
    """The key of a run's replies, in which the judge has no part. `names` are the method, model, task and protocol."""
    run = [settings.rate_factor, settings.changed_run] if settings.rate_factor or settings.changed_run else []
    return digest([list(names), seed, settings.method, settings.protocol, inputs.model_dump(exclude_none=True), *run])
