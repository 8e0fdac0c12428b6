"""Counts and reads the passes that a method makes by itself."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils._pytree import tree_leaves
from transformers import PreTrainedModel

from factbench.data.audit import Audit
from factbench.data.corpus import make_batch
from factbench.forward.activations import last_states, module_inputs, summarised_inputs
from factbench.forward.generation import Sampling, continuations
from factbench.forward.prediction import predict
from factbench.model.base_view import BaseView
from factbench.model.language_model import LanguageModel
from factbench.support.cache import REPLIES_PREFIX, Cache
from factbench.support.errors import RuleError
from factbench.support.hashing import digest
from factbench.tasks.forms import Line
from factbench.tokens.batch import Batch, Predictions
from factbench.tokens.chat import ChatTemplate
from factbench.tokens.encoding import TokenSequence
from factbench.tokens.tree import TokenRow

T = TypeVar("T")
Share = Callable[[Callable[[], list[str]]], list[str]]  # has one process do the work, and gives all its outcome


class Meter:
    def __init__(
        self,
        lm: LanguageModel,
        audit: Audit,
        allowance: int,
        base: BaseView,
        cache: Cache,
        share: Share,
        template: ChatTemplate | None = None,
    ) -> None:
        self.lm, self.audit, self.allowance = lm, audit, allowance
        self._base, self._cache, self._share = base, cache, share
        self.template = template
        self._global_hook: Any = None  # which finds the models that a method loads by itself
        self.tokens = 0
        self.gradient_tokens = 0  # those of them that could train the weights
        self.held_tokens = 0  # read for examples' targets. They have taken room in an update, and need no allowance.
        self._is_paused = False
        self._uncounted = 0  # of the latest pass, which no trainable weight was part of

    @contextmanager
    def watching(self) -> Iterator[None]:
        # Closures, not methods: a deep copy of the model, such as a teacher, then reports here too.
        def read(module: object, arguments: tuple[torch.Tensor, ...]) -> None:
            if not self._is_paused:
                for row in torch.atleast_2d(arguments[0]).tolist():
                    self._read(row)

        def count(module: torch.nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
            if not self._is_paused:
                stream = arguments[0] if arguments else keywords["hidden_states"]
                # Of a copy of the model, only this block is at hand.
                source = self.lm.model if module is self.lm.blocks[0] else module
                self._spend(stream.shape[:-1].numel(), _could_train(source))

        def look_for_gradient(module: object, arguments: object, output: Any) -> None:
            # The weights may be frozen while a tensor of the method's own trains, to be added to them later.
            has_gradient = any(getattr(each, "requires_grad", False) for each in tree_leaves(output))
            if has_gradient and torch.is_grad_enabled() and not self._is_paused:
                self._count_gradient()

        def meter_other_model(module: torch.nn.Module, arguments: object) -> None:
            embeddings = module.get_input_embeddings() if isinstance(module, PreTrainedModel) else None
            if embeddings is not None and read not in embeddings._forward_pre_hooks.values():
                hooks.enter_context(embeddings.register_forward_pre_hook(read))
                hooks.enter_context(embeddings.register_forward_pre_hook(partial(count_other, module)))

        def count_other(model: torch.nn.Module, embeddings: object, arguments: tuple[torch.Tensor, ...]) -> None:
            if not self._is_paused:
                self._spend(arguments[0].numel(), _could_train(model))

        with ExitStack() as hooks:
            for module in (self.lm.blocks[-1], self.lm.model):
                hooks.enter_context(module.register_forward_hook(look_for_gradient))
            hooks.enter_context(self.lm.model.get_input_embeddings().register_forward_pre_hook(read))
            hooks.enter_context(self.lm.blocks[0].register_forward_pre_hook(count, with_kwargs=True))
            self._meter_other_model = meter_other_model
            hooks.callback(self._watch_other_models, False)
            self._watch_other_models(True)
            yield
        self._base.release()
        self._spend(0)  # in case the method caught the refusal

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stops counting during the harness's own passes, which the stages' budgets cover."""
        was_paused, self._is_paused = self._is_paused, True
        was_watching = self._watch_other_models(False)
        try:
            yield
        finally:
            self._is_paused = was_paused
            self._watch_other_models(was_watching)

    def generate(self, prompts: Sequence[str], sampling: Sampling, role: str | None = None) -> list[str]:
        encoder, base = self.lm.encoder, self._base.pretrained
        encoded, ends = encoder.encode(prompts), {encoder.end}
        self._spend(sum(map(len, encoded)))
        if role and self.template:
            framed = self.template.tokens if role == "assistant" else self.template.start_of_message
            encoded, ends = list(map(framed, prompts)), self.template.stops
        if (longest := max(map(len, encoded), default=0) + sampling.max_tokens) > base.context:
            raise RuleError(f"A prompt and max_tokens come to {longest} tokens, and this model takes {base.context}.")

        def write() -> list[str]:
            with self.paused():  # hashing the base model may load it
                key = f"{REPLIES_PREFIX}{digest([base.hashes, base.device.type, encoded, sampling])}"
                if (texts := self._cache.recall(key)) is None:
                    self._cache.remember(key, texts := continuations(self._base.model(), encoded, sampling, ends))
            return texts

        texts = self._share(write)
        tokens = sum(min(len(each) - len(encoder.start), sampling.max_tokens) for each in encoder.encode(texts))
        self._charge(tokens, (prompt + text for prompt, text in zip(prompts, texts, strict=True)))
        return texts

    def context_states(self, prompts: Sequence[str], block: int) -> torch.Tensor:
        rows = self._admit(prompts)
        if self.template:
            rows = [TokenRow(self.template.tokens(prompt)) for prompt in prompts]
        with self.paused():
            return last_states(self.lm, rows, [block])[0]

    def module_inputs(self, texts: Sequence[str], module: torch.nn.Module) -> list[torch.Tensor]:
        rows = self._admit(texts)
        with self.paused():
            return module_inputs(self.lm, rows, module)

    def summarised_inputs(
        self, lines: Sequence[Line], modules: Iterable[torch.nn.Module], summarise: Callable[[torch.Tensor], T]
    ) -> dict[torch.nn.Module, T]:
        rows = self._encoded(lines)
        self._charge(sum(row.size for row in rows), [line.text for line in lines])
        with self.paused():
            return summarised_inputs(self.lm, [TokenRow(row.tokens) for row in rows], modules, summarise)

    def make_batch(self, lines: Sequence[Line]) -> Batch:
        return make_batch(self._encoded(lines), self.lm.encoder.padding)

    def _encoded(self, lines: Sequence[Line]) -> list[TokenSequence]:
        coders = (self.lm.encoder if line.is_prose else self.template or self.lm.encoder for line in lines)
        return [coder.encode_lines([line])[0] for coder, line in zip(coders, lines, strict=True)]

    def held_log_probs(self, batch: Batch, tokens: int) -> torch.Tensor:
        self.held_tokens += tokens
        with self.paused(), torch.no_grad():
            return predict(self._base.model(), batch)[0].log_probs()

    def predict(self, batch: Batch, base: bool) -> Predictions:
        batch = batch.moved(torch.Tensor.cpu)  # it may come from `Predictions`
        if not batch.weights.any():
            raise RuleError("predict needs a batch in which at least one target has a weight.")
        framing = sum(line.framing for line in batch.lines if batch.lengths[line.row] > line.answer.start)
        self._spend(sum(batch.lengths) - framing, not base and _could_train(self.lm.model))
        for tokens in [batch.tokens] if torch.equal(batch.tokens, batch.targets) else [batch.tokens, batch.targets]:
            for row, length in zip(tokens.tolist(), batch.lengths, strict=True):
                self._read(row[:length])
        if base:
            with self.paused():
                return predict(self._base.model(), batch)[0]
        # Out of training mode no block runs again for the gradient, when its shifts would be gone.
        was_training = self.lm.model.training
        self.lm.model.eval()
        try:
            with self.paused():
                predictions = predict(self.lm, batch)[0]
        finally:
            self.lm.model.train(was_training)
        if self._uncounted and _trains_more_than(predictions.losses, [edit.vector for _, _, edit in batch.edits]):
            self._count_gradient()
        return predictions

    def _watch_other_models(self, wanted: bool) -> bool:
        """Returns whether it was watching. A hook on every module is kept out of the harness's passes, to compile."""
        hook, self._global_hook = self._global_hook, None
        if hook:
            hook.remove()
        if wanted:
            self._global_hook = register_module_forward_pre_hook(self._meter_other_model)
        return bool(hook)

    def _admit(self, texts: Sequence[str]) -> list[TokenRow]:
        encoded = self.lm.encoder.encode(texts)
        self._charge(sum(map(len, encoded)), texts)
        return [TokenRow(tokens) for tokens in encoded]

    def _charge(self, tokens: int, texts: Iterable[str]) -> None:
        self._spend(tokens)
        for text in texts:
            self.audit.read_pass(text)

    def _read(self, tokens: list[int]) -> None:
        self.audit.read_pass(self.lm.encoder.tokenizer.decode(tokens, skip_special_tokens=True))

    def _count_gradient(self) -> None:
        self.gradient_tokens += self._uncounted
        self._uncounted = 0

    def _spend(self, tokens: int, has_gradient: bool = False) -> None:
        self.tokens += tokens
        self._uncounted = tokens
        if has_gradient:
            self._count_gradient()
        if self.tokens > self.allowance:
            raise RuleError(
                f"The method's extra passes took {self.tokens:,} tokens, over the allowance of {self.allowance:,}.\n"
                "That is as many as both stages have: read fewer or shorter texts, or declare a larger budget."
            )


def _could_train(module: torch.nn.Module) -> bool:
    return torch.is_grad_enabled() and any(weight.requires_grad for weight in module.parameters())


def _trains_more_than(losses: torch.Tensor, shifts: Sequence[torch.Tensor]) -> bool:
    """Whether the gradient would reach any tensor by another way than through the batch's shifts."""
    if not losses.requires_grad:
        return False
    visited = {torch.autograd.graph.get_gradient_edge(each).node for each in shifts if each.requires_grad}
    waiting: list[Any] = [losses.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in visited:
            if not node.next_functions:
                return True
            visited.add(node)
            waiting += [before for before, _ in node.next_functions]
    return False
