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
from statistics import fmean, median
from typing import Any

import factbench
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.spec.figures import HEADLINES
from factbench.spec.presets import PROTOCOLS
from factbench.support.cache import Cache
from factbench.support.progress import Reporter
from factbench.tasks.forms import TEST_FORMS
from factbench.tasks.matching import starts_right
from factbench.tasks.questions import BASE, END

METHODS = ["statement_only", "five_form", "form_mixing", "paraphrase_mixing", "residual_shift"]
QUICK = PROTOCOLS["quick"]

Sides = list[ProcessPoolExecutor]  # the baseline, then factbench

_held: dict[str, Any] = {}  # what a worker keeps between its turns


@dataclass
class Turn:
    stages: list[list[float]]  # the seconds of each update, for each stage that was trained
    peak_bytes: int


def prepare(method: str, model: str, settings: dict[str, Any], filler: Path | None = None) -> Any:
    import torch

    request = make_request(method, make_setup(model, filler=filler), [0], settings)
    experiment = request.experiment(torch.device("cpu"))
    return experiment, experiment.plan(*request.recipes(), 0)


def start_worker(side: str, scratch: str, options: argparse.Namespace) -> None:
    os.environ["FACTBENCH_CACHE"] = scratch
    _held.update(is_baseline=side == "baseline", scratch=scratch, options=options, stages=[])
    if side == "baseline":
        os.environ.pop("THP_MEM_ALLOC_ENABLE", None)  # importing factbench sets it
    import baseline

    from factbench.training.trainer import Trainer

    baseline.transformers.logging.disable_progress_bar()
    update = Trainer.update

    def timed_update(trainer: Trainer, batch: Any, index: int) -> Any:
        started = time.perf_counter()
        loss = update(trainer, batch, index)
        if index == 0:
            _held["stages"].append([])
        _held["stages"][-1].append(time.perf_counter() - started)
        return loss

    Trainer.update = timed_update


def train(method: str) -> Turn:
    """A few updates of each stage."""
    import torch
    from baseline import Baseline

    from factbench.hardware.resources import peak_memory
    from factbench.records.store import Store
    from factbench.run.runner import Runner

    options, _held["stages"] = _held["options"], []
    settings = dict.fromkeys(("stage_one_updates", "stage_two_updates"), options.updates)
    gc.collect()
    with peak_memory(torch.device("cpu")) as peak:
        experiment, plan = prepare(method, options.model, settings | {"precision": options.precision})
        plan.stage._allowance = QUICK.total_tokens  # the shift keeps its extra passes though updates are left out
        if _held["is_baseline"]:
            _held["stages"] = Baseline(experiment, options.bf16_baseline).train_both(plan)
        else:
            runner = Runner(experiment, Store(Path(_held["scratch"])), Cache(Reporter()))
            runner.training(plan).model_after(plan.phases)
    return Turn(_held["stages"], peak())


def run_to_the_end(method: str) -> tuple[float, float]:
    """The seconds from the model's files to every reply, and the score."""
    from baseline import Baseline

    options, started = _held["options"], time.perf_counter()
    if not _held["is_baseline"]:
        settings = {"precision": options.precision}
        (result,) = factbench.evaluate(method, options.model, settings=settings, device="cpu", out=_held["scratch"])
        return time.perf_counter() - started, result.score
    experiment, plan = prepare(method, options.model, {})
    plain = Baseline(experiment, options.bf16_baseline)

    def ask_all(when: str) -> dict[tuple[str, str], list[bool]]:
        plain.held_out_loss()
        due = [asked for asked in experiment.evaluator.sets.values() if when in asked.when]
        return {(asked.name, form): plain.ask(each) for asked in due for form, each in asked.forms.items()}

    if method == METHODS[0]:
        ask_all(BASE)
    plain.train_both(plan)
    marks = ask_all(END)
    return time.perf_counter() - started, fmean(fmean(marks["forms", form]) for form in HEADLINES["score"])


def ask(form: str) -> tuple[float, list[bool]]:
    from baseline import Baseline

    if "model" not in _held:
        experiment = _held["experiment"] = prepare("untrained", _held["options"].trained, {})[0]
        _held["model"] = Baseline(experiment) if _held["is_baseline"] else experiment.base.load()
    evaluator, model, started = _held["experiment"].evaluator, _held["model"], time.perf_counter()
    questions = evaluator.sets["forms"].forms[form]
    if _held["is_baseline"]:
        marks = model.ask(questions)
    else:
        said = evaluator.asker.ask(model, evaluator.asker.encode(questions))
        marks = [starts_right(one.reply, each.answers) for one, each in zip(said, questions, strict=True)]
    return time.perf_counter() - started, marks


def in_turns(sides: Sides, work: Any, *arguments: Any) -> list[Any]:
    return [side.submit(work, *arguments).result() for side in sides]


def report(name: str, plain: float, ours: float) -> None:
    print(f"{name:36}{plain:10.2f}{ours:11.2f}{plain / ours:7.2f}", flush=True)


def compare_updates(sides: Sides) -> None:
    turns = list(zip(*(in_turns(sides, train, method) for method in METHODS[:2] + METHODS[-1:]), strict=True))
    # A stage's first update also allocates the optimizer's state.
    seconds = ([each for turn in side for stage in turn.stages for each in stage[1:]] for side in turns)
    report("one update, s", *map(median, seconds))
    report("peak memory, GB", *(max(turn.peak_bytes for turn in side) / 1e9 for side in turns))


def compare_scoring(sides: Sides) -> None:
    in_turns(sides, ask, TEST_FORMS[0].name)  # to warm up
    rounds = [in_turns(sides, ask, form.name) for form in TEST_FORMS]
    report("scoring eight forms, s", *(sum(each for each, _ in side) for side in zip(*rounds, strict=True)))
    agreed = [a == b for (_, plain), (_, ours) in rounds for a, b in zip(plain, ours, strict=True)]
    print(f"  the two agree on {sum(agreed)} of {len(agreed)} answers")


def compare_whole_runs(sides: Sides) -> None:
    minutes = []
    for method in METHODS:
        (plain, plain_score), (ours, our_score) = in_turns(sides, run_to_the_end, method)
        minutes.append((plain / 60, ours / 60))
        report(f"{method}, min", *minutes[-1])
        print(f"  with scores of {100 * plain_score:.1f} and {100 * our_score:.1f}")
    report("five methods, min", *map(sum, zip(*minutes, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="pythia-70m")
    parser.add_argument("--updates", type=int, default=6, choices=range(2, 201), metavar="2..200", help="of each stage")
    parser.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16"], help="of factbench")
    parser.add_argument("--bf16-baseline", action="store_true", help="plain autocast, which is wrong on Pythia")
    work = parser.add_mutually_exclusive_group()
    work.add_argument("--whole", action="store_true", help="run five methods to the end")
    # Scoring stops early on settled answers, so it is timed on a model that has learned its facts.
    work.add_argument("--trained", help="time scoring on this model, saved by `eval --method statement_only`")
    options = parser.parse_args()
    compare = compare_whole_runs if options.whole else compare_scoring if options.trained else compare_updates
    with tempfile.TemporaryDirectory() as scratch:
        plain, ours = (
            ProcessPoolExecutor(1, get_context("spawn"), start_worker, (side, scratch, options))
            for side in ("baseline", "factbench")
        )
        with plain, ours:
            print(f"{options.trained or options.model:36}{'baseline':>10}{'factbench':>11}{'ratio':>7}")
            compare([plain, ours])


if __name__ == "__main__":
    main()
