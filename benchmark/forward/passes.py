"""One pass through the model, either over a tree of tokens or over padded rows."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch

from factbench.hardware.devices import to_device
from factbench.hardware.kernels import inference_kernels
from factbench.model.language_model import LanguageModel
from factbench.tokens.batch import Batch, Predictions, StateEdit
from factbench.tokens.tree import TokenRow, Tree, additive_mask, longest

from .residual_stream import edited

# Attention over a tree costs the square of its size, so long rows that share little stay apart.
MAX_TREE_NODES = 1024


@dataclass(frozen=True)
class Pass:
    lm: LanguageModel
    inputs: dict[str, torch.Tensor]
    edits: list[tuple[int, StateEdit]]
    places: list[Sequence[int]]  # for each row, where its tokens are in the flattened stream

    def ends(self, rows: Sequence[TokenRow]) -> list[int]:
        """The place of each row's last token."""
        return [places[len(row.tokens) - 1] for places, row in zip(self.places, rows, strict=True)]

    def edited(self) -> AbstractContextManager[None]:
        return edited(self.lm.blocks, self.edits)

    def logits(self, places: Sequence[int], cache: Any = None) -> torch.Tensor:
        """[places, vocabulary]"""
        device = self.lm.device
        inputs = {name: to_device(tensor, device) for name, tensor in self.inputs.items()}
        wanted = to_device(torch.tensor(places), device)

        # Choosing here keeps the head off the other positions, and keeps any rescaling that follows it.
        def choose(module: object, arguments: tuple[torch.Tensor]) -> torch.Tensor:
            return arguments[0].flatten(0, 1).index_select(0, wanted)[None]

        if cache is not None:
            inputs[self.lm.cache_argument] = cache
        head = self.lm.head
        with head.register_forward_pre_hook(choose, prepend=True), self.edited(), inference_kernels(head.weight):
            return self.lm.model(**inputs, use_cache=cache is not None).logits.squeeze(0)


def tree_pass(lm: LanguageModel, tree: Tree, places: list[Sequence[int]], start: int = 0) -> Pass:
    """Computes the nodes from `start` on; a cache must hold the earlier ones."""
    edits = [(node - start, edit) for node, edit in tree.edits if node >= start]
    return Pass(lm, tree.inputs(lm.model.dtype, start), edits, places)


def padded_pass(lm: LanguageModel, rows: Sequence[TokenRow], width: int | None = None) -> Pass:
    """Padding is on the right, where no real token attends to it and no position moves."""
    width = width or longest(rows)
    tokens = [row.tokens + (lm.encoder.padding,) * (width - len(row.tokens)) for row in rows]
    inputs = {"input_ids": torch.tensor(tokens)}
    if lm.takes_mask(width):
        # Left to build its own, transformers inspects the positions and so waits for the GPU.
        inputs["attention_mask"] = additive_mask(torch.ones(width, width, dtype=torch.bool).tril(), lm.model.dtype)
        inputs["position_ids"] = torch.arange(width)[None]  # or OPT would count them from the mask
    edits = [(index * width + at, edit) for index, row in enumerate(rows) for at, edit in row.edits]
    return Pass(lm, inputs, edits, [range(index * width, (index + 1) * width) for index in range(len(rows))])


def cheapest_pass(lm: LanguageModel, rows: Sequence[TokenRow]) -> Pass:
    if lm.takes_tree(longest(rows)):
        tree = Tree()
        places: list[Sequence[int]] = [tree.add(row) for row in rows]
        if len(tree) <= MAX_TREE_NODES:
            return tree_pass(lm, tree, places)
    return padded_pass(lm, rows)


def predict(lm: LanguageModel, batch: Batch) -> tuple[Predictions, Pass]:
    """The predictions for a batch's targets, and the pass that made them."""
    rows, positions = batch.weights.nonzero(as_tuple=True)
    targets = list(zip(rows.tolist(), positions.tolist(), strict=True))
    if lm.is_altered():
        # Someone else's hook may count on the batch's own shape, or look at any token.
        forward = padded_pass(lm, _rows(batch, batch.lengths), batch.tokens.shape[1])
    else:
        needed = [1] * len(batch.lengths)  # nothing is predicted from a row's last target on
        for row, position in targets:
            needed[row] = position
        forward = cheapest_pass(lm, _rows(batch, needed))
    slots: dict[int, int] = {}
    chosen = [slots.setdefault(forward.places[row][position - 1], len(slots)) for row, position in targets]
    sources, labels, weights = (
        to_device(tensor, lm.device)
        for tensor in (torch.tensor(chosen), batch.targets[rows, positions], batch.weights[rows, positions])
    )
    logits = forward.logits(list(slots))
    losses = _TargetLosses.apply(logits, sources, labels)
    return Predictions(batch, rows, positions, weights, losses, lambda: _log_softmax(logits)[sources]), forward


class _TargetLosses(torch.autograd.Function):
    """Cross-entropy where several targets may share a row of logits, with one large temporary each way."""

    @staticmethod
    def forward(context: Any, logits: torch.Tensor, sources: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(logits, sources, labels)
        return -_log_softmax(logits)[sources, labels]

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        logits, sources, labels = context.saved_tensors
        (gradient,) = gradients
        totals = gradient.new_zeros(len(logits)).index_add_(0, sources, gradient)
        result = logits.softmax(-1, dtype=gradient.dtype).mul_(totals[:, None])
        result.view(-1).index_add_(0, sources * logits.shape[1] + labels, -gradient)
        return result.to(logits.dtype), None, None


def _log_softmax(logits: torch.Tensor) -> torch.Tensor:
    return logits.log_softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))


def _rows(batch: Batch, lengths: Sequence[int]) -> list[TokenRow]:
    edits: list[list[tuple[int, StateEdit]]] = [[] for _ in lengths]
    for row, position, edit in batch.edits:
        if position < lengths[row]:
            edits[row].append((position, edit))
    return [
        TokenRow(tuple(tokens[:length]), tuple(own))
        for tokens, length, own in zip(batch.tokens.tolist(), lengths, edits, strict=True)
    ]
