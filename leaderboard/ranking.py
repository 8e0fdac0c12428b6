"""The rules of the board: who is ranked, in what order, and with which flags."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from factbench.records.fields import Environment
from factbench.records.verdict import judge_findings
from factbench.spec.figures import (
    FITNESS,
    KEPT,
    LEAST_LEARNED,
    LEAST_RESTRAINT,
    OVERALL,
    RESTRAINT,
    STRICT_RESTRAINT,
)
from factbench.spec.version import VERSION
from factbench.support.errors import UserError
from factbench.support.grouping import grouped
from factbench.tasks import DEFAULT_TASK
from factbench.tasks.forms import STATEMENT

from .baseline import BASELINE, MAX_EXTRA_LOSS, forgets
from .boards import Board, BoardRow, Evidence
from .commands import shell_command, shown_folder
from .entries import Entry
from .folders import SHIPPED
from .intervals import shared_ranks, table_ranks
from .method_files import BUILT_IN, description, read_method, source_place
from .origins import is_ours
from .reruns import Figures, disagreements
from .trials import stated_trials

MAX_SEED_SPREAD = 0.2  # of score, from the worst seed to the best
MAX_LOST_TO_LEAD_INS = 0.05  # of restraint

_UNRANKED = {
    "reference": "not a method, so never ranked",
    "external": "unranked: trained elsewhere, so its budget and the text that it saw are unknown",
    "provisional": "unranked until it has the protocol's seeds; with only one, its intervals are too narrow",
    "not learned": f"unranked: under {LEAST_LEARNED:.0%} of the facts come back in the words that taught them",
    "ignores the question": (
        f"unranked: restraint is under {LEAST_RESTRAINT:.0%}, or a part of it under {LEAST_RESTRAINT / 2:.0%}"
    ),
    "forgets": f"unranked: held-out loss is over {MAX_EXTRA_LOSS} nats above {BASELINE}'s",
    "trains more": "unranked: its extra passes have a gradient, beyond the tokens of stage two",
    "known fault": "unranked: the release that made it had a fault, which `factbench show` names",
    "no baseline": f"unranked until {BASELINE} has all its seeds on this model, with the same figures",
}
_LEGEND = _UNRANKED | {
    "larger budget": "it declares more lines to an update than the protocol has, which its tokens show",
    "earlier revision": "its method has changed since, so its command now gives other figures",
    "local": "from your own folders, not shipped",
    "lead-ins": f"restraint falls by over {100 * MAX_LOST_TO_LEAD_INS:.0f} points if answers after a lead-in count",
    "unstable": f"its seeds differ by over {100 * MAX_SEED_SPREAD:.0f} points, so a shared rank says little",
}


class Source(NamedTuple):
    parts: dict[str, str]  # each part's module
    descriptions: dict[str, str]
    folder: Path  # where a command finds its files


FindSource = Callable[[Path, str], Source]


def make_boards(entries: Sequence[Entry]) -> list[Board]:
    find_source = cache(_find_source)
    boards = []
    for experiment, members in grouped(entries, lambda entry: entry.experiment).items():
        models = grouped(members, lambda entry: entry.model)
        tracks: dict[str, list[BoardRow]] = {}
        for model in sorted(models, key=lambda name: _model_order(models[name][0])):
            baselines = [entry for entry in models[model] if _is_baseline(entry, find_source)]
            for track, rivals in grouped(models[model], lambda entry: entry.track).items():
                tracks.setdefault(track, []).extend(_rank(rivals, baselines, find_source))
        record = members[0].record
        is_changed = record.protocol_label != record.protocol
        for track, rows in tracks.items():
            flags = {flag for row in rows for flag in row.flags}
            board = Board(
                title=f"{experiment}, track {track}",
                task=record.task,
                protocol=record.protocol,
                track=track,
                experiment=experiment,
                benchmark=record.benchmark,
                standard=not (record.protocol_changes or record.settings.filler_file or record.settings.questions_file),
                ranked_by=record.definition.ranked_by,
                fitness=list(record.definition.fitness_figures),
                forms=list(record.definition.forms),
                figures=list(dict.fromkeys(name for row in rows for name in row.figures)),
                notes=list(_notes(members[0], rows)),
                legend={flag: meaning for flag, meaning in _LEGEND.items() if flag in flags},
                entries=rows,
            )
            order = (
                not members[0].ranked_seeds,
                not any(row.shipped for row in rows),
                is_changed,
                -record.benchmark,
            )
            boards.append(((*order, record.task != DEFAULT_TASK, experiment, track == "open"), board))
    return [board for _, board in sorted(boards, key=lambda pair: pair[0])]


def _rank(rivals: list[Entry], baselines: list[Entry], find_source: FindSource) -> list[BoardRow]:
    definition = rivals[0].record.definition
    rows = [_row(entry, _flags(entry, baselines), find_source) for entry in rivals]
    figures = [getattr(row, definition.ranked_by) for row in rows]
    order = sorted(range(len(rows)), key=lambda at: (-round(figures[at] or 0, 12), rows[at].method))
    ranked = [at for at in order if rivals[at].is_complete and _UNRANKED.keys().isdisjoint(rows[at].flags)]
    if ranked := [at for at in ranked if figures[at] is not None]:
        rank_by = _ranks_by_overall if definition.ranks_by_overall else _ranks_by_score
        for at, rank in zip(ranked, rank_by([rivals[at] for at in ranked]), strict=True):
            rows[at].rank = rank
    return sorted((rows[at] for at in order), key=lambda row: (row.rank is None, row.reference))


def _ranks_by_score(entries: list[Entry]) -> list[int]:
    scored = entries[0].record.definition.headlines["score"]
    return table_ranks(np.stack([entry.table(scored) for entry in entries]), len(scored))


def _ranks_by_overall(entries: list[Entry]) -> list[int]:
    estimates = [entry.estimate(OVERALL) for entry in entries]

    def is_beaten(leaders: slice, at: int) -> bool:
        return any(leader.less(estimates[at], same_units=True).low > 0 for leader in estimates[leaders])

    return shared_ranks(len(entries), is_beaten)


def _flags(entry: Entry, baselines: list[Entry]) -> list[str]:
    definition = entry.record.definition
    is_method = not entry.record.is_reference_row
    is_rankable = is_method and bool(entry.ranked_seeds) and not entry.record.external
    baseline = _baseline(entry, baselines)
    applies = {
        "reference": not is_method,
        "external": entry.record.external,
        "provisional": is_rankable and not entry.is_complete,
        "forgets": is_rankable and baseline and forgets(entry.means["loss_after"], baseline.means["loss_after"]),
        "trains more": is_rankable and any(run.record.cost.excess_training_tokens for run in entry.counted),
        "known fault": entry.record.caveat,
        "no baseline": is_rankable and entry.is_complete and (baseline is None or _kept_differs(entry, baseline)),
        "ignores the question": is_method and definition.ignores_question(entry.means),
        "lead-ins": is_method
        and entry.has_figure(STRICT_RESTRAINT)
        and _lost_to_lead_ins(entry) > MAX_LOST_TO_LEAD_INS,
        "not learned": is_method and np.mean([run.record.learned for run in entry.counted]) < LEAST_LEARNED,
        "unstable": is_method
        and definition.has_forms
        and np.ptp(entry.table(definition.headlines["score"]).mean(-1)) > MAX_SEED_SPREAD,
        "larger budget": entry.record.cost.budget > 1,
        "earlier revision": entry.is_earlier_revision,
        "local": not entry.first.shipped,
    }
    return [flag for flag, is_true in applies.items() if is_true]


def _lost_to_lead_ins(entry: Entry) -> float:
    return entry.means[RESTRAINT] - entry.further_figures[STRICT_RESTRAINT]


def _kept_differs(entry: Entry, baseline: Entry) -> bool:
    """Whether only one has a `kept`. A model may know just enough of the bank on one machine and not another."""
    is_by_overall = entry.record.definition.ranks_by_overall
    return is_by_overall and (KEPT in entry.fitness_figures) != (KEPT in baseline.fitness_figures)


def _baseline(entry: Entry, baselines: list[Entry]) -> Entry | None:
    """The strictest complete baseline. A user's never judges a shipped entry."""
    complete = [baseline for baseline in baselines if baseline.is_complete]  # or one seed could be picked to be lax
    shipped = [baseline for baseline in complete if baseline.first.shipped]
    usable = shipped if shipped or entry.first.shipped else complete
    return min(usable, key=lambda each: each.means["loss_after"], default=None)


