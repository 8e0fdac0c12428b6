import json
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pytest
from records import store_entry

from factbench import UserError, compare, read_result, standings

OWN = Path("results")


@pytest.fixture(autouse=True)
def shipped(tmp_path, monkeypatch):
    folder = tmp_path / "checkout" / "leaderboard" / "results"
    folder.mkdir(parents=True)
    for module in ("folders", "ranking"):
        monkeypatch.setattr(f"factbench.leaderboard.{module}.SHIPPED", folder)
    return folder


def rows(*folders):
    (board,) = standings(folders).boards
    return {row.method: row for row in board.entries}


def test_figures_are_means_of_the_records():
    files = store_entry(OWN, rates={"list": 0.05}, loss=4.25, seen_forms=["statement", "colon"])
    records, row = [read_result(file) for file in files], rows()["statement_only"]
    assert row.low < row.score == pytest.approx(fmean(record.score for record in records))
    assert row.unseen_score == pytest.approx(fmean(record.unseen_score for record in records))
    assert row.forms == pytest.approx({name: fmean(each.forms[name].exact for each in records) for name in row.forms})
    assert (row.worst_form, row.seen_forms, row.loss_change) == ("list", ["colon"], 0.25)
    assert (row.tokens, row.seconds, row.evidence) == (67_200, 140, "self-reported")


def test_ranks_are_shared_where_a_difference_is_not_significant():
    store_entry(OWN, rate=0.2)
    store_entry(OWN, "good", rate=0.8, luck="same")
    store_entry(OWN, "as_good", rate=0.799, luck="same")
    assert {name: row.rank for name, row in rows().items()} == {"good": 1, "as_good": 1, "statement_only": 3}


def test_an_entry_is_flagged_where_any_model_has_a_later_revision_of_a_part_in_the_same_version():
    store_entry(OWN, "old", revisions={"old": 1, "notes": 1})
    store_entry(OWN, "same", revisions={"same": 1, "lora": 2})
    store_entry(OWN, "new", model="larger", revisions={"notes": 2, "lora": 2})
    store_entry(OWN, "next_version", version=2, revisions={"lora": 3})
    found = (row for board in standings(OWN, methods=["old", "same"]).boards for row in board.entries)
    assert [row.method for row in found if "earlier revision" in row.flags] == ["old"]


@pytest.mark.parametrize(
    ("options", "flags", "rank"),
    [
        ({"reference": True}, {"reference"}, None),
        ({"seeds": (0, 1)}, {"provisional"}, None),
        ({"seeds": (0,)}, {"provisional"}, None),
        ({"seeds": (0, 1, 7)}, {"provisional"}, None),
        ({"loss": 4.81}, {"forgets"}, None),
        ({"loss": 4.8}, set(), 1),
        ({"excess": 1}, {"trains more"}, None),
        ({"rates": {"statement": 0.7}}, {"not learned"}, None),
    ],
)
def test_the_rules(options, flags, rank):
    store_entry(OWN, rate=0.2, loss=4.3)
    store_entry(OWN, "mine", rate=0.9, **options)
    found = rows()
    assert (set(found["mine"].flags) - {"local"}, found["mine"].rank) == (flags, rank)
    assert found["statement_only"].rank == (2 if rank else 1)


def test_further_seeds_do_not_move_a_score():
    store_entry(OWN, rate=0.2)
    before = rows()["statement_only"]
    store_entry(OWN, seeds=(3, 4), rate=1)
    after = rows()["statement_only"]
    assert (after.score, after.seeds, after.rank) == (before.score, [0, 1, 2], 1)


def test_only_the_built_in_baseline_on_the_same_model_counts():
    store_entry(OWN, "mine")
    store_entry(OWN, model="other")
    store_entry(OWN, module="statement_only")
    (board,) = standings(model="pythia-70m").boards
    assert [(row.rank, "no baseline" in row.flags) for row in board.entries] == [(None, True)] * 2


def test_the_open_track_has_its_own_board_and_the_same_baseline():
    store_entry(OWN, rate=0.2)
    store_entry(OWN, "fine", track="open", rate=0.9)
    store_entry(OWN, "wreck", seeds=(0, 1), loss=9)
    store_entry(OWN, "wreck", seeds=(2,), track="open", loss=9)
    found = {board.track: {row.method: row.rank for row in board.entries} for board in standings().boards}
    assert found == {"statements": {"statement_only": 1}, "open": {"fine": 1, "wreck": None}}


def test_a_baseline_of_picked_seeds_unlocks_no_rank():
    store_entry(OWN, seeds=(41,), loss=9)
    store_entry(OWN, "wreck", loss=9)
    assert (rows()["wreck"].rank, "no baseline" in rows()["wreck"].flags) == (None, True)


