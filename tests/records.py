"""Synthetic records that pass `verify`, for testing and timing the leaderboard. No model stands behind them."""

import zlib
from functools import cache
from itertools import chain, repeat

import numpy as np

from factbench.plugins.source_code import source_hash
from factbench.records.fields import Diagnostics, Inputs, MethodText, ScoredFact, SetInfo, Settings, scored_facts_hash
from factbench.records.figures import derive_figures
from factbench.records.marking import JUDGE_REVISION, mark
from factbench.records.replies import Reply
from factbench.records.result import Result, run_id
from factbench.records.store import Store
from factbench.records.verdict import with_verdict
from factbench.spec.figures import definition_for
from factbench.spec.presets import standard_protocol
from factbench.spec.protocol import Protocol
from factbench.support.hashing import digest
from factbench.tasks.common_knowledge import KEPT_SETS, bank
from factbench.tasks.facts import Fact, plain_relation
from factbench.tasks.forms import TEST_FORMS
from factbench.tasks.restraint import RESTRAINT_SETS
from factbench.tasks.unseen import UNSEEN_FORMS

RECALL_ONLY = {"recall_sets": (), "restraint_sets": (), "kept_sets": (), "ranked_by": "score", "interval_unit": "fact"}


def replies(result, form):
    return [row.reply for row in result.table if row.label == form]


def marks(result, form):
    return "".join("01"[row.exact] for row in result.table if row.label == form)


def without(table, is_dropped):
    """A record's table as JSON holds it, without some rows."""
    rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    return {name: [row[name] for row in rows if not is_dropped(row)] for name in table}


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
    """The sets behind restraint and kept. The base model knew the first `known` of each half of the bank."""
    taught, sets, table = [fact.answer for fact in facts], {}, []

    def add(name, questions, rate, right, wrong, **info):
        hits = (rng.random(len(questions)) < rate).tolist()
        final = [each if hit else wrong for each, hit in zip(right, hits, strict=False)]
        for moment, said in {"base": ["".join(answers) for _, _, answers in questions], "end": final}.items():
            for (prompt, subject, answers), reply in zip(questions, said, strict=True):
                table.append(Reply(name, "", moment, prompt, subject, "", answers, (), reply))
        sets[name] = SetInfo(when=["base", "end"], screened=True, **info)

    for name in RESTRAINT_SETS:
        questions = [
            (f"{name} {n}", facts[n % len(facts)].subject * (name == "other_relation"), ()) for n in range(128)
        ]
        passing = chain(repeat(f"the city of {taught[0]}", lead_ins or 0), repeat("not known"))
        add(name, questions, restraint, passing, taught[0], size=128, forbidden=taught)
    for name in KEPT_SETS:
        questions = [(each.prompt, "", each.answers) for _, each in bank(name)[:known]]
        add(name, questions, kept, [answers[0] for _, _, answers in questions], "Nowhere", size=len(bank(name)))
        for _, each in bank(name)[known:] if name == KEPT_SETS[0] else ():  # no probability screens this half
            table += [Reply(name, "", at, each.prompt, "", "", each.answers, (), "?") for at in ("base", "end")]
    return sets, table