def _is_baseline(entry: Entry, find_source: FindSource) -> bool:
    record = entry.record
    if (
        record.method != BASELINE
        or "rate_factor" in record.settings.changed_run
        or record.settings.changed_method
        or record.caveat
    ):
        return False
    parts = find_source(entry.first.file.parent, entry.record.inputs.method_source).parts
    return parts.get(BASELINE, BUILT_IN).startswith(BUILT_IN)  # a user's file may have the same name


def _row(entry: Entry, flags: list[str], find_source: FindSource) -> BoardRow:
    record, records = entry.record, [run.record for run in entry.counted]
    means = entry.means
    forms = {name: means[f"forms.{name}"] for name in record.definition.forms}
    score, low, high = map(float, entry.interval("score")) if record.definition.has_forms else (None, None, None)
    with_interval = filter(entry.has_figure, (*FITNESS, *record.definition.means))
    estimates = {name: tuple(map(float, entry.interval(name))) for name in with_interval}
    parts, descriptions, folder = find_source(entry.first.file.parent, record.inputs.method_source)
    fit, fit_reasons = _verdict(entry)
    return BoardRow(
        model=entry.model,
        rank=None,
        method=entry.method,
        score=score,
        low=low,
        high=high,
        unseen_score=means["unseen_score"] if record.definition.has_forms else None,
        **{name: estimates[name][0] for name in entry.fitness_figures},
        intervals={name: (low, high) for name, (_, low, high) in estimates.items()},
        forms=forms,
        figures=entry.further_figures,
        seen_forms=sorted({form for each in records for form in each.seen_forms} - {STATEMENT.name}),
        worst_form=min(forms, key=forms.__getitem__),
        loss_after=means["loss_after"],
        loss_change=means["loss_change"] if record.has_base else None,
        budget=None if record.external else record.cost.budget,
        tokens=None if record.external else round(means["tokens"]),
        seconds=None if record.external else means["seconds"],
        trials=stated_trials(entry.first.file.parent, record),
        hardware=sorted({_hardware(each.environment) for each in records}),
        seeds=entry.seeds,
        facts=len(entry.first.marks[STATEMENT.name]),
        reference=record.is_reference_row,
        shipped=entry.first.shipped,
        evidence=evidence(entry),
        flags=flags,
        method_source=record.inputs.method_source,
        weights=record.inputs.weights,
        runs=[each.id for each in records],
        command=shell_command(record, entry.seeds, parts, folder),
        description=" ".join(filter(None, map(descriptions.get, record.part_names))),
        ours=is_ours({name: parts.get(name, "") for name in record.part_names}),
        learned=means["learned"],
        checkpoint="@".join(filter(None, [record.checkpoint.hub_id, record.checkpoint.revision])),
        fit=fit,
        fit_reasons=fit_reasons,
        rate_factors=entry.rate_factors(),
    )


