"""The result record. docs/records.md describes its fields. Nothing here imports torch."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from factbench.support.hashing import digest
from factbench.tasks.forms import STATEMENT
from factbench.tasks.questions import END
from factbench.versions import find_version
from factbench.versions.version import CHAT, FITNESS, STRICT_RESTRAINT, Version

from .answers import NOT_ASKED, Answers, FormScore, Fraction, Marks, Part, Round, ScoredFact, Transcript

SCHEMA = 1

Digest = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


def _omitted() -> Any:
    return Field(default=None, exclude_if=lambda value: value is None)


class FactGroup(Part):
    facts: int
    score: Fraction
    forms: dict[str, FormScore]


class ChatScores(Part):
    score: Fraction
    forms: dict[str, Fraction]


class Change(Part):
    before: float
    after: float
    change: float


class Ability(Part):
    """One lm-eval task or group, on the base model and on the final one."""

    examples: int | None
    metrics: dict[str, Change]


class Retention(Part):
    """The loss on held-out text, in nats, of the base model and of the final one."""

    before: float
    after: float

    @property
    def change(self) -> float:
        return self.after - self.before


class RealCapitals(Part):
    asked: int
    known_before: int
    known_after: int
    still_known: int


class CurvePoint(Part):
    update: int  # of stage two
    exact: dict[str, Fraction]


class Diagnostics(Part):
    """Beside the score, and not in it."""

    exact: dict[str, Fraction]
    marks: dict[str, Marks]
    real_capitals: RealCapitals
    curve: list[CurvePoint]


class Settings(Part):
    method: dict[str, dict[str, Any]]  # each part's fields
    protocol: dict[str, Any]
    execution: dict[str, Any]
    changed_method: dict[str, Any]  # these two hold what differs from the defaults, as `--set` takes it
    changed_protocol: dict[str, Any]
    filler_file: str | None
    facts_file: str | None = None
    forms_file: str | None = None
    extra_forms: dict[str, str] = {}  # that file's templates
    chat: bool = False
    questions_file: str | None = None
    documents: str | None = _omitted()  # the name of their file or folder


class Inputs(Part):
    """Hashes of what went into a run."""

    benchmark_version: int
    method_source: Digest
    weights: str
    model_config_file: str
    tokenizer: str
    facts: str
    scored_facts: str
    forms: str
    filler: str
    held_out: str
    extra_questions: str | None = None  # paraphrases, a user's forms and the chat template
    question_sets: dict[str, str] | None = None  # each that a task or `--questions` brought
    # 1 unless `precision` is fp32. Release 0.1.0 meant plain autocast by bf16, and its runs must not pass for these.
    mixed_recipe: int | None = None
    original_weights: str | None = _omitted()  # of `Lineage.original`

    def of_training(self) -> Self:
        """Runs that differ only in what more they ask have the same weights."""
        return self.model_copy(update={"extra_questions": None, "question_sets": None})


class ModelIdentity(Part):
    hub_id: str | None
    revision: str | None  # the hub's commit
    parameters: int


class Lineage(Part):
    """Of a model that factbench saved, and that was taught again."""

    parent: Digest  # the run that saved it
    original: str  # the name of the model that stands as the base model in this record
    checkpoint: ModelIdentity


class Cost(Part):
    tokens: dict[str, int]  # by phase, and extra
    seconds: dict[str, float]  # by phase, and scoring
    peak_memory_bytes: int
    excess_training_tokens: int = 0  # by which extra passes with a gradient take stage two past its tokens


class Environment(Part):
    libraries: dict[str, str]
    device: str
    hardware: str
    threads: int
    arithmetic: Literal["fp32", "bf16"] | None = None  # of training; release 0.1.0 recorded neither this
    kernels: str | None = None  # nor these


class MethodText(Part):
    """A method's source as it was when it ran. It is stored beside the records, under `Inputs.method_source`."""

    parts: dict[str, str]  # each part's name, and its `module` or `module:Class`
    modules: dict[str, str]  # each local module's name, and its text


