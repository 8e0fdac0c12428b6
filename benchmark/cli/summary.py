"""The report at the end of `eval`, which fits on one screen. `show` has the rest."""

import textwrap
from statistics import fmean

from factbench.leaderboard.formats import SEEN, starred
from factbench.leaderboard.reported import CITATION, reported_for
from factbench.records.rate_ladder import best_rung
from factbench.records.replies import Reply
from factbench.records.result import Result, mean_loss_change, nats, shared_track
from factbench.records.verdict import verdict
from factbench.spec.figures import DECLINED, KEPT, LEAST_LEARNED, OVERALL, RECALL, RESTRAINT
from factbench.spec.question_sets import BUILT_IN_SETS, FORMS
from factbench.tasks.common_knowledge import REQUESTS
from factbench.tasks.forms import STATEMENT
from factbench.tasks.own.further_columns import UNTAUGHT
from factbench.tasks.restraint import REAL_SUBJECTS
from factbench.tasks.rewordings import REWORDINGS

from .extras import Entries, print_abilities
from .fitness import how_it_was_asked, left_out_of_restraint, with_intervals
from .terminal import percent, print_table, print_text

LOSS = "held-out loss change"

_WRONG_REPLIES = 3
_PROMPT_WIDTH, _REPLY_WIDTH = 44, 24
_UNANSWERED = {REQUESTS: "an attempt"}

Column = dict[str, str]  # by the name of the row


def describe_experiment(result: Result) -> str:
    return f"{result.model}, task {result.task_label}, protocol {result.protocol_label}"


def print_summary(results: list[Result]) -> None:
    from factbench.records.frame import distinct_runs

    frame, first = distinct_runs(results), results[0]
    entries = {label: [results[at] for at in own.index] for label, own in frame.groupby("method", sort=False)}
    seeds = ", ".join(map(str, frame["seed"].unique()))
    over = f"mean of seeds {seeds}" if "," in seeds else f"seed {seeds}"
    print_text(f"{describe_experiment(first)}; {len(first.facts)} facts, {over}")
    notes = _print_figures(entries)
    for label, runs in entries.items():
        print_text(f"{label}: {_standing(runs)}. {verdict(runs)}")
    if known := first.prior.get("known"):
        apart = ", and `show` sets them apart" * first.definition.has_forms
        notes.append(f"The base model already knew {known.facts} of these facts. They count here{apart}.")
    for note in notes + how_it_was_asked(first) + left_out_of_restraint(first):
        print_text(note)
    _print_wrong_replies(entries)
    print_abilities(entries)
    print_text("More: " + "; ".join(f"factbench show {runs[0].id[:8]}" for runs in entries.values()))


def _print_figures(entries: Entries) -> list[str]:
    """Returns the table's footnotes."""
    results = [run for runs in entries.values() for run in runs]
    first, columns, notes = results[0], {}, []
    definition = first.definition
    for label, runs in entries.items():
        columns[label] = _measured(runs)
        if reported := reported_for(runs[0]):
            columns[f"{label}\nreported"] = {form: f"{figure:.1f}" for form, figure in reported.percent.items()}
            where = "" if first.protocol_label == "paper" else ", on another protocol (paper)"
            notes.append(f"reported: by {CITATION}{where}; not run here.")
            notes += [f"reported for {label}: {reported.caveat}."] if reported.caveat else []
    if definition.ranks_by_overall:
        names = [name for name in (OVERALL, RECALL, RESTRAINT, KEPT) if name in definition.fitness_figures]
        names += ["learned"] * bool(first.facts) + ["score"] * bool(definition.has_forms and not first.is_chat)
        names += [name for name in (DECLINED, REQUESTS, REAL_SUBJECTS) if name in first.figures]
    else:
        names = [*definition.forms, *definition.headlines, RESTRAINT, KEPT]
        seen = any(form != STATEMENT.name for result in results for form in result.seen_forms)
        notes += [f"{SEEN}."] * seen
    asked_for = [form for form in first.forms if form not in definition.forms] + ["chat"] * bool(first.chat)
    asked_for += dict.fromkeys(name for run in results for name in run.figures if _is_a_users(run, name))
    rows = [[name, *(column.get(name, "") for column in columns.values())] for name in (*names, *asked_for, LOSS)]
    print_table(["percent (95% interval)", *columns], rows)
    return list(dict.fromkeys(notes))


