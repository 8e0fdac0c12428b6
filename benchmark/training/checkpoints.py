"""The state of a stage in progress, as the cache holds it."""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from factbench.model.optimizer import optimized_weights

Memories = dict[str, dict[str, Any]]


def snapshot(optimizer: torch.optim.Optimizer, memories: Memories) -> dict[str, Any] | None:
    """The state to resume from, or None if a method keeps something that could not be put back, such as a set."""
    weights = optimized_weights(optimizer)
    trained = set(map(id, weights))
    # A vector that the optimizer trains is made again by the method's context, and restored with the weights.
    kept = {
        part: {name: value for name, value in memory.items() if not all(id(each) in trained for each in _leaves(value))}
        for part, memory in memories.items()
    }
    if not all(map(_is_plain, tree_leaves(kept))):
        return None
    return {
        "weights": [weight.detach() for weight in weights],
        "optimizer": optimizer.state_dict(),
        "memories": kept,
        "on_device": tree_map_only(torch.Tensor, lambda tensor: not tensor.is_cpu, kept),
    }


@torch.no_grad()
def resume(saved: dict[str, Any], optimizer: torch.optim.Optimizer, memories: Memories, device: torch.device) -> None:
    def placed(value: Any, was_on_device: Any) -> Any:
        return value.to(device) if isinstance(value, torch.Tensor) and was_on_device else value

    for weight, value in zip(optimized_weights(optimizer), saved["weights"], strict=True):
        weight.copy_(value)
    optimizer.load_state_dict(saved["optimizer"])
    for part, memory in tree_map(placed, saved["memories"], saved["on_device"]).items():
        memories[part].update(memory)


def _leaves(value: object) -> list[object]:
    return tree_leaves(value) or [value]


def _is_plain(leaf: object) -> bool:
    return (
        not leaf.requires_grad if isinstance(leaf, torch.Tensor) else type(leaf) in (int, float, str, bool, type(None))
    )
