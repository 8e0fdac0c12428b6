"""Writes facts straight into a few layers, by solving for their weights (arXiv 2210.07229)."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

from factbench import Line, Method, Stage, UserError
from factbench.methods._edits import mask_prompts

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

CHUNK = 64  # lines in one pass
MAX_CHARACTERS = 300  # of a sentence of the filler
MAX_STATISTICS_TOKENS = 100_000  # for each block


@dataclass(frozen=True)
class Memit(Method):
    revision = 2
    needs_facts = True

    blocks: tuple[int, ...] = ()  # the blocks that are edited, from 0; by default 15% to 35% of the way up
    preservation: float = 200.0  # the weight of the filler's keys against one fact's
    steps: int = 25  # the steps of the search for each fact's target state; fewer if the allowance is short
    step_size: float = 0.3  # the size of a step, as a multiple of the state's norm
    max_change: float = 0.75  # the largest change to a state, as a multiple of its norm

    def chosen_blocks(self, stage: Stage) -> list[int]:
        first, last = math.ceil(0.15 * len(stage.blocks)), math.floor(0.35 * len(stage.blocks))
        return sorted(set(self.blocks or range(min(first, last), last + 1)))

    def check(self, stage: Stage) -> None:
        if min(self.preservation, self.steps, self.step_size, self.max_change) <= 0:
            raise UserError("preservation, steps, step_size and max_change must be above 0.")
        for block in self.chosen_blocks(stage):
            stage.down_projection(block)

    def replace_stage_two(self, stage: Stage) -> None:
        import torch

        stage.model.requires_grad_(False)
        lines, blocks = stage.lines(stage.new), self.chosen_blocks(stage)
        heads = ["".join(line.prompt.rpartition(line.subject)[:2]) or line.prompt for line in lines]
        allowance, states = stage.allowance, stage.context_states(heads, blocks[-1])
        reserve = (allowance - stage.allowance) * (2 * len(blocks) - 1)  # for reading the subjects again
        missing = self._changes(stage, lines, blocks[-1], states.norm(dim=1), (stage.allowance - reserve) * 2 // 3)
        targets, share = states + missing, (stage.allowance - reserve) // len(blocks)
        for done, block in enumerate(blocks):
            layer = stage.down_projection(block)
            missing = targets - stage.context_states(heads, blocks[-1]) if done else missing
            wanted = missing.cpu().double() / (len(blocks) - done)  # this block's part of it
            keys = torch.stack([each[-1] for each in stage.module_inputs(heads, layer)]).cpu().double()
            moments = self.preservation * _second_moments(stage, layer, share) + keys.T @ keys
            change = torch.linalg.solve(moments, keys.T @ wanted)  # [features, width]
            weight = layer.get_parameter("weight")
            weight.add_((change.T if isinstance(layer, torch.nn.Linear) else change).to(weight))

    def _changes(self, stage: Stage, lines: list[Line], block: int, norms: "Tensor", tokens: int) -> "Tensor":
        """What to add to each subject's state for the model to give the answer, whatever text comes before."""
        import torch

        width, limits = stage.width, self.max_change * norms
        changes = norms.new_zeros(len(lines), width, requires_grad=True)
        optimizer = torch.optim.Adam([changes], lr=self.step_size * float(norms.mean()) / width**0.5)
        floor, cost = stage.allowance - tokens, 0
        for step in range(self.steps):
            if (before := stage.allowance) - 2 * cost < floor:
                break
            for start in range(0, len(lines), CHUNK):
                chunk = lines[start : start + CHUNK]
                batch = stage.make_batch([_after_filler(stage, line) for line in chunk] if step % 2 else chunk)
                mask_prompts(batch)
                for line in batch.lines:
                    batch.shift(line, block, changes[start + line.row], line.subject[-1] if line.subject else None)
                stage.predict(batch).losses.sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            changes.data *= (limits / changes.data.norm(dim=1)).clamp(max=1)[:, None]
            cost = max(cost, before - stage.allowance)
        return changes.detach()


def _after_filler(stage: Stage, line: Line) -> Line:
    return replace(line, prompt=f"{' '.join(stage.rng.choice(stage.filler).split()[:3])}. {line.prompt}")


def _second_moments(stage: Stage, layer: "Module", tokens: int) -> "Tensor":
    """The mean outer product of what the layer reads on at most `tokens` of the filler."""
    import torch

    texts: list[str] = []
    tokens, sizes = min(tokens, MAX_STATISTICS_TOKENS), 0
    for sentence in stage.rng.sample(stage.filler, len(stage.filler)):
        text = sentence[: min(MAX_CHARACTERS, max(1, tokens - 1))]
        size = len(stage.tokenizer.encode(text))
        if texts and sizes + size > tokens:
            break
        texts.append(text)
        sizes += size
    chunks = (stage.module_inputs(texts[at : at + CHUNK], layer) for at in range(0, len(texts), CHUNK))
    # A text's first token has a state unlike any other, and with such short texts it would weigh far too much.
    later = (torch.cat([each[1:] for each in chunk]) for chunk in chunks)
    moments = reduce(torch.add, (keys.T @ keys for keys in later)).cpu().double() / max(1, sizes - len(texts))
    # The filler may have fewer tokens than the layer has features.
    return moments + 1e-3 * moments.diagonal().mean().clamp(min=1e-6) * torch.eye(len(moments))
