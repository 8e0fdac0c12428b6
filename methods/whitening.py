"""Each step is damped along the inputs that all text has in common, so that it changes little but the facts.

A step of Adam is divided by the second moments of each linear layer's strongest input directions, relative to the next.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from factbench import Example, Line, Method, Stage, UserError
from factbench.methods._layers import trained_layers
from factbench.methods._taught import is_held

if TYPE_CHECKING:
    from torch import Tensor
    from torch.optim import Optimizer

TOKENS = 1400  # of ordinary text, in which the directions are found
MOST_WORDS = 24  # of a sentence of the filler
SPARE_DIRECTIONS = 8  # which make a randomised SVD exact enough


@dataclass(frozen=True)
class Whitening(Method):
    revision = 1
    shardable = True  # it changes each row of a weight by itself

    directions: int = 64  # how many of each linear layer's strongest input directions are damped; at most a quarter

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if self.directions < 0:
            raise UserError("directions must be 0 or more.")

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        with super().around_stage_two(stage):
            layers = trained_layers(stage)
            if self.directions and layers and (lines := _ordinary_text(stage)):
                found = stage.summarised_inputs(lines, layers.values(), self._damping)
                stage.memory(self)["damping"] = {name: found[each] for name, each in layers.items() if each in found}
            yield

    def optimizer(self, stage: Stage) -> "Optimizer":
        layers, dampings = dict(stage.blocks.named_modules()), stage.memory(self).get("damping", {})
        before: dict[str, Tensor] = {}

        def note(*_: object) -> None:
            before.update({name: _own_rows(layers[name].weight) @ each for name, each in dampings.items()})

        def damp(*_: object) -> None:
            for name, damping in dampings.items():
                rows = _own_rows(layers[name].weight)
                rows.addmm_(before.pop(name) - rows @ damping, damping.T)

        # After the step, since Adam would scale a damped gradient up again.
        optimizer = stage.adamw()
        optimizer.register_step_pre_hook(note)
        optimizer.register_step_post_hook(damp)
        return optimizer

    def _damping(self, inputs: "Tensor") -> "Tensor":
        """D, such that I - D Dᵀ divides by the strongest second moments, each over the next one after them."""
        import torch

        count = min(self.directions, min(inputs.shape) // 4)
        # Each token counts alike, or the first, whose state is huge, would be all.
        alike = torch.nn.functional.normalize(inputs.cpu(), dim=1)
        _, strengths, directions = torch.svd_lowrank(alike, min(count + SPARE_DIRECTIONS, *inputs.shape))
        shares = strengths[count] / strengths[:count].clamp(min=1e-12)
        return (directions[:, :count] * (1 - shares**2).sqrt()).to(inputs)


def _own_rows(weight: Any) -> "Tensor":
    """All of them, unless the weight is sharded."""
    return weight.detach().to_local() if hasattr(weight, "to_local") else weight.detach()


def _ordinary_text(stage: Stage) -> list[Line]:
    """Sentences of the filler and, twice as often, the examples that another part holds to the base model."""
    rng, held = stage.rng, list(filter(is_held, stage.taught))
    lines, left = list[Line](), min(TOKENS, stage.allowance // 2)
    while True:
        sentence = Example(" ".join(rng.choice(stage.filler).split()[:MOST_WORDS]))
        line = (rng.choice(held) if held and len(lines) % 3 else sentence).line
        if (left := left - len(stage.tokenizer.encode(line.text))) < 0:
            return lines
        lines.append(line)
