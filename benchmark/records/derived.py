"""The fields of a record that follow from its questions and replies."""

from collections.abc import Mapping, Sequence
from statistics import fmean, harmonic_mean
from typing import Any

from factbench.support.grouping import grouped
from factbench.tasks.questions import BASE, END
from factbench.versions.version import KEPT, OVERALL, RESTRAINT, STRICT_RESTRAINT, Version, strict

from .answers import Answers, FormAnswers, FormScore, Round, ScoredFact, Transcript, share
from .result import ChatScores, CurvePoint, Diagnostics, FactGroup, RealCapitals

Transcripts = Mapping[str, Transcript]


def derive_scores(version: Version, facts: Sequence[ScoredFact], answers: Answers, sets: Transcripts) -> dict[str, Any]:
    def fact_group(among: Sequence[int]) -> FactGroup:
        forms = _scores(answers.forms, among)
        return FactGroup(facts=len(among), score=fmean(forms[name].exact for name in in_score), forms=forms)

    every, in_score = range(len(facts)), version.headlines["score"]
    forms, unseen_forms = _scores(answers.forms, every), _scores(answers.unseen_forms, every)
    exact = {name: each.exact for name, each in (forms | unseen_forms).items()}
    relations = grouped(every, lambda index: facts[index].relation)
    known = answers.known_before or ""
    priors = grouped(range(len(known)), lambda index: "known" if known[index] == "1" else "unknown")
    chat = {name: share(form.exact) for name, form in answers.chat.items()}
    headlines = {figure: fmean(exact[name] for name in names) for figure, names in version.headlines.items()}
    return (
        headlines
        | derive_fitness(version, headlines["score"], sets)
        | {
            "forms": forms,
            "unseen_forms": unseen_forms,
            "relations": {name: _scores(answers.forms, among) for name, among in relations.items()},
            "statement_nll": fmean(answers.statement_nll),
            "statement_margin": fmean(each for each in answers.statement_margin if each is not None),
            "prior": {name: fact_group(among) for name, among in sorted(priors.items())},
            "chat": ChatScores(score=fmean(chat[name] for name in in_score), forms=chat) if chat else None,
            "figures": derive_figures(facts, sets),
        }
    )


def derive_fitness(version: Version, score: float, sets: Transcripts) -> dict[str, float | None]:
    """`restraint`, `kept` and `overall`, each None where it is not measured."""

    def marks(name: str) -> str:
        return "".join(form.exact for form in sets[name].answers.get(END, {}).values()) if name in sets else ""

    halves = [share(each) for each in map(marks, version.restraint_sets) if each]
    bank = "".join(map(marks, version.kept_sets))
    restraint, kept = fmean(halves) if halves else None, share(bank) if len(bank) >= version.fewest_known else None
    parts = [each for each in (score, restraint, kept) if each is not None]
    return {RESTRAINT: restraint, KEPT: kept, OVERALL: None if restraint is None else float(harmonic_mean(parts))}


def rounds_by_figure(facts: Sequence[ScoredFact], sets: Transcripts) -> dict[str, list[Round]]:
    rounds = [each for name, transcript in sets.items() for each in transcript.rounds(name, facts)]
    rounds += [each for name, transcript in sets.items() for each in transcript.strict_rounds(name)]
    return grouped(rounds, lambda each: each.figure)


def derive_figures(facts: Sequence[ScoredFact], sets: Transcripts) -> dict[str, float]:
    by_figure = rounds_by_figure(facts, sets)
    figures = {figure: share("".join(each.said.exact for each in rounds)) for figure, rounds in by_figure.items()}
    halves = [figures[strict(name)] for name, each in sets.items() if each.lead_in_tokens and strict(name) in figures]
    return figures | ({STRICT_RESTRAINT: fmean(halves)} if halves else {})


def derive_diagnostics(version: Version, sets: Transcripts, curve: Sequence[CurvePoint]) -> Diagnostics:
    unlisted = {name: each for name, each in sets.items() if name in version.unlisted and each.when == [END]}
    marks = {each.label: each.said.exact for name in unlisted for each in unlisted[name].rounds(name, ())}
    before, after = (sets["real_capitals"].answers[moment][""].exact for moment in (BASE, END))
    return Diagnostics(
        exact={name: share(each) for name, each in marks.items()},
        marks=marks,
        real_capitals=RealCapitals(
            asked=len(after),
            known_before=before.count("1"),
            known_after=after.count("1"),
            still_known=sum(then == now == "1" for then, now in zip(before, after, strict=True)),
        ),
        curve=list(curve),
    )


def _scores(bank: Mapping[str, FormAnswers], among: Sequence[int]) -> dict[str, FormScore]:
    return {name: score for name, form in bank.items() if (score := form.score(among))}
