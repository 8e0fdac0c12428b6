"""Train, ask and mark are three steps, and a change to one repeats none before it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from records import store_entry
from tiny import edit_json

import factbench
from factbench import UserError
from factbench.scoring.asker import Asker
from factbench.spec.version import VERSION

REVERSE = Path(__file__).parents[1] / "docs" / "example" / "reverse.py"


@pytest.fixture
def asked(monkeypatch):
    """The prompts that reach a model."""
    prompts, ask = [], Asker.ask

    def noting(self, lm, queries, *arguments, **options):
        prompts.extend(each.question.prompt for each in queries)
        return ask(self, lm, queries, *arguments, **options)

    monkeypatch.setattr(Asker, "ask", noting)
    return prompts


@pytest.fixture
def stricter_judge(monkeypatch):
    """Call it, and only a reply about a subject that ends in an even digit can be right."""

    def install():
        from factbench.records import marking

        def judge(reply, answers, forbidden, subject, usual=marking.is_right, **options):
            return usual(reply, answers, forbidden, subject, **options) and subject[-1:] not in set("13579")

        monkeypatch.setattr(marking, "is_right", judge)
        for module in ("marking", "consistency"):
            monkeypatch.setattr(f"factbench.records.{module}.JUDGE_REVISION", 99)

    return install


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_a_new_question_set_costs_only_its_asking(run, updates, asked):
    plain = run()
    del updates[:], asked[:]
    more = run(questions=REVERSE)
    assert not updates and sorted(asked) == sorted(row.prompt for row in more.rows("reverse")) != []
    assert more.training_id == plain.training_id and more.id != plain.id
    assert [row for row in more.table if row.set != "reverse"] == plain.table


def test_another_rule_of_decoding_asks_again_and_trains_nothing(run, updates, asked, monkeypatch):
    first = run()
    count = len(asked)
    del updates[:], asked[:]
    monkeypatch.setattr("factbench.scoring.evaluator.DECODING", "another")
    second = run(out="second")
    assert not updates and len(asked) == count and second.id != first.id


def test_other_weights_are_asked_anew(run):
    assert run(settings={"stage_two_rate": 1e-2}).table != run().table


def test_a_new_judge_marks_a_finished_run_again_without_a_model(run, stricter_judge, monkeypatch):
    first = run()
    stricter_judge()
    monkeypatch.setattr("factbench.model.pretrained.load_model", None)
    second = run()
    assert (second.id, first.judge != second.judge == 99) == (first.id, True)


def test_rescoring_gives_the_new_judges_figures_and_leaves_its_files_as_they_were(stricter_judge, cli):
    files = store_entry(Path("results"), seeds=(0, 1), version=3, rate=1)
    before = contents("results")
    assert cli("rescore", "results")[:2] == (0, "Records rescored: 2. Changed: 0. Marks changed: 0.\n")
    stricter_judge()
    assert "factbench rescore" in factbench.verify("results")[0].problems[0]
    assert factbench.standings("results").boards[0].entries[0].recall == 0.5
    code, out, err = cli("rescore", "results")
    assert code == 0 and "Changed: 2." in out and "Nothing was written" in err
    outcomes = factbench.rescore("results", to="new")
    assert [(each.file, each.changes["recall"]) for each in outcomes] == [(file, (1, 0.5)) for file in files]
    assert contents("results") == before
    assert cli("verify", "new")[:2] == (0, "2 of 2 records verified.\n")
    old, new = (factbench.read_result(folder / files[0].name) for folder in (Path("results"), Path("new")))
    assert (new.id, new.recall) == (old.id, 0.5) and [row.reply for row in new.table] == [
        row.reply for row in old.table
    ]


def test_a_question_that_the_base_model_fails_under_the_new_judge_stops_counting(stricter_judge):
    (file,) = store_entry(Path("results"), seeds=(0,), version=3, restraint=1)
    stricter_judge()
    factbench.rescore(file, to="new")
    result = factbench.read_result(Path("new", file.name))
    assert (len(result.rows("other_relation")), result.restraint) == (64, 1)


@pytest.mark.parametrize("to", ["results", ".", "notes.txt"])
def test_it_writes_only_to_a_new_folder(to):
    store_entry(Path("results"), seeds=(0,))
    Path("notes.txt").write_text("mine")
    before = contents(".")
    with pytest.raises(UserError, match="never overwrites"):
        factbench.rescore("results", to=to)
    assert contents(".") == before


def test_two_differing_records_of_one_run_are_refused_and_nothing_is_left():
    store_entry(Path("a"), seeds=(0,))
    store_entry(Path("b"), seeds=(0,), rate=1)
    with pytest.raises(UserError, match="with other results"):
        factbench.rescore(["a", "b"], to="new")
    assert not Path("new").exists()


def test_a_damaged_file_is_named_and_the_others_are_rescored(cli):
    damaged, _ = store_entry(Path("results"), seeds=(0, 1))
    damaged.write_text(json.dumps([1]))
    code, out, err = cli("rescore", "results", "--to", "new")
    assert code == 1 and damaged.name in err and "rescored: 1." in out and len(list(Path("new").glob("*.json"))) == 1


@pytest.mark.slow
def test_shipped_records_keep_their_scores_and_need_no_torch():
    code = """
import sys, factbench
from factbench.leaderboard.folders import SHIPPED
methods = ("statement_only", "recommended")  # between them they are on every board
outcomes = factbench.rescore([file for name in methods for file in SHIPPED.glob(f"{name}--*--seed0--*")])
assert len(outcomes) > 10 and not any(each.problem or "score" in each.changes for each in outcomes)
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_tokenizer_that_splits_otherwise_gets_another_id_and_is_asked_anew(run, tiny):
    folder = shutil.copytree(tiny(), Path("model"))
    first = run("untrained", folder)
    edit_json(folder / "tokenizer.json", normalizer={"type": "Prepend", "prepend": " "})
    second = run("untrained", folder)
    assert second.id != first.id and second.rows("forms") != first.rows("forms")


def test_force_asks_again(run, asked):
    first = run("untrained")
    del asked[:]
    assert run("untrained", force=True).table == first.table and first.rows("forms")[0].prompt in asked


def test_cached_replies_count_towards_the_cap(run, monkeypatch):
    run("untrained")
    before = set(Path("cache/notes").glob("replies-*"))
    monkeypatch.setenv("FACTBENCH_CACHE_GB", "0")
    run()
    assert before and not any(file.exists() for file in before)


def test_every_reader_gives_todays_marks(stricter_judge):
    file = min(store_entry(Path("results"), version=VERSION))
    before = factbench.read_result(file).recall
    stricter_judge()
    assert before != factbench.read_result(file).recall in list(factbench.to_frame("results")["recall"])


def test_saved_models_verify_and_rescore_beside_their_records(run, tiny):
    run("untrained")
    factbench.evaluate(
        ["untrained", "in_context"], tiny(), protocol="smoke", quiet=True, save_model="saved", out="other"
    )
    assert [each.problem for each in factbench.rescore(["results", "other", "saved"], to="again")] == [None] * 5
    assert [each.problems for each in factbench.verify(["saved", "again"])] == [()] * 6
    with pytest.raises(UserError, match="each run twice"):
        factbench.rescore("results", to="results/again")


def test_a_record_in_which_no_reply_counts_is_named_and_skipped(run):
    run("untrained")
    (file,) = Path("results").glob("*.json")
    table = json.loads(file.read_text())["replies"]
    edit_json(file, replies=table | {"counts": [False] * len(table["counts"])})
    assert "one reply for each fact" in factbench.verify("results")[0].problems[0]
