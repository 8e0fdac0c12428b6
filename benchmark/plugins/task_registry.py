"""Finding tasks: by name in `tasks/`, by path, or by entry point."""

import inspect
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

from factbench.records.fields import MethodText
from factbench.records.lineage import taught_before
from factbench.records.result import Result
from factbench.spec.protocol import BYTES_TO_A_STATEMENT, MAX_FACTS, Protocol
from factbench.spec.version import VERSION
from factbench.support.errors import UserError, unknown
from factbench.support.grouping import grouped
from factbench.support.hashing import digest
from factbench.tasks import DEFAULT_TASK, ENTRY_POINT_GROUP, OWN_FACTS, TASKS
from factbench.tasks.authors import AUTHORS_TASKS
from factbench.tasks.facts import RELATIONS, Fact, Sizes, World
from factbench.tasks.forms import STATEMENT
from factbench.tasks.own.earlier import after
from factbench.tasks.own.fact_file import FactFile, read_facts
from factbench.tasks.own.passages import MOST_PASSAGE_TOKENS, with_documents
from factbench.tasks.own.task import OwnFacts
from factbench.tasks.task import Task

from .loading import Plugin, blaming, installed, package_summary
from .settings import changed_model
from .source_code import source_hash

_TOKENS_AROUND_A_LINE = 4  # beside its own, of which no tokenizer makes more than it has bytes


@dataclass(frozen=True)
class TaskSource:
    name: str
    plugin: Plugin | None = None
    own: FactFile | None = None
    documents: str | None = None  # the name of their file or folder

    @cached_property
    def source(self) -> MethodText | None:
        """That of a task which was named by its path."""
        if not self.plugin or self.plugin.importable:
            return None
        return MethodText(parts={self.name: self.plugin.module}, modules=self.plugin.texts(), data=self.plugin.data())

    @property
    def source_hash(self) -> str | None:
        return source_hash(self.source.modules, data=self.source.data) if self.source else None

    def protocol(self, standard: Protocol, changes: Mapping[str, Any]) -> Protocol:
        """The protocol with `--set`'s changes and, for a user's facts, with room for all of them."""
        if not self.own:
            if not (changed := changed_model(standard, changes)).scored_facts:
                raise UserError("scored_facts must be 1 or more.")
            return changed
        facts = len(self.own.facts)
        replays = changed_model(standard, {key: changes[key] for key in changes.keys() & {"replay"}}).replay
        sized = standard.for_text(self._amounts_of_text(self.own, replays)).with_facts(facts)
        questions = (fact for fact in self.own.facts if fact.is_question and not fact.in_documents)
        asked = (STATEMENT.line(each).text for fact in questions for each in fact.in_each_wording())
        longest = max((len(text.encode()) + _TOKENS_AROUND_A_LINE for text in asked), default=0)
        sized = sized.for_passages(max(longest, MOST_PASSAGE_TOKENS * bool(self.own.passages)))
        if "spare_facts" in changes:
            roomy = sized.model_copy(update={"new_facts": MAX_FACTS})
            spare = changed_model(roomy, {"spare_facts": changes["spare_facts"]}).spare_facts
            sized = sized.model_copy(update={"new_facts": facts + spare})
        sized = changed_model(sized, changes)
        if not sized.scored_facts == sized.new_facts - sized.spare_facts == facts:
            raise UserError("With --facts the file decides new_facts and scored_facts. Leave them out of --set.")
        if sized.batches != len(self.own.batch_sizes):
            raise UserError("With --facts the file's column batch decides batches. Leave it out of --set.")
        return sized

    def _amounts_of_text(self, own: FactFile, replays: bool) -> list[float]:
        """How many statements' worth each batch teaches."""
        by_batch = grouped(own.facts + own.superseded + own.passages, lambda fact: fact.batch)
        amounts = [
            sum(_amount_of_text(fact) for fact in by_batch[batch] if not fact.in_documents)
            for batch in sorted(by_batch)
        ]
        return [max(1, each) for each in (accumulate(amounts) if replays else amounts)][own.earlier_batches :]

    def build(self, protocol: Protocol, tokenizer: Any, chat: bool = False) -> tuple[Task, World]:
        with blaming(self.plugin.modules.values() if self.plugin else ()):
            task = self._task(protocol)
            world = task.world(protocol.sizes, protocol.world_seed, tokenizer)
        if problem := _problem(world, protocol, self.own.earlier_batches if self.own else 0):
            raise UserError(f"The task {self.name} {problem}.")
        return task, world.for_chat() if chat else world

    def _task(self, protocol: Protocol) -> Task:
        if not self.plugin:
            shipped = TASKS | AUTHORS_TASKS if protocol.like_authors else TASKS
            return OwnFacts(self.own) if self.own else shipped[self.name]
        kind = self.plugin.load_class(Task)
        if inspect.isabstract(kind):
            raise UserError(f"The task {self.name} must define world(self, sizes, seed, tokenizer).")
        return kind()


