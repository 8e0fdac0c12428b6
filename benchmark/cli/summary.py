"""The table at the end of `eval`."""

from typing import TYPE_CHECKING

from factbench.leaderboard.formats import SEEN, starred
from factbench.leaderboard.reported import CITATION, reported_for
from factbench.records.result import Result, shared_track
from factbench.spec.figures import LEAST_LEARNED
from factbench.spec.question_sets import BUILT_IN_SETS
from factbench.tasks.forms import STATEMENT

from .extras import Entries, print_extras
from .fitness import print_fitness, print_wrong_answers
from .terminal import percent, print_table, print_text

if TYPE_CHECKING:
    from pandas import DataFrame

LOSS = "held-out loss change"

Column = dict[str, str]  # by the name of the row


def describe_experiment(result: Result) -> str:
    return f"{result.model}, task {result.task_label}, protocol {result.protocol_label}"


def print_summary(results: list[Result]) -> None:
    from factbench.records.frame import distinct_runs

    frame, first = distinct_runs(results), results[0]
    seeds = ", ".join(map(str, frame["seed"].unique()))
    print_text(describe_experiment(first))
    print_text(f"Percent of {len(first.facts)} facts; {'mean of seeds' if ',' in seeds else 'seed'} {seeds}")
    print()
    tables = dict(list(frame.groupby("method", sort=False)))
    entries = {label: [results[index] for index in table.index] for label, table in tables.items()}
    if first.definition.ranks_by_overall:
        print_fitness(entries)
        print()
        _print_forms(tables, entries)
    else:
        _print_forms(tables, entries)
        print()
        print_fitness(entries)
    print_wrong_answers(entries)
    print_extras(entries)


def _print_forms(tables: dict[str, "DataFrame"], entries: Entries) -> None:
    results = [run for runs in entries.values() for run in runs]
    first, columns, notes = results[0], {}, []
    for label, runs in entries.items():
        table = tables[label]
        columns[f"{label}\nexact"] = _measured(table, runs)
        if len(entries) == 1:
            columns["pool"] = {form: percent(table[f"pool.{form}"]) for form in first.forms}
        notes.append(_status(label, table, runs))
        if reported := reported_for(runs[0]):
            columns[f"{label}\nreported"] = {form: f"{figure:.1f}" for form, figure in reported.percent.items()}
            where = "" if first.protocol_label == "paper" else ", on another protocol (paper)"
            notes.append(f"reported: by {CITATION}{where}; not run here.")
            notes += [f"reported for {label}: {reported.caveat}."] if reported.caveat else []
    listed = dict.fromkeys(name for result in results for name in result.listed_figures)
    figures = [name for name in listed if name not in {*BUILT_IN_SETS, *first.definition.strict_figures}]
    names, tested = [*first.forms, *first.definition.headlines, *figures, LOSS], len(first.definition.forms)
    rows = [[name, *(column.get(name, "") for column in columns.values())] for name in names]
    print_table(["form", *columns], rows, rules_before=[tested, len(first.forms)])
    if len(first.forms) > tested:
        print_text("The forms between the two lines are not in the score.")
    if figures:
        print_text(f"{', '.join(figures)}: percent of a further set's questions, which are not in the score.")
    if any(form != STATEMENT.name for result in results for form in result.seen_forms):
        print_text(f"{SEEN}.")
    if first.protocol == "smoke":
        notes.append("smoke only proves that the code runs; its scores mean nothing.")
    for note in dict.fromkeys(notes):
        print_text(note)


def _measured(table: "DataFrame", runs: list[Result]) -> Column:
    first, means = runs[0], table.mean(numeric_only=True)
    seen = {form for run in runs for form in run.seen_forms} - {STATEMENT.name}
    return {
        **{form: starred(means[f"forms.{form}"], form in seen) for form in first.forms},
        **{name: percent(table[name]) for name in first.definition.headlines},
        **{name: percent(table[f"figures.{name}"]) for name in first.listed_figures},
        LOSS: f"{means['loss_change']:+z.2f}",
    }


def _status(label: str, table: "DataFrame", runs: list[Result]) -> str:
    if runs[0].reference:
        status = "a reference row, never ranked"
    else:
        status = f"track {shared_track(runs)}"
        if reason := next((run.track_reason for run in runs if run.track_reason), None):
            status += f" ({reason})"
        if table["learned"].mean() < LEAST_LEARNED:
            status += f", not learned (under {LEAST_LEARNED:.0%} of the facts come back as they were taught)"
        if runs[0].definition.ignores_question(table.mean(numeric_only=True)):
            status += ", ignores the question (see restraint)"
        if any(run.cost.excess_training_tokens for run in runs):
            status += ", not ranked (its extra passes have a gradient, beyond the tokens of stage two)"
        if (table["arithmetic"] == "bf16").any():
            status += ", trained in mixed bf16"
    return f"{label}: {status}. " + "; ".join(f"factbench show {run.id[:8]}" for run in runs)
