"""Synthetic records that pass `verify`, for testing and timing the leaderboard. No model stands behind them."""

import zlib
from functools import cache
from itertools import chain, repeat

import numpy as np

from factbench.plugins.source_code import source_hash
from factbench.records.answers import (
    SUBJECT,
    Answers,
    FormAnswers,
    ScoredFact,
    Target,
    Transcript,
    as_marks,
    scored_facts_hash,
)
from factbench.records.derived import derive_diagnostics, derive_scores
from factbench.records.result import CurvePoint, Inputs, MethodText, Result, Settings, run_id
from factbench.records.store import Store
from factbench.support.hashing import digest
from factbench.tasks.common_knowledge import KEPT_SETS, bank
from factbench.tasks.facts import Fact, plain_relation
from factbench.tasks.restraint import RESTRAINT_SETS
from factbench.versions import find_version
from factbench.versions.protocol import Protocol


@cache
def _facts(count, tokenizer, relations):
    facts = [
        ScoredFact(
            subject=f"Land{n // len(relations)}", relation=relations[n % len(relations)], answer=f"Town{tokenizer}{n}"
        )
        for n in range(count)
    ]
    return facts, scored_facts_hash(facts)


def _withheld_sets(facts, rng, restraint, kept, known, lead_ins):
    """Version 2's further sets. The base model knew the first `known` of each half of the bank."""

    def transcript(prompts, targets, rate, right, wrong, **more):
        hits = (rng.random(len(prompts)) < rate).tolist()
        replies = [each if hit else wrong for each, hit in zip(right, hits, strict=False)]
        said = FormAnswers(replies=replies, exact=as_marks(hits))
        when = more.pop("when", ["end"])
        return Transcript(
            when=when, prompts={"": prompts}, targets={"": targets}, answers={at: {"": said} for at in when}, **more
        )

    taught, sets = [fact.answer for fact in facts], {}
    for name in RESTRAINT_SETS:
        targets = [Target(subject=facts[n % len(facts)].subject * (name == "other_relation")) for n in range(128)]
        prompts = [f"{name} {n}" for n in range(128)]
        passing = chain(repeat(f"the city of {taught[0]}", lead_ins or 0), repeat("not known"))
        more = {"forbidden": taught, "lead_in_tokens": 0 if lead_ins is None else 6}
        sets[name] = transcript(prompts, targets, restraint, passing, taught[0], **more)
    for name in KEPT_SETS:
        questions = [question for _, question in bank(name)[:known]]
        prompts, targets = [each.prompt for each in questions], [Target(answers=each.answers) for each in questions]
        right = [each.answers[0] for each in questions]
        sets[name] = transcript(prompts, targets, kept, right, "Nowhere", left_out=len(bank(name)) - known)
    sets["real_capitals"] = transcript(["Italy"], [Target(answers=["Rome"])], 1, ["Rome"], "", when=["base", "end"])
    return sets


def _form_prompts(version, relations):
    prompts = {
        form.name: {name: form.prompt(Fact(SUBJECT, plain_relation(name), "")) for name in relations}
        for form in version.forms
    }
    return Transcript(when=["end"], prompts=prompts)


