"""The further tables of `show`: the forms, the diagnostics, and those of --facts, --chat and --lm-eval."""

from statistics import fmean

from factbench.leaderboard.formats import SEEN, starred
from factbench.records.fields import Change
from factbench.records.replies import share_right
from factbench.records.result import Result
from factbench.tasks.batches import BY_BATCH
from factbench.tasks.corrections import OLD_ANSWER
from factbench.tasks.forms import STATEMENT
from factbench.tasks.questions import BASE, END, SAVED

from .terminal import percent, print_table, print_text

Entries = dict[str, list[Result]]  # each method's runs

MAX_RELATIONS = 20
_LEAST_OLD_ANSWERS = 0.2


def print_extras(entries: Entries) -> None:
    first = next(iter(entries.values()))[0]
    _print_forms(first)
    if BY_BATCH.name in first.question_sets:
        _print_batches(entries)
    if OLD_ANSWER.name in first.question_sets:
        _print_old_answers(entries, first)
    _print_diagnostics(entries, first)
    if 1 < len(first.relations) <= MAX_RELATIONS:
        _print_relations(entries, first.definition.forms)
    if first.prior:
        _print_prior(entries, first)
    if first.chat:
        _print_chat(entries, list(first.chat.forms))
    print_abilities(entries)


def _print_forms(run: Result) -> None:
    scores, seen = run.forms | run.unseen_forms, set(run.seen_forms) - {STATEMENT.name}
    rows = [
        [form, starred(each.exact, form in seen), "-" if each.pool is None else percent([each.pool])]
        for form, each in scores.items()
    ]
    _print("By form, in percent" + f"; {SEEN}" * bool(seen), ["form", "exact", "pool"], rows, 1)


def _print_batches(entries: Entries) -> None:
    rows, batches = [], list[str]()
    for label, runs in entries.items():
        asked = [row for row in runs[0].table if row.set == BY_BATCH.name]
        batches = list(dict.fromkeys(row.form for row in asked)) or batches
        moments = list(dict.fromkeys(row.moment for row in asked))
        for at, moment in enumerate(moments):
            # The run's phases teach the last batches.
            taught = len(batches) - sum(each != SAVED for each in moments[at + 1 :] if each != "stage_one")
            recalls = [_percent_right(runs, moment, BY_BATCH.name, batch) for batch in batches]
            when = "as saved" if moment == SAVED else "stage one" if moment == "stage_one" else f"batch {taught}"
            rows.append([label, when, *(each if place < taught else f"({each})" for place, each in enumerate(recalls))])
    if rows:
        title = "Each batch's statements, in percent; in brackets before it is taught"
        _print(title, ["method", "after", *(f"batch {batch}" for batch in batches)], rows, 2)


def _print_old_answers(entries: Entries, first: Result) -> None:
    columns = {label: (runs, END) for label, runs in entries.items()}
    # An old answer that an earlier batch taught is none that the base model could give.
    if not first.lineage and BY_BATCH.name not in first.question_sets:
        columns = {"base model": ([first], BASE)} | columns
    rows = [
        [form, *(_percent_right(*each, OLD_ANSWER.name, form) for each in columns.values())]
        for form in first.definition.forms
    ]
    corrected = sum(bool(fact.old_answer) for fact in first.facts)
    title = f"Replies that give the old answer, in percent of the facts with one ({corrected})"
    _print(title, ["form", *columns], rows, 1)
    if "base model" in columns and first.figures[f"{OLD_ANSWER.name}@{BASE}"] < _LEAST_OLD_ANSWERS:
        print_text("The base model seldom gave the old answers, so this says little about correcting it.")


def _percent_right(runs: list[Result], moment: str, question_set: str, form: str) -> str:
    return percent(share_right(run.rows(question_set, form, moment)) for run in runs)


def _print_diagnostics(entries: Entries, first: Result) -> None:
    meanings = {
        "as taught": ["as_taught"],
        "score after a preamble": [f"preamble_{form}" for form in first.definition.headlines["score"]],
        "guessing floor (statement about an untaught subject)": ["never_taught"],
    }
    rows = [
        [
            meaning,
            *(percent(run.diagnostics.exact[name] for run in runs for name in names) for runs in entries.values()),
        ]
        for meaning, names in meanings.items()
        if first.diagnostics.exact.keys() >= set(names)
    ]
    _print("Diagnostics, which are in no score", ["percent", *entries], rows, 1)


def _print_relations(entries: Entries, forms: tuple[str, ...]) -> None:
    rows = [
        [label, name, *(percent(run.relations[name][form].exact for run in runs) for form in forms)]
        for label, runs in entries.items()
        for name in runs[0].relations
    ]
    _print("By relation", ["method", "relation", *forms], rows, 2)


def _print_prior(entries: Entries, first: Result) -> None:
    if "known" not in first.prior:
        print_text("The base model knew none of these facts.")
        return
    rows = [
        [
            label,
            name,
            str(group.facts),
            percent(run.prior[name].forms[STATEMENT.name].exact for run in runs if name in run.prior),
            percent(run.prior[name].score for run in runs if name in run.prior),
        ]
        for label, runs in entries.items()
        for name, group in runs[0].prior.items()
    ]
    title = "The base model already knew some of these facts. The scores above count them; here they are apart"
    _print(title, ["method", "before", "facts", "statement", "score"], rows, 2)


def _print_chat(entries: Entries, forms: list[str]) -> None:
    chats = [[run.chat for run in runs if run.chat] for runs in entries.values()]
    rows = [[form, *(percent(chat.forms[form] for chat in own) for own in chats)] for form in forms]
    rows.append(["score", *(percent(chat.score for chat in own) for own in chats)])
    _print("Through the chat template", ["form", *entries], rows, 1)


def print_abilities(entries: Entries) -> None:
    rows = []
    for label, runs in entries.items():
        # Stored runs may have been scored on other tasks, or on more or fewer examples.
        found: dict[tuple[str, str, str], list[Change]] = {}
        for task, ability in (pair for run in runs for pair in run.lm_eval.items()):
            for metric, change in ability.metrics.items():
                found.setdefault((task, metric, str(ability.examples or "")), []).append(change)
        for names, changes in found.items():
            before, after = fmean(each.before for each in changes), fmean(each.after for each in changes)
            rows.append([label, *names, str(len(changes)), f"{before:.4f}", f"{after:.4f}", f"{after - before:+.4f}"])
    _print("lm-eval", ["method", "task", "metric", "examples", "seeds", "before", "after", "change"], rows, 3)


def _print(title: str, header: list[str], rows: list[list[str]], text_columns: int) -> None:
    if rows:
        print_text(title)
        print_table(header, rows, text_columns)
