"""One or more methods joined by `+`, as the single set of hooks that a run calls."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

from factbench.records.fields import MethodText
from factbench.support.errors import RuleError, UserError, unknown
from factbench.tasks.examples import Example
from factbench.tokens.batch import Batch

from .loading import blaming
from .method import MemoryNeeds, Method, Reference
from .method_registry import MethodSource
from .settings import RATE_FACTOR, build_method, field_values, parse_rate_factor
from .source_code import source_hash
from .stage import Stage

MAX_BUDGET, MAX_EXAMPLES = 1000, 1_000_000

HOOKS = [name for name, member in vars(Method).items() if inspect.isfunction(member) and name[0] != "_"]
_EXCLUSIVE_HOOKS = ("stage_one_lines", "stage_two_facts", "stage_two_lines", "loss", "optimizer", "replace_stage_two")
_TRAINER_HOOKS = ("stage_two_lines", "examples", "edit_batch", "loss", "optimizer")
_HOOKS_WITH_WEIGHTS = {"around_stage_two", "edit_batch", "loss", "optimizer"}


class Recipe:
    def __init__(self, sources: Sequence[MethodSource], changes: Mapping[str, Mapping[str, Any]]) -> None:
        self.name = "+".join(source.name for source in sources)
        if len({source.name for source in sources}) < len(sources):
            raise UserError(f"{self.name} has the same part twice. Name each once.")
        places: dict[str, Path] = {}
        for module, file in (pair for source in sources for pair in source.modules.items()):
            if places.setdefault(module, file) != file:
                raise UserError(f"Cannot join methods that use {places[module]} and {file} as {module}. Rename one.")
        self._files = [file for source in sources for file in source.modules.values()]
        self.source = MethodText(
            parts={each.name: each.target for each in sources},
            modules={name: text for each in sources for name, text in each.texts().items()},
            revisions={name: number for each in sources for name, number in each.revisions().items()},
            data={name: contents for each in sources for name, contents in each.data().items()},
        )
        self.source_hash = source_hash(self.source.modules, self.source.revisions, self.source.data)
        self.parts: dict[str, Method] = {}
        factors: set[float | Literal["auto"]] = set()
        for source in sources:
            given = dataclasses.asdict(source.instance) if source.instance else {}
            values = given | dict(changes.get(source.name, {}))
            factors.update([parse_rate_factor(values.pop(RATE_FACTOR))] if RATE_FACTOR in values else [])
            self.parts[source.name] = build_method(source.load(), values)
        if len(factors) > 1:
            raise UserError(f"The parts of {self.name} share one {RATE_FACTOR}. Give it one value.")
        self.rate_factor = factors.pop() if factors else None  # as it was set
        self.fields = {name: field_values(part) for name, part in self.parts.items()}
        for part in self.parts.values():
            _check_hooks(type(part))
            if type(part.budget) is not int or not 1 <= part.budget <= MAX_BUDGET:
                raise UserError(f"budget must be a whole number from 1 to {MAX_BUDGET}, not {part.budget!r}.")
        self._refuse_conflicts()

    @property
    def reference(self) -> Reference | None:
        return next((part for part in self.parts.values() if isinstance(part, Reference)), None)

    @property
    def adds_context(self) -> bool:
        """Whether it is a reference row that puts text before the questions."""
        kind = type(self.reference or Reference())
        return (kind.context, kind.retriever) != (Reference.context, Reference.retriever)

    @property
    def descends(self) -> bool:
        return descends(map(type, self.parts.values()))

    @property
    def usual_rate_factor(self) -> float:
        return float(math.prod(part.usual_rate_factor for part in self.parts.values()))

    @property
    def budget(self) -> int:
        return max(part.budget for part in self.parts.values())

    def overriders(self, hook: str) -> list[str]:
        return [name for name, part in self.parts.items() if getattr(type(part), hook) is not getattr(Method, hook)]

    def hooks(self) -> list[str]:
        """The hooks that any part overrides."""
        return [hook for hook in HOOKS if hook not in ("check", "memory_needs") and self.overriders(hook)]

    @property
    def has_adapter(self) -> bool:
        return any(part.adapter for part in self.parts.values())

    def owner(self, hook: str) -> Method:
        """The part that overrides an exclusive hook or, if none does, plain statement-only training."""
        return next((self.parts[name] for name in self.overriders(hook)), Method())

    def changed_fields(self) -> dict[str, Any]:
        """The fields that differ from their defaults, under keys that `--set` takes."""
        changed = {}
        for name, part in self.parts.items():
            for field in dataclasses.fields(part):
                default = field.default_factory() if callable(field.default_factory) else field.default
                if getattr(part, field.name) != default:
                    is_shared = sum(field.name in fields for fields in self.fields.values()) > 1
                    changed[f"{name}.{field.name}" if is_shared else field.name] = self.fields[name][field.name]
        return changed

    def check(self, stage: Stage) -> None:
        for name, part in self.parts.items():
            if part.needs_facts and any(fact.is_passage for fact in stage.new):
                raise UserError(f"{name} must be told each fact, and documents are taught whole. Use recommended.")
            part.check(stage)

    def check_shardable(self) -> None:
        for name, part in self.parts.items():
            if reason := _why_not_shardable(type(part)):
                raise UserError(f"{name} cannot be sharded: {reason}.\nRun it without --processes.")

    def memory_needs(self, stage: Stage) -> MemoryNeeds:
        with self.blaming():
            needs = [part.memory_needs(stage) for part in self.parts.values()]
        if not all(isinstance(each, MemoryNeeds) for each in needs):
            raise UserError(f"memory_needs of {self.name} must return a factbench.MemoryNeeds.")
        return MemoryNeeds(
            trained=min((each.trained for each in needs if each.trained is not None), default=None),
            added=sum(each.added for each in needs),
            first_block=max(each.first_block for each in needs),
            calls_base=any(each.calls_base for each in needs) or bool(self.overriders("examples")),
            rewrites_base=any(each.rewrites_base for each in needs),
            host_copies=sum(each.host_copies for each in needs),
        )

    def examples(self, stage: Stage, is_chance_meeting: Callable[[Example], bool]) -> list[Example]:
        """Those of each part in turn. Each joins `stage.taught` as it comes, so that later ones can build on it."""
        found: list[Example] = []
        for name in self.overriders("examples"):
            given, before = self.parts[name].examples(stage), len(found)
            for example in given if isinstance(given, Iterable) else [given]:
                if not isinstance(example, Example):
                    raise RuleError(f"examples of {name} must yield Example objects, not {example!r:.80}.")
                if is_chance_meeting(example):  # bad luck must not show a method the test, or cost it its track
                    stage.note(f"an example of {name} is left out, since it hits on a question of the test.")
                    continue
                found.append(example)
                stage.taught.append(example)
                if len(found) > MAX_EXAMPLES:
                    raise RuleError(f"{self.name} yields over {MAX_EXAMPLES:,} examples, which is the limit.")
            if len(found) == before:
                has_documents = any(fact.is_passage for fact in stage.new)
                advice = " On documents, a part that needs facts follows `notes+`." if has_documents else ""
                stage.note(f"{name} gave no examples.{advice}")
        return found

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        failure = None
        with ExitStack() as contexts:
            # An adapter comes first wherever it is named, so that the other parts see the weights that train.
            for name, part in sorted(self.parts.items(), key=lambda named: not named[1].adapter):
                context = part.around_stage_two(stage)
                if not isinstance(context, AbstractContextManager):
                    raise UserError(f"around_stage_two of {name} must be a context: put @contextmanager above it.")
                contexts.enter_context(context)
            try:
                yield
            except Exception as error:
                failure = error  # held back, so that no part's context swallows it or takes the blame
                stage.has_failed = True
        if failure:
            raise failure

    def edit_batch(self, batch: Batch, stage: Stage) -> None:
        for part in self.parts.values():
            part.edit_batch(batch, stage)

    def blaming(self) -> AbstractContextManager[None]:
        return blaming(self._files)

    def _refuse_conflicts(self) -> None:
        if self.reference and len(self.parts) > 1:
            raise UserError(f"Cannot run {self.name}: a reference row trains nothing, so it joins no method.")
        adapters = [name for name, part in self.parts.items() if part.adapter]
        if len(adapters) > 1:
            raise UserError(f"Cannot join {' and '.join(adapters)}: each is an adapter. Keep one.")
        for hook in _EXCLUSIVE_HOOKS:
            if len(names := self.overriders(hook)) > 1:
                raise UserError(f"Cannot join {' and '.join(names)}: each sets {hook}. Keep one.")
        for replacer in self.overriders("replace_stage_two"):
            if adapters and adapters != [replacer]:
                raise UserError(f"{replacer} replaces stage two, so nothing would train {adapters[0]}. Keep one.")
            for hook in _TRAINER_HOOKS:
                if names := self.overriders(hook):
                    raise UserError(
                        f"{replacer} replaces stage two, so {hook} of {names[0]} would never run. Keep one."
                    )


def descends(parts: Iterable[type[Method]]) -> bool:
    """Whether the harness's loop trains stage two of a method with these parts."""
    return not any(
        issubclass(each, Reference) or each.replace_stage_two is not Method.replace_stage_two for each in parts
    )