def _amount_of_text(fact: Fact) -> float:
    """In statements. Further wordings count by the square root, since they share an answer."""
    return max(1, len(STATEMENT.line(fact).text.encode()) / BYTES_TO_A_STATEMENT) * math.sqrt(1 + len(fact.wordings))


def find_task(
    task: str | Path | None,
    facts: str | Path | None = None,
    documents: str | Path | None = None,
    saved: Result | None = None,
) -> TaskSource:
    """`saved` is the record of the model that is to be taught, if factbench saved it."""
    if facts is not None or documents is not None:
        if task is not None:
            raise UserError(
                f"--task and --{'facts' if facts else 'documents'} each say what is taught. Give one of them."
            )
        fact_file, folder = (None if each is None else Path(each) for each in (facts, documents))
        own = read_facts(fact_file) if fact_file else FactFile()
        own = with_documents(own, folder, fact_file) if folder or own.sections else own
        own = after(taught_before(saved), own) if saved else own
        return TaskSource(OWN_FACTS, own=own, documents=folder.resolve().name if folder else None)
    text = DEFAULT_TASK if task is None else str(task)
    if text in TASKS:
        return TaskSource(text)
    if text.lower().endswith(".py"):
        plugin = Plugin.from_path(text, "task")
        if plugin.name in (*TASKS, OWN_FACTS):
            raise UserError(f"There is a task called {plugin.name} already. Rename the file.")
        return TaskSource(plugin.name, plugin)
    plugins = installed(ENTRY_POINT_GROUP, TASKS)
    if text not in plugins:
        raise unknown("task", text, [*TASKS, *plugins])
    return TaskSource(text, Plugin.from_entry_point(plugins[text]))


def task_summaries() -> dict[str, str]:
    shipped = {name: inspect.getdoc(inspect.getmodule(task)) or "" for name, task in TASKS.items()}
    return shipped | {name: package_summary(point) for name, point in installed(ENTRY_POINT_GROUP, TASKS).items()}


def facts_hash(task: Task, world: World) -> str:
    """Hashes the facts, and any text that the task words in its own way."""
    wordings = [
        [task.line(fact).text, asdict(fact.relation)]
        for fact in world.old + world.new
        if fact.relation not in RELATIONS or task.line(fact) != STATEMENT.line(fact)
    ]
    return digest([list(world.rows()), dict(world.candidates), *wordings, *(each.prompt for each in world.passages)])


def has_facts_of(result: Result, task: Task, world: World) -> bool:
    """Whether a run had these facts. An earlier version read less of a fact file, so only its answers are compared."""
    if result.benchmark == VERSION:
        return facts_hash(task, world) == result.inputs.facts
    scored = [(fact.subject, fact.relation.name, fact.answer) for fact in world.scored]
    return scored == [(fact.subject, fact.relation, fact.answer) for fact in result.facts]


def _problem(world: object, protocol: Protocol, earlier_batches: int) -> str | None:
    if not isinstance(world, World):
        return "must return a World, as split_world does"
    sizes, new = protocol.sizes, world.new
    if Sizes(len(world.old), len(new), len(world.scored), len(world.spare), sizes.candidates) != sizes:
        return f"must give {sizes.old} old facts and {sizes.new} new ones, split as `sizes` says"
    if (batches := len(world.batches) - earlier_batches) != protocol.batches:
        return f"has {batches} batches of facts, and the protocol {protocol.batches}. Give --set batches={batches}"
    counts = Counter((each.subject, each.relation.name) for each in world.old + new)
    (subject, relation), times = counts.most_common(1)[0]
    if times > 1:
        return f"gives the {relation} of {subject!r} more than once"
    pools = {name: set(answers) for name, answers in world.candidates.items()}
    for fact in new:
        if not any(map(str.isalnum, fact.subject)) or not fact.answer or fact.answer != fact.answer.strip():
            return f"has a fact without a subject, or with white space around its answer: {fact.subject!r}"
        if fact.answer not in (pool := pools.get(fact.relation.name, set())) or len(pool) < 2:
            return f"must list {fact.answer!r} and another answer among the candidates of {fact.relation.name}"
    return None
