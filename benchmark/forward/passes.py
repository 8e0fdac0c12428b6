"""One pass through the model, either over a tree of tokens or over padded rows.

Padded rows are the fallback, and the reference in the tests. They are used where the model ignores a mask or the
positions, has recurrent or convolutional layers, has a sliding window shorter than a row, or trains with dropout; where
a method has put a hook or a module into it; and where a large tree would save less than half, as on `paper`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import torch

from factbench.hardware.devices import to_device
from factbench.hardware.kernels import inference_kernels, true_fp32
from factbench.model.language_model import LanguageModel
from factbench.tokens.batch import StateEdit
from factbench.tokens.tree import TokenRow, Tree, TreeRoots, additive_mask, longest

from .residual_stream import edited
from .tree_attention import tree_attention

# Attention over a tree costs the square of its size, so long rows stay apart, unless the tree halves them.
MAX_TREE_NODES = 1024


@dataclass(frozen=True)
class Pass:
    lm: LanguageModel
    inputs: dict[str, torch.Tensor]
    edits: list[tuple[int, StateEdit]]
    places: list[Sequence[int]]  # for each row, where its tokens are in the flattened stream
    roots: TreeRoots | None = None

    def ends(self, rows: Sequence[TokenRow]) -> list[int]:
        """The place of each row's last token."""
        return [places[len(row.tokens) - 1] for places, row in zip(self.places, rows, strict=True)]

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Tells the model of this pass's edits and layout, which gradient checkpointing needs again going back."""
        before, self.lm.roots = self.lm.roots, self.roots
        try:
            with edited(self.lm.blocks, self.edits):
                yield
        finally:
            self.lm.roots = before

    def logits(self, places: Sequence[int], cache: Any = None) -> torch.Tensor:
        """[places, vocabulary]"""
        # Choosing here keeps the head off the other positions, and keeps any rescaling that follows it.
        return self._run(lambda states: self._at(places, states)[None], cache).squeeze(0)

    def final_states(self, places: Sequence[int]) -> torch.Tensor:
        """What the head would read: [places, width]."""
        caught = []

        def catch(states: torch.Tensor) -> torch.Tensor:
            caught.append(self._at(places, states))
            raise _ReachedHeadError

        with suppress(_ReachedHeadError):
            self._run(catch)
        return caught.pop()

    def _at(self, places: Sequence[int], states: torch.Tensor) -> torch.Tensor:
        return states.flatten(0, 1).index_select(0, to_device(torch.tensor(places), self.lm.device))

    def _run(self, before_head: Callable[[torch.Tensor], torch.Tensor], cache: Any = None) -> torch.Tensor:
        inputs = {name: to_device(tensor, self.lm.device) for name, tensor in self.inputs.items()}
        if cache is not None:
            inputs[self.lm.cache_argument] = cache
        hook = self.lm.head.register_forward_pre_hook(lambda _, arguments: before_head(arguments[0]), prepend=True)
        attention = tree_attention(self.lm, self.inputs["attention_mask"]) if self.roots else nullcontext()
        with hook, self.applied(), true_fp32(), inference_kernels(self.lm.head.weight), attention:
            return self.lm.model(**inputs, use_cache=cache is not None).logits


class _ReachedHeadError(Exception):
    """Ends a pass whose logits are not wanted."""


def tree_pass(lm: LanguageModel, tree: Tree, places: list[Sequence[int]], start: int = 0) -> Pass:
    """Computes the nodes from `start` on; a cache must hold the earlier ones."""
    edits = [(node - start, edit) for node, edit in tree.edits if node >= start]
    firsts = torch.tensor([node for node, depth in enumerate(tree.depths[start:]) if depth == 0], dtype=torch.long)
    roots = TreeRoots(to_device(firsts, lm.device), len(tree) - start)
    return Pass(lm, tree.inputs(lm.model.dtype, start), edits, places, roots)


def padded_pass(lm: LanguageModel, rows: Sequence[TokenRow], width: int | None = None) -> Pass:
    """Padding is on the right, where no real token attends to it and no position moves."""
    width = width or longest(rows)
    tokens = [row.tokens + (lm.encoder.padding,) * (width - len(row.tokens)) for row in rows]
    inputs = {"input_ids": torch.tensor(tokens)}
    if lm.takes_mask(width):
        # Left to build its own, transformers inspects the positions and so waits for the GPU.
        visible = torch.ones(width, width, dtype=torch.bool, device=lm.device).tril()
        inputs["attention_mask"] = additive_mask(visible, lm.model.dtype)
        inputs["position_ids"] = torch.arange(width)[None]  # or OPT would count them from the mask
    edits = [(index * width + at, edit) for index, row in enumerate(rows) for at, edit in row.edits]
    return Pass(lm, inputs, edits, [range(index * width, (index + 1) * width) for index in range(len(rows))])


def cheapest_pass(lm: LanguageModel, rows: Sequence[TokenRow]) -> Pass:
    most = max(MAX_TREE_NODES, min(2 * MAX_TREE_NODES, len(rows) * longest(rows) // 2))
    if lm.takes_tree(longest(rows)) and _fewest_nodes(rows) <= most:
        tree = Tree()
        places: list[Sequence[int]] = [tree.add(row) for row in rows]
        if len(tree) <= most:
            return tree_pass(lm, tree, places)
    return padded_pass(lm, rows)


def _fewest_nodes(rows: Sequence[TokenRow], opening: int = 8) -> int:
    """A bound that saves building a tree in vain: rows that open differently share nothing after that."""
    return sum({row.tokens[:opening]: len(row.tokens[opening:]) for row in rows}.values())