def test_an_entry_whose_seeds_disagree_is_flagged():
    store_entry(OWN)
    store_entry(OWN, "shaky", seeds=(0, 1), rate=0.8)
    store_entry(OWN, "shaky", seeds=(2,), rate=0.1)
    assert [name for name, row in rows().items() if "unstable" in row.flags] == ["shaky"]


def test_smoke_is_never_ranked():
    store_entry(OWN, protocol="smoke")
    assert rows()["statement_only"].rank is None


@pytest.mark.parametrize(
    "other",
    [
        {"task": "natural"},
        {"protocol": "smoke"},
        {"changed_protocol": {"stage_two_updates": 7}},
        {"filler": "mine.txt"},
    ],
)
def test_another_experiment_gets_another_board(other):
    store_entry(OWN, rate=0)
    store_entry(OWN, rate=1, **other)
    boards = standings().boards
    assert sorted([row.score for row in board.entries] for board in boards) == [[0], [1]]
    assert len({board.title for board in boards}) == 2


@pytest.mark.parametrize("other", [{"weights": "retrained"}, {"tokenizer": "b"}])
def test_one_name_with_other_weights_or_facts_is_another_model(other):
    store_entry(OWN, rate=0)
    store_entry(OWN, rate=1, **other)
    (board,) = standings().boards
    assert len({row.model for row in board.entries}) == 2
    assert [row.rank for row in board.entries] == [1, 1]


def test_checkpoints_are_in_order_and_equal_weights_are_pointed_out():
    for step in (10_000, 2000):
        store_entry(OWN, model=f"m@step{step}", weights="same")
    assert "m@step2000 and m@step10000 have the same weights." in standings().boards[0].notes


def test_a_duplicate_counts_once(capsys):
    files = store_entry(OWN)
    before = rows()
    shutil.copy(files[0], OWN / "copy.json")
    shutil.copytree(OWN, "again")
    assert rows(OWN, "again", OWN) == before
    assert capsys.readouterr().err == ""


def test_own_results_do_not_change_shipped_ones(shipped, capsys):
    store_entry(shipped, rate=0.2)
    store_entry(shipped, "idea", rate=0.5)
    before = rows()
    twin, extra = store_entry(OWN, "idea", seeds=(0, 5), rate=1)
    store_entry(OWN, code="edited = 1\n", rate=0, loss=1)
    after = rows(OWN, shipped)
    assert {name: after.pop(name) for name in before} == before
    ((name, row),) = after.items()
    assert name.startswith("statement_only #") and not row.shipped and "local" in row.flags
    notes = capsys.readouterr().err
    assert str(twin) in notes and str(extra) in notes
    assert not any(row.shipped for row in rows(OWN).values())


def test_own_seeds_complete_a_provisional_baseline_for_own_entries_only(shipped, capsys):
    store_entry(shipped, seeds=(0,), rate=0.2)
    store_entry(shipped, "idea", rate=0.5)
    before = rows()
    store_entry(OWN, seeds=(1, 2), rate=0.2)
    store_entry(OWN, "mine", rate=0.9)
    after = rows()
    assert {name: after.pop(name) for name in before} == before and before["idea"].rank is None
    assert after.pop("mine").rank == 1
    ((name, baseline),) = after.items()
    assert (baseline.seeds, baseline.rank, baseline.flags) == ([0, 1, 2], 2, ["local"])
    assert compare("mine", name)[0].seeds == [0, 1, 2]
    assert capsys.readouterr().err == ""


def test_compare_says_when_narrowing_leaves_a_side_out():
    store_entry(OWN, "mine")
    store_entry(OWN, model="other")
    with pytest.raises(UserError, match="other has no results with method mine"):
        compare("pythia-70m", "other", method="mine")


def test_bad_files_are_named_and_skipped(cli):
    store_entry(OWN)
    cut, newer, edited = store_entry(OWN, "bad")
    cut.write_text(cut.read_text()[:500])
    newer.write_text(json.dumps(json.loads(newer.read_text()) | {"schema": 99}))
    edited.write_text(json.dumps(json.loads(edited.read_text()) | {"score": 1.0}))
    code, out, err = cli("leaderboard", "--format", "json")
    assert code == 0
    assert [row["method"] for row in json.loads(out)["boards"][0]["entries"]] == ["statement_only"]
    assert all(file.name in err for file in (cut, newer, edited)) and "Upgrade" in err


