"""The first step of a run: training its phases in order, going on from whatever the cache holds."""

from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from factbench.hardware.heap import release_memory
from factbench.hardware.kernels import kernel_names
from factbench.model.language_model import LanguageModel
from factbench.model.weights import Weights
from factbench.plugins.recipe import Recipe
from factbench.spec.protocol import Execution, Phase
from factbench.spec.version import VERSION
from factbench.support.cache import CHECKPOINT_SUFFIX, Cache
from factbench.support.hashing import digest

from .cached_tensors import load_entry, save_entry
from .changes import Factors, apply_changes, base_weights, find_changes
from .log import TrainingLog
from .phase_trainer import AskCurve, PhaseTrainer
from .plan import Plan
from .precision import Numerics
from .process_group import ONE_PROCESS, ProcessGroup

_OPTIMIZER_SETTINGS = {"warmup_updates", "weight_decay", "rates_fall_over", "clip_norm", "train_embeddings"}
# A finished phase that is over the cache's cap is kept like a checkpoint, until its run has a record.
_HELD_SUFFIX = f"-held{CHECKPOINT_SUFFIX}"
# A user changes these after running out of memory, and must not lose the checkpoint by it.
_MEMORY_SETTINGS = {"micro_batch", "gradient_checkpointing"}


def load_final_weights(lm: LanguageModel, cache: Cache, training_id: str, arithmetic: str) -> bool:
    """Makes the base model a run's final one, if the cache can. If not, `lm` is of no further use."""
    keys = [key for key in cache.keys(f"final-{training_id}-{arithmetic}-") if not key.endswith(CHECKPOINT_SUFFIX)]
    entries = (load_entry(cache, key) for key in keys)
    return next((apply_changes(lm, entry) for entry in entries if entry), False)


def recipe_digest(recipe: Recipe) -> str:
    return digest([recipe.source.parts, recipe.source_hash, recipe.fields])


class PhaseOrder(NamedTuple):
    """Tells the other processes which phase to help with."""

    recipe: str  # its digest
    seed: int
    phase: Phase
    work: str  # the digest of the updates and the settings
    numerics: Numerics
    rate_factor: float | None
    is_trial: bool
    log: TrainingLog


@dataclass
class Training:
    plan: Plan
    execution: Execution
    numerics: Numerics
    training_id: str
    cache: Cache
    ask_curve: AskCurve
    force: bool = False  # trains the phases that have a method's hooks, even if they are cached
    log: TrainingLog = field(default_factory=TrainingLog)
    group: ProcessGroup = ONE_PROCESS
    is_trial: bool = False  # of the search for the rate
    _trained: set[str] = field(default_factory=set)  # the keys of the phases that this run has trained

    @property
    def tokens(self) -> dict[str, int]:
        """What each phase trained on. Only the log knows of a method's examples, or of an early end."""
        return {name: stream.tokens for name, stream in self.plan.streams.items()} | self.log.tokens

    @property
    def excess_tokens(self) -> int:
        """By how many tokens the extra passes with a gradient take the phases past their budget."""
        plan, phases = self.plan, [phase for phase in self.plan.phases if phase.teaches_new]
        left = sum(plan.protocol.update_tokens * each.updates - self.tokens[each.name] for each in phases)
        return max(0, self.log.gradient_tokens - left)

    def model_after(self, phases: list[Phase]) -> LanguageModel:
        """A clean model of the base architecture that holds the trained tensors, and nothing else of the method."""
        if not phases:
            self.log = TrainingLog()
            return self.plan.base.load()
        phase, key = phases[-1], self._key(phases)
        with self.cache.lock(key):
            is_forced = self.force and phase.teaches_new and key not in self._trained
            lm = None if is_forced else self._cached(phase, key)
            if lm is None:
                checkpoint_key = self._key(phases, without=_MEMORY_SETTINGS) + CHECKPOINT_SUFFIX
                weights, factors = self.train_phase(self.model_after(phases[:-1]), phase, checkpoint_key)
                release_memory()
                entry = find_changes(weights, factors, self.plan.base) | {"log": asdict(self.log)}
                if not save_entry(self.cache, key, entry):
                    save_entry(self.cache, key + _HELD_SUFFIX, entry)
                self.cache.drop(checkpoint_key)
                self._trained.add(key)
                lm = self.plan.base.assemble(weights)
        return lm

    def trial_model(self) -> LanguageModel:
        """The final model, without a place in the cache."""
        *earlier, last = self.plan.phases
        checkpoint_key = self._key(self.plan.phases, without=_MEMORY_SETTINGS) + CHECKPOINT_SUFFIX
        weights, _ = self.train_phase(self.model_after(earlier), last, checkpoint_key)
        self.cache.drop(checkpoint_key)
        release_memory()
        return self.plan.base.assemble(weights)

    def drop_held_phases(self) -> None:
        for count in range(1, len(self.plan.phases) + 1):
            self.cache.drop(self._key(self.plan.phases[:count]) + _HELD_SUFFIX)

    def train_phase(self, lm: LanguageModel, phase: Phase, checkpoint_key: str) -> tuple[Weights, dict[str, Factors]]:
        """Every process of the group runs this."""
        plan, work = self.plan, self.work_digest(phase)
        order = PhaseOrder(
            recipe_digest(plan.recipe), plan.seed, phase, work, self.numerics, plan.rate_factor, self.is_trial, self.log
        )
        with self.group.working_on(lm, order), self.numerics.applied():
            trainer = PhaseTrainer(
                plan,
                phase,
                lm,
                self.log,
                self.execution,
                self.numerics.is_mixed,
                self.cache,
                checkpoint_key,
                self.ask_curve,
                self.group,
            )
            self.log = trainer.run()
        return base_weights(lm, plan.base), trainer.factors

    def work_digest(self, phase: Phase) -> str:
        return digest([self.plan.streams[phase.name].digest(), repr(self.plan.protocol), repr(self.execution)])

    def _cached(self, phase: Phase, key: str) -> LanguageModel | None:
        entry = load_entry(self.cache, key) or load_entry(self.cache, key + _HELD_SUFFIX)
        if not entry or not apply_changes(lm := self.plan.base.load(), entry):
            return None
        if phase.name not in self.log.seconds:  # or this run has been through it already
            self.cache.reporter.note(f"{phase.title.capitalize()} comes from the cache.")
        self.log = TrainingLog(**entry["log"])
        self.log.tell(self.plan.audit)
        del entry
        release_memory()
        return lm

    def _key(self, phases: list[Phase], without: set[str] | None = None) -> str:
        # A record says how its weights were trained, so weights that were trained otherwise do not serve.
        plan = self.plan
        kernels = kernel_names(plan.base.device, self.numerics.is_mixed)
        how = [plan.base.device.type, self.numerics, kernels, self.execution.compile]
        if any(phase.teaches_new for phase in phases):
            name = "final" if phases == plan.phases else phases[-1].name
            execution = self.execution.model_dump(exclude=without)
            return f"{name}-{self.training_id}-{self.numerics.arithmetic}-{digest([execution, how])}"
        # Nothing of the method is in this one but its tokens, so methods with the same tokens share it.
        work = [(plan.streams[phase.name].digest(), phase.rate) for phase in phases]
        settings = plan.protocol.model_dump(include=_OPTIMIZER_SETTINGS)
        return f"shared-{digest([work, settings, plan.base.hashes, how, plan.seed, VERSION])}"
