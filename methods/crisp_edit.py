"""Trains a few layers, and avoids the changes that most harm ordinary text (CrispEdit, arXiv 2602.15823)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from factbench import Line, MemoryNeeds, Stage, UserError
from factbench.methods.answer_only import AnswerOnly
from factbench.methods.memit import MAX_CHARACTERS, _second_moments

if TYPE_CHECKING:
    from torch import Tensor
    from torch.optim import Optimizer

MAX_INPUT_TOKENS = 8_000  # of the filler, for each block
MAX_GRADIENT_TOKENS = 2_000  # for all blocks together
SENTENCES_IN_A_PASS = 8


class Projector(NamedTuple):
    """The curvature of a weight is taken to be a Kronecker product, so its eigenvectors are pairs of these."""

    rows: "Tensor"  # eigenvectors, as columns; only those that are in a closed pair
    columns: "Tensor"
    is_closed: "Tensor"  # for each pair

    @classmethod
    def of(cls, row_moments: "Tensor", column_moments: "Tensor", energy: float) -> "Projector":
        """Closes the fewest pairs that hold `energy` of the curvature."""
        import torch

        (row_values, rows), (column_values, columns) = map(torch.linalg.eigh, (row_moments, column_moments))
        curvature = torch.outer(row_values, column_values).clamp(min=0)
        ordered = curvature.flatten().sort(descending=True).values
        is_closed = curvature >= ordered[int((ordered.cumsum(0) < energy * ordered.sum()).sum())]
        in_rows, in_columns = is_closed.any(1), is_closed.any(0)
        return cls(rows[:, in_rows], columns[:, in_columns], is_closed[in_rows][:, in_columns])

    def project(self, gradient: "Tensor") -> "Tensor":
        closed = self.rows.T @ (gradient @ self.columns) * self.is_closed
        return gradient - self.rows @ closed @ self.columns.T


@dataclass(frozen=True)
class CrispEdit(AnswerOnly):
    revision = 1
    shardable = False  # it projects whole gradients
    adapter = True  # like one, it chooses the weights that train
    usual_rate_factor = 10.0

    energy: float = 0.8  # the share of the curvature whose directions are closed
    blocks: tuple[int, ...] = ()  # the blocks that train, from 0; by default 60% to 72% of the way up

    def chosen_blocks(self, stage: Stage) -> list[int]:
        count = len(stage.blocks)
        return sorted(set(self.blocks or range(60 * count // 100, 72 * count // 100 + 1)))

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if not 0 < self.energy < 1:
            raise UserError("energy must be above 0 and under 1.")
        for block in self.chosen_blocks(stage):
            stage.down_projection(block)

    def memory_needs(self, stage: Stage) -> MemoryNeeds:
        blocks = self.chosen_blocks(stage)
        trained = sum(stage.down_projection(block).get_parameter("weight").numel() for block in blocks)
        return MemoryNeeds(trained=trained, first_block=blocks[0])

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        stage.model.requires_grad_(False)
        with super().around_stage_two(stage):
            yield

    def optimizer(self, stage: Stage) -> "Optimizer":
        import torch

        blocks, projectors = self.chosen_blocks(stage), {}
        share = stage.allowance // 2 // (len(blocks) + 1)  # the other half is for a part that is joined to this one
        for block, outputs in zip(blocks, gradient_moments(stage, blocks, share), strict=True):
            layer = stage.down_projection(block)
            weight, inputs = layer.get_parameter("weight"), _second_moments(stage, layer, min(share, MAX_INPUT_TOKENS))
            rows, columns = (outputs, inputs) if isinstance(layer, torch.nn.Linear) else (inputs, outputs)
            projectors[weight] = Projector(*(each.to(weight) for each in Projector.of(rows, columns, self.energy)))

        def project(*_: object) -> None:
            for weight, projector in projectors.items():
                if weight.grad is not None:
                    weight.grad.copy_(projector.project(weight.grad))

        for weight in projectors:
            weight.requires_grad_(True)
        optimizer = stage.adamw()
        optimizer.register_step_pre_hook(project)
        return optimizer


def gradient_moments(stage: Stage, blocks: list[int], tokens: int) -> "Tensor":
    """For each block, the summed outer product of the gradient at its output, on the filler: [blocks, width, width].

    The labels are drawn from the model's own predictions, which makes this a factor of the Gauss-Newton matrix.
    """
    import torch

    lines, width = _filler_lines(stage, min(tokens, MAX_GRADIENT_TOKENS)), stage.width
    moments = torch.zeros(len(blocks), width, width, dtype=torch.double)
    for start in range(0, len(lines), SENTENCES_IN_A_PASS):
        batch = stage.make_batch(lines[start : start + SENTENCES_IN_A_PASS])
        places = [(line, position) for line in batch.lines for position in range(1, batch.lengths[line.row] - 1)]
        # A shift of zero changes nothing, and its gradient is that of the block's output.
        probes = torch.zeros(len(blocks), len(places), width, device=stage.model.device, requires_grad=True)
        for block, vectors in zip(blocks, probes, strict=True):
            for (line, position), vector in zip(places, vectors, strict=True):
                batch.shift(line, block, vector, position)
        log_probs = stage.predict(batch).log_probs()
        labels = log_probs.detach().exp().multinomial(1)
        gradients = torch.autograd.grad(log_probs.gather(1, labels).sum(), probes)[0]
        moments += (gradients.mT @ gradients).cpu()
    return moments


def _filler_lines(stage: Stage, tokens: int) -> list[Line]:
    """Sentences as lines, whose answer is their last word."""
    lines: list[Line] = []
    for sentence in stage.rng.sample(stage.filler, len(stage.filler)):
        *prompt, answer = sentence[:MAX_CHARACTERS].rstrip(".").split() or [""]
        if len(prompt) > 1:
            line = Line(" ".join(prompt), answer, "")
            if (tokens := tokens - len(stage.tokenizer.encode(line.text))) < 0 and lines:
                break
            lines.append(line)
    return lines
