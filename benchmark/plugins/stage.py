"""All that a method gets from the harness."""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from factbench.spec.protocol import Phase, Protocol
from factbench.support.errors import RuleError
from factbench.tasks.examples import Example
from factbench.tasks.facts import Fact, Relation, World
from factbench.tasks.forms import TRAINING_FORMS, Form, Line
from factbench.tasks.restraint import offered_relations, offered_subjects, offered_words
from factbench.tasks.task import Task

if TYPE_CHECKING:
    import torch

    from factbench.tokens.batch import Batch, Predictions

    from .meter import Meter

T = TypeVar("T")


class Stage:
    """The facts, the training forms and the model."""

    def __init__(
        self,
        task: Task,
        world: World,
        protocol: Protocol,
        tokenizer: Any,
        skeleton: Any,
        filler: Sequence[str] = (),
        phase: Phase | None = None,
    ) -> None:
        phase = phase or protocol.phases[-1]
        batch, spare = world.batches[-1 - phase.later_fact_batches], set(world.spare)
        taught = [fact for fact in world.as_of(batch) if protocol.teach_spare or fact not in spare]
        self.old: tuple[Fact, ...] = world.old
        due = range(batch + 1) if protocol.replay else (0, batch)
        self.new: tuple[Fact, ...] = tuple(fact for fact in taught if fact.batch in due)
        self.earlier: tuple[Fact, ...] = tuple(fact for fact in taught if fact.batch not in due)  # without replay
        self.spare: tuple[Fact, ...] = tuple(fact for fact in world.spare if fact.batch in due)  # never scored
        # For training on what is not so. No fact has them, and the test asks about others.
        self.other_relations: tuple[Relation, ...] = offered_relations(world)
        self.other_subjects: tuple[str, ...] = offered_subjects(world)
        self._world = world
        self.chat: bool = world.is_chat  # then a prompt is a user's message, and an answer the reply to it
        self.training_forms: dict[str, Form] = {form.name: form for form in TRAINING_FORMS}
        self.filler: tuple[str, ...] = tuple(filler)  # its sentences
        # The stage's lines, and the examples that have been yielded so far.
        self.taught: list[Example] = []
        self.tokenizer = tokenizer
        # The transformers model. It has no weights until `examples`; passes through it are metered.
        self.model = skeleton
        self.learning_rate: float = protocol.stage_two_rate
        self.weight_decay: float = protocol.weight_decay
        self.rng = random.Random(0)  # seeded from the run's seed before each hook of lines, and each update
        self.update = 0  # of stage two, counted from 0
        self.updates: int = phase.updates
        self.batch: Any = None  # the part of a batch that is passing through the model
        self.has_adapter = False  # whether any joined part declares one
        self.has_failed = False  # whether training raised an error, which `around_stage_two` does not see
        self._task, self._phase = task, phase
        self._allowance = protocol.update_tokens * (phase.start + phase.updates)  # a batch leaves later ones theirs
        self._memories: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._meter: Meter | None = None
        self._report: Callable[[str], None] = lambda text: None
        self._is_stopped = False
        self._adapter_folder: Path | None = None  # for `--save-adapter`

    def lines(self, facts: Iterable[Fact], forms: Iterable[Form] | None = None) -> list[Line]:
        """Each fact in each form; with no forms, in the task's own text."""
        if forms is None:
            listed = list(facts)
            # Questions in many wordings must not crowd out the rest.
            copies = round(math.sqrt(1 + median([len(fact.wordings) for fact in listed if fact.wordings] or [0])))
            worded = (own * math.ceil(copies / len(own)) for own in map(Fact.in_each_wording, listed))
            return list(map(self._task.line, chain.from_iterable(worded)))
        forms = tuple(forms)
        return [form.line(fact) for fact in facts for form in forms]

    @property
    def texts(self) -> list[str]:
        """All that the task gives to learn: its passages, and a statement of each fact."""
        return list(dict.fromkeys(line.text for line in self.lines(replace(fact, in_chat=False) for fact in self.new)))

    @cached_property
    def other_words(self) -> tuple[str, ...]:
        """The vocabulary's whole words in small letters, but for those of a relation that is taught or asked for."""
        doubled = self.tokenizer.batch_decode([[token, token] for token in range(len(self.tokenizer))])
        return offered_words((text.split()[0] for text in doubled if len(text.split()) == 2), self._world)

    def note(self, text: str) -> None:
        """Warns the user, as when a method has to leave something out."""
        self._report(f"Warning: {text}")

    def stop(self) -> None:
        """Ends the stage after this update."""
        self._is_stopped = True

    def memory(self, method: object) -> dict[str, Any]:
        """A place for what one hook leaves for another. With only tensors and plain values, it is checkpointed."""
        return self._memories[f"{type(method).__module__}:{type(method).__qualname__}"]

    @property
    def blocks(self) -> torch.nn.ModuleList:
        """The model's transformer blocks, in any family."""
        from factbench.model.structure import find_blocks

        return find_blocks(self.model)

    @property
    def width(self) -> int:
        """The size of the residual stream, in any family."""
        return self.model.config.get_text_config().hidden_size

    @property
    def allowance(self) -> int:
        """The tokens that are left for extra passes."""
        return self._allowance - (self._meter.tokens if self._meter else 0)

    def generate(
        self,
        prompts: Sequence[str],
        max_tokens: int = 32,
        temperature: float = 0.0,
        stop: Sequence[str] = (),
        role: Literal["user", "assistant"] | None = None,
    ) -> list[str]:
        """What the base model writes after each prompt, up to and with the first of `stop`. It is greedy by default.

        In chat, the role `assistant` replies to each prompt, and `user` goes on with it as the start of a message.
        The prompts and the new text count against the allowance, whether or not they come from the cache.
        """
        from factbench.forward.generation import Sampling

        prompts = [""] if isinstance(prompts, str) else list(prompts)
        if not all(isinstance(each, str) and each for each in prompts):
            raise RuleError("generate takes a list of prompts, each with some text.")
        if max_tokens < 1 or temperature < 0:
            raise RuleError("generate needs max_tokens from 1, and a temperature from 0.")
        if role not in (None, "user", "assistant") or (role and not self.chat):
            raise RuleError("generate takes the role 'user' or 'assistant', and only where stage.chat is true.")
        stops = (stop,) if isinstance(stop, str) else tuple(stop)
        seed = self.rng.getrandbits(32) if temperature else 0
        return self._passes.generate(prompts, Sampling(max_tokens, temperature, stops, seed), role)

    def context_states(self, prompts: Sequence[str], block: int) -> torch.Tensor:
        """The residual stream at each prompt's last token, at the output of `block`: [prompts, width]."""
        return self._passes.context_states(prompts, block)

    def down_projection(self, block: int) -> torch.nn.Module:
        """The last linear layer of a block's MLP, in any family."""
        from factbench.model.structure import find_down_projection

        return find_down_projection(self.model, block)

    def module_inputs(self, texts: Sequence[str], module: torch.nn.Module) -> list[torch.Tensor]:
        """What a module of the model reads at each token of each text: for each, [tokens, features]."""
        return self._passes.module_inputs(texts, module)

    def summarised_inputs(
        self, lines: Sequence[Line], modules: Iterable[torch.nn.Module], summarise: Callable[[torch.Tensor], T]
    ) -> dict[torch.nn.Module, T]:
        """For each module, what `summarise` makes of all that it reads in one pass: [tokens, features]."""
        return self._passes.summarised_inputs(lines, modules, summarise)

    def make_batch(self, lines: Sequence[Line]) -> Batch:
        """A row for each line, encoded as in the test, for `predict`."""
        return self._passes.make_batch(lines)

    def predict(self, batch: Batch, *, base: bool = False) -> Predictions:
        """An extra pass, with the batch's shifts and without dropout. It has a gradient unless you turn that off.

        With `base` it goes through a frozen copy of the model as it was before stage one, and before any earlier batch.
        """
        return self._passes.predict(batch, base)

    def adamw(self) -> torch.optim.Optimizer:
        """The protocol's optimizer over the weights that now require a gradient."""
        from factbench.model.optimizer import adamw

        return adamw(self.model, self.learning_rate, self.weight_decay)

    def check_modules(self, names: Iterable[str]) -> None:
        """Refuses a name that no module of the model has."""
        from factbench.model.adapters import check_targets

        check_targets(self.model, set(names))

    @contextmanager
    def adapter(self, config: Any) -> Iterator[Any]:
        """Trains a peft adapter in place of the weights, and merges it on the way out."""
        from factbench.model.adapters import merged_adapter

        with merged_adapter(self.model, config, self._adapter_folder) as wrapped:
            yield wrapped

    @property
    def _passes(self) -> Meter:
        if self._meter is None:
            raise RuleError("The model has no weights yet. Use it in examples, around_stage_two or later.")
        return self._meter
