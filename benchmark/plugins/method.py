"""The base class of every method."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from factbench.tasks.examples import Example
from factbench.tasks.facts import Fact
from factbench.tasks.forms import Line

from .source_code import imported_sources

if TYPE_CHECKING:
    import torch

    from factbench.tokens.batch import Batch, Predictions

    from .stage import Stage


@dataclass(frozen=True)
class MemoryNeeds:
    """What a method holds in stage two, for the estimate of a run's memory. The defaults are plain training's."""

    trained: int | None = None  # how many of the model's own weights train; None is all that the protocol allows
    added: int = 0  # how many weights an adapter adds
    first_block: int = 0  # the lowest block that the gradient reaches
    calls_base: bool = False  # whether it makes passes through the base model
    rewrites_base: bool = False  # whether it changes weights that it does not train, as PiSSA does
    host_copies: int = 0  # how many times the weights that train it holds besides, in the CPU's memory


@dataclass(frozen=True)
class Method:
    """Statement-only training. A subclass is a frozen dataclass that overrides what it does otherwise."""

    adapter: ClassVar[bool] = False
    """Whether the method wraps the model in an adapter. Two adapters cannot be joined."""

    shardable: ClassVar[bool] = True
    """Whether it can run with `--processes`. A class with a hook that sees weights has to declare this itself."""

    needs_facts: ClassVar[bool] = False
    """Whether it works only where it is told each subject and answer. It is then refused on documents."""

    usual_rate_factor: ClassVar[float] = 1.0
    """The run's `rate_factor` where none is searched for, and where a search starts. Few weights need a higher one."""

    budget = 1
    """How many times the protocol's lines each update of stage two holds. A board shows it. It may be a field."""

    data_files: ClassVar[tuple[str, ...]] = ()
    """The files beside its own that it reads. They are in a run's id, and are submitted with the source."""

    _sources: ClassVar[dict[str, str]] = {}

    def __init_subclass__(cls) -> None:
        cls._sources = imported_sources(cls.__module__)

    def check(self, stage: Stage) -> None:
        """Raises `UserError` if a field does not fit. It runs before any weights load."""

    def memory_needs(self, stage: Stage) -> MemoryNeeds:
        """Declares what the method holds in memory. It runs before any weights load."""
        return MemoryNeeds()

    def stage_one_lines(self, stage: Stage) -> Iterable[Line]:
        """The harness repeats and shuffles these to fill stage one's tokens."""
        return stage.lines(stage.old)

    def stage_two_facts(self, stage: Stage) -> Iterable[Fact]:
        """What every other hook finds in `stage.new`. It runs first, and once for each batch."""
        return stage.new

    def stage_two_lines(self, stage: Stage) -> Iterable[Line]:
        """The harness repeats and shuffles these to fill stage two's tokens."""
        return stage.lines(stage.new)

    def examples(self, stage: Stage) -> Iterable[Example]:
        """More text for stage two, which shares the lines' tokens. Here `stage.generate` works."""
        return ()

    def around_stage_two(self, stage: Stage) -> AbstractContextManager[object]:
        """Entered when stage one is done, and left before the test."""
        return nullcontext()

    def edit_batch(self, batch: Batch, stage: Stage) -> None:
        """Changes one update of stage two in place."""

    def loss(self, predictions: Predictions, stage: Stage) -> torch.Tensor:
        """The mean loss of one pass of stage two. The harness weights an update's passes by their targets."""
        return predictions.mean_loss()

    def optimizer(self, stage: Stage) -> torch.optim.Optimizer:
        """Stage two's optimizer. The harness adds the warm-up and the clipping."""
        return stage.adamw()

    def replace_stage_two(self, stage: Stage) -> None:
        """Override this to change `stage.model` without the harness's gradient descent."""
        raise NotImplementedError


@dataclass(frozen=True)
class Reference(Method):
    """A row to compare methods with. It trains nothing, and it is never ranked."""

    def context(self, line: Line) -> str:
        """Text to put before each test prompt about the fact that `line` states."""
        return ""

    def retriever(self, texts: Sequence[str]) -> Callable[[str], str]:
        """A function from any test prompt to the text to put before it. `texts` are all that the task teaches."""
        return lambda prompt: ""
