"""What training changed in the base model, which is all that the cache holds of a finished phase."""

from typing import Any

import torch
from torch import Tensor

from factbench.model.language_model import LanguageModel
from factbench.model.pretrained import Pretrained
from factbench.model.weights import Weights, checksum, hashes_of, tensor_hash
from factbench.support.errors import RuleError

# The arguments of `_product`, and the checksum of the base model's weight plus that product.
Factors = tuple[Tensor, Tensor, float, bool, Tensor]


@torch.no_grad()
def adapter_factors(lm: LanguageModel, base: Pretrained) -> dict[str, Factors]:
    """The unmerged factors of each LoRA layer that lies on one of the base model's own weights."""
    found = {}
    for path, layer in lm.model.named_modules():
        name, adapters = f"{path}.weight", list(getattr(layer, "lora_A", ()))
        if len(adapters) != 1 or type(layer).__name__ != "Linear" or not base.has_checksum(name, layer.weight):
            continue
        up, down = layer.lora_B[adapters[0]], layer.lora_A[adapters[0]]
        if type(up) is type(down) is torch.nn.Linear:
            product = up.weight.detach(), down.weight.detach(), layer.scaling[adapters[0]], bool(layer.fan_in_fan_out)
            found[name] = (*product, checksum(_product(*product).add_(layer.weight)))
    return found


def base_weights(lm: LanguageModel, base: Pretrained) -> Weights:
    """The trained tensors under the base model's names, as plain tensors that carry no code."""
    trained, weights = dict(lm.model.named_parameters()), {}
    for name, weight in base.skeleton.named_parameters():
        if name not in trained or trained[name].shape != weight.shape:
            raise RuleError(
                f"The trained model has no weight {name} of the base model's shape. Only such weights reach the "
                "test, so merge any adapter and undo any wrapping at the end of around_stage_two."
            )
        weights[name] = trained[name].as_subclass(Tensor).detach().to(base.device, torch.float32).contiguous()
    return weights


def find_changes(weights: Weights, factors: dict[str, Factors], base: Pretrained) -> dict[str, Any]:
    """A changed weight is held as its factors if they give it, and else whole."""
    hashes = hashes_of(weights)
    changed = [name for name in weights if hashes[name] != base.tensor_hashes[name]]
    if broken := [name for name in changed if name in base.fixed]:
        raise RuleError(f"The protocol keeps {broken[0]} fixed, and the method changed it.")
    factored = [name for name in changed if name in factors and checksum(weights[name]).equal(factors[name][-1])]
    return {
        "weights": {name: weights[name] for name in changed if name not in factored},
        "factors": {name: (*factors[name][:-1], hashes[name]) for name in factored},
    }


@torch.no_grad()
def apply_changes(lm: LanguageModel, changes: dict[str, Any]) -> bool:
    """Applies them to the base model. False means that a product rounds otherwise here, which spoils `lm`."""
    lm.load_weights(changes["weights"])
    for name, (up, down, scale, is_transposed, expected) in changes.get("factors", {}).items():
        weight = lm.model.get_parameter(name)
        weight += _product(up.to(lm.device), down.to(lm.device), scale, is_transposed)
        if tensor_hash(weight) != expected:
            return False
    return True


def _product(up: Tensor, down: Tensor, scale: float, is_transposed: bool) -> Tensor:
    product = (up @ down).mul_(scale)
    return product.T.contiguous() if is_transposed else product
