"""A method's hooks around the trainer, with the rules checked at each update."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import torch

from factbench.data.corpus import Stream
from factbench.model.base_view import BaseView
from factbench.model.language_model import LanguageModel
from factbench.plugins.meter import Meter
from factbench.support.cache import Cache
from factbench.support.errors import RuleError
from factbench.tokens.batch import Batch, Predictions

from .held_targets import is_held, with_held_losses
from .plan import Plan
from .process_group import ONE_PROCESS, ProcessGroup
from .trainer import Hooks

Around = Callable[[], AbstractContextManager[object]]


class MethodHooks:
    def __init__(self, plan: Plan, lm: LanguageModel, cache: Cache, group: ProcessGroup = ONE_PROCESS) -> None:
        self.recipe, self.stage, self.lm, self.audit = plan.recipe, plan.stage, lm, plan.audit
        self._plan, self._base_view = plan, BaseView(plan.original(), lm)
        self.meter = Meter(
            lm, plan.audit, plan.stage._allowance, self._base_view, cache, group.done_once, plan.corpus.template
        )
        self._note = cache.reporter.note
        self.stream = Stream([])  # until `run`
        self.hooks = Hooks(self._edit_batch, self._loss if plan.recipe.overriders("loss") else None, self._own_pass)
        self._fixed = {name: weight for name, weight in lm.model.named_parameters() if name in plan.base.fixed}

    def run(self, train: Callable[[torch.optim.Optimizer], None], around: Around = nullcontext) -> None:
        stage = self.stage
        stage.model, stage._meter, stage._is_stopped = self.lm.model, self.meter, False
        stage.has_failed, stage._report = False, self._note
        with self.meter.watching():
            self._add_examples()
            self._plan.reseed("around_stage_two")  # an adapter draws its first weights here
            with self.recipe.around_stage_two(stage):
                if stage._adapter_folder and not getattr(self.lm.model, "peft_config", None):
                    raise RuleError(f"{self.recipe.name} trains no peft adapter. Use --save-model.")
                if self.recipe.overriders("replace_stage_two"):
                    self.recipe.owner("replace_stage_two").replace_stage_two(stage)
                else:
                    self._base_view.release()  # it may hold views of the weights that are about to be sharded
                    with around():
                        train(self._optimizer())

    def _add_examples(self) -> None:
        self.stream = self._plan.stream_with_examples()
        if any(is_held(line) for update in self.stream.updates for passage in update for line in passage.lines):
            self.hooks = replace(self.hooks, loss=self._loss)

    def _optimizer(self) -> torch.optim.Optimizer:
        for name, weight in self._fixed.items():
            if weight.requires_grad:
                raise RuleError(f"The protocol keeps {name} fixed, and the method unfroze it. It may only freeze more.")
        optimizer = self.recipe.owner("optimizer").optimizer(self.stage)
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise RuleError("The method's optimizer hook must return a torch optimizer.")
        return optimizer

    def _loss(self, predictions: Predictions) -> torch.Tensor:
        loss = self.recipe.owner("loss").loss(with_held_losses(predictions, self.meter), self.stage)
        if not isinstance(loss, torch.Tensor) or loss.ndim or not loss.requires_grad:
            raise RuleError("The method's loss hook must return one number, as a tensor that has a gradient.")
        return loss

    @contextmanager
    def _own_pass(self, part: Batch) -> Iterator[None]:
        self.stage.batch = part
        try:
            with self.meter.paused():
                yield
        finally:
            self.stage.batch = None

    def _edit_batch(self, batch: Batch) -> None:
        tokens, targets, is_target = batch.tokens.clone(), batch.targets.clone(), batch.weights > 0
        lengths, lines = batch.lengths, batch.lines
        self.recipe.edit_batch(batch, self.stage)
        shapes = {tensor.shape for tensor in (batch.tokens, batch.targets, batch.weights)}
        if shapes != {tokens.shape} or batch.lengths != lengths or batch.weights[~is_target].any():
            raise RuleError("edit_batch overran the update: it may change tokens and weights, but not add or drop any.")
        if not (batch.weights >= 0).all() or not batch.weights.any():
            raise RuleError("edit_batch must leave no weight below 0, and at least one above.")
        changed = (batch.tokens != tokens) | (batch.targets != targets)
        for placed in lines if changed.any() else ():
            span = placed.row, slice(placed.positions.start, placed.positions.stop)
            for before, after in ((tokens, batch.tokens), (targets, batch.targets)):
                if not torch.equal(before[span], after[span]):
                    text = self.lm.encoder.decode(after[span].tolist())
                    self.audit.read_edited(placed.line, text, is_target=before is targets)
            changed[span] = False
        if (changed & (torch.arange(tokens.shape[1]) < torch.tensor(lengths)[:, None])).any():
            raise RuleError("edit_batch changed the filler, which is fixed. Change only the tokens of batch.lines.")
