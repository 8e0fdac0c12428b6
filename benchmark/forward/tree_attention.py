"""Attention over a large tree on a CPU. A node sees only its ancestors, so most of the square need not be computed."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from factbench.model.language_model import LanguageModel
from factbench.tokens.tree import additive_mask

LEAST_WIDTH = 256  # a narrower model spends too little on attention to gain
_BLOCK_SIZES = (8, 16, 32, 64)
_COST_OF_GATHERING = 24  # a key, in queries that attend to it
_MOST_WORK = 0.7  # as a share of the whole square's


def tree_attention(lm: LanguageModel, mask: Tensor) -> AbstractContextManager[object]:
    """Splits the nodes into blocks, each of which attends only to the keys that some node of it sees."""
    is_wide = lm.head.weight.shape[-1] >= LEAST_WIDTH
    # Gradient checkpointing would run a block again outside this context.
    if lm.device.type != "cpu" or not is_wide or getattr(lm.blocks[0], "gradient_checkpointing", False):
        return nullcontext()
    visible = mask[0, 0] == 0
    work, size = min((_work(_in_blocks(visible, size)), size) for size in _BLOCK_SIZES)
    if work > _MOST_WORK * visible.numel():
        return nullcontext()
    return _BlockAttention(mask, _in_blocks(visible, size))


def _in_blocks(visible: Tensor, size: int) -> Tensor:
    """[blocks, size, keys]. The last node stands in for those that the last block lacks."""
    padding = visible[-1:].expand(-len(visible) % size, -1)
    return torch.cat([visible, padding]).unflatten(0, (-1, size))


def _work(blocks: Tensor) -> int:
    count, size, _ = blocks.shape
    return count * int(blocks.any(1).sum(1).max()) * (size + _COST_OF_GATHERING)


class _BlockAttention(TorchFunctionMode):
    def __init__(self, mask: Tensor, blocks: Tensor) -> None:
        super().__init__()
        is_seen = blocks.any(1)
        self._shape, self._size = mask.shape, blocks.shape[1]
        self._keys = is_seen.argsort(dim=1, descending=True, stable=True)[:, : int(is_seen.sum(1).max())]
        own = blocks.gather(2, self._keys[:, None].expand(-1, self._size, -1))
        self._mask = additive_mask(own, mask.dtype)[0].transpose(0, 1)

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        mask = kwargs.get("attn_mask") if func is scaled_dot_product_attention else None
        if mask is None or mask.shape != self._shape or len(args) != 3 or torch.compiler.is_compiling():
            return func(*args, **kwargs)
        query, key, value = (each[0] for each in args)  # [heads, nodes, width]
        nodes = query.shape[1]
        query = pad(query, (0, 0, 0, -nodes % self._size)).unflatten(1, (-1, self._size))
        key, value = (
            each.index_select(1, self._keys.flatten()).unflatten(1, self._keys.shape) for each in (key, value)
        )
        attended = func(*(each.transpose(0, 1) for each in (query, key, value)), **kwargs | {"attn_mask": self._mask})
        return attended.transpose(0, 1).flatten(1, 2)[None, :, :nodes]
