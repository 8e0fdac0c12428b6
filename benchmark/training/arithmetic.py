"""How training multiplies in a model's linear layers. All that lies between them stays in fp32.

Plain autocast gives Pythia wrong gradients. Attention magnifies any rounding of its large queries and keys, and its
logits lie near 1,000, where bf16's step is 4 or 8. So the mixed path spares the former and centres the latter.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import MethodType
from typing import Any

import torch
from torch import Tensor

from factbench.forward.passes import Pass
from factbench.forward.prediction import lay_out, predict
from factbench.hardware.kernels import linear, suits_onednn, weight_gradient
from factbench.model.language_model import LanguageModel
from factbench.model.structure import linear_weight
from factbench.tokens.batch import Batch

from .head_loss import head_loss, merged_labels

_CPU_BLOCK_ROWS = 256  # so that no second head in fp32 is needed


class Arithmetic:
    def __init__(self, lm: LanguageModel, is_mixed: bool, head_is_fixed: bool = False, is_lean: bool = False) -> None:
        """A trained weight's bf16 copy waits for the backward pass, where its gradient takes its place. With `is_lean`,
        and for a frozen weight, it is rounded again instead.
        """
        self._lm, self._is_mixed, self._is_lean, layers = lm, is_mixed, is_lean, lm.linear_layers
        forwards: dict[Any, Callable[..., Tensor]] = {}
        if is_mixed:
            forwards |= dict.fromkeys(layers.into_attention, _rounded_backward)
            # A plain function, since compile breaks its graph at a method that is bound twice.
            forwards |= dict.fromkeys(layers.others, lambda layer, inputs: self._rounded(layer, inputs))
            forwards |= dict.fromkeys(layers.head, self._centred_head)
        else:
            forwards |= {layer: _unrounded for group in layers for layer in group if suits_onednn(layer.weight)}
        self._forwards = {layer: MethodType(forward, layer) for layer, forward in forwards.items()}
        # No other weight is kept rounded: a method may change even a frozen one, as merging an adapter does.
        self._fixed_head = _centred(linear_weight(lm.head)) if is_mixed and head_is_fixed and layers.head else None
        self._is_applied = False

    @contextmanager
    def applied(self) -> Iterator[None]:
        layers = [layer for layer in self._forwards if "forward" not in vars(layer)]  # a method's own stays
        for layer in layers:
            layer.forward = self._forwards[layer]
        self._is_applied = True
        try:
            yield
        finally:
            self._is_applied = False
            for layer in layers:
                del layer.forward

    def checkpoint_contexts(self) -> tuple[AbstractContextManager[None], AbstractContextManager[None]]:
        """The contexts in which gradient checkpointing runs a block, and runs it again in the same arithmetic."""
        return nullcontext(), self.applied() if self._is_applied else nullcontext()

    def mean_loss(self, batch: Batch) -> tuple[Tensor, Pass]:
        """The protocol's own loss, and the pass that made it. It must run inside `applied`."""
        lm = self._lm
        if not lm.has_plain_head():
            predictions, forward = predict(lm, batch)
            return predictions.mean_loss(), forward
        layout, weight = lay_out(lm, batch), lm.head.weight
        states = layout.forward.final_states(layout.places)
        multiplied = (self._fixed_head or _centred(weight))[1] if self._is_mixed else weight.detach()
        return head_loss(states, lm.head, multiplied, merged_labels(batch, layout.sources, lm.device)), layout.forward

    def _rounded(self, layer: Any, inputs: Tensor) -> Tensor:
        weight, roots = linear_weight(layer), self._lm.roots
        rounded = weight.detach().bfloat16()
        back = weight if self._is_lean or not weight.requires_grad else rounded
        # An expert's layer sees only some of the tokens.
        firsts = roots.nodes if roots and inputs.shape[-2:-1] == (roots.length,) else None
        # Detached, since compile refuses one tensor twice.
        return _Product.apply(inputs, weight, layer.bias, rounded, back.detach(), torch.bfloat16, firsts)

    def _centred_head(self, head: Any, inputs: Tensor) -> Tensor:
        return _CentredProduct.apply(inputs, head.weight, head.bias, *(self._fixed_head or _centred(head.weight)))


def _unrounded(layer: Any, inputs: Tensor) -> Tensor:
    weight = linear_weight(layer)
    return _Product.apply(inputs, weight, layer.bias, weight.detach(), weight.detach(), weight.dtype, None)


