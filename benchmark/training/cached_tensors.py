"""Tensors in the cache."""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from factbench.support.cache import Cache


def load_entry(cache: Cache, key: str) -> dict[str, Any] | None:
    return cache.load(key, lambda stream: torch.load(stream, map_location="cpu", weights_only=True))


def save_entry(cache: Cache, key: str, entry: dict[str, Any]) -> bool:
    size = sum(leaf.nbytes for leaf in tree_leaves(entry) if isinstance(leaf, torch.Tensor))
    return cache.store(key, size, lambda stream: torch.save(entry, stream))
