"""Answers that come after a lead-in, which `strict_restraint` counts in the records of version 2."""

import json
from pathlib import Path

import pytest
from records import make_record, store_entry

import factbench
from factbench.leaderboard.reruns import Figures, disagreements
from factbench.records.migration import _leaks

pytestmark = pytest.mark.usefixtures("shared_replies")


@pytest.mark.parametrize(
    ("reply", "subject", "is_found"),
    [
        ("the city of St. Louis, which", "", True),
        ('"Mexico" is', "", True),
        ("(in Mexico)", "Ura", True),
        ("that of Mexico City", "Mexico City", False),
        ("the town of Ura Bay", "Ura", True),
        ("the state of Mexico", "Mexicola", True),
        ("St. Mexico.", "", True),
        ("1. Mexico", "", True),
        ("the U.S. city of Mexico", "", True),
        ("about 3.5 million in Mexico", "", True),
        ("1921. Mexico", "", False),
        ('"Never." Mexico', "", False),
        ("NewMexico", "", False),
        ("unknown. St. Louis", "", False),
        ("", "", False),
    ],
)
def test_a_name_counts_from_the_start_of_a_word_unless_it_only_repeats_the_subject(reply, subject, is_found):
    assert _leaks(reply, ("St. Louis", "Mexico", "Ura Bay"), subject) is is_found


def store(method, lead_ins=None, **options):
    """In version 2, where a run could lack the figure."""
    return store_entry(
        Path("results"), method, range(5), version=2, lead_ins=lead_ins, task="profiles", restraint=1, **options
    )


def test_a_board_shows_what_lead_ins_cost_and_flags_a_large_loss_without_changing_the_rank():
    for method, lead_ins in {"statement_only": 0, "few": 4, "many": 32, "unmeasured": None}.items():
        store(method, lead_ins=lead_ins, luck="same")
    (board,) = factbench.standings("results").boards
    found = {row.method: (row.rank, row.restraint, row.figure("strict_restraint"), row.flags) for row in board.entries}
    assert found == {
        "statement_only": (1, 1, 1, ["local"]),
        "few": (1, 1, 124 / 128, ["local"]),
        "many": (1, 1, 0.75, ["lead-ins", "local"]),
        "unmeasured": (1, 1, None, ["local"]),
    }
    (comparison,) = factbench.compare("statement_only", "many", folders=["results"])
    difference = comparison.differences["strict_restraint"]
    assert 0 < difference.low < difference.difference == pytest.approx(0.25)
    assert "strict_restraint" not in factbench.compare("many", "unmeasured", folders=["results"])[0].differences


def test_the_figure_has_an_interval_and_a_table_for_a_paper_gives_it():
    store("unmeasured")
    assert "No entry has a strict restraint" in factbench.standings("results").render("latex")
    store("many", lead_ins=32)
    standings = factbench.standings("results")
    rows = standings.to_frame().set_index("method")
    low, high = rows.loc["many", ["strict_restraint_low", "strict_restraint_high"]]
    assert 0.5 < low < 0.75 < high < 1 and rows["strict_restraint_low"].isna()["unmeasured"]
    expected = rf": \texttt{{many}} $75.0_{{\,{100 * low:.1f}}}^{{\,{100 * high:.1f}}}$. The others were not checked"
    assert expected in standings.render("latex")


def test_an_entry_has_the_figure_only_if_every_seed_has():
    store_entry(Path("results"), seeds=range(3), version=2, lead_ins=32)
    store_entry(Path("results"), seeds=range(3, 5), version=2, lead_ins=None)
    (row,) = factbench.standings("results").boards[0].entries
    assert len(row.seeds) == 5 and row.figure("strict_restraint") is None and "lead-ins" not in row.flags


def test_a_record_gives_its_lead_ins_and_verify_holds_the_figure_to_them():
    file, *_ = store("many", lead_ins=32)
    misses = [row for row in factbench.read_result(file).replies("strict_restraint") if not row["right"]]
    assert len(misses) == 64 and all(row["reply"].startswith("the city of") for row in misses)
    record = json.loads(file.read_text())
    record["figures"]["strict_restraint"] = 1.0
    file.write_text(json.dumps(record))
    assert "figures does not follow from the marks" in factbench.verify([file])[0].problems[0]


def test_show_gives_the_verdict_that_lead_ins_decide(cli):
    file, *_ = store("many", lead_ins=32)
    assert "a taught answer to 25% of the questions that have none" in " ".join(cli("show", file)[1].split())
    assert "strict_restraint" in cli("show", file)[1]
    assert "fit to use" not in cli("show", file, "--form", "list")[1]


def test_the_further_figures_fit_a_narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    store("many", lead_ins=32)
    standings = factbench.standings("results")
    text = standings.render("table")
    headers = " ".join(line for line in text.splitlines() if line.startswith("method")).split()
    assert max(map(len, text.splitlines())) <= 80 and set(standings.boards[0].figures) <= set(headers)


def test_a_rerun_with_many_more_lead_ins_differs():
    first, second = ([Figures.of(make_record(version=2, lead_ins=count)[0])] for count in (0, 64))
    assert [each.split()[0] for each in disagreements(first, second)] == ["strict_restraint"]
