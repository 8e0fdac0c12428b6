"""Paired differences between two entries."""

import json
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from pydantic import BaseModel

from factbench.records.result import shared_track
from factbench.spec.figures import KEPT, OVERALL
from factbench.support.errors import UserError, unknown
from factbench.support.grouping import grouped

from .entries import Entry
from .formats import SEEN, listed_factors, starred, tex
from .intervals import Interval, Table, difference_interval, seed_margin


class Difference(BaseModel):
    """`a` minus `b` with its 95% interval, all as fractions."""

    a: float
    b: float
    difference: float
    low: float
    high: float
    significant: bool


class LossDifference(BaseModel):
    """`a` minus `b` in the change of held-out loss. Its interval is over seeds, so one seed gives none."""

    a: float
    b: float
    difference: float
    low: float | None
    high: float | None
    significant: bool


class Side(BaseModel):
    method: str
    model: str
    track: str
    seen_forms: list[str]


class Comparison(BaseModel):
    experiment: str
    a: Side
    b: Side
    seeds: list[int]
    paired_by_fact: bool
    differences: dict[str, Difference]  # the forms, the headline figures and further question sets' figures
    loss_change: LossDifference | None  # None if a side has no base model
    notes: list[str]

    @property
    def setting(self) -> str:
        pairing = "seed and fact" if self.paired_by_fact else "seed"
        return f"{self.experiment}; seeds {', '.join(map(str, self.seeds))}; percent, paired by {pairing}"

    @property
    def footnotes(self) -> list[str]:
        return [f"{SEEN}."] * bool(self.a.seen_forms or self.b.seen_forms) + self.notes

    def rows(self) -> list[list[str]]:
        """Each row as text: the name, A, B, their difference, its interval, and which is significantly better."""
        rows = [
            [
                name,
                starred(each.a, name in self.a.seen_forms),
                starred(each.b, name in self.b.seen_forms),
                f"{100 * each.difference:+z.1f}",
                f"{100 * each.low:+z.1f} to {100 * each.high:+z.1f}",
                ("A" if each.difference > 0 else "B") if each.significant else "",
            ]
            for name, each in self.differences.items()
        ]
        if not (loss := self.loss_change):
            return rows
        figures = [f"{each:+z.2f}" for each in (loss.a, loss.b, loss.difference)]
        interval = "" if loss.low is None else f"{loss.low:+z.2f} to {loss.high:+z.2f}"
        better = ("A" if loss.difference < 0 else "B") if loss.significant else ""
        return [*rows, ["loss change, nats", *figures, interval, better]]

    def to_latex(self) -> str:
        """A table for a paper. It needs booktabs."""
        rows: list[list[str] | str] = [["Form or figure", "A", "B", "A $-$ B", r"95\% interval", "Better"]]
        for name, *figures, better in self.rows():
            rows += [tex.RULE] * (name == "score")
            rows.append([tex.escaped(name), *(tex.escaped(each).replace("-", "$-$") for each in figures), better])
        a, b = (f"{tex.code(side.method)} on {tex.escaped(side.model)}" for side in (self.a, self.b))
        significance = "Better: significantly so, with no correction for the number of rows."
        notes = [tex.escaped(note.replace("`", "")) for note in (significance, *self.footnotes)]
        return tex.table(f"A: {a}. B: {b}. factbench: {tex.escaped(self.setting)}.", "lrrrrc", rows, notes)


def compare_entries(entries: Sequence[Entry], a: str, b: str) -> list[Comparison]:
    """Two methods on every model that has both, or two models under every method that both have."""
    methods, models = {entry.method for entry in entries}, {entry.model for entry in entries}
    a, b = (_board_name(name, methods | models) for name in (a, b))
    if a == b:
        raise UserError(f"Both sides are {a!r}. Name two methods, or two models.")
    if not ({a, b} <= methods or {a, b} <= models):
        raise UserError(f"One of {a!r} and {b!r} is a method and one a model. Name two methods, or two models.")
    varied, fixed = ("method", "model") if {a, b} <= methods else ("model", "method")
    pairs = [
        pair
        for group in grouped(entries, lambda entry: (entry.experiment, getattr(entry, fixed))).values()
        for pair in product(*([entry for entry in group if getattr(entry, varied) == name] for name in (a, b)))
    ]
    if not pairs:
        raise UserError(f"{a} and {b} have no version, task, protocol and {fixed} in common. Run both on the same.")
    if not (paired := [(one, other) for one, other in pairs if one.runs.keys() & other.runs.keys()]):
        raise UserError(f"{a} and {b} have no seed in common. Run both with the same --seeds.")
    newest_first = sorted(paired, key=lambda pair: -pair[0].record.benchmark)
    return [compare_pair(one, other) for one, other in newest_first]


def _board_name(given: str, names: set[str]) -> str:
    """Finds a name on the board, with its settings in any order and spelling: `energy=0` is `energy=0.0`."""
    if alike := [given] if given in names else [name for name in sorted(names) if _meaning(name) == _meaning(given)]:
        return alike[0]
    if tagged := sorted(each for each in names if each.startswith(f"{given} #")):
        raise UserError(f"{given!r} has several versions. Choose from: {', '.join(map(repr, tagged))}.")
    if with_settings := sorted(each for each in names if each.startswith(f"{given} ")):
        raise UserError(f"{given!r} has results only with other settings: {', '.join(map(repr, with_settings))}.")
    raise unknown("method or model", given, sorted(names), "`factbench leaderboard` shows those with results")


def _meaning(name: str) -> dict[str, object]:
    meaning: dict[str, object] = {}
    for key, _, text in (word.partition("=") for word in name.split()):
        try:
            meaning[key] = json.loads(text.lower())
        except ValueError:
            meaning[key] = text
    return meaning


