"""The nested fields of a record. docs/records.md describes them."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from factbench.support.hashing import digest
from factbench.tasks.facts import Fact

Fraction = Annotated[float, Field(ge=0, le=1)]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


class RecordModel(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, serialize_by_alias=True, validate_by_name=True)


class ScoredFact(RecordModel):
    subject: str
    relation: str
    answer: str
    aliases: list[str] = []
    old_answer: str = ""
    old_aliases: list[str] = []
    batch: int = 0
    is_question: bool = False  # a user's, which no form fits
    in_documents: bool = False  # it was only asked
    wordings: list[str] = []  # of a user's question, which were taught beside its own

    @property
    def answers(self) -> tuple[str, ...]:
        return self.answer, *self.aliases

    @property
    def old_answers(self) -> tuple[str, ...]:
        return (self.old_answer, *self.old_aliases) if self.old_answer else ()


def scored_facts(facts: Iterable[Fact]) -> list[ScoredFact]:
    return [ScoredFact.model_validate(fact.row("scored")) for fact in facts]


def scored_facts_hash(facts: Sequence[ScoredFact]) -> str:
    return digest([fact.model_dump(exclude_defaults=True) for fact in facts])


class SetInfo(RecordModel):
    """One question set of a run. Its questions are in the table of replies."""

    when: list[str]
    size: Annotated[int, Field(ge=0)]  # its questions, with any that were not asked
    chat: bool = False
    built_in: bool = True
    listed: bool = True  # in reports and on boards
    screened: bool = False  # a question counts only if the base model gets it right
    forbidden: tuple[str, ...] = ()  # for each of its questions


class FormScore(RecordModel):
    exact: Fraction
    pool: Fraction | None


class FactGroup(RecordModel):
    facts: int
    score: Fraction
    forms: dict[str, FormScore]


class ChatScores(RecordModel):
    score: Fraction
    forms: dict[str, Fraction]


class Change(RecordModel):
    before: float
    after: float
    change: float


class Ability(RecordModel):
    """One lm-eval task or group, on the base model and on the final one."""

    examples: int | None
    metrics: dict[str, Change]


class Retention(RecordModel):
    """The loss on held-out text, in nats, of the base model and of the final one."""

    before: float | None  # None if the run has no base model
    after: float

    @property
    def change(self) -> float | None:
        return None if self.before is None else self.after - self.before


class RealCapitals(RecordModel):
    asked: int
    known_before: int
    known_after: int
    still_known: int


class CurvePoint(RecordModel):
    update: int  # of stage two
    exact: dict[str, Fraction]
    recall: Fraction | None = None  # these four are of a sample of the questions
    restraint: Fraction | None = None
    kept: Fraction | None = None
    overall: Fraction | None = None


class Diagnostics(RecordModel):
    """Figures that explain the score, and are not part of it."""

    exact: dict[str, Fraction] = {}
    real_capitals: RealCapitals = RealCapitals(asked=0, known_before=0, known_after=0, still_known=0)
    curve: list[CurvePoint] = []


class Settings(RecordModel):
    method: dict[str, dict[str, Any]]  # each part's fields
    protocol: dict[str, Any]
    execution: dict[str, Any]
    changed_method: dict[str, Any]  # these two hold what differs from the defaults, as `--set` takes it
    changed_protocol: dict[str, Any]
    rate_factor: float | None = None  # that stage two was trained with; None if nothing descends
    changed_run: dict[str, Any] = {}  # `rate_factor` and `precision`, where they were set to other than the default
    filler_file: str | None
    facts_file: str | None = None
    forms_file: str | None = None
    extra_forms: dict[str, str] = {}  # that file's templates
    chat: bool = False  # whether the template was used
    no_chat: bool = False  # whether `--no-chat` kept a chat model from it
    questions_file: str | None = None
    documents: str | None = None  # the name of their file or folder
    task_source: Digest | None = None  # the hash of a user's task, whose source is stored like a method's


class Inputs(RecordModel):
    """Hashes of what went into a run."""

    model_config = ConfigDict(extra="allow")  # an input that has since gone is still part of an older run's id

    benchmark_version: int
    method_source: Digest
    weights: str
    model_config_file: str
    tokenizer: str
    facts: str
    scored_facts: str
    filler: str
    held_out: str
    extra_questions: str | None = None  # paraphrases, a user's forms and the chat template
    question_sets: dict[str, str] | None = None  # each that a task or `--questions` brought
    original_weights: str | None = None  # of `Lineage.original` or `ExternalBase`
    built_in_questions: str | None = None
    decoding: str | None = None
    chat: str | None = None  # the template, if the run was taught and asked through it


class ModelIdentity(RecordModel):
    hub_id: str | None
    revision: str | None  # the hub's commit
    parameters: int


class Lineage(RecordModel):
    """Where a model came from, if factbench saved it and it was then taught again."""

    parent: Digest  # the run that saved it
    original: str  # the name of the model that stands as the base model in this record
    checkpoint: ModelIdentity


class ExternalBase(RecordModel):
    """The model that `--base` named: the one that a model which was trained elsewhere started from."""

    name: str
    checkpoint: ModelIdentity
    hashes: dict[str, str]  # of its weights, configuration and tokenizer, under their names in `Inputs`


class EarlierFact(ScoredFact):
    prompt: str = ""  # its own, if it has one
    paraphrases: list[str] = []
    before_answer: str = ""  # in the passage that states it


class Passage(RecordModel):
    title: str
    text: str
    batch: int


class History(RecordModel):
    """What a saved model was taught before a run that did not ask about it, for the next batch to ask."""

    facts: list[EarlierFact]
    passages: list[Passage] = []
    untaught: list[str]  # the user's questions that had to get no taught answer
    lineage: Lineage
    original_weights: str


class Rung(RecordModel):
    """One short trial of the search for the rate."""

    rate_factor: float  # of the run that it stands for
    learned: Fraction = 0.0
    recall: Fraction = 0.0
    restraint: Fraction = 0.0
    kept: Fraction | None = None
    overall: Fraction = 0.0
    loss_change: float | None = None  # None if the loss was not finite


class RateSearch(RecordModel):
    key: Digest  # stands for the model, the method and the trials' protocol and questions
    rungs: Annotated[list[Rung], Field(min_length=1)]  # in the order in which they were tried


class Cost(RecordModel):
    tokens: dict[str, int]  # by phase; `extra` for a method's passes, and any `held` for its examples' teacher
    seconds: dict[str, float]  # by phase, and scoring
    peak_memory_bytes: int
    excess_training_tokens: int = 0  # by which extra passes with a gradient take stage two past its tokens
    budget: Annotated[int, Field(ge=1)] = 1  # how many times the protocol's lines an update of stage two could hold


class Environment(RecordModel):
    libraries: dict[str, str]
    device: str
    hardware: str
    threads: int
    arithmetic: Literal["fp32", "bf16"] | None = None  # of training
    kernels: str | None = None
    attention: Literal["math", "fused"] | None = None  # the kernel of training
    tf32: bool | None = None  # whether fp32 products could be rounded


class MethodText(RecordModel):
    """A method's source as it was when it ran. It is stored beside the records under its hash, as is a task's."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    parts: dict[str, str]  # each part's name, and its `module` or `module:Class`
    modules: dict[str, str]  # each of the user's modules, and its text
    revisions: dict[str, int] = {}  # each shipped module that is a part or that those import, and its revision
    data: dict[str, bytes] = {}  # each declared data file, by its path among the modules

    @property
    def revisions_by_name(self) -> dict[str, int]:
        return {module.rpartition(".")[2]: number for module, number in self.revisions.items()}
