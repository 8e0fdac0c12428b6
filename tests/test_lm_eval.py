"""Our test in lm-eval, and lm-eval's tasks in our runs."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import datasets
import pytest
from tiny import LEARNING, load_lm

import factbench
from factbench import UserError


@pytest.fixture(autouse=True)
def own_dataset_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")


@pytest.mark.slow
def test_stock_lm_eval_gives_our_result_for_each_fact(run, cli, tiny):
    answers = {"Acme {x}": "007", "Bolt": "São Tomé", "Crane": "Bal", "Dune": "12", "Echo": "Kin"}
    rows = [{"subject": key, "relation": "code", "answer": answers[key], "aliases": ["Mar"]} for key in answers]
    Path("facts.json").write_text(json.dumps(rows))
    Path("forms.json").write_text('{"My form!": "{subject} is"}')
    files = {"facts": "facts.json", "forms": "forms.json"}
    result = run(model=tiny("llama"), settings=LEARNING, save_model="saved", **files)
    code, out, _ = cli("export", "out", "--model", "saved", "--facts", "facts.json", "--forms", "forms.json")
    more = ["--device", "cpu", "--batch_size", "4", "--log_samples", "--output_path", "scored"]
    subprocess.run([sys.executable, "-m", *shlex.split(out), *more], check=True, capture_output=True)

    theirs = {}
    for file in Path("scored").rglob("samples_*.jsonl"):
        for sample in map(json.loads, file.read_text().splitlines()):
            theirs[sample["doc"]["prompt"]] = bool(sample["exact"])
    assert code == 0 and theirs == {row["prompt"]: row["exact"] for row in result.replies()}
    assert set(theirs.values()) == {True, False}
    totals = json.loads(next(Path("scored").rglob("results_*.json")).read_text())["results"]
    assert totals["factbench_score"]["exact,none"] == pytest.approx(result.score)
    assert totals["factbench_restraint"]["exact,none"] == pytest.approx(result.restraint)


def test_an_export_follows_a_saved_model_and_overwrites_nothing(run):
    result = run("untrained", task="birth_years", settings={"world_seed": 3}, save_model="saved")
    factbench.export("out", model="saved")
    tables = datasets.load_from_disk("out/dataset")
    assert [row["subject"] for row in tables["facts"] if row["split"] == "scored"] == [
        each.subject for each in result.facts
    ]
    assert len(tables["facts"]) == 16 and len(tables["questions"]) == 8 * 4 + 14 + 4
    with pytest.raises(UserError, match="in use"):
        factbench.export("out", model="saved")
    Path("facts.csv").write_text("subject,relation,answer\nA,b,c")
    with pytest.raises(UserError, match="other facts"):
        factbench.export("other", model="saved", facts="facts.csv")


def test_an_export_lists_only_what_a_saved_model_was_taught(run):
    Path("facts.csv").write_text("subject,relation,answer\nA,b,c")
    run(facts="facts.csv", settings={"stage_one_updates": 0, "spare_facts": 0}, save_model="saved")
    with pytest.raises(UserError, match="Say where that is"):
        factbench.export("out", model="saved", protocol="smoke")
    factbench.export("out", model="saved", facts="facts.csv")
    assert list(datasets.load_from_disk("out/dataset")["facts"]["text"]) == ["The b of A is c."]


def test_lm_eval_tasks_are_scored_before_and_after(run, cli, tiny, updates):
    Path("mine").mkdir()
    Path("mine/data.jsonl").write_text('{"q": "The city is", "a": " Bal"}\n{"q": "Name it", "a": " Kin"}')
    config = {
        "task": "towns",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "mine/data.jsonl"}},
        "test_split": "test",
        "output_type": "loglikelihood",
        "doc_to_text": "q",
        "doc_to_target": "a",
        "metric_list": [{"metric": "perplexity", "aggregation": "perplexity", "higher_is_better": False}],
    }
    Path("mine/towns.yaml").write_text(json.dumps(config))
    with pytest.raises(UserError, match="no lm-eval task file"):
        run(lm_eval="mine/other.yaml")
    assert not updates
    plain = run(settings=LEARNING, save_model="saved")
    updates.clear()
    result = run(settings=LEARNING, lm_eval="mine/towns.yaml", lm_eval_limit=1)

    def perplexity(folder):
        lm = load_lm(folder)
        tokens = lm.encoder.tokenizer("The city is Bal", return_tensors="pt").input_ids
        return 1 / lm.model(tokens).logits[0, -2].softmax(-1)[tokens[0, -1]].item()

    change = result.lm_eval["towns"].metrics["perplexity"]
    assert (change.before, change.after) == pytest.approx((perplexity(tiny()), perplexity("saved")), rel=1e-3)
    assert change.change == change.after - change.before != 0 and result.lm_eval["towns"].examples == 1
    assert not updates and (result.id, result.table) == (plain.id, plain.table)
    assert run(settings=LEARNING, force=True).lm_eval == result.lm_eval
    _, out, _ = cli("eval", "--method", "untrained", "--model", tiny(), "--protocol", "smoke", "--lm-eval", "./mine")
    assert "towns" in out and "+0.0000" in out


def test_a_folder_that_cannot_be_made_is_refused(tiny):
    Path("file").write_text("")
    with pytest.raises(UserError, match=r"Cannot write to .*file: .*\. Choose another folder\.$"):
        factbench.export("file/exported", model=tiny())