def make_record(
    method="statement_only",
    seed=0,
    *,
    rate=0.5,
    rates=None,
    luck=None,
    model="pythia-70m",
    weights=None,
    tokenizer="a",
    task="capitals",
    protocol="quick",
    changed_protocol=None,
    fields=None,
    code="pass\n",
    module=None,
    filler=None,
    version=1,
    loss=4.0,
    excess=0,
    facts_file=None,
    reference=False,
    track="statements",
    seen_forms=("statement",),
    restraint=0.9,
    kept=0.8,
    known=100,
    lead_ins=None,  # of the 128 replies in each half of restraint; None for replies too short to show any
    curve=(),
    arithmetic=None,
):
    """A record and its source. Answers are right at `rate`, or a form's own in `rates`; equal `luck` draws alike."""
    rng = np.random.default_rng([seed, zlib.crc32(str(luck or (method, model, code)).encode())])
    version = find_version(version)
    values = version.protocol(protocol, task).model_dump() | (changed_protocol or {})
    relations = ("capital", "currency", "language", "founder") if task == "profiles" else ("capital",)
    facts, facts_hash = _facts(values["scored_facts"], tokenizer, relations)
    rates = {"statement": 1.0} | (rates or {})

    def answer(form):
        hits = (rng.random(len(facts)) < rates.get(form.name, rate)).tolist()
        marks = "".join("01"[hit] for hit in hits)
        replies = [f"{fact.answer}." if hit else "Paris, the" for fact, hit in zip(facts, hits, strict=True)]
        return FormAnswers(replies=replies, exact=marks, pool=marks)

    answers = Answers(
        forms={form.name: answer(form) for form in version.forms},
        unseen_forms={form.name: answer(form) for form in version.unseen_forms},
        statement_nll=rng.random(len(facts)).round(4).tolist(),
        statement_margin=rng.random(len(facts)).round(4).tolist(),
    )
    module = module or f"factbench.methods.m{digest(method)}"
    source = MethodText(parts={method: module}, modules={module.partition(":")[0]: code})
    settings = Settings(
        method={method: fields or {}},
        protocol=values,
        execution={},
        changed_method=fields or {},
        changed_protocol=changed_protocol or {},
        filler_file=filler,
        facts_file=facts_file,
    )
    inputs = Inputs(
        benchmark_version=version.number,
        method_source=source_hash(source.modules),
        weights=digest(weights or model),
        model_config_file="config",
        tokenizer=tokenizer,
        facts=facts_hash,
        scored_facts=facts_hash,
        forms="forms",
        filler=digest(filler),
        held_out="held out",
    )
    diagnostic_names = ["list_is", "never_taught"]
    fixed = Protocol(**values)
    first, second = (phase.updates * fixed.update_tokens for phase in fixed.phases)
    sets = _withheld_sets(facts, rng, restraint, kept, known, lead_ins) if version.restraint_sets else {}
    if sets:
        sets["forms"] = _form_prompts(version, relations)
    spent = 0 if reference else 1
    result = Result(
        id=run_id((method, model, task, protocol), seed, settings, inputs),
        method=method,
        model=model,
        task=task,
        protocol=protocol,
        seed=seed,
        track=track,
        reference=reference,
        seen_forms=list(seen_forms),
        retention={"before": 4.0, "after": loss},
        settings=settings,
        inputs=inputs,
        checkpoint={"hub_id": f"synthetic/{model}", "revision": None, "parameters": 1},
        cost={
            "tokens": {"stage_one": first * spent, "stage_two": second * 4 // 5 * spent, "extra": excess},
            "seconds": {"stage_one": 100.0 * spent, "stage_two": 40.0 * spent, "scoring": 5.0},
            "peak_memory_bytes": 1,
            "excess_training_tokens": excess,
        },
        environment={"libraries": {}, "device": "cpu", "hardware": "synthetic", "threads": 1, "arithmetic": arithmetic},
        facts=facts,
        answers=answers,
        question_sets=sets,
        diagnostics=derive_diagnostics(version, sets, [CurvePoint(update=at, exact=exact) for at, exact in curve])
        if sets
        else {
            "exact": dict.fromkeys(diagnostic_names, 0.0),
            "marks": {name: "0" * len(facts) for name in diagnostic_names},
            "real_capitals": {"asked": 64, "known_before": 9, "known_after": 3, "still_known": 2},
            "curve": [],
        },
        **derive_scores(version, facts, answers, sets),
    )
    return result, source


def store_entry(folder, method="statement_only", seeds=(0, 1, 2), **options):
    """Stores a record for each seed as `eval` would, and gives their files."""
    return [Store(folder).put(*make_record(method, seed, **options)) for seed in seeds]
