"""Sharding the weights that train with FSDP2, for as long as they train.

Frozen weights stay whole in each process: the test needs room for the whole model anyway.
"""

import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor

from factbench.hardware.heap import release_memory
from factbench.model.language_model import LanguageModel
from factbench.support.errors import RuleError

_ADVICE = "so it cannot be sharded.\nRun it without --processes."


class _ShardedWeight(torch.nn.Parameter):
    """A weight whose values are in shards. A method that kept it would read nothing, and might not notice."""

    @classmethod
    def __torch_function__(cls, *arguments: Any, **options: Any) -> Any:
        raise RuleError(f"The method uses a weight that it took before training began, {_ADVICE}")


@contextmanager
def sharded(lm: LanguageModel, mesh: DeviceMesh) -> Iterator[None]:
    """Shards the model inside the context. Outside it, a method can read it, adapt it and merge as usual."""
    model = lm.model
    frozen = {weight for weight in model.parameters() if not weight.requires_grad}
    places = [
        (module, name, weight)
        for module in model.modules()
        for name, weight in module.named_parameters(recurse=False)
        if weight not in frozen
    ]
    if any(weight._backward_hooks or weight._post_accumulate_grad_hooks for _, _, weight in places):
        raise RuleError(f"The method has a hook on a weight's gradient, {_ADVICE}")
    units = [*(block for block in lm.blocks if not frozen.issuperset(block.parameters())), model]
    storages = [weakref.ref(weight.untyped_storage()) for _, _, weight in places]
    wrappings = [_shard(unit, mesh, frozen) for unit in units]
    release_memory()
    if any(storage() is not None for storage in storages):  # such as by `weight.data`, which no longer is the weight
        raise RuleError(f"The method keeps a view of a weight from before training began, {_ADVICE}")
    lm.is_sharded = True
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "FSDP2-wrapped module.*view")  # nothing writes to a block's output
        yield
    lm.is_sharded = False
    for module, name, weight in places:
        if issubclass(type(weight), _ShardedWeight):  # a tied weight comes twice
            weight.__class__ = torch.nn.Parameter
            weight.data = getattr(module, name).detach().full_tensor()
        setattr(module, name, weight)
    for unit, (kind, hooks) in zip(units, wrappings, strict=True):
        unit.__class__ = kind
        for table in (unit._forward_pre_hooks, unit._forward_hooks):
            for key in hooks.intersection(table):
                del table[key]


def check_trained_weights(lm: LanguageModel, optimized: list[torch.Tensor]) -> None:
    """The gradient of any other tensor would not be summed over the processes."""
    if any(isinstance(weight, DTensor) != weight.requires_grad for weight in (*lm.model.parameters(), *optimized)):
        raise RuleError(f"The method trains other tensors than the weights that around_stage_two left free, {_ADVICE}")


def _shard(unit: torch.nn.Module, mesh: DeviceMesh, frozen: set[torch.nn.Parameter]) -> tuple[type, set[int]]:
    """Returns what undoes it, which FSDP2 does not offer: the module's class, and the hooks that were added."""
    kind, hooks = type(unit), {*unit._forward_pre_hooks, *unit._forward_hooks}
    whole = [weight for weight in unit.parameters() if weight not in frozen and not isinstance(weight, DTensor)]
    # The root too is resharded, or a pass without a backward one would leave it gathered through a step.
    fully_shard(unit, mesh=mesh, ignored_params=frozen, reshard_after_forward=True)
    for weight in whole:
        weight.data = weight.new_empty(0)
        weight.__class__ = _ShardedWeight
    return kind, {*unit._forward_pre_hooks, *unit._forward_hooks} - hooks
