"""Finding a model's parts, in any family and with no table of layer names."""

from typing import Any, NamedTuple

import torch
from transformers.pytorch_utils import Conv1D

from factbench.support.errors import UserError


def find_blocks(model: Any) -> torch.nn.ModuleList:
    for child in model.get_decoder().children():
        if isinstance(child, torch.nn.ModuleList) and len(child) == model.config.get_text_config().num_hidden_layers:
            return child
    raise UserError(f"Cannot find the blocks of a {type(model).__name__}. Use a decoder-only transformer.")


def check_block(block: int, depth: int) -> None:
    if not 0 <= block < depth:
        raise UserError(f"This model has no block {block}: its blocks are 0 to {depth - 1}.")


class LinearLayers(NamedTuple):
    into_attention: list[Any]  # those that make queries, keys and values
    others: list[Any]  # in the blocks
    head: list[Any]  # empty if it is of a kind that does more than multiply


def find_linear_layers(model: Any) -> LinearLayers:
    def layers_of(module: torch.nn.Module) -> list[Any]:
        return [each for each in module.modules() if type(each) in (torch.nn.Linear, Conv1D)]

    blocks, width = find_blocks(model), model.config.get_text_config().hidden_size
    into_attention = []
    for attention in (each for each in blocks.modules() if "Attention" in type(each).__name__):
        layers = layers_of(attention)
        output = [each for each in layers if len(linear_weight(each)) == width][-1:]
        into_attention += [each for each in layers if each not in output]
    head = model.get_output_embeddings()
    others = [each for each in layers_of(blocks) if each not in into_attention]
    return LinearLayers(into_attention, others, [head] if type(head) is torch.nn.Linear else [])


def linear_weight(layer: Any) -> torch.Tensor:
    """[outputs, inputs], which GPT-2 holds the other way round."""
    return layer.weight.T if isinstance(layer, Conv1D) else layer.weight


def find_down_projection(model: Any, block: int) -> torch.nn.Module:
    blocks = find_blocks(model)
    check_block(block, len(blocks))
    mlp = getattr(blocks[block], "mlp", blocks[block])
    layers = [each for each in mlp.children() if getattr(getattr(each, "weight", None), "ndim", 0) == 2]
    if len(layers) < 2:
        raise UserError(f"Cannot find a dense MLP in the blocks of a {type(model).__name__}.")
    # A gated MLP may declare it before its up projection.
    return getattr(mlp, "down_proj", layers[-1])


def fixed_weights(model: Any, train_embeddings: bool) -> set[str]:
    """The names of the weights that the protocol keeps as they are."""
    if train_embeddings:
        return set()
    tables = [module for module in model.modules() if isinstance(module, torch.nn.Embedding)]
    fixed = {id(weight) for module in (*tables, model.get_output_embeddings()) for weight in module.parameters()}
    return {name for name, weight in model.named_parameters() if id(weight) in fixed}


def has_dropout(model: Any) -> bool:
    return any(
        (isinstance(module, torch.nn.Dropout) and module.p > 0)
        or any("dropout" in name and isinstance(rate, float) and rate > 0 for name, rate in vars(module).items())
        for module in model.modules()
    )