def _why_not_shardable(method: type[Method]) -> str | None:
    """Says why a method cannot be sharded, if it cannot. A subclass with hooks of its own must declare it again."""
    if method.replace_stage_two is not Method.replace_stage_two:
        return "it replaces stage two, and only the harness's loop runs on several processes"
    nearest = next(each for each in method.__mro__ if vars(each).keys() & {"shardable", *_HOOKS_WITH_WEIGHTS})
    if "shardable" not in vars(nearest):
        return f"{nearest.__name__} does not declare `shardable = True`, which it may if it reads no weight or gradient"
    return None if method.shardable else "it declares `shardable = False`"


def _check_hooks(method: type[Method]) -> None:
    """Refuses a misspelt hook, which would never be called and quietly leave the run statement-only."""
    functions = [name for name, _ in inspect.getmembers(method, inspect.isfunction) if name[0] != "_"]
    own = [name for name in functions if getattr(method, name) is not getattr(Reference, name, None)]
    if own and not issubclass(method, Reference) and set(own).isdisjoint(HOOKS):
        raise unknown("hook", own[0], HOOKS)
    for name, member in inspect.getmembers(method, inspect.isfunction):
        if name in HOOKS:
            expected = list(inspect.signature(getattr(Method, name)).parameters)
            try:
                inspect.signature(member).bind(*expected)
            except TypeError:
                raise UserError(f"{method.__name__}.{name} must take ({', '.join(expected)}).") from None
        elif name[0] != "_" and (nearest := get_close_matches(name, HOOKS, n=1, cutoff=0.85)):
            raise UserError(
                f"{method.__name__}.{name} is no hook, so the harness never calls it. Did you mean '{nearest[0]}'?\n"
                "If it is a helper of your own, start its name with _."
            )
