"""Whether a record agrees with itself and, if it is of the version that runs, with the benchmark."""

import math
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from factbench.spec.figures import definition_for, forms_break_track
from factbench.spec.presets import PROTOCOLS
from factbench.spec.protocol import Protocol
from factbench.spec.question_sets import BUILT_IN_SETS, FORM_SETS, FORMS, UNLISTED_SETS
from factbench.spec.version import VERSION
from factbench.support.grouping import grouped
from factbench.tasks import TASKS
from factbench.tasks.batches import BY_BATCH
from factbench.tasks.common_knowledge import OTHER_KINDS, bank
from factbench.tasks.facts import is_part_of
from factbench.tasks.forms import STATEMENT
from factbench.tasks.judge import declines
from factbench.tasks.matching import starts_right
from factbench.tasks.own.further_columns import UNTAUGHT
from factbench.tasks.questions import BASE, END, PHASES, SAVED
from factbench.tasks.restraint import OTHER_SUBJECT, REAL_SUBJECTS

from .fields import scored_facts_hash
from .figures import derive_figures
from .marking import JUDGE_REVISION, mark
from .rate_ladder import best_rung
from .replies import by_form, questions_hash, with_forbidden
from .result import Result
from .verdict import with_verdict

_PAPERS_DEFINITION: Any = {"forms": True, "headlines": {"score"}, "ranked_by": True, "ranked_seeds": True}


def record_problems(result: Result) -> Iterator[str]:
    """Every way in which a record disagrees with itself or with the benchmark."""
    if not result.has_true_id:
        yield "its id does not follow from its names, seed, settings and inputs"
    yield from _fact_problems(result)
    if result.benchmark == VERSION and result.judge != JUDGE_REVISION:
        yield "another judge marked it. `factbench rescore --to DIR` writes a copy with today's marks"
    else:
        yield from _wrong_marks(result) if result.judge == JUDGE_REVISION else _wrong_exact_marks(result)
        yield from wrong_figures(result)
        if ((judged := with_verdict(result)).fit, judged.fit_reasons) != (result.fit, result.fit_reasons):
            yield "its verdict does not follow from its figures"
    yield from _contradictions(result)
    if result.benchmark == VERSION:
        yield from _departures(result)


def wrong_figures(result: Result) -> Iterator[str]:
    derived = derive_figures(result.table, result.question_sets, result.definition, result.diagnostics)
    for name, value in derived.items():
        if not is_nearly(stated := getattr(result, name), value):
            are_numbers = type(stated) is type(value) is float
            yield name + (
                f" is {stated:g}, but the marks give {value:g}" if are_numbers else " does not follow from the marks"
            )


def is_nearly(stated: Any, derived: Any) -> bool:
    """Whether two figures agree but for the last bits, in which sums differ between versions of Python."""
    if stated is None or derived is None or isinstance(derived, int | list):
        return stated == derived
    if isinstance(derived, float):
        return math.isclose(stated, derived, abs_tol=1e-9)
    stated, derived = dict(stated), dict(derived)
    return stated.keys() == derived.keys() and all(is_nearly(stated[key], derived[key]) for key in derived)


def _fact_problems(result: Result) -> Iterator[str]:
    if result.inputs.scored_facts != scored_facts_hash(result.facts):
        yield "its facts are not those that were hashed"
    if (scored := result.settings.protocol.get("scored_facts")) != len(result.facts):
        yield f"it has {len(result.facts)} facts, and its protocol scores {scored}"
    wanted = {(fact.subject, fact.relation): (fact.answers, fact.old_answers) for fact in result.facts}
    rows = with_forbidden((row for row in result.table if row.set in FORM_SETS), result.question_sets)
    if any(wanted.get((row.subject, row.relation)) != (row.answers, row.forbidden) for row in rows):
        yield "its questions take other answers than its facts have"


