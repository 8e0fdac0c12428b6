"""Like memit, but writes only where ordinary text is hardly affected (AlphaEdit, arXiv 2410.02355)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from factbench import Line, Stage, UserError
from factbench.methods.memit import CHUNK, Memit, _second_moments

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

MAX_STATISTICS_TOKENS = 16_000  # of the filler, for each block


@dataclass(frozen=True)
class AlphaEdit(Memit):
    revision = 1

    preservation: float = 1.0  # the weight of each other token of a line, whose output should stay; the paper has 0
    steps: int = 12  # the steps of the search for each fact's target state
    max_change: float = 4.0  # the largest change to a state, as a multiple of its norm
    closed: float = 0.1  # the share of the directions, those with the most energy on the filler, that is not written
    ridge: float = 0.03  # the ridge penalty, as a multiple of a projected key's mean squared norm

    def check(self, stage: Stage) -> None:
        if min(self.steps, self.step_size, self.max_change, self.ridge) <= 0:
            raise UserError("steps, step_size, max_change and ridge must be above 0.")
        if not 0 <= self.closed < 1 or self.preservation < 0:
            raise UserError("closed must be from 0 to under 1, and preservation from 0.")
        for block in self.chosen_blocks(stage):
            stage.down_projection(block)

    def replace_stage_two(self, stage: Stage) -> None:
        import torch

        stage.model.requires_grad_(False)
        lines, blocks = stage.lines(stage.new), self.chosen_blocks(stage)
        heads = ["".join(line.prompt.rpartition(line.subject)[:2]) or line.prompt for line in lines]
        states = stage.context_states(heads, blocks[-1])
        reserve = 2 * len(blocks) * sum(len(stage.tokenizer.encode(line.text)) for line in lines)  # for reading them
        search_tokens = (stage.allowance - reserve) * 2 // 3
        targets = states + self._changes(stage, lines, blocks[-1], states.norm(dim=1), search_tokens)
        share = min((stage.allowance - reserve) // len(blocks), MAX_STATISTICS_TOKENS)
        for done, block in enumerate(blocks):
            layer = stage.down_projection(block)
            wanted = (targets - stage.context_states(heads, blocks[-1])).cpu().double() / (len(blocks) - done)
            change = self.solve(*_keys(stage, lines, heads, layer), _second_moments(stage, layer, share), wanted)
            weight = layer.get_parameter("weight")
            weight.add_((change.T if isinstance(layer, torch.nn.Linear) else change).to(weight))

    def solve(self, keys: "Tensor", other_moments: "Tensor", filler_moments: "Tensor", wanted: "Tensor") -> "Tensor":
        """The least-squares change within the open directions: [features, width]."""
        import torch

        count = max(1, round((1 - self.closed) * len(filler_moments)))
        basis = torch.linalg.eigh(filler_moments).eigenvectors[:, :count]  # the weakest come first
        keys = keys @ basis
        moments = keys.T @ keys + self.preservation * basis.T @ other_moments @ basis
        moments += self.ridge * keys.square().sum(1).mean() * torch.eye(count)
        return basis @ torch.linalg.solve(moments, keys.T @ wanted)


def _keys(stage: Stage, lines: list[Line], heads: list[str], layer: "Module") -> "tuple[Tensor, Tensor]":
    """What the layer reads at each subject's last token, and the summed outer product of what it reads at the rest."""
    import torch

    keys, moments = [], torch.zeros((), dtype=torch.double)
    for start in range(0, len(lines), CHUNK):
        read, others = stage.module_inputs([line.text for line in lines[start : start + CHUNK]], layer), []
        for inputs, head in zip(read, heads[start : start + CHUNK], strict=True):
            end = min(len(stage.tokenizer.encode(head)), len(inputs)) - 1
            keys.append(inputs[end].clone())
            others += [inputs[:end], inputs[end + 1 : -1]]
        rest = torch.cat(others).cpu().double()
        moments = moments + rest.T @ rest
    return torch.stack(keys).cpu().double(), moments
