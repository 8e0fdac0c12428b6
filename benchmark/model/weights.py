"""A model's weights apart from its modules."""

import copy
import hashlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

Weights = dict[str, Tensor]

_MOST_THREADS = 8  # each holds a copy of a tensor in the host's memory


def with_weights(model: Any, weights: Mapping[str, Tensor]) -> Any:
    """A copy of the model's modules and buffers around these tensors, which are not copied. Ties are kept."""
    taken = {id(old): torch.nn.Parameter(weights[name], requires_grad=False) for name, old in model.named_parameters()}
    return copy.deepcopy(model, memo=taken)


def without_weights(model: Any) -> Any:
    return with_weights(model, {name: weight.detach().to("meta") for name, weight in model.named_parameters()})


def tensor_hash(tensor: Tensor) -> str:
    return hashlib.sha256(tensor.detach().cpu().contiguous().numpy().data).hexdigest()


def hashes_of(weights: Mapping[str, Tensor]) -> dict[str, str]:
    """On several threads, since one would take longer over a large model than a GPU takes to train it."""
    with ThreadPoolExecutor(min(torch.get_num_threads(), _MOST_THREADS)) as threads:
        return dict(zip(weights, threads.map(tensor_hash, weights.values()), strict=True))


def checksum(tensor: Tensor) -> Tensor:
    """The sum of each row's bits. Unlike a hash, it is quick enough to take at every update, on the tensor's device."""
    return torch.atleast_1d(tensor.detach()).view(torch.int32).sum(-1, dtype=torch.int32)