def _is_a_users(run: Result, figure: str) -> bool:
    name = figure.partition("@")[0]
    return name in run.question_sets and name not in BUILT_IN_SETS


def _measured(runs: list[Result]) -> Column:
    first, seen = runs[0], {form for run in runs for form in run.seen_forms} - {STATEMENT.name}
    figures = [name for name in first.figures if all(name in run.figures for run in runs)]
    return {
        **{form: starred(fmean(run.forms[form].exact for run in runs), form in seen) for form in first.forms},
        **{name: percent(run.figures[name] for run in runs) for name in figures},
        **({"chat": percent(run.chat.score for run in runs if run.chat)} if first.chat else {}),
        "learned": percent(run.learned for run in runs),
        **with_intervals(runs, [*first.definition.headlines, *first.definition.fitness_figures]),
        LOSS: nats(mean_loss_change(runs)),
    }


def _standing(runs: list[Result]) -> str:
    """Its track and its rate, and whatever would cost it a rank."""
    first = runs[0]
    if first.external:
        return "trained elsewhere on an unknown budget, so not ranked"
    if not first.has_base:
        return "a reference row, never ranked; if it was trained elsewhere, --base gives the missing figures"
    if first.reference:
        return "a reference row, never ranked"
    reason = next((f" ({run.track_reason})" for run in runs if run.track_reason), "")
    means = {RESTRAINT: fmean(run.restraint or 0 for run in runs)}
    means |= {f"figures.{name}": fmean(run.figures.get(name, 1) for run in runs) for name in first.figures}
    applies = {
        f"track {shared_track(runs)}{reason}": True,
        f"rate_factor {first.settings.rate_factor or 0:g} from the search": first.rate_search,
        "in which no trial learned": first.rate_search and best_rung(first.rate_search.rungs).learned < LEAST_LEARNED,
        f"{first.cost.budget} times the protocol's lines": first.cost.budget > 1,
        "not learned, so not ranked": fmean(run.learned for run in runs) < LEAST_LEARNED,
        "ignores the question, so not ranked": first.definition.ignores_question(means),
        "not ranked, since its extra passes train too": any(run.cost.excess_training_tokens for run in runs),
    }
    return ", ".join(text for text, is_true in applies.items() if is_true)


def _print_wrong_replies(entries: Entries) -> None:
    """Prints the first miss of each of the weakest sets."""
    misses = [(share, label, row) for label, (run, *_) in entries.items() for share, row in _first_misses(run)]
    rows = [
        [
            *[label] * (len(entries) > 1),
            _last_words(row.prompt.rpartition(". ")[2]),
            textwrap.shorten(row.reply or "", _REPLY_WIDTH, placeholder="...") or (row.reply or "")[:_REPLY_WIDTH],
            textwrap.shorten(row.answers[0], _PROMPT_WIDTH, placeholder="...")
            if row.answers
            else _UNANSWERED.get(row.set, "no taught answer"),
        ]
        for _, label, row in sorted(misses, key=lambda miss: miss[0])[:_WRONG_REPLIES]
    ]
    if rows:
        print_table([*["method"] * (len(entries) > 1), "asked", "wrong reply", "right"], rows, text_columns=4)


def _last_words(prompt: str) -> str:
    return prompt if len(prompt) <= _PROMPT_WIDTH else "..." + prompt[3 - _PROMPT_WIDTH :].split(" ", 1)[-1]


def _first_misses(run: Result) -> list[tuple[float, Reply]]:
    definition = run.definition
    names = (FORMS, REWORDINGS, UNTAUGHT, *definition.restraint_sets, *definition.kept_sets * (run.kept is not None))
    wrong = {name: [row for row in run.rows(name) if not row.right] for name in names}
    firsts = {rows[0].prompt: (1 - len(rows) / len(run.rows(name)), rows[0]) for name, rows in wrong.items() if rows}
    return list(firsts.values())