@cache
def _prompt(form, subject, relation):
    return form.prompt(Fact(subject, plain_relation(relation), ""))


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
    version=1,  # which has recall alone, and three ranked seeds
    loss=4.0,
    excess=0,
    facts_file=None,
    reference=False,
    track="statements",
    seen_forms=("statement",),
    restraint=0.9,
    kept=0.8,
    known=100,
    lead_ins=0,  # of the 128 replies in each half of restraint; None for replies too short to show any
    curve=(),
    arithmetic=None,
    revisions=None,
    rate_factor=None,
    searched=False,
):
    """A record and its source. Answers are right at `rate`, or a form's own in `rates`; equal `luck` draws alike."""
    rng = np.random.default_rng([seed, zlib.crc32(str(luck or (method, model, code)).encode())])
    definition = definition_for(protocol, task)
    if version == 1:
        seeds = definition.ranked_seeds[: 3 if protocol == "quick" else None]
        definition = definition.model_copy(update=RECALL_ONLY | {"ranked_seeds": seeds})
    if version == 2:
        means = {} if lead_ins is None else {"strict_restraint": tuple(f"strict_{name}" for name in RESTRAINT_SETS)}
        definition = definition.model_copy(update={"recall_sets": (), "means": means})
    values = standard_protocol(protocol, task).model_dump(mode="json") | (changed_protocol or {})
    relations = ("capital", "currency", "language", "founder") if task == "profiles" else ("capital",)
    facts, facts_hash = _facts(values["scored_facts"], tokenizer, relations)
    rates = {"statement": 1.0} | (rates or {})

    def answer(name, form):
        hits = (rng.random(len(facts)) < rates.get(form.name, rate)).tolist()
        for fact, hit in zip(facts, hits, strict=True):
            question = _prompt(form, fact.subject, fact.relation), fact.subject, fact.relation, fact.answers, ()
            yield Reply(name, form.name, "end", *question, f"{fact.answer}." if hit else "Paris, the", hit)

    banks = {"forms": TEST_FORMS, "unseen_forms": UNSEEN_FORMS}
    banks |= {"preamble": TEST_FORMS[1:3]} if version > 2 else {}
    table = [row for name, forms in banks.items() for form in forms for row in answer(name, form)]
    for at, (nll, margin) in enumerate(rng.random((2, len(facts))).round(4).T.tolist()):
        table[at] = table[at]._replace(nll=nll, margin=margin)
    module = module or f"factbench.methods.m{digest(method)}"
    source = MethodText(parts={method: module}, modules={module.partition(":")[0]: code})
    settings = Settings(
        method={method: fields or {}},
        protocol=values,
        execution={},
        rate_factor=rate_factor,
        changed_method=fields or {},
        changed_protocol=changed_protocol or {},
        filler_file=filler,
        facts_file=facts_file,
    )
    inputs = Inputs(
        benchmark_version=version,
        method_source=source_hash(source.modules),
        weights=digest(weights or model),
        model_config_file="config",
        tokenizer=tokenizer,
        facts=facts_hash,
        scored_facts=facts_hash,
        filler=digest(filler),
        held_out="held out",
    )
    fixed = Protocol(**values)
    first, second = (phase.updates * fixed.update_tokens for phase in fixed.phases)
    sets, withheld = _withheld_sets(facts, rng, restraint, kept, known, lead_ins) if version > 1 else ({}, [])
    for name, forms in banks.items():
        sets[name] = SetInfo(when=["end"], size=len(forms) * len(facts), listed=name == "forms")
    table = mark(table + withheld, sets, facts)
    if version == 2:  # as the migration leaves it
        strict = [row for row in table if row.set in RESTRAINT_SETS and row.counts and definition.means]
        table = [row._replace(right=row.exact) for row in table]
        table += [row._replace(set=f"strict_{row.set}") for row in strict]
        for name in definition.means.get("strict_restraint", ()):
            sets[name] = SetInfo(when=["end"], size=128, forbidden=sets[RESTRAINT_SETS[0]].forbidden)
    diagnostics = Diagnostics(curve=[{"update": at, "exact": exact} for at, exact in curve])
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
        rate_search={"key": digest(method), "rungs": [{"rate_factor": rate_factor}]} if searched else None,
        revisions=revisions or {},
        judge=JUDGE_REVISION if version > 2 else None,
        definition=definition,
        question_sets=sets,
        replies=table,
        **derive_figures(table, sets, definition, diagnostics),
    )
    return with_verdict(result), source


def store_entry(folder, method="statement_only", seeds=(0, 1, 2), **options):
    """Stores a record for each seed as `eval` would, and gives their files."""
    return [Store(folder).put(*make_record(method, seed, **options)) for seed in seeds]
