"""The base model during training, made of the trained model's own tensors where those are still the base's."""

import torch

from factbench.hardware.heap import release_memory

from .language_model import LanguageModel
from .pretrained import Pretrained
from .weights import Weights


class BaseView:
    def __init__(self, base: Pretrained, trained: LanguageModel) -> None:
        self.pretrained, self._trained = base, trained
        self._live: Weights = dict(trained.model.named_parameters())  # now, before an adapter renames them
        self._shared: Weights = {}
        self._lm: LanguageModel | None = None
        self._is_training = False

    def model(self) -> LanguageModel:
        if self._trained.model.training and not self._is_training:  # only now is it known which weights will move
            self._is_training = True
            if self._is_whole() and any(self._live[name].requires_grad for name in self._shared):
                self.release()
        # A method may change even a frozen weight, so sharing is checked before each pass.
        if self._lm is None or not self._are_unchanged(self._shared):
            self.release()
            release_memory()
            self._lm = self._make()
            self._lm.model.requires_grad_(False)
        return self._lm

    def release(self) -> None:
        self._lm, self._shared = None, {}

    def _make(self) -> LanguageModel:
        if not (self._is_whole() and self._are_unchanged(self._live)):
            # Loading may draw on the generators, and a resumed run loads at another update.
            with torch.random.fork_rng(devices=[]):
                return self.pretrained.load()
        moving = {name for name, weight in self._live.items() if self._is_training and weight.requires_grad}
        self._shared = {name: weight.detach() for name, weight in self._live.items() if name not in moving}
        return self.pretrained.assemble(self._shared | {name: self._live[name].detach().clone() for name in moving})

    def _is_whole(self) -> bool:
        """Whether the model still holds whole weights, which sharding takes away."""
        return all(type(weight) is torch.nn.Parameter for weight in self._live.values())

    def _are_unchanged(self, weights: Weights) -> bool:
        return all(self.pretrained.has_checksum(name, weight) for name, weight in weights.items())
