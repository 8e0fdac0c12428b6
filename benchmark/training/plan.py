"""A method's lines and token streams for one seed, worked out and checked before any weights load."""

from collections.abc import Iterable, Sequence

from factbench.data.audit import Audit
from factbench.data.corpus import Corpus, Stream
from factbench.model.pretrained import Pretrained
from factbench.plugins.recipe import Recipe
from factbench.plugins.stage import Stage
from factbench.records.fields import RateSearch
from factbench.spec.protocol import Phase
from factbench.support.errors import RuleError
from factbench.support.hashing import digest
from factbench.tasks.facts import Fact
from factbench.tasks.forms import Line
from factbench.tasks.questions import Question

from .trainer import seed_everything


class Plan:
    def __init__(
        self, base: Pretrained, corpus: Corpus, recipe: Recipe, seed: int, withheld: Sequence[str] = ()
    ) -> None:
        self.base, self.corpus, self.recipe, self.seed = base, corpus, recipe, seed
        self.protocol, task, world = corpus.protocol.for_width(base.width), corpus.task, corpus.world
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
                self._choose_facts()
                recipe.check(self.stage)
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
        reference = self.recipe.reference
        return "".join(reference.context(self.corpus.task.line(fact)) for fact in question.facts) if reference else ""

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
            return Stream([], passes=0)
        hook = "stage_two_lines" if phase.teaches_new else "stage_one_lines"
        self.enter(phase.name)
        self.reseed(hook)
        given = getattr(self.recipe.owner(hook), hook)(self.stage)
        lines = list(given) if isinstance(given, Iterable) else []
        if not lines or not all(isinstance(line, Line) for line in lines):
            raise RuleError(f"{hook} of {self.recipe.name} must return one or more Line objects, as stage.lines does.")
        self.audit.read_lines(lines, may_teach_new=phase.teaches_new)
        return self.corpus.stream(phase, lines, self.seed)
