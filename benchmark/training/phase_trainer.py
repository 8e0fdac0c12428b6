"""Training one phase, from its checkpoint if it has one."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import torch

from factbench.data.corpus import Stream
from factbench.hardware.devices import working_seconds
from factbench.hardware.heap import release_memory
from factbench.model.language_model import LanguageModel
from factbench.model.optimizer import adamw
from factbench.spec.protocol import Execution, Phase
from factbench.support.cache import Cache

from .cached_tensors import load_entry, save_entry
from .changes import Factors, adapter_factors
from .checkpoints import resume, snapshot
from .log import TrainingLog
from .method_hooks import MethodHooks
from .plan import Plan
from .process_group import ONE_PROCESS, ProcessGroup
from .tracking import tracker
from .trainer import Trainer

CHECKPOINT_SECONDS = 300

AskCurve = Callable[[LanguageModel], dict[str, Any]]


@dataclass
class PhaseTrainer:
    plan: Plan
    phase: Phase
    lm: LanguageModel
    log: TrainingLog
    execution: Execution
    is_mixed: bool
    cache: Cache
    checkpoint_key: str
    ask_curve: AskCurve
    group: ProcessGroup = ONE_PROCESS

    def __post_init__(self) -> None:
        self.plan.enter(self.phase.name)
        self._hooks = MethodHooks(self.plan, self.lm, self.cache, self.group) if self.phase.teaches_new else None
        self._started = working_seconds(self.lm.device)
        self.factors: dict[str, Factors] = {}  # of an adapter, as training left it
        self._done = 0  # updates

    def run(self) -> TrainingLog:
        if self._hooks:
            self.log.set_meter(self._hooks.meter)
            with self.plan.recipe.blaming():
                self._hooks.run(self._train, self._around_training)
            if self.execution.curve_every and self._done:  # only now, since a method may change the model as it ends
                self._add_curve_point(self._hooks, self._done)
            # The plan outlives the phase, and must not keep its model in memory.
            self.plan.stage.model, self.plan.stage._meter = self.plan.base.skeleton, None
        else:
            with self._around_training():
                self._train(adamw(self.lm.model, self.phase.rate, self.plan.protocol.weight_decay))
        return self._updated_log()

    @contextmanager
    def _around_training(self) -> Iterator[None]:
        with self.group.sharding(self.lm):
            yield
        self.factors = adapter_factors(self.lm, self.plan.base)

    def _train(self, optimizer: torch.optim.Optimizer) -> None:
        plan, phase, method = self.plan, self.phase, self._hooks
        hooks = method.hooks if method else None
        trainer = Trainer(self.lm, optimizer, plan.protocol, self.execution, hooks, self.is_mixed, self.group)
        stream, start = method.stream if method else plan.streams[phase.name], self._resume(optimizer)

        def begin(index: int) -> None:
            plan.stage.update = index if method else 0
            plan.reseed(phase.title, index)

        saved_at, curve_every = time.monotonic(), self.execution.curve_every
        done, bar = start, self.cache.reporter.bar(phase.title, len(stream.updates), start)
        tracking = tracker(self.execution.log if self.group.is_main else None, plan, phase)
        with bar as advance, tracking as track, closing(trainer.train(stream, begin, start)) as training:
            for done in training:
                track(done, trainer.latest_loss)
                is_due = time.monotonic() - saved_at >= CHECKPOINT_SECONDS and done < len(stream.updates)
                is_stopped, is_due = self.group.broadcast((bool(method) and plan.stage._is_stopped, is_due))
                if is_stopped:
                    trainer.check_finite()
                    break
                if method and curve_every and done % curve_every == 0 and done < len(stream.updates):
                    self._add_curve_point(method, done)
                if is_due:
                    saved_at = time.monotonic() if self._checkpoint(trainer, done) else math.inf
                advance(done)
        self._done = done
        self.log.tokens[phase.name] = Stream(stream.updates[:done]).tokens
        self.log.micro_batch, self.log.processes = trainer.micro_batch, self.group.size
        optimizer.state.clear()  # a method may still hold the optimizer
        release_memory()  # before a method goes on to work of its own

    def _resume(self, optimizer: torch.optim.Optimizer) -> int:
        """Returns how many updates are done."""
        saved = load_entry(self.cache, self.checkpoint_key) if self.group.is_main else None
        if not (saved := self.group.scattered(saved, optimizer)):
            return 0
        done, self.log = saved["done"], TrainingLog(**saved["log"])
        self.cache.reporter.note(f"Going on with {self.phase.title} from update {done}.")
        resume(saved, optimizer, self.plan.stage._memories, self.lm.device)
        if self._hooks:
            self.log.set_meter(self._hooks.meter)
        self._started = working_seconds(self.lm.device) - self.log.seconds[self.phase.name]
        del saved
        release_memory()
        return done

    def _checkpoint(self, trainer: Trainer, done: int) -> bool:
        trainer.check_finite()
        state = snapshot(trainer.optimizer, self.plan.stage._memories if self._hooks else {})
        if state is None:
            self.cache.reporter.note(
                "This stage has no checkpoints: stage.memory holds more than tensors and plain values."
            )
            return False
        state = self.group.gathered(state) | {"done": done, "log": asdict(self._updated_log())}
        if self.group.is_main:
            save_entry(self.cache, self.checkpoint_key, state)
        return self.group.broadcast(True)  # the others wait here, where no timeout is near

    def _add_curve_point(self, method: MethodHooks, done: int) -> None:
        """Asks the model as it stands, adapter and all."""
        asked_at, before = working_seconds(self.lm.device), self.phase.start - self.plan.protocol.stage_one_updates
        was_training = self.lm.model.training
        self.lm.model.eval()
        with method.meter.paused():
            self.log.curve.append({"update": before + done} | self.ask_curve(self.lm))
        self.lm.model.train(was_training)
        self._started += working_seconds(self.lm.device) - asked_at  # which is no cost of the method

    def _updated_log(self) -> TrainingLog:
        self.log.seconds[self.phase.name] = working_seconds(self.lm.device) - self._started
        if self._hooks:
            self.log.read_meter(self._hooks.meter)
        return self.log