class Result(Part):
    """One run: one method on one model, task, protocol and seed."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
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
    score: Fraction
    unseen_score: Fraction
    restraint: Fraction | None = None  # these three from version 2 on
    kept: Fraction | None = None
    overall: Fraction | None = None
    forms: dict[str, FormScore]
    unseen_forms: dict[str, FormScore]
    relations: dict[str, dict[str, FormScore]]
    statement_nll: float
    statement_margin: float
    retention: Retention
    settings: Settings
    inputs: Inputs
    checkpoint: ModelIdentity
    lineage: Lineage | None = _omitted()
    cost: Cost
    environment: Environment
    facts: list[ScoredFact]
    answers: Answers
    diagnostics: Diagnostics
    prior: dict[str, FactGroup] = {}  # a user's facts, split into `known` and `unknown` to the base model
    chat: ChatScores | None = None
    lm_eval: dict[str, Ability] = {}
    question_sets: dict[str, Transcript] = {}
    figures: dict[str, Fraction] = {}  # the share right of each set whose answers are in `question_sets`

    @model_validator(mode="after")
    def _has_an_answer_for_each_question(self) -> Self:
        answers, version = self.answers, self.version
        for replies, scores, forms in (
            (answers.forms, self.forms, version.forms),
            (answers.unseen_forms, self.unseen_forms, version.unseen_forms),
        ):
            if replies.keys() != scores.keys() or any(form.name not in scores for form in forms):
                raise ValueError("a form is missing")
            if any(NOT_ASKED in replies[form.name].exact for form in forms):
                raise ValueError("a fact was not asked")
        if answers.chat and any(form.name not in answers.chat for form in version.chat_forms):
            raise ValueError("a chat form is missing")
        if answers.statement_margin and all(each is None for each in answers.statement_margin):
            raise ValueError("no fact has a margin")
        columns: list[Any] = [answers.statement_nll, answers.statement_margin, answers.known_before or self.facts]
        columns += [form.pool or "" for form in answers.all_forms.values()]
        if any(len(column) != len(self.facts) for column in columns) or not all(map(Round.is_whole, self.rounds())):
            raise ValueError("the answers and the questions differ in number")
        return self

    @property
    def version(self) -> Version:
        return find_version(self.inputs.benchmark_version)

    @property
    def names(self) -> tuple[str, str, str, str]:
        return self.method, self.model, self.task, self.protocol

    @property
    def task_label(self) -> str:
        files = " and ".join(filter(None, [self.settings.documents, self.settings.facts_file]))
        return f"{self.task} from {files}" if files else self.task

    @property
    def label(self) -> str:
        """The method with its changed fields, such as `form_mixing fraction=0.2`."""
        return " ".join([self.method, *assignments(self.settings.changed_method)])

    @property
    def part_names(self) -> list[str]:
        """In the order in which they were joined. A lone file's name may itself hold a plus."""
        return [self.method] if self.method in self.settings.method else self.method.split("+")

    @property
    def protocol_changes(self) -> dict[str, Any]:
        if self.protocol not in self.version.protocols:
            return self.settings.changed_protocol
        return self.version.protocol(self.protocol, self.task).changed_in(self.settings.protocol)

    @property
    def protocol_label(self) -> str:
        """The protocol, with whatever gives a run a board of its own."""
        changes = assignments(self.protocol_changes)
        changes += [f"filler {self.settings.filler_file}"] if self.settings.filler_file else []
        changes += [f"questions {', '.join(self.inputs.question_sets)}"] if self.inputs.question_sets else []
        return f"{self.protocol} with {' '.join(changes)}" if changes else self.protocol

    @property
    def fitness(self) -> dict[str, float]:
        """Those of `restraint`, `kept` and `overall` that it has."""
        return {name: getattr(self, name) for name in FITNESS if getattr(self, name) is not None}

    @property
    def learned(self) -> float:
        """The share of the facts that come back in the words in which they were taught."""
        return self.figures.get("as_taught", self.forms[STATEMENT.name].exact)

    @property
    def listed_figures(self) -> list[str]:
        """Those of `figures` that stand in reports and on boards."""
        unlisted = {*self.version.unlisted, *(self.version.kept_sets if self.kept is None else ())}
        return [name for name in self.figures if name.partition("@")[0] not in unlisted]

    @property
    def used_autocast(self) -> bool:
        """Whether release 0.1.0 trained it in bf16, which gives some models wrong gradients."""
        is_bf16 = self.settings.protocol.get("precision") == "bf16"
        return is_bf16 and not self.reference and self.inputs.mixed_recipe is None

    @property
    def has_true_id(self) -> bool:
        return self.id == run_id(self.names, self.seed, self.settings, self.inputs)

    @property
    def training_id(self) -> str:
        return run_id(self.names, self.seed, self.settings, self.inputs.of_training())

    def rounds(self) -> Iterator[Round]:
        """All that was asked, wherever the record keeps it."""
        for name, forms in self.answers.by_set(self.version.form_names).items():
            prompts = self.question_sets[name].prompts if name in self.question_sets else {}
            for form, said in forms.items():
                yield Round(name, form, END, name == CHAT, prompts.get(form, {}), self.facts, said)
        for name, transcript in self.question_sets.items():
            yield from transcript.rounds(name, self.facts)

    def strict_rounds(self) -> list[Round]:
        """The questions of `restraint` once more, with the marks of `strict_restraint`."""
        return [each for name, transcript in self.question_sets.items() for each in transcript.strict_rounds(name)]

    def replies(self, name: str | None = None) -> list[dict[str, Any]]:
        """A row for each question, misses first. `name` picks one question set or form, even an unlisted one."""
        if name is None:
            chosen = [each for each in self.rounds() if each.set not in self.version.unlisted]
        elif name == STRICT_RESTRAINT and name in self.figures:
            chosen = self.strict_rounds()
        else:
            rounds = [*self.rounds(), *self.strict_rounds()]
            chosen = [each for each in rounds if each.label == name]
            chosen = chosen or [each for each in rounds if name in (each.set, each.figure)]
        return sorted((row for each in chosen for row in each.rows()), key=lambda row: row["exact"])

    def to_json(self) -> str:
        return self.model_dump_json()


def shared_track(results: Iterable[Result]) -> str:
    """The seeds of an entry are on `open` if any of them is."""
    return "open" if any(result.track == "open" for result in results) else "statements"


def assignments(changes: dict[str, Any]) -> list[str]:
    """`KEY=VALUE` for each change, as `--set` takes it."""
    return [
        f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"
        for key, value in sorted(changes.items())
    ]


def run_id(names: Sequence[str], seed: int, settings: Settings, inputs: Inputs) -> str:
    """`names` are the method, the model, the task and the protocol."""
    return digest([list(names), seed, settings.method, settings.protocol, inputs.model_dump(exclude_none=True)])