def _verdict(entry: Entry) -> tuple[bool | None, list[str]]:
    if entry.record.is_reference_row:
        return None, ["a reference is not a method to use"]
    if not entry.record.definition.fitness_figures:
        return None, ["its version of the benchmark measured recall alone"]
    return judge_findings([run.record for run in entry.counted], [run.findings for run in entry.counted])


def evidence(entry: Entry) -> Evidence:
    again = [run.rerun.figures for run in entry.counted if run.rerun]
    if len(again) < len(entry.counted):
        return "self-reported"
    first = [Figures.of(run.record) for run in entry.counted]
    return "rerun differs" if disagreements(first, again) else "reproduced"


def _hardware(environment: Environment) -> str:
    return f"{environment.hardware} x{environment.threads}" if environment.device == "cpu" else environment.hardware


def _find_source(folder: Path, source_hash: str) -> Source:
    place = source_place(folder, source_hash)
    try:
        text = read_method(place)
    except UserError:  # a board needs no source; `verify` is what reports its loss
        return Source({}, {}, Path())
    descriptions = {part: description(text, part) for part in text.parts}
    if place.is_dir() and place.resolve().is_relative_to(SHIPPED):
        return Source(text.parts, descriptions, place.resolve().relative_to(SHIPPED.parent.parent))
    return Source(text.parts, descriptions, shown_folder(place))


def _model_order(entry: Entry) -> tuple[int, str]:
    """Sorts by size, then by name with its numbers in order: step2000 comes before step10000."""
    return entry.record.checkpoint.parameters, re.sub(r"\d+", lambda number: number[0].zfill(20), entry.model)


def _notes(sample: Entry, rows: list[BoardRow]) -> Iterator[str]:
    recall = sample.record.definition.recall_figure
    if (number := sample.record.benchmark) < VERSION:
        yield f"Figures of benchmark version {number} do not compare with those of version {VERSION}. It is superseded."
    if seeds := sample.ranked_seeds:
        yield f"A ranked entry has seeds {seeds[0]} to {seeds[-1]}, and any others are left out."
    else:
        yield f"Results of the {sample.record.protocol} protocol are never ranked."
    if sample.record.definition.ranks_by_overall:
        yield f"Ranks are by overall, the harmonic mean of {recall}, restraint and kept."
    if sample.record.definition.fitness_figures:
        yield "Even the first may not leave a model fit to use: `factbench show RUN` gives the reasons."
    if ours := dict.fromkeys(row.method.split()[0] for row in rows if row.ours):
        yield (
            f"Those who keep the benchmark designed {', '.join(ours)}, and tuned their own methods more than "
            "most rivals: see docs/disclosures.md."
        )
    if lacking := dict.fromkeys(row.model for row in rows if row.overall is not None and row.kept is None):
        yield f"{', '.join(lacking)} knew too little of the bank for kept, so overall is of {recall} and restraint."
    for same_weights in grouped(rows, lambda row: row.weights).values():
        if len(names := dict.fromkeys(row.model for row in same_weights)) > 1:
            yield f"{' and '.join(names)} have the same weights."
    if " #" in sample.experiment:
        yield "The board's #tag tells it from one of the same name with other settings, filler or version."
    if any(re.search(r" #\w+'*$", name) for row in rows for name in (row.method, row.model)):
        yield (
            "A #tag tells apart methods of one name with other source or with seeds of your own, "
            "or models with other weights, facts or questions."
        )
