"""Sequences as a tree of tokens, so that a shared prefix is computed once and nothing is padded."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from .batch import StateEdit

ROOT = -1


@dataclass(frozen=True)
class TokenRow:
    """One sequence for the model to read, with any edits to its states."""

    tokens: tuple[int, ...]
    edits: tuple[tuple[int, StateEdit], ...] = ()  # position, edit

    def edited(self, edit: StateEdit, position: int | None = None) -> "TokenRow":
        """A copy with an edit at `position`, by default the last."""
        return TokenRow(self.tokens, (*self.edits, (len(self.tokens) - 1 if position is None else position, edit)))

    def extended(self, *tokens: int) -> "TokenRow":
        return TokenRow(self.tokens + tokens, self.edits)


class TreeRoots(NamedTuple):
    """Where the first tokens of a tree's rows lie in its one long row."""

    nodes: torch.Tensor
    length: int


class Tree:
    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.edits: list[tuple[int, StateEdit]] = []  # node, edit
        self._paths: list[list[int]] = []
        self._children: dict[Hashable, int] = {}
        self._unedited: dict[tuple[int, ...], list[int]] = {}  # paths by their tokens, since decoding extends them

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, row: TokenRow) -> list[int]:
        """The node of each of the row's tokens. Rows part ways at a different token or a different edit."""
        path = [] if row.edits else list(self._unedited.get(row.tokens[:-1], ()))
        for depth, token in enumerate(row.tokens[len(path) :], len(path)):
            key: tuple[Hashable, ...] = (path[-1] if path else ROOT, token)
            edits = [edit for position, edit in row.edits if position == depth] if row.edits else ()
            if edits:
                key += tuple(edit.key for edit in edits)
            node = self._children.setdefault(key, len(self.tokens))
            path.append(node)
            if node == len(self.tokens):
                self.tokens.append(token)
                self.depths.append(depth)
                self._paths.append(path)
                self.edits.extend((node, edit) for edit in edits)
        if not row.edits:
            self._unedited[row.tokens] = path
        return path

    def inputs(self, dtype: torch.dtype, start: int = 0) -> dict[str, torch.Tensor]:
        """The model's arguments for the nodes from `start` on. Each attends to itself and its ancestors."""
        visible = np.zeros((len(self) - start, len(self)), dtype=bool)
        for node in range(start, len(self)):
            visible[node - start, self._paths[node][: self.depths[node] + 1]] = True
        return {
            "input_ids": torch.tensor([self.tokens[start:]]),
            "position_ids": torch.tensor([self.depths[start:]]),
            "attention_mask": additive_mask(torch.from_numpy(visible), dtype),
        }


def additive_mask(visible: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return torch.where(visible, 0.0, -torch.inf).to(dtype)[None, None]


def longest(rows: Sequence[TokenRow]) -> int:
    return max(len(row.tokens) for row in rows)
