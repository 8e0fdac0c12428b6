"""factbench beside the baseline on a CPU. Each side has a process of its own, and they take turns."""

import argparse
import gc
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

import factbench
from factbench.protocols import PROTOCOLS
from factbench.request import make_request
from factbench.tasks.forms import TEST_FORMS, Form

METHODS = ["statement_only", "five_form", "form_mixing", "paraphrase_mixing", "residual_shift"]
SCALED = ["stage_one_updates", "stage_two_updates", "scored_facts", "held_out_tokens", "old_facts"]

_held: dict[str, Any] = {}  # what a worker keeps between its turns


@dataclass
class Turn:
    seconds: float
    update_seconds: list[float]
    peak_bytes: int


def prepare(method: str, model: str, settings: dict[str, int], filler: Path | None = None) -> Any:
    import torch

    from factbench.experiment import Experiment
    from factbench.plan import Plan

    request = make_request(method, model, "capitals", "quick", [0], settings, filler)
    protocol, execution, (recipe,) = request.resolve()
    return Plan(Experiment(request, protocol, execution, torch.device("cpu")), recipe, 0)


def start_worker(side: str, scratch: str) -> None:
    os.environ["FACTBENCH_CACHE"] = scratch
    if side == "baseline":
        os.environ.pop("THP_MEM_ALLOC_ENABLE", None)  # importing factbench sets it
    import baseline  # noqa: F401  (imports are not timed)

    from factbench.trainer import Trainer

    update = Trainer.update

    def timed_update(*arguments: Any) -> Any:
        started = time.perf_counter()
        loss = update(*arguments)
        _held["update_seconds"].append(time.perf_counter() - started)
        return loss

    Trainer.update = timed_update
    _held.update(side=side, scratch=scratch)


def run_method(method: str, model: str, settings: dict[str, int]) -> Turn:
    import torch
    from baseline import Baseline

    from factbench.resources import peak_memory

    started, _held["update_seconds"] = time.perf_counter(), []
    with peak_memory(torch.device("cpu")) as peak:
        if _held["side"] == "baseline":
            plan = prepare(method, model, settings)
            plain = Baseline(plan.experiment)
            plain.update_seconds = _held["update_seconds"]
            plain.run(plan)
            del plain
        else:
            factbench.evaluate(method, model, settings=settings, device="cpu", out=_held["scratch"], quiet=True)
    turn = Turn(time.perf_counter() - started, _held["update_seconds"], peak())
    gc.collect()
    return turn


def one_batch_updates(model: str) -> list[float]:
    """The baseline's updates when lines and filler are padded together."""
    from baseline import Baseline

    plan = prepare("statement_only", model, {"stage_two_updates": 3})
    plain = Baseline(plan.experiment)
    plain.train(plan.stage_two, plan.experiment.protocol.stage_two_rate, grouped=False)
    return plain.update_seconds


def ask(form: Form, trained: str) -> tuple[float, list[bool]]:
    from baseline import Baseline

    if "model" not in _held:
        experiment = _held["experiment"] = prepare("untrained", trained, {}).experiment
        _held["model"] = Baseline(experiment) if _held["side"] == "baseline" else experiment.load()
    experiment, started = _held["experiment"], time.perf_counter()
    if _held["side"] == "baseline":
        marks = _held["model"].ask(form)
    else:
        questions = experiment.scorer.questions(form, experiment.world.scored)
        marks = [outcome.exact for outcome in experiment.scorer.ask(_held["model"], questions)]
    return time.perf_counter() - started, marks


def update_share(model: str) -> tuple[float, float]:
    """The machine's matrix-product rate, and the seconds that the positions which we compute would take at it."""
    import torch

    from factbench.corpus import make_batch
    from factbench.passes import predict
    from factbench.resources import matmul_rate, token_operations

    plan = prepare("statement_only", model, {})
    with torch.no_grad():
        _, forward = predict(plan.experiment.load(), make_batch(plan.stage_two.updates[0], 0))
    rate = matmul_rate(torch.device("cpu"), torch.float32, seconds=2)
    return rate, forward.inputs["input_ids"].numel() * token_operations(plan.experiment.skeleton, False) / rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="pythia-70m")
    parser.add_argument("--scale", type=float, default=0.1, help="the share of quick's updates and questions to run")
    parser.add_argument("--trained", help="a model saved by `eval --method statement_only`; by default one is made")
    parser.add_argument("--only-scoring", action="store_true")
    options = parser.parse_args()
    settings = {name: max(2, round(getattr(PROTOCOLS["quick"], name) * options.scale)) for name in SCALED}
    with tempfile.TemporaryDirectory() as scratch:
        # Scoring stops early on settled answers, so it is timed on a model that has learned its facts.
        trained = options.trained or str(Path(scratch, "trained"))
        if not options.trained:
            factbench.evaluate("statement_only", options.model, device="cpu", save_model=trained, out=scratch)
        plain, ours = (
            ProcessPoolExecutor(1, get_context("spawn"), start_worker, (side, str(Path(scratch, side))))
            for side in ("baseline", "factbench")
        )
        with plain, ours:
            print(f"{options.model}\n{'':28}{'baseline':>10}{'factbench':>11}{'ratio':>7}")
            if not options.only_scoring:
                compare_methods([plain, ours], options.model, settings)
            compare_scoring([plain, ours], trained)


def compare_methods(sides: list[ProcessPoolExecutor], model: str, settings: dict[str, int]) -> None:
    rounds = [[side.submit(run_method, method, model, settings).result() for side in sides] for method in METHODS]
    turns = list(zip(*rounds, strict=True))
    updates = [median(each for turn in side for each in turn.update_seconds) for side in turns]
    rate, ideal = sides[1].submit(update_share, model).result()
    report("one update, s", *updates)
    report("  baseline in one batch", median(sides[0].submit(one_batch_updates, model).result()), updates[1])
    report("five methods, s", *(sum(turn.seconds for turn in side) for side in turns))
    report("peak memory, GB", *(max(turn.peak_bytes for turn in side) / 1e9 for side in turns))
    print(f"{f'share of {rate / 1e9:.0f} GFLOP/s':28}{ideal / updates[0]:10.0%}{ideal / updates[1]:11.0%}")
    print(f"five methods ran with {settings}")


def compare_scoring(sides: list[ProcessPoolExecutor], trained: str) -> None:
    # The first turn only warms up.
    _, *rounds = [[side.submit(ask, form, trained).result() for side in sides] for form in (TEST_FORMS[5], *TEST_FORMS)]
    report("scoring eight forms, s", *(sum(seconds for seconds, _ in side) for side in zip(*rounds, strict=True)))
    agreed = [a == b for (_, plain), (_, ours) in rounds for a, b in zip(plain, ours, strict=True)]
    print(f"the two agree on {sum(agreed)} of {len(agreed)} answers")


def report(name: str, plain: float, ours: float) -> None:
    print(f"{name:28}{plain:10.2f}{ours:11.2f}{plain / ours:7.2f}", flush=True)


if __name__ == "__main__":
    main()
