"""A method's lines and token streams for one seed, worked out and checked before any weights load."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from factbench.data.audit import Audit
from factbench.data.corpus import Corpus, Stream
from factbench.model.pretrained import Pretrained
from factbench.plugins.method import Reference
from factbench.plugins.recipe import Recipe
from factbench.plugins.stage import Stage
from factbench.records.fields import RateSearch
from factbench.spec.protocol import Phase
from factbench.support.errors import RuleError
from factbench.support.grouping import grouped
from factbench.support.hashing import digest
from factbench.tasks.examples import Example, ExampleLine
from factbench.tasks.facts import Fact
from factbench.tasks.forms import Line
from factbench.tasks.questions import Question

from .trainer import seed_everything


class Plan:
    def __init__(
        self,
        base: Pretrained,
        corpus: Corpus,
        recipe: Recipe,
        seed: int,
        withheld: Sequence[str],
        original: Callable[[], Pretrained],
    ) -> None:
        """`original` finds the model that a saved one came from. That is the base model that a method gets."""
        self.original = original
        self.base, self.corpus, self.recipe, self.seed = base, corpus, recipe, seed
        self.protocol, task, world = corpus.protocol.for_width(base.width), corpus.task, corpus.world
        self.protocol = self.protocol.with_budget(recipe.budget)
        self._lines: dict[str, list[Line]] = {}
        self.stages = {
            phase.name: Stage(task, world, self.protocol, base.encoder.tokenizer, base.skeleton, corpus.filler, phase)
            for phase in self.protocol.phases
            if phase.teaches_new
        }
        self.rate_factor: float | None = None  # until `set_rate`, and for good if nothing descends
        self.rate_search: RateSearch | None = None
        self.audit = Audit(task, world, corpus.filler, withheld)
        with recipe.blaming():
            for name in self.stages:
                self.enter(name)
                self.stage.has_adapter = recipe.has_adapter
                self._choose_facts()
                recipe.check(self.stage)
            # Without a method's examples, which may need the weights.
            self.streams = {phase.name: self._stream(phase) for phase in self.protocol.phases}
        self.phases = [phase for phase in self.protocol.phases if phase.updates and not self._skips(phase)]

    def set_rate(self, factor: float, search: RateSearch | None = None) -> None:
        self.rate_factor, self.rate_search = factor, search
        for stage in self.stages.values():
            stage.learning_rate = self.protocol.stage_two_rate * factor

    @property
    def shared_work(self) -> str:
        """A hash that is equal for plans that train alike until a method's hooks begin."""
        return digest([self.seed, *(self.streams[each.name].digest() for each in self.phases if not each.teaches_new)])

    def enter(self, phase: str) -> None:
        """Each batch has a stage of its own, so that a method starts on it afresh. Stage one takes the first's."""
        self.stage = self.stages.get(phase) or next(iter(self.stages.values()))

    def reseed(self, *purpose: object) -> None:
        seed_everything(self.stage.rng, self.seed, *purpose)

    def context(self, question: Question) -> str:
        """What stands before a question's prompt. Only a reference row has anything there."""
        if not (reference := self.recipe.reference):
            return ""
        stated = "".join(
            reference.context(self.corpus.task.line(replace(fact, in_chat=False))) for fact in question.facts
        )
        return self._retrieve(question.prompt) + stated

    def stream_with_examples(self) -> Stream:
        """The updates of the phase that has been entered, once its stage has the model."""
        phase = self.stage._phase
        lines = self._lines.get(phase.name, [])  # a method that replaces the stage has none
        self.stage.taught = _as_examples(lines, self.stage.new)
        if not self.recipe.overriders("examples"):
            return self.streams[phase.name]
        self.reseed("examples")
        examples = self.recipe.examples(self.stage, self.audit.is_chance_meeting)
        if not examples and not lines:
            raise RuleError(f"{self.recipe.name} gives neither lines nor examples, so there is nothing to train on.")
        stream = self.corpus.stream(phase, lines, self.seed, examples, self.recipe.budget)
        placed = (each for update in stream.updates for passage in update for each in passage.lines)
        drawn = dict.fromkeys(each.line for each in placed if isinstance(each.line, ExampleLine))
        self.audit.read_lines(drawn, may_teach_new=True)
        for line in (line for line in drawn if line.example.context):
            self.audit.read_context(line.example.context, line.text)
        return stream

    @cached_property
    def _retrieve(self) -> Callable[[str], str]:
        *_, last = self.stages.values()
        return (self.recipe.reference or Reference()).retriever(last.texts)

    def _choose_facts(self) -> None:
        self.reseed("stage_two_facts")
        given = self.recipe.owner("stage_two_facts").stage_two_facts(self.stage)
        facts = tuple(given) if isinstance(given, Iterable) else ()
        if not facts or not all(isinstance(fact, Fact) for fact in facts):
            raise RuleError(f"stage_two_facts of {self.recipe.name} must return one or more Fact objects.")
        self.stage.new = facts

    def _skips(self, phase: Phase) -> bool:
        is_optional = not phase.teaches_new and self.protocol.stage_one_for == "own"
        return bool(self.recipe.reference) or (is_optional and not self.recipe.overriders("stage_one_lines"))

    def _stream(self, phase: Phase) -> Stream:
        if self._skips(phase) or (phase.teaches_new and self.recipe.overriders("replace_stage_two")):
            return Stream([])
        hook = "stage_two_lines" if phase.teaches_new else "stage_one_lines"
        self.enter(phase.name)
        self.reseed(hook)
        given = getattr(self.recipe.owner(hook), hook)(self.stage)
        lines = self._lines[phase.name] = list(given) if isinstance(given, Iterable) else [given]
        if not lines and phase.teaches_new and self.recipe.overriders("examples"):
            return Stream([[]] * phase.updates)
        if not lines or not all(isinstance(line, Line) for line in lines):
            raise RuleError(f"{hook} of {self.recipe.name} must return one or more Line objects, as stage.lines does.")
        self.audit.read_lines(lines, may_teach_new=phase.teaches_new)
        return self.corpus.stream(phase, lines, self.seed, budget=self.recipe.budget if phase.teaches_new else 1)


def _as_examples(lines: Sequence[Line], facts: Sequence[Fact]) -> list[Example]:
    """A line that is one fact's says which. A passage does not, since a reader is not told what it will be asked."""
    by_pair = grouped(facts, lambda fact: (fact.subject, fact.answer))
    found = []
    for line in lines:
        lead, stated = " " * line.leading_space, by_pair.get((line.subject, line.answer), [])
        if line.is_prose or not stated:
            found.append(Example(lead + line.text))
        else:  # a subject may have one answer twice, as its capital and its largest city
            fact = max(stated, key=lambda each: line.prompt == each.prompt or each.relation.noun in line.prompt)
            found.append(Example(lead + line.prompt, line.reply, target="all", fact=fact))
    return found
