"""The last step of a run: from replies to marks, and from marks to figures. It needs no model."""

from collections.abc import Mapping, Sequence
from statistics import fmean, harmonic_mean
from typing import Any

from factbench.spec.figures import FEWEST_KNOWN, KEPT, OVERALL, RESTRAINT, STRICT_RESTRAINT, Definition, strict
from factbench.spec.question_sets import CHAT, EXTRA_FORMS, FORM_SETS, FORMS, UNSEEN_FORMS
from factbench.spec.version import VERSION
from factbench.support.grouping import grouped
from factbench.tasks.forms import STATEMENT
from factbench.tasks.matching import is_in_first_sentence
from factbench.tasks.questions import BASE, END, judge

from .fields import ChatScores, Diagnostics, FactGroup, FormScore, RealCapitals, SetInfo
from .replies import Reply, by_form, counted_by_figure, share_right
from .result import Result, with_forbidden

JUDGE_REVISION = 1  # raise it with any change to a mark or to how a figure follows from the marks

Sets = Mapping[str, SetInfo]
Groups = Mapping[str, Sequence[Reply]]


def rescored(result: Result) -> Result:
    """A copy of the record with today's marks and figures."""
    table = mark(result.table, result.question_sets)
    figures = derive_figures(table, result.question_sets, result.definition, result.diagnostics)
    return result.model_copy(update=figures | {"table": table, "judge": JUDGE_REVISION})


def up_to_date(result: Result) -> Result:
    """Rescores a record of this benchmark version that another judge marked. Older ones keep their marks."""
    return rescored(result) if result.benchmark == VERSION and result.judge != JUDGE_REVISION else result


def mark(table: Sequence[Reply], sets: Sets) -> list[Reply]:
    marked = [row for (name, _, _), rows in by_form(table).items() for row in _mark_form(rows, sets[name], sets)]
    screening = [row for row in marked if sets[row.set].screened and row.moment == BASE]
    failed = {(row.set, row.prompt, row.answers) for row in screening if not row.exact}
    return [
        row._replace(counts=row.moment != BASE and (row.set, row.prompt, row.answers) not in failed)
        if sets[row.set].screened
        else row
        for row in marked
    ]


def _mark_form(rows: list[Reply], info: SetInfo, sets: Sets) -> list[Reply]:
    if any(row.reply is None for row in rows):
        return rows
    questions, replies = with_forbidden(rows, sets), [row.reply or "" for row in rows]
    marked = []
    for row, question, reply, exact in zip(rows, questions, replies, judge(questions, replies, info.chat), strict=True):
        is_strict = exact and not is_in_first_sentence(reply, question.forbidden, row.subject) if info.strict else None
        marked.append(row._replace(exact=exact, strict=is_strict, counts=True))
    return marked


def derive_figures(table: Sequence[Reply], sets: Sets, definition: Definition, stated: Diagnostics) -> dict[str, Any]:
    """The fields of a record that follow from its marks. `stated` has the diagnostics that do not."""
    by_figure = counted_by_figure(table)
    asked = by_figure[FORMS] + by_figure.get(EXTRA_FORMS, [])
    forms, unseen_forms = _form_scores(asked), _form_scores(by_figure[UNSEEN_FORMS])
    scores = forms | unseen_forms
    headlines = {name: fmean(scores[form].exact for form in own) for name, own in definition.headlines.items()}
    statements = [row for row in by_figure[FORMS] if row.form == STATEMENT.name]
    return {
        **headlines,
        **_fitness(by_figure, definition, headlines["score"]),
        "forms": forms,
        "unseen_forms": unseen_forms,
        "relations": {name: _form_scores(rows) for name, rows in grouped(asked, lambda row: row.relation).items()},
        "statement_nll": fmean(row.nll for row in statements if row.nll is not None),
        "statement_margin": fmean(row.margin for row in statements if row.margin is not None),
        "prior": _by_prior(asked, by_figure.get(f"prior@{BASE}", []), definition),
        "chat": _chat_scores(by_figure[CHAT], definition) if CHAT in by_figure else None,
        "figures": _set_figures(by_figure, sets),
        "diagnostics": _diagnostics(by_figure, sets, stated),
    }


def _form_scores(rows: Sequence[Reply]) -> dict[str, FormScore]:
    return {
        form: FormScore(exact=share_right(own), pool=sum(bool(row.pool) for row in own) / len(own))
        for form, own in grouped(rows, lambda row: row.form).items()
    }


def _fitness(by_figure: Groups, definition: Definition, score: float) -> dict[str, float | None]:
    """`restraint`, `kept` and `overall`, each None where it is not measured."""
    halves = [share_right(by_figure[name]) for name in definition.restraint_sets if name in by_figure]
    known = [row for name in definition.kept_sets for row in by_figure.get(name, ())]
    restraint, kept = fmean(halves) if halves else None, share_right(known) if len(known) >= FEWEST_KNOWN else None
    parts = [each for each in (score, restraint, kept) if each is not None]
    return {RESTRAINT: restraint, KEPT: kept, OVERALL: None if restraint is None else float(harmonic_mean(parts))}


def _by_prior(asked: Sequence[Reply], prior: Sequence[Reply], definition: Definition) -> dict[str, FactGroup]:
    """The scores of the facts that the base model knew, and of the others."""
    groups = {}
    for name, before in sorted(grouped(prior, lambda row: "known" if row.exact else "unknown").items()):
        facts = {(row.subject, row.relation) for row in before}
        forms = _form_scores([row for row in asked if (row.subject, row.relation) in facts])
        if forms:
            score = fmean(forms[form].exact for form in definition.headlines["score"])
            groups[name] = FactGroup(facts=len(facts), score=score, forms=forms)
    return groups


def _chat_scores(rows: Sequence[Reply], definition: Definition) -> ChatScores:
    forms = {form: share_right(own) for form, own in grouped(rows, lambda row: row.form).items()}
    return ChatScores(score=fmean(forms[form] for form in definition.headlines["score"]), forms=forms)


def _set_figures(by_figure: Groups, sets: Sets) -> dict[str, float]:
    in_order = (rows for name in sets if name not in FORM_SETS for rows in by_figure.values() if rows[0].set == name)
    further = {rows[0].figure: rows for rows in in_order if rows[0].reply is not None}
    halves = {
        strict(name): sum(bool(row.strict) for row in rows) / len(rows)
        for name, rows in further.items()
        if rows[0].strict is not None
    }
    whole = {STRICT_RESTRAINT: fmean(halves.values())} if halves else {}
    return {name: share_right(rows) for name, rows in further.items()} | halves | whole


def _diagnostics(by_figure: Groups, sets: Sets, stated: Diagnostics) -> Diagnostics:
    names = [name for name, info in sets.items() if not info.listed and info.when == [END] and name not in FORM_SETS]
    labelled = by_form(row for name in names for row in by_figure.get(name, ())).values()
    before, after = by_figure.get(f"real_capitals@{BASE}", ()), by_figure.get("real_capitals", ())
    real_capitals = RealCapitals(
        asked=len(after),
        known_before=sum(row.exact for row in before),
        known_after=sum(row.exact for row in after),
        still_known=sum(then.exact and now.exact for then, now in zip(before, after, strict=False)),
    )
    return Diagnostics(
        exact={rows[0].label: share_right(rows) for rows in labelled},
        real_capitals=real_capitals if after else stated.real_capitals,
        curve=stated.curve,
    )
