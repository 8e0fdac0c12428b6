"""A run's headline figures with their parts, as `show` gives them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from factbench.leaderboard.folders import make_run
from factbench.records.rate_ladder import NEAR_TIE, best_rung
from factbench.records.replies import share_right
from factbench.records.result import Result, nats
from factbench.records.verdict import MOST_LOSS_RISE
from factbench.spec.figures import DECLINED, FEWEST_KNOWN, KEPT, OVERALL, RECALL, RESTRAINT, recall_part
from factbench.tasks.common_knowledge import KEPT_SETS
from factbench.tasks.forms import STATEMENT
from factbench.tasks.rewordings import GENERAL, IN_FORMS, OWN, REWORDINGS

from .terminal import percent, print_table, print_text

_MOST_LEFT_OUT = 0.1  # of the questions of `restraint`, without a note


def with_intervals(runs: Sequence[Result], figures: Iterable[str]) -> dict[str, str]:
    """The mean of each figure over one entry's runs, as text."""
    from factbench.leaderboard.entries import Entry

    entry = Entry({run.seed: make_run(Path(), run) for run in runs})

    def cell(figure: str) -> str:
        if figure not in entry.record.definition.headlines and not entry.has_figure(figure):
            return "-"
        mean, low, high = (100 * each for each in entry.interval(figure, list(entry.runs)))
        return f"{mean:.1f} ({low:.0f}-{high:.0f})"

    return {figure: cell(figure) for figure in figures}


def print_fitness(result: Result) -> None:
    definition = result.definition
    parts = {
        RECALL: list(map(recall_part, definition.recall_sets)),
        RESTRAINT: definition.restraint_sets,
        KEPT: definition.kept_sets if result.kept is not None else (),
        OVERALL: (),
    }
    headlines = [*definition.headlines, *definition.fitness_figures]
    names = [name for figure in headlines for name in (figure, *parts.get(figure, ()))]
    further = [name for name in result.listed_figures if name not in {*names, *result.averaged_sets}]
    cells = with_intervals([result], names + further)
    rows = [[name if name in headlines + further else f"  {name}", cell] for name, cell in cells.items()]
    if shares := [share_right(own) for name in definition.restraint_sets if (own := result.rows(name, STATEMENT.name))]:
        rows.append(["restraint in the statement form", percent(shares)])
    rows.append(["held-out loss change", nats(result.retention.change)])
    print_table(["figure", "percent (95% interval)"], rows)
    print_text("An interval of one run covers its questions only. Another seed may fall outside it.")
    if definition.kept_sets and result.has_base:
        _print_what_counts(result)
    if result.base:
        print_text(f"The model was trained elsewhere. Here the base model is {result.base.name}.")
    if result.lineage:
        print_text(f"The model was taught before. Here the base model is {result.lineage.original}.")


def print_rate_search(result: Result) -> None:
    if not result.rate_search:
        return
    best, rows = best_rung(result.rate_search.rungs), []
    for rung in sorted(result.rate_search.rungs, key=lambda rung: rung.rate_factor):
        shares = rung.learned, rung.recall, rung.restraint, rung.kept, rung.overall
        loss = "not finite" if rung.loss_change is None else f"{rung.loss_change:+z.2f}"
        name = f"{rung.rate_factor:g}{' (chosen)' * (rung is best)}"
        rows.append([name, *("-" if each is None else percent([each]) for each in shares), loss])
    print_text("The search for the rate, in short trials on the calibration world")
    print_table(["rate_factor", "learned", RECALL, RESTRAINT, KEPT, OVERALL, "loss change"], rows)
    bound = f", and whose loss rises by at most {MOST_LOSS_RISE}" * (best.kept is None)
    print_text(
        f"It chose the lowest within {100 * NEAR_TIE:.0f} points of the best overall, among those that learn{bound}."
    )


def _print_what_counts(result: Result) -> None:
    known, total = _counts(result, KEPT_SETS)
    knew = f"The base model knew {known} of the {total} questions of common knowledge"
    print_text(f"{knew}, fewer than {FEWEST_KNOWN}, so there is no kept." if result.kept is None else f"{knew}.")
    for note in how_it_was_asked(result) + left_out_of_restraint(result):
        print_text(note)


def how_it_was_asked(result: Result) -> list[str]:
    """What `recall` rests on for a user's questions, and what the figures of a chat model mean."""
    sources = {
        OWN: "in the file's own wordings, which were not taught",
        GENERAL: "in rewordings by rule, which keep a question's main words and are easier than people's paraphrases",
        IN_FORMS: "in the benchmark's forms",
    }
    counts = {
        text: len({(row.subject, row.relation) for row in result.rows(REWORDINGS, form)})
        for form, text in sources.items()
    }
    asked = "; ".join(f"{count} {text}" for text, count in counts.items() if count)
    notes = [f"recall asks, with and without a preamble, {asked}."] * bool(asked)
    return notes + [f'{DECLINED}: questions with no taught answer that get "I don\'t know", and no invention.'] * (
        DECLINED in result.figures
    )


def left_out_of_restraint(result: Result) -> list[str]:
    """A note, if so many questions are left out that the figure could mislead."""
    asked, total = _counts(result, result.definition.restraint_sets)
    note = (
        f"restraint leaves out {total - asked} of {total} questions, to which the base model gave a taught answer too."
    )
    return [note] if total - asked > _MOST_LEFT_OUT * total else []


def _counts(result: Result, names: tuple[str, ...]) -> tuple[int, int]:
    """How many of the sets' questions count, and how many there are."""
    sets = [name for name in names if name in result.question_sets]
    return sum(len(result.rows(name)) for name in sets), sum(result.question_sets[name].size for name in sets)
