"""The settings of an experiment that no method may change. docs/protocols.md describes them."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from factbench.tasks.facts import Sizes

MAX_FACTS = 1_000_000
PUBLISHED_WORLD, CALIBRATION_WORLD = 0, 1  # values of `world_seed`

FULL_RATE_WIDTH, LOWEST_RATE_WIDTH = 512, 1024  # the widths that were calibrated

BYTES_TO_A_STATEMENT = 48  # of prose with as many tokens

Precision = Literal["auto", "fp32", "bf16"]


class Phase(NamedTuple):
    """One stretch of training, with an optimizer of its own."""

    name: str
    updates: int
    rate: float
    start: int  # the updates of the phases before it
    teaches_new: bool  # the new facts, under the method's hooks. Other phases take only its lines.
    later_fact_batches: int = 0  # how many phases that teach new facts follow it

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")


class Protocol(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    world_seed: int = Field(default=PUBLISHED_WORLD, ge=0)
    old_facts: int = Field(ge=1, le=MAX_FACTS)
    new_facts: int = Field(ge=0, le=MAX_FACTS)
    scored_facts: int = Field(ge=0)  # none only where a user's documents come without questions
    spare_facts: int = Field(ge=0)
    candidates: int = Field(default=2000, ge=2, le=MAX_FACTS)

    stage_one_updates: int = Field(ge=0)
    stage_two_updates: int = Field(ge=1)
    stage_one_rate: float = Field(gt=0)
    stage_two_rate: float = Field(gt=0)
    warmup_updates: int = Field(ge=0)
    weight_decay: float = Field(default=0.01, ge=0)
    clip_norm: float = Field(default=1.0, gt=0)
    train_embeddings: bool
    rates_fall_over: float = Field(default=0.0, ge=0, le=1)  # the last share of a phase, in which its rate falls to 0
    rates_by_width: float = Field(default=0.0, ge=0, le=4)  # the power of a model's width that its rates are divided by
    stage_one_for: Literal["all", "own"] = "all"  # `own`: only for a method that defines its lines
    withheld_stride: int = Field(default=1, ge=1)  # of the questions of `restraint` and `kept`, one in so many is asked
    batches: int = Field(default=1, ge=1)  # the phases that share stage two's updates, each with facts of its own
    batch_shares: tuple[PositiveInt, ...] = ()  # in which they share them; with none, equally
    replay: bool = True  # a batch is taught together with the facts of those before it
    teach_spare: bool = True  # otherwise a method is only offered the spare facts
    like_authors: bool = False  # the facts and the corpus are made as in the paper's experiments

    # `lines`: an update is `line_tokens` of separate lines and `pieces` pieces of filler.
    # `blocks`: `copies` of the lines are spread through the filler, and an update is `pieces` pieces of that.
    layout: Literal["lines", "blocks"]
    pieces: int = Field(ge=0)
    piece_tokens: int = Field(ge=4)
    line_tokens: int = Field(default=0, ge=0)
    copies: int = Field(default=0, ge=0)
    corpus: Literal["bundled", "wikitext-103"] = "bundled"
    held_out_tokens: int = Field(default=2048, ge=2)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.scored_facts + self.spare_facts > self.new_facts:
            raise ValueError("scored_facts and spare_facts together must not exceed new_facts")
        if self.batch_shares and len(self.batch_shares) != self.batches:
            raise ValueError("batch_shares must have one number for each batch")
        if self.batches > self.stage_two_updates:
            raise ValueError("stage_two_updates must give each batch an update")
        if self.layout == "lines" and (self.line_tokens == 0 or self.copies):
            raise ValueError("layout 'lines' needs line_tokens above 0, and takes no copies")
        if self.layout == "blocks" and (self.copies == 0 or self.pieces == 0 or self.line_tokens):
            raise ValueError("layout 'blocks' needs copies and pieces above 0, and takes no line_tokens")
        return self

    @classmethod
    def from_record(cls, settings: Mapping[str, Any]) -> Self:
        """The protocol that a record states, without any setting that has since gone."""
        return cls.model_validate({name: value for name, value in settings.items() if name in cls.model_fields})

    def with_facts(self, facts: int) -> Self:
        """A copy with so many scored facts, and the same share of spare ones."""
        spare = self._spare_for(facts)
        return self.model_copy(update={"scored_facts": facts, "spare_facts": spare, "new_facts": facts + spare})

    def with_budget(self, budget: int) -> Self:
        """A copy whose updates hold so many times the lines."""
        field = "line_tokens" if self.layout == "lines" else "pieces"
        return self.model_copy(update={field: budget * getattr(self, field)})

    def for_text(self, statements: Sequence[float]) -> Self:
        """A copy with a batch for each of these amounts of text, in statements, and the updates that each needs.

        More text than the protocol's own gets as many passes. Less gets more passes, by the square root, since a short
        run learns less from each.
        """
        shares = (amount / (self.new_facts if self.teach_spare else self.scored_facts) for amount in statements)
        updates = [math.ceil(self.stage_two_updates * max(share, math.sqrt(share))) for share in shares]
        batches = {"batches": len(updates), "batch_shares": tuple(updates) if len(updates) > 1 else ()}
        return self.model_copy(update=batches | {"stage_two_updates": sum(updates)})

    def updates_for(self, facts: int) -> int:
        return self.for_text([facts]).stage_two_updates

    def for_passages(self, longest: int) -> Self:
        """A copy whose updates hold a passage of so many tokens, and are as many times fewer as they are larger."""
        if not 0 < self.line_tokens < longest:
            return self
        updates = math.ceil(self.stage_two_updates * self.line_tokens / longest)
        return self.model_copy(update={"line_tokens": longest, "stage_two_updates": updates})

    def _spare_for(self, facts: int) -> int:
        return math.ceil(facts * self.spare_facts / (self.new_facts - self.spare_facts))

    def changed_in(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a run's settings that are not this protocol's."""
        standard = self.model_dump(mode="json")
        return {name: value for name, value in settings.items() if standard.get(name) != value}

    def for_width(self, width: int) -> Self:
        """A copy with the rates for a model that wide. One Adam step moves a wider layer's output further."""
        factor = (FULL_RATE_WIDTH / min(max(width, FULL_RATE_WIDTH), LOWEST_RATE_WIDTH)) ** self.rates_by_width
        rates = {"stage_one_rate": self.stage_one_rate * factor, "stage_two_rate": self.stage_two_rate * factor}
        return self.model_copy(update=rates | {"rates_by_width": 0.0})

    def rate_share(self, index: int, updates: float) -> float:
        """How much of a phase's rate its update `index` gets."""
        left = 1 - index / updates
        return min(1.0, (index + 1) / max(1, self.warmup_updates)) * left / max(left, self.rates_fall_over)

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.old_facts, self.new_facts, self.scored_facts, self.spare_facts, self.candidates)

    @property
    def phases(self) -> list[Phase]:
        phases = [Phase("stage_one", self.stage_one_updates, self.stage_one_rate, 0, teaches_new=False)]
        sums, spare = [0, *accumulate(self.batch_shares or [1] * self.batches)], self.stage_two_updates - self.batches
        edges = [self.stage_one_updates + at + spare * each // sums[-1] for at, each in enumerate(sums)]
        for number, (start, stop) in enumerate(pairwise(edges), start=1):
            name = "stage_two" if self.batches == 1 else f"batch_{number}"
            phases.append(Phase(name, stop - start, self.stage_two_rate, start, True, self.batches - number))
        return phases

    @property
    def update_tokens(self) -> int:
        return self.line_tokens + self.pieces * self.piece_tokens

    @property
    def total_tokens(self) -> int:
        """The budget of all phases, which is also the allowance for a method's extra passes."""
        return self.update_tokens * sum(phase.updates for phase in self.phases)


class Execution(BaseModel):
    """How the work is done. These change a result by rounding at most, so they stay out of its id."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    micro_batch: int | None = Field(default=None, ge=1)  # sequences in one pass; None takes as many as fit
    gradient_checkpointing: bool = False
    compile: bool = False
    precision: Precision = "auto"
    curve_every: int | None = Field(default=None, ge=1)  # updates of stage two between points of a learning curve
    log: Literal["tensorboard", "wandb"] | None = None  # where each update's loss goes
