"""Benchmark version 2, as it differs from version 1. docs/protocols.md describes its settings."""

from collections.abc import Mapping
from dataclasses import replace

from factbench.tasks import OWN_FACTS
from factbench.tasks.batches import BATCHES, BY_BATCH
from factbench.tasks.common_knowledge import KEPT_SETS, kept_sets
from factbench.tasks.corrections import OLD_ANSWER
from factbench.tasks.diagnostics import diagnostic_sets
from factbench.tasks.restraint import RESTRAINT_SETS, restraint_sets

from .v1 import VERSION_1
from .version import Tolerances

_CHANGES: dict[str, dict[str, object]] = {
    "quick": {"rates_by_width": 2.0},
    "paper": {"like_authors": True},
    "smoke": {"withheld_stride": 32},
}
PROTOCOLS = {
    name: VERSION_1.protocols[name].model_copy(update=changes | {"precision": None})
    for name, changes in _CHANGES.items()
}

_FITNESS_TASKS = frozenset({"profiles", "documents", "corrections", "batches", OWN_FACTS})
_QUICK_PROFILES = {
    "new_facts": 112,
    "scored_facts": 96,
    "candidates": 304,
    "stage_two_updates": 160,
    "stage_two_rate": 1e-4,
    "rates_fall_over": 0.6,
}
_ON_EVERY_PROTOCOL: dict[str, dict[str, object]] = {
    OWN_FACTS: {"teach_spare": False},
    "corrections": {"teach_spare": False},
    "batches": {"batches": BATCHES},
}
_TASK_SETTINGS: dict[tuple[str, str], Mapping[str, object]] = {
    ("quick", "profiles"): _QUICK_PROFILES,
    ("quick", OWN_FACTS): _QUICK_PROFILES,
    ("quick", "batches"): _QUICK_PROFILES,
    ("quick", "corrections"): _QUICK_PROFILES | {"new_facts": 80, "scored_facts": 64, "stage_two_updates": 100},
    ("quick", "documents"): {
        "line_tokens": 352,
        "stage_two_updates": 120,
        "stage_two_rate": 1e-4,
        "rates_fall_over": 0.6,
    },
    ("paper", "corrections"): {"new_facts": 80, "scored_facts": 64, "spare_facts": 16},
    ("paper", "relations"): {"scored_facts": 1000, "spare_facts": 0},
}
_TASK_SETTINGS |= {
    (name, task): {"stage_one_for": "own", **_ON_EVERY_PROTOCOL.get(task, {}), **_TASK_SETTINGS.get((name, task), {})}
    for name in PROTOCOLS
    for task in _FITNESS_TASKS
}

VERSION_2 = replace(
    VERSION_1,
    number=2,
    more_sets=lambda task: [*restraint_sets(task), *kept_sets(), *diagnostic_sets(task), OLD_ANSWER, BY_BATCH],
    set_names=VERSION_1.set_names | {*RESTRAINT_SETS, *KEPT_SETS, OLD_ANSWER.name, BY_BATCH.name},
    unlisted=VERSION_1.unlisted | {OLD_ANSWER.name, BY_BATCH.name},
    protocols=PROTOCOLS,
    task_settings=_TASK_SETTINGS,
    ranked_seeds={"quick": tuple(range(5)), "paper": tuple(range(8))},
    tolerances=Tolerances(score=0.16, form=1.0, loss=0.15),
    restraint_sets=RESTRAINT_SETS,
    lead_in_tokens=6,
    kept_sets=KEPT_SETS,
    fitness_tasks=_FITNESS_TASKS,
    takes_real_knowledge=True,
    protects_subjects=False,
    subject_is_unit=True,
)
