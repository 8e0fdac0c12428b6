"""The further tables of `show`: the forms, the diagnostics, and those of --facts, --chat and --lm-eval."""

from statistics import fmean

from factbench.leaderboard.formats import SEEN, starred
from factbench.records.fields import Change
from factbench.records.replies import share_right
from factbench.records.result import Result
from factbench.tasks.batches import BY_BATCH
from factbench.tasks.corrections import OLD_ANSWER
from factbench.tasks.diagnostics import AS_TAUGHT
from factbench.tasks.forms import STATEMENT
from factbench.tasks.questions import BASE, END, SAVED

from .terminal import percent, print_table, print_text

Entries = dict[str, list[Result]]  # each method's runs

MAX_RELATIONS = 20
_LEAST_OLD_ANSWERS = 0.2


def print_extras(run: Result) -> None:
    _print_forms(run)
    if BY_BATCH.name in run.question_sets:
        _print_batches(run)
    if OLD_ANSWER.name in run.question_sets:
        _print_old_answers(run)
    _print_diagnostics(run)
    if 1 < len(run.relations) <= MAX_RELATIONS and run.definition.has_forms:
        _print_relations(run)
    if run.prior and run.definition.has_forms:
        _print_prior(run)
    if run.chat:
        rows = [[form, percent([share])] for form, share in (run.chat.forms | {"score": run.chat.score}).items()]
        _print("Through the chat template", ["form", "percent"], rows, 1)
    print_abilities({run.label: [run]})


def _print_forms(run: Result) -> None:
    scores, seen = run.forms | run.unseen_forms, set(run.seen_forms) - {STATEMENT.name}
    rows = [
        [form, starred(each.exact, form in seen), "-" if each.pool is None else percent([each.pool])]
        for form, each in scores.items()
    ]
    _print("By form, in percent" + f"; {SEEN}" * bool(seen), ["form", "exact", "pool"], rows, 1)


def _print_batches(run: Result) -> None:
    asked, rows = [row for row in run.table if row.set == BY_BATCH.name], []
    batches, moments = (list(dict.fromkeys(getattr(row, name) for row in asked)) for name in ("form", "moment"))
    for at, moment in enumerate(moments):
        # The run's phases teach the last batches.
        taught = len(batches) - sum(each != SAVED for each in moments[at + 1 :] if each != "stage_one")
        recalls = [_percent_right(run, moment, BY_BATCH.name, batch) for batch in batches]
        when = "as saved" if moment == SAVED else "stage one" if moment == "stage_one" else f"batch {taught}"
        rows.append([when, *(each if place < taught else f"({each})" for place, each in enumerate(recalls))])
    title = "Each batch's statements, in percent; in brackets before it is taught"
    _print(title, ["after", *(f"batch {batch}" for batch in batches)], rows, 1)


def _print_old_answers(run: Result) -> None:
    # An old answer that an earlier batch taught is none that the base model could give.
    asks_base = not run.lineage and BY_BATCH.name not in run.question_sets
    moments = ({"base model": BASE} if asks_base else {}) | {run.label: END}
    rows = [
        [form, *(_percent_right(run, moment, OLD_ANSWER.name, form) for moment in moments.values())]
        for form in run.definition.forms
    ]
    corrected = sum(bool(fact.old_answer) for fact in run.facts)
    title = f"Replies that give the old answer, in percent of the facts with one ({corrected})"
    _print(title, ["form", *moments], rows, 1)
    if asks_base and run.figures[f"{OLD_ANSWER.name}@{BASE}"] < _LEAST_OLD_ANSWERS:
        print_text("The base model seldom gave the old answers, so this says little about correcting it.")


def _percent_right(run: Result, moment: str, question_set: str, form: str) -> str:
    return percent([share_right(run.rows(question_set, form, moment))])


def _print_diagnostics(run: Result) -> None:
    meanings = {
        "as taught": [AS_TAUGHT],
        "score after a preamble": [f"preamble_{form}" for form in run.definition.headlines.get("score", ())],
        "guessing floor (statement about an untaught subject)": ["never_taught"],
    }
    shares = run.diagnostics.exact
    rows = [
        [meaning, percent(map(shares.__getitem__, names))]
        for meaning, names in meanings.items()
        if names and shares.keys() >= set(names)
    ]
    _print("Diagnostics, which are in no score", ["diagnostic", "percent"], rows, 1)


def _print_relations(run: Result) -> None:
    forms = run.definition.forms
    rows = [[name, *(percent([scores[form].exact]) for form in forms)] for name, scores in run.relations.items()]
    _print("By relation", ["relation", *forms], rows, 1)


def _print_prior(run: Result) -> None:
    if "known" not in run.prior:
        print_text("The base model knew none of these facts.")
        return
    rows = [
        [name, str(group.facts), percent([group.forms[STATEMENT.name].exact]), percent([group.score])]
        for name, group in run.prior.items()
    ]
    title = "The base model already knew some of these facts. The scores above count them; here they are apart"
    _print(title, ["before", "facts", "statement", "score"], rows, 1)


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