def _rounded_backward(layer: Any, inputs: Tensor) -> Tensor:
    weight = linear_weight(layer)
    return _Product.apply(inputs, weight, layer.bias, weight.detach(), weight.detach(), torch.bfloat16, None)


@torch.no_grad()
def _centred(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The mean row, and the rest in bf16."""
    mean = weight.mean(0)
    rest = torch.empty_like(weight, dtype=torch.bfloat16)
    rows = _CPU_BLOCK_ROWS if weight.is_cpu else len(weight)
    for block, rounded in zip(weight.split(rows), rest.split(rows), strict=True):
        rounded.copy_(block - mean)
    return mean, rest


class _Product(torch.autograd.Function):
    """A linear layer that multiplies by one copy of its weight going forward, and by another in `dtype` going back."""

    @staticmethod
    def forward(
        context: Any,
        inputs: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        forth: Tensor,
        back: Tensor,
        dtype: torch.dtype,
        firsts: Tensor | None,
    ) -> Tensor:
        # Not in `setup_context`, with which torch inspects this signature at every call while a GPU waits.
        context.save_for_backward(inputs if weight.requires_grad else None, weight, back)
        context.dtype = dtype
        # Detached, since autograd would let no hook change a view in place.
        outputs = linear(inputs.to(forth.dtype), forth).to(inputs.dtype).detach()
        if forth.dtype != weight.dtype and inputs.ndim > 1:
            # A first token has huge states, and all that follow attend to it, so its rounding would not average out.
            spared = slice(1) if firsts is None else firsts
            outputs[..., spared, :] = linear(inputs[..., spared, :], weight)
        if bias is not None:
            outputs += bias
        # Compiled by torch 2.11, an output that is also an earlier value of this function gets a gradient of zero.
        return outputs.clone() if torch.compiler.is_compiling() else outputs

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight, back), (gradient,) = context.saved_tensors, gradients
        return *_gradients(context, gradient, inputs, weight, back.to(context.dtype)), None, None, None, None


class _CentredProduct(torch.autograd.Function):
    """The head. Only what differs from the mean input and the mean row is rounded; their parts are added in fp32."""

    @staticmethod
    def forward(inputs: Tensor, weight: Tensor, bias: Tensor | None, mean_row: Tensor, rest: Tensor) -> Tensor:
        mean_input = _rows(inputs).mean(0)
        deviations = inputs - mean_input
        logits = linear(deviations.bfloat16(), rest).to(inputs.dtype)
        return logits.add_(linear(mean_input[None], weight, bias)).add_(deviations @ mean_row[:, None])

    @staticmethod
    def setup_context(context: Any, arguments: tuple[Any, ...], output: Tensor) -> None:
        inputs, weight, _, mean_row, rest = arguments
        context.save_for_backward(inputs, weight, mean_row, rest)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight, mean_row, rest), (gradient,) = context.saved_tensors, gradients
        if torch.is_grad_enabled():
            return *_gradients(context, gradient, inputs, weight, rest), None, None
        mean_input = _rows(inputs).mean(0)
        for_inputs, for_weight, for_bias = _gradients(context, gradient, inputs - mean_input, weight, rest)
        if for_inputs is not None:
            for_inputs += gradient.sum(-1, keepdim=True) * mean_row
        if for_weight is not None:
            for_weight.addr_(_rows(gradient).sum(0), mean_input)
        return for_inputs, for_weight, for_bias, None, None


def _gradients(context: Any, gradient: Tensor, inputs: Tensor, weight: Tensor, back: Tensor) -> list[Tensor | None]:
    """The gradients of the inputs, the weight and the bias, multiplied in the type of `back`."""
    for_inputs, for_weight, for_bias = context.needs_input_grad[:3]
    multiply: Callable[..., Tensor] = linear
    if torch.is_grad_enabled():  # a method's loss wants a gradient of this gradient, which only plain products have
        multiply, back = torch.nn.functional.linear, weight
    rounded = gradient.to(back.dtype)
    return [
        multiply(rounded, back.T).to(gradient.dtype) if for_inputs else None,
        weight_gradient(_rows(rounded), _rows(inputs).to(back.dtype)).to(weight.dtype) if for_weight else None,
        _rows(gradient).sum(0) if for_bias else None,
    ]


def _rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1])
