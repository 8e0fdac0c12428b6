"""Editing the residual stream."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from factbench.hardware.devices import to_device
from factbench.model.structure import check_block
from factbench.tokens.batch import StateEdit


@contextmanager
def edited(blocks: torch.nn.ModuleList, edits: Sequence[tuple[int, StateEdit]]) -> Iterator[None]:
    """Applies each edit at its index into the flattened [rows * positions] stream."""
    groups: defaultdict[tuple[int, bool], list[tuple[int, torch.Tensor]]] = defaultdict(list)
    for index, edit in edits:
        check_block(edit.block, len(blocks))
        groups[edit.block, edit.replace].append((index, edit.vector))
    with ExitStack() as hooks:
        # Each hook goes in front, so other hooks see the edit, and replacing comes before adding.
        for (block, replace), group in sorted(groups.items(), key=lambda item: item[0]):
            hook = on_stream(partial(_apply, group, replace))
            hooks.enter_context(blocks[block].register_forward_hook(hook, prepend=True))
        yield


def _apply(group: list[tuple[int, torch.Tensor]], replace: bool, stream: torch.Tensor) -> torch.Tensor:
    indices = to_device(torch.tensor([index for index, _ in group]), stream.device)
    vectors = torch.stack([to_device(vector, stream.device).to(stream.dtype) for _, vector in group])
    flat = stream.flatten(0, 1)
    changed = flat.index_copy(0, indices, vectors) if replace else flat.index_add(0, indices, vectors)
    return changed.view_as(stream)


def on_stream(change: Callable[[torch.Tensor], torch.Tensor]) -> Callable[..., Any]:
    def hook(module: object, arguments: object, output: Any) -> Any:
        return (change(output[0]), *output[1:]) if isinstance(output, tuple) else change(output)

    return hook
