"""The output head and the mean cross-entropy as one step.

Taken apart, they pass over a table of [tokens, vocabulary] a dozen times in fp32, which costs a small model more than
its blocks do. Here one table holds the logits and then, in their place, their gradient.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from factbench.hardware.devices import to_device
from factbench.hardware.kernels import linear, weight_gradient
from factbench.tokens.batch import Batch

# How many logits are in fp32 at a time: on a CPU, as many as its cache holds.
_CPU_BLOCK, _ACCELERATOR_BLOCK = 2**17, 2**27


class Labels(NamedTuple):
    """What each row of states should predict. A row may have several labels, but none twice."""

    rows: Tensor
    tokens: Tensor
    weights: Tensor  # each above 0


def merged_labels(batch: Batch, sources: Sequence[int], device: torch.device) -> Labels:
    """`sources` gives the row of states for each of the batch's targets. Lines that begin alike have some in common."""
    is_target = batch.weights != 0
    targets = batch.targets[is_target]
    stride = int(targets.max()) + 1  # a pair as one number, since `unique` is slow over columns
    pairs, places = (torch.tensor(sources) * stride + targets).unique(return_inverse=True)
    rows, tokens = pairs // stride, pairs % stride
    weights = batch.weights.new_zeros(len(rows)).index_add_(0, places, batch.weights[is_target])
    return Labels(*(to_device(each, device) for each in (rows, tokens, weights)))


def head_loss(states: Tensor, head: torch.nn.Linear, multiplied: Tensor, labels: Labels) -> Tensor:
    """`multiplied` stands for the head's weight in the large products. It may be rounded, and lack the mean row."""
    return _HeadLoss.apply(states, head.weight, head.bias, multiplied, labels)


class _HeadLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, states: Tensor, weight: Tensor, bias: Tensor | None, multiplied: Tensor, labels: Labels
    ) -> Tensor:
        # Only what differs from the mean state is rounded. A softmax ignores what the mean row adds to every logit.
        mean_state = states.mean(0)
        deviations = states - mean_state
        common = linear(mean_state[None], weight, bias)[0]
        common -= common.max()
        table = linear(deviations.to(multiplied.dtype), multiplied)

        shares = labels.weights / labels.weights.sum(dtype=states.dtype)[None]
        row_shares = states.new_zeros(len(states)).index_add_(0, labels.rows, shares)
        label_logits = table[labels.rows, labels.tokens] + common[labels.tokens]
        normalisers, column_sums = _softmax_in_place(table, common, row_shares)
        log_probs = label_logits - normalisers[labels.rows]
        # Subtracted before rounding, since for a learned token the two nearly cancel.
        table[labels.rows, labels.tokens] = (log_probs.exp() - shares / row_shares[labels.rows]).to(table.dtype)
        column_sums.index_add_(0, labels.tokens, -shares)
        context.save_for_backward(table, multiplied, deviations, mean_state, row_shares, column_sums)
        return -(log_probs * shares).sum()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        table, multiplied, deviations, mean_state, row_shares, column_sums = context.saved_tensors
        scales, for_bias = (gradients[0] * row_shares)[:, None], gradients[0] * column_sums
        for_states = linear(table, multiplied.T) * scales if context.needs_input_grad[0] else None
        for_weight = None
        if context.needs_input_grad[1]:
            for_weight = weight_gradient(table, (deviations * scales).to(table.dtype)).to(scales.dtype)
            for_weight.addr_(for_bias, mean_state)
        return for_states, for_weight, for_bias if context.needs_input_grad[2] else None, None, None


def _softmax_in_place(table: Tensor, common: Tensor, row_shares: Tensor) -> tuple[Tensor, Tensor]:
    """Puts the softmax of `table + common` in `table`. Returns each row's log-sum-exp, and the rows' weighted sum."""
    size = min(len(table), max(1, (_CPU_BLOCK if table.is_cpu else _ACCELERATOR_BLOCK) // len(common)))
    # Made once, since a new tensor for each block would land in memory that the cache does not hold.
    buffers, column_sums = common.new_empty(2, size, len(common)), torch.zeros_like(common)
    top_logits, top_probabilities = common.new_empty(2, len(table))
    for rows in (slice(start, start + size) for start in range(0, len(table), size)):
        logits, probabilities = buffers[:, : len(table[rows])]
        torch.softmax(logits.copy_(table[rows]).add_(common), -1, out=probabilities)
        torch.amax(logits, -1, out=top_logits[rows])
        torch.amax(probabilities, -1, out=top_probabilities[rows])
        column_sums.addmv_(probabilities.T, row_shares[rows])
        table[rows] = probabilities
    return top_logits - top_probabilities.log(), column_sums
