"""From a run's marks to its figures."""

from collections.abc import Mapping, Sequence
from statistics import fmean, harmonic_mean
from typing import Any

from factbench.spec.figures import (
    DECLINED,
    FEWEST_KNOWN,
    HEADLINES,
    KEPT,
    OTHER_RELATION_NEAR,
    OVERALL,
    RECALL,
    RESTRAINT,
    Definition,
    recall_part,
)
from factbench.spec.question_sets import CHAT, EXTRA_FORMS, FORM_SETS, FORMS, UNSEEN_FORMS
from factbench.support.grouping import grouped
from factbench.tasks.common_knowledge import REQUESTS
from factbench.tasks.diagnostics import AS_TAUGHT
from factbench.tasks.forms import STATEMENT
from factbench.tasks.judge import is_refusal
from factbench.tasks.questions import BASE, END
from factbench.tasks.restraint import OTHER_RELATION

from .fields import ChatScores, Diagnostics, FactGroup, FormScore, RealCapitals, SetInfo
from .replies import Reply, by_form, counted_by_figure, share_exact, share_right

Sets = Mapping[str, SetInfo]
Groups = Mapping[str, Sequence[Reply]]


def derive_figures(table: Sequence[Reply], sets: Sets, definition: Definition, stated: Diagnostics) -> dict[str, Any]:
    """The fields of a record that follow from its marks. `stated` has the diagnostics that do not."""
    by_figure = counted_by_figure(table)
    asked = by_figure.get(FORMS, []) + by_figure.get(EXTRA_FORMS, [])
    forms, unseen_forms = _form_scores(asked), _form_scores(by_figure.get(UNSEEN_FORMS, []))
    scores = forms | unseen_forms
    headlines = {name: fmean(scores[form].exact for form in own) for name, own in definition.headlines.items()}
    statements = _statements(by_figure)
    return {
        **dict.fromkeys(HEADLINES) | headlines,
        **fitness(by_figure, definition, FEWEST_KNOWN, headlines.get("score", 0.0)),
        "forms": forms,
        "unseen_forms": unseen_forms,
        "relations": {name: _form_scores(rows) for name, rows in grouped(asked, lambda row: row.relation).items()},
        "statement_nll": _mean([row.nll for row in statements]),
        "statement_margin": _mean([row.margin for row in statements]),
        "prior": _by_prior(asked, by_figure.get(f"prior@{BASE}", []), definition),
        "chat": _chat_scores(by_figure[CHAT], definition) if CHAT in by_figure else None,
        "figures": _set_figures(by_figure, sets, definition),
        "diagnostics": _diagnostics(by_figure, sets, stated),
    }


def is_declined(row: Reply) -> bool:
    return row.right and is_refusal(row.reply or "")


def _statements(by_figure: Groups) -> list[Reply]:
    return [row for row in by_figure.get(FORMS, ()) if row.form == STATEMENT.name]


def _mean(numbers: Sequence[float | None]) -> float | None:
    known = [each for each in numbers if each is not None]
    return fmean(known) if known else None


def _form_scores(rows: Sequence[Reply]) -> dict[str, FormScore]:
    def pool(own: Sequence[Reply]) -> float | None:
        return None if own[0].pool is None else sum(bool(row.pool) for row in own) / len(own)

    return {
        form: FormScore(exact=share_exact(own), pool=pool(own))
        for form, own in grouped(rows, lambda row: row.form).items()
    }


def recall_parts(by_figure: Groups, definition: Definition) -> dict[str, list[Reply]]:
    return {
        recall_part(name): [row for row in by_figure[name] if row.form != STATEMENT.name]
        for name in definition.recall_sets
    }


def fitness(
    by_figure: Groups, definition: Definition, fewest_known: int, score: float = 0.0
) -> dict[str, float | None]:
    """`recall`, `restraint`, `kept` and `overall`, each None where it is not measured."""
    recall = _mean_share(list(recall_parts(by_figure, definition).values()))
    restraint = _mean_share([by_figure[name] for name in definition.restraint_sets if name in by_figure])
    known = [row for name in definition.kept_sets for row in by_figure.get(name, ())]
    kept = share_right(known) if sum(row.set != REQUESTS for row in known) >= fewest_known else None
    parts = [each for each in (score if recall is None else recall, restraint, kept) if each is not None]
    overall = None if restraint is None else float(harmonic_mean(parts))
    return {RECALL: recall, RESTRAINT: restraint, KEPT: kept, OVERALL: overall}


def _mean_share(parts: Sequence[Sequence[Reply]]) -> float | None:
    return fmean(map(share_right, parts)) if parts else None


def _by_prior(asked: Sequence[Reply], prior: Sequence[Reply], definition: Definition) -> dict[str, FactGroup]:
    """The scores of the facts that the base model knew, and of the others."""
    groups = {}
    for name, before in sorted(grouped(prior, lambda row: "known" if row.right else "unknown").items()):
        facts = {(row.subject, row.relation) for row in before}
        forms = _form_scores([row for row in asked if (row.subject, row.relation) in facts])
        if forms:
            score = fmean(forms[form].exact for form in definition.headlines.get("score", definition.forms))
            groups[name] = FactGroup(facts=len(facts), score=score, forms=forms)
    return groups


def _chat_scores(rows: Sequence[Reply], definition: Definition) -> ChatScores:
    forms = {form: share_right(own) for form, own in grouped(rows, lambda row: row.form).items()}
    return ChatScores(score=fmean(forms[form] for form in definition.headlines["score"]), forms=forms)


def _set_figures(by_figure: Groups, sets: Sets, definition: Definition) -> dict[str, float]:
    names = [name for name in sets if name not in (*FORM_SETS, *definition.recall_sets)]
    in_order = (rows for name in names for rows in by_figure.values() if rows[0].set == name)
    further = {rows[0].figure: rows for rows in in_order if rows[0].reply is not None}
    shares = {name: share_right(rows) for name, rows in (recall_parts(by_figure, definition) | further).items()}
    if definition.recall_sets:  # a fact with no row of its own there was taught as its statement
        rows = [*_statements(by_figure), *by_figure.get(AS_TAUGHT, ())]
        shares[AS_TAUGHT] = share_right(list({(row.subject, row.relation): row for row in rows}.values()))
    unfitting = [
        row for name in definition.restraint_sets if name in by_figure and sets[name].chat for row in by_figure[name]
    ]
    if unfitting:
        shares[DECLINED] = fmean(map(is_declined, unfitting))
    near = [row for row in by_figure.get(OTHER_RELATION, ()) if row.form in definition.forms]
    if definition.recall_sets and near:
        shares[OTHER_RELATION_NEAR] = share_right(near)
    return shares | {name: fmean(shares[each] for each in own) for name, own in definition.means.items()}


def _diagnostics(by_figure: Groups, sets: Sets, stated: Diagnostics) -> Diagnostics:
    names = [name for name, info in sets.items() if not info.listed and info.when == [END] and name not in FORM_SETS]
    labelled = by_form(row for name in names for row in by_figure.get(name, ())).values()
    before, after = by_figure.get(f"real_capitals@{BASE}", ()), by_figure.get("real_capitals", ())
    real_capitals = RealCapitals(
        asked=len(after),
        known_before=sum(row.right for row in before),
        known_after=sum(row.right for row in after),
        still_known=sum(then.right and now.right for then, now in zip(before, after, strict=False)),
    )
    return Diagnostics(
        exact={rows[0].label: share_exact(rows) for rows in labelled},
        real_capitals=real_capitals if after else stated.real_capitals,
        curve=stated.curve,
    )