def compare_pair(one: Entry, other: Entry) -> Comparison:
    seeds = sorted(one.runs.keys() & other.runs.keys())
    same_facts = one.record.inputs.scored_facts == other.record.inputs.scored_facts
    definition, differences = one.record.definition, {}
    for name, forms in ({name: (name,) for name in definition.forms} | definition.headlines).items():
        a, b = one.table(forms, seeds), other.table(forms, seeds)
        differences[name] = _difference(a, b, difference_interval(a, b, same_facts=same_facts, forms=len(forms)))
    hashes, other_hashes = (entry.record.inputs.question_sets or {} for entry in (one, other))
    for name in (*_shared_fitness(one, other), *one.further_figures):
        if one.has_figure(name) and other.has_figure(name):
            first, second, question_set = one.estimate(name, seeds), other.estimate(name, seeds), name.partition("@")[0]
            is_same = hashes[question_set] == other_hashes.get(question_set) if question_set in hashes else same_facts
            differences[name] = _difference(first.by_seed, second.by_seed, first.less(second, is_same))
    return Comparison(
        experiment=one.experiment,
        a=_side(one, seeds),
        b=_side(other, seeds),
        seeds=seeds,
        paired_by_fact=same_facts,
        differences=differences,
        loss_change=loss_difference(one, other, seeds),
        notes=list(_notes(one, other, seeds, same_facts)),
    )


def _shared_fitness(one: Entry, other: Entry) -> list[str]:
    """The figures of fitness to compare. An `overall` with `kept` in it does not compare with one without."""
    return [name for name in one.fitness_figures if name != OVERALL or one.fitness_figures == other.fitness_figures]


def _difference(first: Table, second: Table, interval: Interval) -> Difference:
    mean, low, high = map(float, interval)
    significant = interval.is_significant(len(first))
    return Difference(a=first.mean(), b=second.mean(), difference=mean, low=low, high=high, significant=significant)


def loss_difference(one: Entry, other: Entry, seeds: Sequence[int]) -> LossDifference | None:
    if not (one.record.has_base and other.record.has_base):
        return None
    a, b = (np.array([entry.runs[seed].record.retention.change for seed in seeds]) for entry in (one, other))
    difference, margin = float((a - b).mean()), seed_margin(a - b)
    low, high = (None, None) if margin is None else (difference - margin, difference + margin)
    significant = margin is not None and abs(difference) > margin
    return LossDifference(a=a.mean(), b=b.mean(), difference=difference, low=low, high=high, significant=significant)


def _side(entry: Entry, seeds: list[int]) -> Side:
    records = [entry.runs[seed].record for seed in seeds]
    scored = entry.record.definition.headlines.get("score", ())
    return Side(
        method=entry.method,
        model=entry.model,
        track=shared_track(records),
        seen_forms=[name for name in scored if any(name in record.seen_forms for record in records)],
    )


def _notes(one: Entry, other: Entry, seeds: list[int], same_facts: bool) -> Iterator[str]:
    if not same_facts:
        advice = ", as models with different tokenizers do" if one.record.task == "capitals" else ""
        yield f"These have different facts{advice}, so they are paired by seed only."
        if advice:
            yield "The tasks `natural` and `profiles` have the same answers for every tokenizer."
    elif one.record.inputs.question_sets != other.record.inputs.question_sets:
        yield "Their question sets have the same names but other questions, so those figures may not be comparable."
    lacking = dict.fromkeys(each.model for each in (one, other) if KEPT not in each.fitness_figures)
    if one.fitness_figures and lacking:
        outcome = (
            f"is of {one.record.definition.recall_figure} and restraint"
            if one.fitness_figures == other.fitness_figures
            else "is left out"
        )
        yield f"There is no kept for {' and '.join(lacking)}, with too little of the bank known, so overall {outcome}."
    elif one.fitness_figures and one.record.inputs.weights != other.record.inputs.weights:
        yield "Each model's kept is over the questions that it knew, and those differ."
    if len(seeds) == 1:
        yield "With one seed the intervals cover facts only, so nothing is called significant. Run more seeds."
    if unpaired := sorted(one.runs.keys() ^ other.runs.keys()):
        yield f"Seeds that only one side has are left out: {', '.join(map(str, unpaired))}."
    if _side(one, seeds).track != _side(other, seeds).track:
        yield "These are on different tracks, so they played by different rules."
    if one.model != other.model and one.record.inputs.weights == other.record.inputs.weights:
        yield f"{one.model} and {other.model} have the same weights."
    yield from training_notes(one, other, seeds, ("A", "B"))
    for entry in (one, other):
        if entry.record.caveat:
            yield f"{entry.method}: {entry.record.caveat}"
    if not one.ranked_seeds:
        yield f"{one.record.protocol} only proves that the code runs; its scores mean nothing."


def training_notes(one: Entry, other: Entry, seeds: Sequence[int], names: tuple[str, str]) -> Iterator[str]:
    """What the harness chose otherwise for the two sides, which their names do not show."""
    (a, b), doubt = names, "so some of a difference may come from that"
    rates = [entry.rate_factors(seeds) for entry in (one, other)]
    if all(rates) and rates[0] != rates[1] and (one.record.rate_search or other.record.rate_search):
        first, second = map(listed_factors, rates)
        yield f"{a} was trained with a rate_factor of {first}, and {b} of {second}, {doubt}."
    arithmetic = [{entry.runs[seed].record.environment.arithmetic for seed in seeds} for entry in (one, other)]
    if arithmetic[0] != arithmetic[1] and None not in arithmetic[0] | arithmetic[1]:
        first, second = (" and ".join(sorted(map(str, each))) for each in arithmetic)
        yield f"{a} was trained in {first}, and {b} in {second}, {doubt}."
