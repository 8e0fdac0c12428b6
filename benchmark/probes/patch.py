"""Swapping the context state between forms, layer by layer."""

from collections.abc import Iterator
from statistics import fmean

import torch

from factbench.tasks.forms import STATEMENT, TEST_FORMS, Form

from .bench import Bench
from .report import Diagnosis, ProbeTable

FAILING_BELOW = 0.9

_OTHER_PROMPTS = {
    "currency prompt": Form("currency", "The currency of {subject} is"),
    "population prompt": Form("population", "The population of {subject} is"),
    "unrelated prompt": Form("weather", "The weather today is"),
}


def patch(bench: Bench, target: Form) -> ProbeTable:
    facts, generator = bench.known, torch.Generator().manual_seed(0)
    rows: dict[str, list[float]] = {"no patch": [fmean(bench.marks(target, facts))] * len(bench.layers)}
    for layer in bench.layers:
        own = bench.states(STATEMENT, facts)[layer]
        noise = torch.randn(own.shape, generator=generator)
        sources = {
            "same fact": own,
            "another fact": own.roll(1, 0),
            **{name: bench.states(form, facts)[layer] for name, form in _OTHER_PROMPTS.items()},
            "random vector": noise * own.norm(dim=1, keepdim=True) / noise.norm(dim=1, keepdim=True),
        }
        marks = {name: bench.patched(target, facts, layer, states) for name, states in sources.items()}
        marks["subject's token"] = bench.patched(
            target, facts, layer, bench.states(STATEMENT, facts, True)[layer], True
        )
        marks["reverse: statement"] = bench.patched(STATEMENT, facts, layer, bench.states(target, facts)[layer])
        for name, each in marks.items():
            rows.setdefault(name, []).append(fmean(each))
    title = f"{target.name} with its context state replaced"
    return ProbeTable(name="patch", title=title, unit="exact", layers=bench.layers, rows=rows)


def diagnose(bench: Bench) -> Iterator[Diagnosis]:
    facts, known = bench.experiment.world.scored, set(bench.known)
    for form in TEST_FORMS:
        marks = bench.marks(form, facts)
        if fmean(marks) >= FAILING_BELOW:
            continue
        missed = [index for index, right in enumerate(marks) if not right]
        after_another = _still_missed(bench, form, missed, roll=1) if len(facts) > 1 else missed
        left = _still_missed(bench, form, after_another, roll=0)
        statement_right = sum(facts[index] in known for index in left)
        yield Diagnosis(
            form=form.name,
            missed=len(missed),
            recovered=len(missed) - len(left),
            recovered_by_another_fact=len(missed) - len(after_another),
            unrecovered_statement_right=statement_right,
            unrecovered_statement_wrong=len(left) - statement_right,
        )


def _still_missed(bench: Bench, form: Form, missed: list[int], roll: int) -> list[int]:
    """The facts that no early patch recovers, with the statement's state of the fact `roll` places back."""
    facts = bench.experiment.world.scored
    for layer in bench.early_layers:
        if missed:
            states = bench.states(STATEMENT, facts)[layer].roll(roll, 0)[missed]
            marks = bench.patched(form, [facts[index] for index in missed], layer, states)
            missed = [index for index, right in zip(missed, marks, strict=True) if not right]
    return missed
