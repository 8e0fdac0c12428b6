"""Reading what goes on inside a pass. It stops as soon as that is known."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial

import torch

from factbench.model.language_model import LanguageModel
from factbench.model.structure import check_block
from factbench.support.errors import UserError
from factbench.tokens.tree import TokenRow

from .passes import Pass, cheapest_pass
from .residual_stream import on_stream

_ROWS_IN_A_PASS = 64


class _StopPass(Exception):
    pass


@torch.no_grad()
def last_states(lm: LanguageModel, rows: Sequence[TokenRow], blocks: Sequence[int]) -> torch.Tensor:
    """The blocks' outputs at each row's last token: [blocks, rows, width]."""
    states: dict[int, list[torch.Tensor]] = {block: [] for block in blocks}

    def keep(block: int, ends: list[int], stream: torch.Tensor) -> torch.Tensor:
        states[block].append(stream.flatten(0, 1)[ends])
        if block == max(blocks):
            _stop(lm)
        return stream

    for chunk, forward in _passes(lm, rows):
        with ExitStack() as hooks, suppress(_StopPass):
            for block in states:
                check_block(block, len(lm.blocks))
                hook = on_stream(partial(keep, block, forward.ends(chunk)))
                hooks.enter_context(lm.blocks[block].register_forward_hook(hook))
            forward.logits([0])
    return torch.stack([torch.cat(states[block]) for block in blocks])


@torch.no_grad()
def module_inputs(lm: LanguageModel, rows: Sequence[TokenRow], module: torch.nn.Module) -> list[torch.Tensor]:
    """What the module reads at each token, as [tokens, features] for each row."""
    inputs, read = [], []

    def keep(module: object, arguments: tuple[torch.Tensor, ...]) -> None:
        read.append(arguments[0].flatten(0, -2))
        _stop(lm)

    for chunk, forward in _passes(lm, rows):
        with module.register_forward_pre_hook(keep), suppress(_StopPass):
            forward.logits([0])
        if not read:
            raise UserError(
                f"The model's pass does not go through this {type(module).__name__}. Give one of its modules."
            )
        flat = read[0]
        read.clear()
        inputs += [flat[list(at[: len(row.tokens)])] for at, row in zip(forward.places, chunk, strict=True)]
    return inputs


def _stop(lm: LanguageModel) -> None:
    if not lm.is_sharded:  # FSDP must see every pass to its end
        raise _StopPass


def _passes(lm: LanguageModel, rows: Sequence[TokenRow]) -> Iterator[tuple[Sequence[TokenRow], Pass]]:
    for start in range(0, len(rows), _ROWS_IN_A_PASS):
        chunk = rows[start : start + _ROWS_IN_A_PASS]
        yield chunk, cheapest_pass(lm, chunk)
