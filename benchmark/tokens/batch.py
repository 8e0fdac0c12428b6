"""One update, as a method sees it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from factbench.tasks.forms import Line

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class StateEdit:
    """Adds `vector` to the residual stream at the output of `block`, or puts it in the stream's place."""

    block: int
    vector: Tensor  # [width]
    replace: bool = False

    @property
    def key(self) -> tuple[int, int, bool]:
        return self.block, id(self.vector), self.replace


@dataclass(frozen=True)
class PlacedLine:
    """Where a line lies in a batch. The edge of a `paper` block can cut a line, and then parts are missing."""

    line: Line
    row: int
    positions: range
    subject: range
    prompt_end: int | None  # the prompt's last token
    answer: range  # without the full stop; in chat, the whole reply with its end of turn
    message: range | None = None  # in chat, the prompt without the template around it

    @property
    def framing(self) -> int:
        """How many tokens a chat template put before its reply."""
        return 0 if self.message is None else self.answer.start - len(self.message)

    def moved(self, row: int, offset: int, window: range) -> PlacedLine:
        """The part that falls in `window` when the line starts `offset` later."""

        def clip(span: range) -> range:
            start = max(span.start + offset, window.start)
            return range(start, max(start, min(span.stop + offset, window.stop)))

        end = None if self.prompt_end is None else self.prompt_end + offset
        end = end if end is not None and end in window else None
        return PlacedLine(
            self.line, row, clip(self.positions), clip(self.subject), end, clip(self.answer), self.message
        )


@dataclass(eq=False)
class Batch:
    """Sequences padded on the right, which `edit_batch` gets on the CPU. Change values, never shapes."""

    tokens: Tensor  # [rows, positions] what the model reads
    targets: Tensor  # [rows, positions] what it should predict there from the tokens before
    weights: Tensor  # [rows, positions] each target's weight in the loss; 0 at position 0 and on padding
    lengths: tuple[int, ...]
    lines: tuple[PlacedLine, ...]
    edits: list[tuple[int, int, StateEdit]] = field(default_factory=list)  # row, position, edit

    def shift(self, line: PlacedLine, block: int, vector: Tensor, position: int | None = None) -> None:
        """Adds `vector` at the output of `block`: at `position` or, by default, at the line's last prompt token."""
        if (position := line.prompt_end if position is None else position) is not None:
            self.edits.append((line.row, position, StateEdit(block, vector)))

    def moved(self, move: Callable[[Tensor], Tensor]) -> Batch:
        """The same batch, with its tensors on another device."""
        return replace(self, tokens=move(self.tokens), targets=move(self.targets), weights=move(self.weights))

    def rows(self, start: int, stop: int) -> Batch:
        return Batch(
            self.tokens[start:stop],
            self.targets[start:stop],
            self.weights[start:stop],
            self.lengths[start:stop],
            tuple(replace(line, row=line.row - start) for line in self.lines if start <= line.row < stop),
            [(row - start, position, edit) for row, position, edit in self.edits if start <= row < stop],
        )


@dataclass(frozen=True, eq=False)
class Predictions:
    """The model's output for each target of `batch` that has a weight, in row order, all on its device."""

    batch: Batch
    rows: Tensor  # [targets]
    positions: Tensor  # [targets] where each target stands
    weights: Tensor  # [targets]
    losses: Tensor  # [targets] cross-entropy
    log_probs: Callable[[], Tensor]  # () -> [targets, vocabulary], a call because it is large
    # Takes which targets, and their wanted log-probabilities, and gives the KL divergence from those at each.
    divergences: Callable[[Tensor, Tensor], Tensor]

    def within(self, row: int, span: range) -> Tensor:
        """Which targets stand in `span` of `row`: [targets], boolean."""
        return (self.rows == row) & (self.positions >= span.start) & (self.positions < span.stop)

    def mean_loss(self) -> Tensor:
        return (self.losses * self.weights).sum() / self.weights.sum()
