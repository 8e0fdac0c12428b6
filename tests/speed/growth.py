"""Time and memory outside training, at the usual size and at ten times the facts, forms or filler."""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from cpu import prepare

from factbench.data.filler import TEXT
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.spec.presets import PROTOCOLS
from factbench.tasks.forms import Form
from factbench.tasks.natural import invent_capitals

MODEL = "pythia-70m"
COUNTS = ["old_facts", "new_facts", "scored_facts", "spare_facts"]


def measure(work: Callable[[], object]) -> tuple[float, float]:
    """CPU seconds, and the peak megabytes of Python's objects, from a second run since tracing is slow."""
    started = time.process_time()
    work()
    seconds = time.process_time() - started
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def own_facts(counts: list[int]) -> None:
    """Two forms, one with margins, on a model that has not learned the facts: the slow case of the pool's search."""
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            rows = [f"{fact.subject},capital,{fact.answer}\n" for fact in invent_capitals(count, seed=1)]
            (file := Path(folder, "facts.csv")).write_text("".join(["subject,relation,answer\n", *rows]))
            request = make_request("untrained", make_setup(MODEL, facts=file))
        experiment = request.experiment(torch.device("cpu"))
        lm, evaluator = experiment.base.load(), experiment.evaluator
        for form in ("statement", "list"):
            queries, started = evaluator.asker.encode(evaluator.sets["forms"].forms[form]), time.process_time()
            evaluator.asker.ask(lm, queries, margins=form == "statement")
            print(f"{count} own facts, {form}: {time.process_time() - started:.0f} s", flush=True)


def parts() -> None:
    usual = prepare("untrained", MODEL, {})[0]
    lm = usual.base.load()

    def facts(times: int) -> object:
        sizes = {name: getattr(PROTOCOLS["quick"], name) * times for name in COUNTS}
        experiment = prepare("five_form", MODEL, sizes)[0]
        questions = experiment.evaluator.asker.in_form(
            Form("form", "The {relation} of {subject} is"), experiment.world.scored
        )
        return experiment.evaluator.asker.ask(lm, questions)

    def forms(times: int) -> object:
        numbered = (Form("form", f"{number}. The {{relation}} of {{subject}} is") for number in range(times))
        return [
            usual.evaluator.asker.ask(lm, usual.evaluator.asker.in_form(form, usual.world.scored)) for form in numbered
        ]

    def filler(times: int) -> object:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "filler.txt")
            file.write_text((TEXT / "filler.txt").read_text(encoding="utf-8") * times, encoding="utf-8")
            return prepare("five_form", MODEL, {}, file)

    print(f"{'':8}{'s':>7}{'s at 10x':>10}{'ratio':>7}{'MB':>7}{'MB at 10x':>11}{'ratio':>7}")
    for work in (facts, forms, filler):
        (seconds, memory), (more_seconds, more_memory) = (measure(partial(work, times)) for times in (1, 10))
        print(
            f"{work.__name__:8}{seconds:7.1f}{more_seconds:10.1f}{more_seconds / seconds:7.1f}"
            f"{memory:7.1f}{more_memory:11.1f}{more_memory / memory:7.1f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--own-facts", type=int, nargs="+", metavar="N", help="time two forms on so many own facts")
    if counts := parser.parse_args().own_facts:
        own_facts(counts)
    else:
        parts()