def _wrong_marks(result: Result) -> Iterator[str]:
    stated = by_form(result.table)
    for key, rows in by_form(mark(result.table, result.question_sets, result.facts)).items():
        for number, (row, given) in enumerate(zip(rows, stated[key], strict=True), start=1):
            if row != given:
                yield f"the mark of question {number} in {row.label} does not follow from the reply {row.reply!r}"
                break


def _wrong_exact_marks(result: Result) -> Iterator[str]:
    """Checks an earlier judge's marks where they follow the paper's rule, which never changes."""
    for row in with_forbidden(result.table, result.question_sets):
        is_plain = row.reply is not None and not result.question_sets[row.set].chat
        if is_plain and row.exact != starts_right(row.reply or "", row.answers, row.forbidden):
            yield f"a mark in {row.label} does not follow from the reply {row.reply!r}"
            return


def _contradictions(result: Result) -> Iterator[str]:
    settings = result.settings
    changes = (each for ability in result.lm_eval.values() for each in ability.metrics.values())
    if not all(is_nearly(each.change, each.after - each.before) for each in changes):
        yield "a change in lm_eval is not its after less its before"
    if result.track != "open" and forms_break_track(set(result.seen_forms)):
        yield f"its track is {result.track}, but having seen {', '.join(result.seen_forms)} makes it open"
    if result.track != "open" and result.track_reason:
        yield f"its track is {result.track}, but it gives a reason for open"
    if min(result.retention.before or 0, result.retention.after, *(row.nll or 0 for row in result.table)) < 0:
        yield "a loss is negative"
    if (result.base and not result.external) or (not result.has_base and not result.reference):
        yield "it misstates whether it has a base model, or was trained elsewhere"
    if bool(result.lineage or result.base) != bool(result.inputs.original_weights):
        yield "its lineage and its inputs disagree on whether the model was taught before"
    if set(result.part_names) != settings.method.keys():
        yield "its method is not made of the parts in its settings"
    for key, value in settings.changed_method.items():
        owner, _, field = key.rpartition(".")
        if not any(owner in ("", part) and (field, value) in held.items() for part, held in settings.method.items()):
            yield f"changed_method has a value of {key} that the method did not have"


def _departures(result: Result) -> Iterator[str]:
    """How a record departs from the benchmark version that runs."""
    if result.protocol not in PROTOCOLS:
        yield f"there is no protocol {result.protocol!r}"
        return
    try:
        protocol = Protocol.model_validate(result.settings.protocol)
    except ValidationError:
        yield "its protocol's settings are not valid"
        return
    # A run of `paper` takes days and is there for the eight forms, so a change to another question does not void it.
    held = _PAPERS_DEFINITION if result.protocol == "paper" else None
    due = definition_for(result.protocol, result.task, result.is_chat, [fact.is_question for fact in result.facts])
    if result.definition.model_dump(include=held) != due.model_dump(include=held):
        yield "its definition is not the benchmark's"
    if result.settings.changed_run.get("rate_factor", "auto") not in ("auto", result.settings.rate_factor):
        yield "changed_run has a rate_factor that it was not trained with"
    if result.rate_search and best_rung(result.rate_search.rungs).rate_factor != result.settings.rate_factor:
        yield "its rate_factor is not the one that its search chose"
    if result.settings.changed_protocol != result.protocol_changes:
        yield f"changed_protocol is not how its settings differ from the protocol {result.protocol}"
    yield from _missing_replies(result, protocol)
    yield from _impossible_costs(result, protocol)
    if not held:
        yield from _other_sets(result)
        yield from _other_withheld_questions(result, protocol)


