"""The protocols, and what each sets otherwise for a task. docs/protocols.md describes them."""

from factbench.support.errors import unknown
from factbench.tasks import OWN_FACTS
from factbench.tasks.batches import BATCHES

from .protocol import Protocol

PROTOCOLS = {
    "quick": Protocol(
        old_facts=192,
        new_facts=80,
        scored_facts=64,
        spare_facts=16,
        stage_one_updates=200,
        stage_two_updates=100,
        stage_one_rate=5e-5,
        stage_two_rate=3e-5,
        warmup_updates=10,
        train_embeddings=False,
        layout="lines",
        line_tokens=176,
        pieces=2,
        piece_tokens=32,
        rates_by_width=2.0,
    ),
    "paper": Protocol(
        old_facts=1000,
        new_facts=1000,
        scored_facts=300,
        spare_facts=250,
        stage_one_updates=1200,
        stage_two_updates=1200,
        stage_one_rate=5e-5,
        stage_two_rate=5e-5,
        warmup_updates=0,
        train_embeddings=True,
        layout="blocks",
        copies=5,
        pieces=8,
        piece_tokens=256,
        corpus="wikitext-103",
        like_authors=True,
    ),
    "smoke": Protocol(
        old_facts=8,
        new_facts=8,
        scored_facts=4,
        spare_facts=4,
        candidates=32,
        stage_one_updates=4,
        stage_two_updates=4,
        stage_one_rate=5e-5,
        stage_two_rate=3e-5,
        warmup_updates=1,
        train_embeddings=False,
        layout="lines",
        line_tokens=176,
        pieces=2,
        piece_tokens=16,
        held_out_tokens=128,
        withheld_stride=32,
    ),
}
SUMMARIES = {
    "quick": "A scale-down that keeps the paper's effect: minutes on a CPU.",
    "paper": "The paper's settings, with WikiText-103 as filler: for a GPU.",
    "smoke": "A few updates that prove that the code runs. Never ranked.",
}
RANKED_SEEDS = {"quick": tuple(range(5)), "paper": tuple(range(8))}
FITNESS_TASKS = frozenset({"profiles", "documents", "corrections", "batches", OWN_FACTS})  # ranked by `overall`

_QUICK_RATE = {"stage_two_rate": 1e-4, "rates_fall_over": 0.6}
_QUICK_PROFILES = _QUICK_RATE | {"new_facts": 112, "scored_facts": 96, "candidates": 304, "stage_two_updates": 160}
_BY_TASK: dict[str, dict[str, object]] = {
    OWN_FACTS: {"teach_spare": False},
    "corrections": {"teach_spare": False},
}
_BY_PROTOCOL_AND_TASK: dict[tuple[str, str], dict[str, float]] = {
    ("quick", "profiles"): _QUICK_PROFILES,
    ("quick", OWN_FACTS): _QUICK_PROFILES,
    ("quick", "batches"): _QUICK_PROFILES,
    ("quick", "corrections"): _QUICK_RATE | {"candidates": 304},
    ("quick", "documents"): _QUICK_RATE | {"line_tokens": 352, "stage_two_updates": 120},
    ("paper", "corrections"): {"new_facts": 80, "scored_facts": 64, "spare_facts": 16},
    ("paper", "relations"): {"scored_facts": 750, "spare_facts": 250},
}


def standard_protocol(name: str, task: str = "") -> Protocol:
    if name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    changes = {**_BY_TASK.get(task, {}), **_BY_PROTOCOL_AND_TASK.get((name, task), {})}
    protocol = PROTOCOLS[name].model_copy(update=changes | ({"stage_one_for": "own"} if task in FITNESS_TASKS else {}))
    if task == "batches":  # each is taught with those before it
        return protocol.for_text([protocol.new_facts * number / BATCHES for number in range(1, BATCHES + 1)])
    return protocol
