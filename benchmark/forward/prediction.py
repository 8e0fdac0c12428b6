"""A batch's targets, and the model's predictions for them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from factbench.hardware.devices import to_device
from factbench.model.language_model import LanguageModel
from factbench.tokens.batch import Batch, Predictions, StateEdit
from factbench.tokens.tree import TokenRow

from .passes import Pass, cheapest_pass, padded_pass


class Layout(NamedTuple):
    """The pass that predicts a batch's targets."""

    forward: Pass
    places: list[int]  # in the pass, from which some target is predicted
    sources: list[int]  # for each target in row order, its index into `places`


def lay_out(lm: LanguageModel, batch: Batch) -> Layout:
    targets = batch.weights.nonzero().tolist()
    if lm.is_altered():
        # Someone else's hook may count on the batch's own shape, or look at any token.
        forward = padded_pass(lm, _rows(batch, batch.lengths), batch.tokens.shape[1])
    else:
        needed = [1] * len(batch.lengths)  # nothing is predicted from a row's last target on
        for row, position in targets:
            needed[row] = position
        forward = cheapest_pass(lm, _rows(batch, needed))
    slots: dict[int, int] = {}
    sources = [slots.setdefault(forward.places[row][position - 1], len(slots)) for row, position in targets]
    return Layout(forward, list(slots), sources)


def predict(lm: LanguageModel, batch: Batch) -> tuple[Predictions, Pass]:
    """The predictions for a batch's targets, and the pass that made them."""
    forward, places, chosen = lay_out(lm, batch)
    targets = batch.weights.nonzero(as_tuple=True)
    sources, labels, weights, rows, positions = (
        to_device(tensor, lm.device)
        for tensor in (torch.tensor(chosen), batch.targets[targets], batch.weights[targets], *targets)
    )
    logits = forward.logits(places)
    losses = _TargetLosses.apply(logits, sources, labels)
    batch = batch.moved(lambda tensor: to_device(tensor, lm.device))

    def log_probs() -> torch.Tensor:
        return _log_softmax(logits.index_select(0, sources))

    def divergences(chosen: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        return (wanted.exp() * (wanted - _log_softmax(logits.index_select(0, sources[chosen])))).sum(-1)

    return Predictions(batch, rows, positions, weights, losses, log_probs, divergences), forward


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