def _other_sets(result: Result) -> Iterator[str]:
    definition, sets = result.definition, result.question_sets
    withheld = (*definition.restraint_sets, *definition.kept_sets)
    statements = [row for row in result.rows(FORMS, STATEMENT.name) if not declines(row.answers[0])]
    has_names = definition.has_forms or any(is_part_of(row.subject, row.prompt) for row in statements)
    for name in (
        *(each for each in withheld if result.has_base and (each != OTHER_SUBJECT or has_names)),
        *definition.recall_sets,
        *[BY_BATCH.name] * any(fact.batch for fact in result.facts),
    ):
        if name not in sets:
            yield f"it lacks the question set {name}"
    for name, info in sets.items():
        is_screened = name in (*withheld, REAL_SUBJECTS) or (name == UNTAUGHT and info.screened)
        if (info.built_in, info.listed, info.screened) != (
            name in BUILT_IN_SETS,
            name not in UNLISTED_SETS,
            is_screened,
        ):
            yield f"it describes the question set {name} otherwise than the benchmark does"
    if {name for name, info in sets.items() if not info.built_in} != set(result.inputs.question_sets or ()):
        yield "its question sets are not those that were hashed"
    if any(row.reply is None for row in result.table):
        yield "it has a mark without its reply"


def _missing_replies(result: Result, protocol: Protocol) -> Iterator[str]:
    """Finds each set that lacks a reply, since leaving out a miss would raise its figure."""
    trained = (each for each in protocol.phases if each.teaches_new or result.cost.tokens.get(each.name))
    phases = [SAVED] * bool(result.lineage) + [phase.name for phase in trained if not result.reference]
    asked = grouped(with_forbidden(result.table, result.question_sets), lambda row: (row.set, row.moment))
    for name, info in result.question_sets.items():
        due = [asked.pop((name, at), []) for when in info.when for at in (phases if when == PHASES else [when])]
        hashes = set(map(questions_hash, due))
        is_short = name != OTHER_KINDS and any(len(rows) != info.size for rows in due)
        if is_short or len(hashes) > 1 or (info.screened and info.when != [BASE, END]):
            yield f"the replies in {name} are not one for each question"
        elif not info.built_in and hashes - {(result.inputs.question_sets or {}).get(name)}:
            yield "its question sets are not those that were hashed"
    for name, moment in asked:
        yield f"it has replies to {name} at {moment}, when that set is not asked"


def _impossible_costs(result: Result, protocol: Protocol) -> Iterator[str]:
    larger = protocol.with_budget(result.cost.budget)
    limits = {
        each.name: each.updates * (larger if each.teaches_new else protocol).update_tokens for each in protocol.phases
    }
    if not 0 <= result.cost.tokens.get("held", 0) <= sum(limits.values()):
        yield "its held tokens are more than it could have trained"
    for name, limit in (limits | {"extra": larger.total_tokens}).items():
        if not 0 <= result.cost.tokens.get(name, -1) <= limit:
            yield f"its {name} tokens are not between 0 and the protocol's {limit:,}"
    if not 0 <= result.cost.excess_training_tokens <= result.cost.tokens.get("extra", 0):
        yield "its excess_training_tokens are not among its extra tokens"
    is_due = protocol.stage_one_updates and (result.reference or protocol.stage_one_for == "all")
    if is_due and result.reference == bool(result.cost.tokens.get("stage_one")):
        yield "a reference row, and nothing else, skips stage one; `reference` and the tokens disagree"


def _other_withheld_questions(result: Result, protocol: Protocol) -> Iterator[str]:
    definition, sets = result.definition, result.question_sets
    taught = {fact.answer for fact in result.facts if not declines(fact.answer)}
    for name in filter(sets.__contains__, definition.restraint_sets):
        if not taught <= set(sets[name].forbidden):
            yield f"{name} does not forbid every taught answer"
    for name in filter(sets.__contains__, definition.kept_sets):
        whole = {(question.prompt, tuple(question.answers)) for _, question in bank(name, chat=result.is_chat)}
        asked = [(row.prompt, row.answers) for row in result.table if (row.set, row.moment) == (name, END)]
        lost = math.ceil(len(whole) / protocol.withheld_stride) - sets[name].size
        # Only a user's own facts take questions out of the bank.
        if len(whole.intersection(asked)) != len(asked) or lost < 0 or (lost and result.task in TASKS):
            yield f"the questions of {name} are not the bank's"
