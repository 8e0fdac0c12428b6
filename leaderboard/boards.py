"""A leaderboard as plain data. Its JSON is what `factbench leaderboard --format json` prints."""

from collections.abc import Callable
from typing import Literal, Self

from pydantic import BaseModel

from factbench.spec.figures import FITNESS, RECALL
from factbench.spec.version import VERSION
from factbench.support.grouping import grouped

Evidence = Literal["self-reported", "reproduced", "rerun differs"]


class BoardRow(BaseModel):
    """One entry. Scores are fractions, and every figure is a mean over `seeds`."""

    model: str
    rank: int | None
    method: str
    score: float | None  # these four are None for a user's questions, which no form fits
    low: float | None
    high: float | None
    unseen_score: float | None
    recall: float | None = None
    restraint: float | None = None
    kept: float | None = None
    overall: float | None = None
    intervals: dict[str, tuple[float, float]] = {}  # of those and `strict_restraint`; `low` and `high` are `score`'s
    forms: dict[str, float]
    figures: dict[str, float]  # of further question sets
    seen_forms: list[str]  # other than `statement`
    worst_form: str
    loss_after: float  # on held-out text
    loss_change: float | None  # None without a base model
    budget: int | None = 1  # times the protocol's lines. This and the next two are None for an external model.
    tokens: int | None
    seconds: float | None  # of training
    trials: int | None  # of tuning, as its submission states them
    hardware: list[str]
    seeds: list[int]
    facts: int
    reference: bool
    shipped: bool
    evidence: Evidence
    flags: list[str]
    method_source: str
    weights: str
    runs: list[str]
    command: str
    description: str = ""  # the first line of its source's docstring
    ours: bool = False  # designed and tuned by those who keep the benchmark
    learned: float | None = None  # right in the words that taught them
    checkpoint: str = ""  # `hub id@commit`, which `--model` takes; empty for a folder
    fit: bool | None = None  # to use; None where the records cannot say
    fit_reasons: list[str] = []
    rate_factors: list[float] = []  # that its seeds were trained with, if its records say

    def figure(self, name: str) -> float | None:
        """A headline figure, a form or a further figure, if it has that."""
        if name in ("score", "unseen_score", *FITNESS):
            return getattr(self, name)
        return self.forms.get(name, self.figures.get(name))

    def interval(self, name: str) -> tuple[float, float] | None:
        if name == "score" and self.low is not None and self.high is not None:
            return self.low, self.high
        return self.intervals.get(name)


class Board(BaseModel):
    """One task, protocol and track. Its rows are in order of model, and ranks hold within a model."""

    title: str
    task: str
    protocol: str
    track: str
    experiment: str = ""  # the title without the track
    benchmark: int = 1  # its version
    standard: bool = True  # whether the protocol is as published, with no setting, filler or questions of a user's
    ranked_by: str = "score"
    fitness: list[str] = []  # those of `recall`, `restraint`, `kept` and `overall` that its version has
    forms: list[str]
    figures: list[str]
    notes: list[str]
    legend: dict[str, str]  # what each flag on this board means
    entries: list[BoardRow]

    @property
    def is_superseded(self) -> bool:
        return self.benchmark < VERSION

    @property
    def recall_figure(self) -> str:
        """The one that is a part of `overall`."""
        return RECALL if RECALL in self.fitness else "score"

    @property
    def headlines(self) -> list[str]:
        """A phone or a printed page has room for four figures: the one that ranks, and the verdict's three."""
        figures = dict.fromkeys([self.ranked_by, "score", *self.fitness])
        left_out = "score" if self.ranked_by == "overall" else "overall"
        return [name for name in figures if name != left_out or RECALL not in self.fitness]

    @property
    def caption(self) -> str:
        """The title, for a table or a figure that is read away from its board and so must name the version."""
        version = " (superseded)" if self.is_superseded else f", benchmark version {VERSION}"
        return f"{self.experiment}{version}, track {self.track}"

    def key(self, row: BoardRow) -> tuple[str, str, str]:
        """The three names that tell an entry from every other."""
        return self.experiment, row.model, row.method

    def only(self, is_wanted: Callable[[BoardRow], bool]) -> Self:
        """A copy with fewer entries, whose ranks stay as they are."""
        rows = list(filter(is_wanted, self.entries))
        legend = {flag: meaning for flag, meaning in self.legend.items() if any(flag in row.flags for row in rows)}
        return self.model_copy(update={"entries": rows, "legend": legend})

    def by_model(self) -> dict[str, Self]:
        """A board for each model, without the figures that none of its entries has."""

        def present(names: list[str], rows: list[BoardRow]) -> list[str]:
            return [name for name in names if any(row.figure(name) is not None for row in rows)]

        return {
            model: self.model_copy(
                update={"entries": rows, "fitness": present(self.fitness, rows), "figures": present(self.figures, rows)}
            )
            for model, rows in grouped(self.entries, lambda row: row.model).items()
        }
