"""Boards, intervals and `verify` for version 2's figures."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from records import store_entry, without
from scipy.special import ndtr, ndtri

import factbench
from factbench.leaderboard.entries import read_entries
from factbench.leaderboard.estimates import Estimate, harmonic_mean_of, mean_of
from factbench.leaderboard.intervals import mean_interval
from factbench.leaderboard.tallies import Tally
from factbench.records.verdict import judge_fitness
from factbench.spec.figures import definition_for
from factbench.support.grouping import grouped

pytestmark = pytest.mark.usefixtures("shared_replies")

OWN = Path("results")


def store(method="statement_only", seeds=range(5), **options):
    return store_entry(OWN, method, seeds, version=3, **options)


def rows():
    return {row.method: row for board in factbench.standings(OWN).boards for row in board.entries}


@pytest.mark.parametrize(("task", "order"), [("capitals", ["eager", "careful"]), ("profiles", ["careful", "eager"])])
def test_the_papers_tasks_rank_by_score_and_profiles_by_overall_and_neither_ranks_a_shortcut(task, order):
    store("eager", task=task, rate=0.85, restraint=0.55)
    store(task=task, rate=0.05)
    store("shortcut", task=task, rate=0.95, restraint=0.2)
    store("careful", task=task, rate=0.7, restraint=0.95)
    found = rows()
    assert [(name, row.rank) for name, row in found.items()][:2] == list(zip(order, (1, 2), strict=True))
    assert [name for name, row in found.items() if "ignores the question" in row.flags] == ["shortcut"]
    assert not any(verdict.problems for verdict in factbench.verify(OWN))


def test_three_seeds_do_not_rank_and_the_versions_boards_do_not_mix():
    store(seeds=range(3))
    store_entry(OWN)
    new, old = factbench.standings(OWN).boards
    assert [row.flags[0] for row in new.entries] == ["provisional"] and [row.rank for row in old.entries] == [1]
    assert old.title.startswith("capitals, quick, benchmark version 1") and old.entries[0].overall is None


@pytest.mark.parametrize("format", ["table", "markdown", "csv", "json", "html"])
def test_each_format_has_the_figures_and_their_intervals(format):
    store(task="profiles")
    row, text = rows()["statement_only"], factbench.standings(OWN).render(format)
    for name in ("restraint", "kept", "overall"):
        (low, high), mean = row.intervals[name], getattr(row, name)
        assert low < mean < high and mean == pytest.approx(factbench.to_frame(OWN)[name].mean())
        shown = {
            "table": [f"{100 * mean:.1f}", f"{100 * low:.0f}-{100 * high:.0f}"],
            "markdown": [f"{100 * mean:.1f}", f"{100 * low:.1f}-{100 * high:.1f}"],
        }
        assert all(each in text for each in shown.get(format, map(str, (low, mean, high))))


def test_a_model_that_knew_little_has_no_kept_and_its_overall_is_not_compared_with_anothers():
    store(task="profiles", known=24)
    row = rows()["statement_only"]
    assert row.kept is None and "kept_taught_kinds" not in row.figures
    assert "knew too little of the bank" in " ".join(factbench.standings(OWN).render("table").split())
    store(task="profiles", model="pythia-410m", known=25)
    (comparison,) = factbench.compare("pythia-70m", "pythia-410m", folders=OWN)
    assert "restraint" in comparison.differences and not {"kept", "overall"} & comparison.differences.keys()
    assert any("overall is left out" in note for note in comparison.notes)


def test_compare_finds_the_figure_that_differs(cli):
    store(task="profiles", luck="same")
    store("forgetful", task="profiles", luck="same", kept=0.3)
    (comparison,) = factbench.compare("statement_only", "forgetful", folders=OWN)
    differing = {name for name, each in comparison.differences.items() if each.significant}
    assert differing == {"kept", "kept_taught_kinds", "kept_other_kinds", "overall"}
    assert "overall" in cli("compare", "statement_only", "forgetful", "--out", OWN)[1]


def test_a_subject_with_four_facts_is_one_draw():
    store(task="profiles")
    (entry,) = read_entries(OWN, quiet=True)
    marks = np.array([[int(mark) for mark in run.marks["list"]] for run in entry.counted])
    assert entry.table(["list"]) == pytest.approx(marks.reshape(5, 24, 4).mean(-1))


def batched(batch_of):
    """An entry of `profiles` that recalls only its last six subjects, as if they had been taught in such batches."""
    store(task="profiles")
    (entry,) = read_entries(OWN, quiet=True)
    subjects, rng = list(dict.fromkeys(entry.first.subjects)), np.random.default_rng(0)
    for run in entry.counted:
        for form in run.marks:
            run.marks[form] = "0" * 72 + "".join(rng.choice(["0", "1"], 24, p=[0.2, 0.8]))
        right = [0] * 18 + rng.binomial(40, 0.8, 6).tolist()
        run.tallies.update({name: Tally(subjects, right, [40] * 24) for name in run.tallies if "recall" in name})
        for number, own in grouped(subjects, lambda subject: batch_of(subjects.index(subject))).items():
            run.tallies[f"batch_{number}"] = Tally(own, [0] * len(own), [4] * len(own))
    return entry


@pytest.mark.parametrize("figure", ["score", "overall"])
def test_what_tells_batches_apart_is_not_counted_as_chance(figure):
    mean, low, high = batched(lambda at: 1 + at // 6).interval(figure)
    plain = batched(lambda at: 1).interval(figure)
    assert mean == pytest.approx(plain.mean) and 0 < high - low < (plain.high - plain.low) / 4


def test_batches_of_a_few_subjects_are_no_strata():
    assert batched(lambda at: 1 + at // 2).interval("score") == batched(lambda at: 1).interval("score")


def test_the_estimate_of_a_plain_share_is_the_plain_interval():
    right = np.random.default_rng(0).integers(0, 5, (5, 30))
    estimate = Estimate.of_share([Tally(list(map(str, range(30))), each, [4] * 30) for each in right], "subjects")
    assert tuple(estimate.interval()) == pytest.approx(tuple(mean_interval(right / 4)))


@pytest.mark.parametrize("rates", [(0.6, 0.8, 0.7, 0.5), (0.9, 0.15, 0.1, 0.95)])
def test_the_interval_of_overall_holds_the_truth(rates):
    """Subjects that are easy to recall are also hard to hold back on, and seeds differ."""
    rng, held, trials = np.random.default_rng(0), 0, 200
    score, relation, subject, kept = rates
    truth = 3 / (1 / score + 2 / (relation + subject) + 1 / kept)

    def share(rate, effects, asked, population):
        chances = ndtr(ndtri(rate) * np.sqrt(1 + 0.8**2 + 0.15**2) + 0.8 * effects + 0.15 * rng.normal(size=(5, 1)))
        units = list(map(str, range(len(effects))))
        return Estimate.of_share(
            [Tally(units, each, [asked] * len(units)) for each in rng.binomial(asked, chances)], population
        )

    for _ in range(trials):
        subjects = rng.normal(size=24)
        halves = [share(relation, -subjects, 5, "subjects"), share(subject, rng.normal(size=128), 1, "others")]
        parts = [share(score, subjects, 28, "subjects"), mean_of(halves), share(kept, rng.normal(size=300), 1, "bank")]
        _, low, high = harmonic_mean_of(parts).interval()
        held += low <= truth <= high
    assert 0.92 <= held / trials <= 1


def drop_a_miss(record):
    table = record["replies"]
    missed = next(prompt for prompt, reply in zip(table["prompt"], table["reply"], strict=True) if reply == "Nowhere")
    record["replies"] = without(table, lambda row: row["prompt"] == missed)
    record["question_sets"]["kept_taught_kinds"]["size"] -= 1


def drop_a_set(record):
    record["replies"] = without(record["replies"], lambda row: row["set"] == "other_subject")
    del record["question_sets"]["other_subject"]


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (lambda record: record.update(restraint=1.0), "restraint is 1, but the marks give"),
        (lambda record: record.update(kept=None), "kept does not follow"),
        (lambda record: record.update(overall=0.99), "overall is 0.99"),
        (drop_a_set, "lacks the question set other_subject"),
        (lambda record: record["question_sets"]["other_relation"]["forbidden"].pop(), "forbid every taught answer"),
        (drop_a_miss, "kept_taught_kinds are not the bank's"),
    ],
)
def test_verify_catches_an_edited_figure_or_question(edit, problem):
    (file,) = store(seeds=[0])
    edit(record := json.loads(file.read_text()))
    file.write_text(json.dumps(record))
    assert problem in " ".join(factbench.verify(OWN)[0].problems)


@pytest.mark.parametrize(("halves", "is_flagged"), [((0, 1), True), ((0.3, 0.7), False), ((0.45, 0.5), True)])
def test_one_half_of_restraint_does_not_cover_for_the_other(halves, is_flagged):
    means = {"restraint": sum(halves) / 2, "figures.other_relation": halves[0], "figures.other_subject": halves[1]}
    assert definition_for("quick", "capitals").ignores_question(means) == is_flagged


@pytest.mark.parametrize(("usual", "other"), [(100, 10), (10, 100)])
def test_entries_with_and_without_kept_are_never_ranked_together(usual, other):
    store(task="profiles", known=usual)
    store("odd", task="profiles", known=other, rate=0.9)
    store("mixed", seeds=range(4), task="profiles", known=100)
    store("mixed", seeds=[4], task="profiles", known=10)
    found = rows()
    assert found["odd"].rank is None and "no baseline" in found["odd"].flags
    assert len({row.kept is None for row in found.values() if row.rank}) == 1


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_a_model_without_kept_has_no_column_for_it(format):
    store(seeds=[0], task="profiles", known=10)
    store(seeds=[0], task="profiles", model="pythia-410m")
    lines = factbench.standings(OWN).render(format).splitlines()
    headers = [line for line in lines if "rank" in line and "restraint" in line and "95%" in line]
    assert sorted("kept" in line for line in headers) == [False, True]
    assert sum("kept_other_kinds" in line for line in lines) == 1


@pytest.mark.parametrize("format", ["table", "markdown"])
@pytest.mark.parametrize(("module", "is_ours"), [("factbench.methods.pair_anchor", True), ("pair_anchor", False)])
def test_a_printed_board_names_our_methods_and_promises_no_fitness(format, module, is_ours):
    store("pair_anchor", seeds=[0], task="profiles", module=module, fields={"noise": 0})
    text = " ".join(factbench.standings(OWN).render(format).split())
    assert ("keep the benchmark designed pair_anchor, and tuned" in text) == is_ours
    assert "may not leave a model fit to use" in text


def test_every_format_has_the_verdict_of_the_whole_records():
    options = {"task": "profiles", "model": "pythia-410m", "rate": 0.99, "restraint": 0.95}
    store(kept=0.95, **options)
    forgetful = list(map(factbench.read_result, store("forgetful", kept=0.5, **options)))
    _, reasons = judge_fitness(forgetful)
    assert len(reasons) == 2 and all("it has lost" in each for each in reasons)
    found = factbench.standings(OWN)
    (board,) = json.loads(found.render("json"))["boards"]
    assert [(row["fit"], row["fit_reasons"]) for row in board["entries"]] == [(True, []), (False, reasons)]
    lines = csv.DictReader(found.render("csv").splitlines())
    assert [(line["fit"], line["fit_reasons"]) for line in lines] == [("True", ""), ("False", ", ".join(reasons))]
    assert "\nfit to use: statement_only\n" in found.render() and "\nnot fit to use: forgetful\n" in found.render()
    statuses = [line.split("|")[-2] for line in found.render("markdown").splitlines() if "self-reported" in line]
    assert [status.split(",")[0] for status in statuses] == [" fit to use", " not fit to use"]


def test_a_row_has_the_rates_that_its_seeds_were_trained_with():
    store(task="profiles", rate_factor=2)
    store("two_searches", seeds=[0, 1], task="profiles", rate_factor=1)
    store("two_searches", seeds=[2], task="profiles", rate_factor=0.5)
    store("closed_form", seeds=[0], task="profiles")
    factors = {name: row.rate_factors for name, row in rows().items()}
    assert factors == {"statement_only": [2], "two_searches": [0.5, 1], "closed_form": []}
    (note,) = [line for line in factbench.standings(OWN).render("latex").splitlines() if "Learning rate" in line]
    assert "protocol's: 2 for " in note and "; 0.5 and 1 for " in note
    assert all("0.5 and 1" in factbench.standings(OWN).render(format) for format in ("table", "markdown"))


@pytest.mark.parametrize(
    ("searched", "other", "is_noted"), [(True, 1, True), (True, 2, False), (True, None, False), (False, 1, False)]
)
def test_compare_says_when_searched_rates_differ(searched, other, is_noted):
    store(seeds=[0], task="profiles", rate_factor=2, searched=searched)
    store("mine", seeds=[0], task="profiles", rate_factor=other)
    (comparison,) = factbench.compare("statement_only", "mine", folders=OWN)
    notes = [note.partition(", so ")[0] for note in comparison.notes if "rate_factor" in note]
    assert notes == ["A was trained with a rate_factor of 2, and B of 1"] * is_noted
