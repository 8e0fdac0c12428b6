"""Reading what goes on inside a pass. It stops as soon as that is known."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import TypeVar

import torch

from factbench.model.language_model import LanguageModel
from factbench.model.structure import check_block
from factbench.support.errors import UserError
from factbench.tokens.tree import TokenRow

from .passes import Pass, cheapest_pass
from .residual_stream import on_stream

_ROWS_IN_A_PASS = 64

T = TypeVar("T")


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


@torch.no_grad()
def summarised_inputs(
    lm: LanguageModel,
    rows: Sequence[TokenRow],
    modules: Iterable[torch.nn.Module],
    summarise: Callable[[torch.Tensor], T],
) -> dict[torch.nn.Module, T]:
    """One pass, in which a prefix that rows share counts once. Only the summaries outlive their block."""
    forward = cheapest_pass(lm, rows)
    places = sorted({at for own, row in zip(forward.places, rows, strict=True) for at in own[: len(row.tokens)]})
    summaries: dict[torch.nn.Module, T] = {}
    latest: list[tuple[torch.Tensor, T]] = []  # queries, keys and values read the same tensor

    def keep(module: torch.nn.Module, arguments: tuple[torch.Tensor, ...]) -> None:
        flat = arguments[0].flatten(0, -2)
        if len(flat) != forward.inputs["input_ids"].numel():  # an expert sees only some of the tokens
            return
        if not latest or latest[0][0] is not arguments[0]:
            latest[:] = [(arguments[0], summarise(flat[places]))]
        summaries[module] = latest[0][1]

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_pre_hook(keep))
        forward.logits([0])
    return summaries


def _stop(lm: LanguageModel) -> None:
    if not lm.is_sharded:  # FSDP must see every pass to its end
        raise _StopPass


def _passes(lm: LanguageModel, rows: Sequence[TokenRow]) -> Iterator[tuple[Sequence[TokenRow], Pass]]:
    for start in range(0, len(rows), _ROWS_IN_A_PASS):
        chunk = rows[start : start + _ROWS_IN_A_PASS]
        yield chunk, cheapest_pass(lm, chunk)
