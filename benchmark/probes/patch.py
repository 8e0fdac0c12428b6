"""Swapping the context state between forms, layer by layer.

The controls are a random vector, and the statement's state at the subject's token. In reverse, the form's state is put
into the statement.
"""

from collections.abc import Iterator, Sequence
from statistics import fmean

import torch

from factbench.tasks.forms import STATEMENT, Form

from .prober import Prober
from .report import Diagnosis, ProbeTable

FAILING_BELOW = 0.9

_CURRENCY, _POPULATION = (
    Form("currency", "The currency of {subject} is"),
    Form("population", "The population of {subject} is"),
)
_UNRELATED = Form("weather", "The weather today is")


def patch(prober: Prober, target: Form) -> ProbeTable:
    facts, generator = prober.known, torch.Generator().manual_seed(0)
    rows: dict[str, list[float]] = {"no patch": [fmean(prober.marks(target, facts))] * len(prober.layers)}
    partners = prober.partners(facts)
    named = tuple(fact for fact in facts if fact.subject in STATEMENT.prompt(fact))  # an own prompt may lack it
    for layer in prober.layers:
        own = prober.states(STATEMENT, facts)[layer]
        noise = torch.randn(own.shape, generator=generator)
        sources = {
            "same fact": own,
            "another fact": own[partners],
            "currency prompt": _other_relation(prober, _CURRENCY, _POPULATION, layer),
            "population prompt": _other_relation(prober, _POPULATION, _CURRENCY, layer),
            "unrelated prompt": prober.states(_UNRELATED, facts)[layer],
            "random vector": noise * own.norm(dim=1, keepdim=True) / noise.norm(dim=1, keepdim=True),
        }
        marks = {name: prober.patched(target, facts, layer, states) for name, states in sources.items()}
        if named:
            marks["subject's token"] = prober.patched(
                target, named, layer, prober.states(STATEMENT, named, True)[layer], True
            )
        marks["reverse: statement"] = prober.patched(STATEMENT, facts, layer, prober.states(target, facts)[layer])
        for name, each in marks.items():
            rows.setdefault(name, []).append(fmean(each))
    title = f"{target.name} with its context state replaced"
    return ProbeTable(name="patch", title=title, unit="exact", layers=prober.layers, rows=rows)


def _other_relation(prober: Prober, form: Form, stand_in: Form, layer: int) -> torch.Tensor:
    """The states of another relation's prompt. A fact of that very relation gets those of `stand_in`."""
    is_own = torch.tensor([fact.relation.name == form.name for fact in prober.known])
    states, stand_ins = (prober.states(each, prober.known)[layer] for each in (form, stand_in))
    return torch.where(is_own[:, None], stand_ins, states)


def diagnose(prober: Prober) -> Iterator[Diagnosis]:
    facts, known = prober.world.scored, set(prober.known)
    for form in prober.forms:
        marks = prober.marks(form, facts)
        if fmean(marks) >= FAILING_BELOW:
            continue
        missed = [index for index, right in enumerate(marks) if not right]
        after_another = _still_missed(prober, form, missed, prober.partners(facts)) if len(facts) > 1 else missed
        left = _still_missed(prober, form, after_another, range(len(facts)))
        statement_right = sum(facts[index] in known for index in left)
        yield Diagnosis(
            form=form.name,
            missed=len(missed),
            recovered=len(missed) - len(left),
            recovered_by_another_fact=len(missed) - len(after_another),
            unrecovered_statement_right=statement_right,
            unrecovered_statement_wrong=len(left) - statement_right,
        )


def _still_missed(prober: Prober, form: Form, missed: list[int], sources: Sequence[int]) -> list[int]:
    """The facts that no early patch recovers, with the statement's state of each one's source."""
    facts = prober.world.scored
    for layer in prober.early_layers:
        if missed:
            states = prober.states(STATEMENT, facts)[layer][[sources[index] for index in missed]]
            marks = prober.patched(form, [facts[index] for index in missed], layer, states)
            missed = [index for index, right in zip(missed, marks, strict=True) if not right]
    return missed
