"""The layers on which whitening and trimming work."""

from typing import TYPE_CHECKING

from factbench import Stage

if TYPE_CHECKING:
    from torch.nn import Linear


def trained_layers(stage: Stage) -> "dict[str, Linear]":
    """The blocks' linear layers that now train, by name."""
    from torch.nn import Linear

    modules = stage.blocks.named_modules()
    return {name: each for name, each in modules if isinstance(each, Linear) and each.weight.requires_grad}