def test_reading_imports_no_torch_and_help_no_numpy():
    store_entry(OWN)
    script = (
        "import sys, factbench.cli; assert not {'numpy', 'scipy', 'jinja2'} & sys.modules.keys();"
        "from factbench import standings; standings('results').render('html'); assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_compare_methods(cli):
    store_entry(OWN, rates={"list": 0}, luck="same")
    store_entry(OWN, "mine", seeds=(0, 1, 2, 3), rates={"list": 1}, luck="same")
    (found,) = compare("mine", "statement_only")
    assert (found.seeds, found.paired_by_fact) == ([0, 1, 2], True)
    assert {name: each.difference for name, each in found.differences.items() if each.significant} == pytest.approx(
        {"list": 1, "score": 1 / 7}
    )
    code, out, _ = cli("compare", "statement_only", "mine", "--model", "pythia-70m")
    assert code == 0 and "-100.0" in out and "left out: 3" in out


def test_compare_models_pairs_by_fact_only_if_they_are_the_same(cli):
    for model, tokenizer in (("small", "a"), ("large", "a"), ("qwen", "b")):
        store_entry(OWN, model=model, tokenizer=tokenizer)
    assert compare("small", "large")[0].paired_by_fact
    (found,) = json.loads(cli("compare", "small", "qwen", "--json")[1])
    assert not found["paired_by_fact"]
    assert "by seed only" in found["notes"][0] and "`natural`" in found["notes"][1]


def test_compare_gives_the_newest_benchmark_version_first():
    for method in ("statement_only", "mine"):
        store_entry(OWN, method, seeds=(0,), version=1)
        store_entry(OWN, method, seeds=(1,), version=2)
        store_entry(OWN, method, seeds=(2,), version=3)
    assert [each.seeds for each in compare("mine", "statement_only")] == [[2], [1], [0]]


def test_one_seed_proves_nothing():
    store_entry(OWN, seeds=(0,), rate=0)
    store_entry(OWN, "mine", seeds=(0,), rate=1)
    score = compare("mine", "statement_only")[0].differences["score"]
    assert (score.difference, score.significant) == (1, False)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("statement_onyl", "Did you mean 'statement_only'"),
        ("pythia-70m", "a method and one a model"),
        ("statement_only", "Both sides"),
        ("late", "no seed in common"),
        ("elsewhere", "no version, task, protocol and model in common"),
        ("twice", "several versions"),
        ("tuned", "only with other settings: 'tuned rate=2'"),
    ],
)
def test_compare_refuses(other, message):
    store_entry(OWN, seeds=(0,))
    store_entry(OWN, "late", seeds=(5,))
    store_entry(OWN, "tuned", seeds=(0,), fields={"rate": 2})
    store_entry(OWN, "elsewhere", seeds=(0,), protocol="smoke")
    store_entry(OWN, "twice", seeds=(0,))
    store_entry(OWN, "twice", seeds=(0,), code="other = 1\n")
    with pytest.raises(UserError, match=message):
        compare("statement_only", other)


def test_compare_names_the_settings_that_a_method_has_on_the_task():
    store_entry(OWN, seeds=(0,), task="natural")
    store_entry(OWN, "tuned", seeds=(0,), task="natural", fields={"rate": 2})
    store_entry(OWN, "tuned", seeds=(0,))
    with pytest.raises(UserError, match="only with other settings: 'tuned rate=2'"):
        compare("statement_only", "tuned", folders=OWN, task="natural")


@pytest.mark.parametrize(("other", "is_noted"), [("bf16", True), ("fp32", False), (None, False)])
def test_compare_says_when_the_arithmetic_differs(other, is_noted):
    store_entry(OWN, seeds=(0,), arithmetic="fp32")
    store_entry(OWN, "mine", seeds=(0,), arithmetic=other)
    assert ("trained in fp32, and B in bf16" in " ".join(compare("statement_only", "mine")[0].notes)) == is_noted


@pytest.mark.parametrize("arguments", [["nowhere"], ["--format", "pdf"], ["--model", "gpt"]])
def test_mistakes_exit_with_2(cli, arguments):
    store_entry(OWN, seeds=(0,))
    code, out, err = cli("leaderboard", *arguments)
    assert (code, out) == (2, "") and arguments[-1] in err


@pytest.mark.parametrize("format", ["table", "markdown", "html"])
def test_an_empty_board_says_so(format):
    assert "no results yet" in standings().render(format)


def test_compare_gives_the_loss_with_a_paired_t_interval(cli):
    from scipy.stats import ttest_rel

    losses = {"gentle": [4.1, 4.3, 4.2], "harsh": [4.5, 4.8, 4.65]}
    for method, values in losses.items():
        for seed, loss in enumerate(values):
            store_entry(OWN, method, [seed], loss=loss)
    store_entry(OWN, "once", [0])
    found = compare("gentle", "harsh")[0].loss_change
    assert (found.low, found.high) == pytest.approx(ttest_rel(*losses.values()).confidence_interval())
    assert (
        cli("compare", "gentle", "harsh")[1].partition("nats")[2].split()[:7]
        == "+0.20 +0.65 -0.45 -0.57 to -0.33 A".split()
    )
    assert compare("gentle", "once")[0].loss_change.low is None


def test_compare_takes_a_setting_in_any_spelling():
    for fields in (None, {"energy": 0.0, "on": True}):
        store_entry(Path("results"), "mine", fields=fields)
    (found,) = compare("mine", "mine on=True energy=0", folders="results", quiet=True)
    assert found.b.method == "mine energy=0.0 on=true"
