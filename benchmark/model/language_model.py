"""A causal language model, and what the harness needs to know of its structure."""

import inspect
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch
import transformers

from factbench.hardware.kernels import true_fp32
from factbench.support.hashing import digest
from factbench.tokens.encoding import Encoder
from factbench.tokens.tree import TokenRow, Tree, TreeRoots

from .structure import find_blocks, find_linear_layers, has_dropout
from .weights import hashes_of

_LIBRARIES = ("torch", "transformers", "peft")


class LanguageModel:
    def __init__(self, model: Any, encoder: Encoder) -> None:
        self.model, self.encoder = model, encoder
        self.blocks = find_blocks(model)
        self.linear_layers = find_linear_layers(model)  # now, before an adapter adds its own
        # transformers is renaming this argument, one family at a time.
        arguments = inspect.signature(model.forward).parameters
        self.cache_argument = "cache" if "cache" in arguments else "past_key_values"
        self.is_sharded = False
        self.roots: TreeRoots | None = None  # of the tree that it is reading
        self._head_gives_logits = self._logits_are_the_heads()
        self._reads_trees = self._only_attends() and self._tree_matches_rows()

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def head(self) -> torch.nn.Linear:
        return self.model.get_output_embeddings()

    def takes_mask(self, length: int) -> bool:
        """Whether a mask of ours can stand for the model's own, which may have a sliding window."""
        return self._reads_trees and length <= self._window

    def takes_tree(self, length: int) -> bool:
        """Lines that shared a prefix would share its dropout too, so training with dropout keeps them apart."""
        return self.takes_mask(length) and not (self.model.training and has_dropout(self.model))

    def is_altered(self) -> bool:
        """Whether a method has put code of its own into the forward pass."""
        for module in self.model.modules():
            hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
            if any(_is_foreign(code) for code in (type(module), module.forward, *hooks)):
                return True
        return False

    def has_plain_head(self) -> bool:
        """Whether the logits are one product with the head's whole weight, with no soft cap, adapter or hook."""
        is_plain = self._head_gives_logits and type(self.head) is torch.nn.Linear
        return is_plain and not self.is_sharded and not self.is_altered()

    def use_plain_generation(self) -> None:
        """Drops the checkpoint's penalties and sampling, so that `generate` gives the replies that were scored."""
        encoder = self.encoder
        self.model.generation_config = transformers.GenerationConfig(
            bos_token_id=encoder.tokenizer.bos_token_id, eos_token_id=encoder.end, pad_token_id=encoder.padding
        )

    def weights_hash(self) -> str:
        # Values only: the names of the tensors differ between versions of transformers.
        return digest(list(hashes_of(dict(self.model.named_parameters())).values()))

    @torch.no_grad()
    def load_weights(self, weights: Mapping[str, torch.Tensor]) -> None:
        own = dict(self.model.named_parameters())
        for name, tensor in weights.items():
            own[name].copy_(tensor)

    @cached_property
    def _window(self) -> float:
        names = ("sliding_window", "window_size", "attention_chunk_size")
        return min(getattr(self.model.config.get_text_config(), name, None) or float("inf") for name in names)

    def _only_attends(self) -> bool:
        """A recurrent or convolutional layer reads a tree's nodes in their order, whatever the mask says."""
        kinds = getattr(self.model.config.get_text_config(), "layer_types", None) or ()
        return {"full_attention", "sliding_attention", "chunked_attention"}.issuperset(kinds)

    @torch.no_grad()
    @true_fp32()
    def _logits_are_the_heads(self) -> bool:
        large = torch.linspace(-1e3, 1e3, len(self.head.weight), device=self.device)[None, None]
        with self.head.register_forward_hook(lambda *_: large.clone()):
            return self.model(torch.tensor([[5]], device=self.device), use_cache=False).logits.equal(large)

    @torch.no_grad()
    @true_fp32()
    def _tree_matches_rows(self) -> bool:
        """Tries a small tree, since a model may ignore the mask or the positions without saying so."""
        rows = [TokenRow((5, 6, 7)), TokenRow((5, 8, 9)), TokenRow((10, 11, 12))]
        tree = Tree()
        ends = [tree.add(row)[-1] for row in rows]
        tokens = torch.tensor([row.tokens for row in rows], device=self.device)
        expected = self.model(tokens, use_cache=False).logits[:, -1].log_softmax(-1)
        inputs = {name: tensor.to(self.device) for name, tensor in tree.inputs(self.model.dtype).items()}
        try:
            found = self.model(**inputs, use_cache=False).logits[0, ends].log_softmax(-1)
        except (RuntimeError, TypeError, ValueError):
            return False
        return bool((found - expected).abs().mean() <= 0.01 * (expected[0] - expected[2]).abs().mean())


def _is_foreign(code: object) -> bool:
    module = getattr(code, "__module__", None) or ""
    is_harness = module.startswith("factbench.") and not module.startswith("factbench.methods")
    return not is_harness and module.partition(".")[0] not in _LIBRARIES
