"""The verbs eval, list, facts and show, and the messages for mistakes."""

import json
import subprocess
import sys
from importlib.metadata import version

import pytest
from tiny import LEARNING

from factbench import read_result
from factbench.cli.summary import print_summary
from factbench.leaderboard.folders import SHIPPED
from factbench.model.source import find_model
from factbench.spec.version import VERSION


@pytest.fixture
def evaluate(cli, tiny):
    def invoke(*arguments):
        return cli("eval", "--method", "statement_only", "--model", tiny(), "--protocol", "smoke", *arguments)

    return invoke


def imports_torch(*arguments):
    program = "import atexit, sys, factbench.cli as c; atexit.register(lambda: print('torch' in sys.modules)); c.main()"
    done = subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return done.stdout.splitlines()[-1] != "False"


def test_eval_prints_the_table_on_stdout_and_notes_on_stderr(evaluate):
    code, out, err = evaluate("--method", "statement_only,residual_shift", "--seeds", "0-1")
    assert code == 0 and "4 to run" in err and "about" in err and "Wrote" not in out
    assert "mean of seeds 0, 1" in out and "not learned" in out
    assert next(line for line in out.splitlines() if line.startswith("list")).split() == ["list", "0.0", "*0.0"]


def test_json_is_a_list_of_the_stored_records(evaluate, tmp_path):
    code, out, _ = evaluate("--json", "--seeds", "1,0")
    stored = [json.loads(file.read_text()) for file in sorted(tmp_path.glob("results/*.json"), reverse=True)]
    assert code == 0 and json.loads(out) == stored


def test_reported_figures_are_labelled_and_only_for_the_papers_models(run, capsys):
    result = run("lora")
    checkpoint = result.checkpoint.model_copy(update={"hub_id": "EleutherAI/pythia-410m"})
    print_summary([result.model_copy(update={"model": "pythia-410m"})])
    assert "reported" not in capsys.readouterr().out
    print_summary([result.model_copy(update={"model": "pythia-410m", "checkpoint": checkpoint})])
    out = capsys.readouterr().out
    assert "another protocol" in out and "twice the budget" in out
    assert next(line for line in out.splitlines() if line.startswith("colon")).split()[-1] == "1.0"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--method residual_shfit", "'residual_shift'"),
        ("--method five_form+lroa", "'lora'"),
        ("--method missing.py", "no method file"),
        ("--model pythia-410", "'pythia-410m'"),
        ("--model ./no/folder", "no model folder"),
        ("--model .", "no config.json"),
        ("--model someone/model", "give a folder"),
        ("--task capital", "'capitals'"),
        ("--protocol quik", "'quick'"),
        ("--device cuda:9", "no device"),
        ("--seeds one", "whole numbers"),
        ("--seeds 0-99999999", "at most"),
        ("--set stage_two_update=3", "'stage_two_updates'"),
        ("--set stage_two_updates", "KEY=VALUE"),
        ("--set stage_two_updates=many", "integer"),
        ("--set stage_two_updates=0", "greater than"),
        ("--set stage_two_rate=nan", "finite"),
        ("--set precision=fp16", "'fp32' or 'bf16'"),
        ("--set scored_facts=9", "must not exceed"),
        ("--set piece_tokens=1000", "this model takes 512"),
        ("--method form_mixing --set fraction=0.9", "at most 0.5"),
        ("--method residual_shift --set block=2", "0 to 1"),
        ("--method lora --set rank=0", "above 0"),
        ("--method lora --set targets=dense,querry_key_value", "'query_key_value'"),
        ("--filler missing.txt", "Cannot read the filler"),
        ("--protocol paper", "--filler FILE"),
        ("--out /dev/null/results", "--out"),
    ],
)
def test_a_mistake_gets_two_lines_before_any_weights_load(evaluate, monkeypatch, arguments, message):
    monkeypatch.setattr("factbench.model.pretrained.load_model", None)
    code, out, err = evaluate(*arguments.split())
    assert (code, out) == (2, "") and message in err and len(err.splitlines()) <= 2


def test_too_little_memory_is_foreseen(evaluate, monkeypatch):
    monkeypatch.setattr("factbench.model.pretrained.load_model", None)
    monkeypatch.setenv("FACTBENCH_MEMORY_GB", "0.1")
    code, _, err = evaluate()
    assert code == 2 and "GB of memory" in err and "smaller model" in err


def test_settings_reach_their_owners_and_the_record(evaluate):
    settings = ["rank=4", "lora.targets=dense,query_key_value", "block=none", "precision=FP32", "stage_two_updates=2"]
    _, out, _ = evaluate("--method", "residual_shift+lora", "--json", *(f"--set={each}" for each in settings))
    stored = json.loads(out)[0]["settings"]
    assert stored["changed_method"] == {"rank": 4, "targets": ["dense", "query_key_value"]}
    assert stored["changed_protocol"] == {"stage_two_updates": 2}


@pytest.mark.parametrize(
    ("text", "name", "hub_id", "revision"),
    [
        ("Pythia-410M", "pythia-410m", "EleutherAI/pythia-410m", None),
        ("EleutherAI/pythia-410m@step71000", "pythia-410m@step71000", "EleutherAI/pythia-410m", "step71000"),
        ("qwen2.5-1.5b@main", "qwen2.5-1.5b", "Qwen/Qwen2.5-1.5B", None),
        ("someone/model", "someone/model", "someone/model", None),
    ],
)
def test_a_model_has_one_name_however_it_is_written(text, name, hub_id, revision):
    source = find_model(text)
    assert (source.name, source.hub_id, source.revision) == (name, hub_id, revision)


def test_help_list_show_and_a_finished_run_need_no_torch(evaluate, tiny, tmp_path):
    (tmp_path / "own.py").write_text("import torch, factbench\nclass Own(factbench.Method): pass")
    _, out, _ = evaluate("--method", "own.py", "--json")
    again = ["eval", "--method", "own.py", "--model", tiny(), "--protocol", "smoke"]
    for arguments in (["--help"], ["list"], ["show", json.loads(out)[0]["id"][:6]], again):
        assert not imports_torch(*arguments)


def test_list_names_everything(cli):
    listed = json.loads(cli("list", "--json")[1])
    assert list(listed) == ["methods", "tasks", "models", "protocols"]
    assert all(entry["summary"] for entries in listed.values() for entry in entries)
    assert "fraction=0.05" in cli("list", "methods")[1]
    assert "'models'" in cli("list", "model")[2]


def test_facts_prints_what_a_run_scores(cli, run, tiny):
    rows = [json.loads(line) for line in cli("facts", "--model", tiny(), "--protocol", "smoke")[1].splitlines()]
    assert len(rows) == 16 and list(rows[0]) == ["subject", "relation", "answer", "split"]
    scored = [(row["subject"], row["answer"]) for row in rows if row["split"] == "scored"]
    assert scored == [(fact.subject, fact.answer) for fact in run().facts]


def test_show_puts_misses_first_and_keeps_replies_as_text(cli, run, tmp_path):
    run(settings=LEARNING)
    (file,) = tmp_path.glob("results/*.json")
    record = json.loads(file.read_text())
    record["replies"]["reply"][record["replies"]["set"].index("forms")] = "[red]\x1b[2J"
    file.write_text(json.dumps(record))
    out = cli("show", file)[1]
    marks = [line.split()[-1] for line in out.partition("misses in")[2].splitlines()[3:] if line.strip()]
    assert marks == sorted(marks) and set(marks) == {"miss", "ok"} and len(marks) == 32 + 14 + 4
    assert "[red]\\x1b[2J" in out
    assert cli("show", "ffff")[0] == 2


def test_show_finds_a_shipped_run_by_its_id(cli):
    shipped = read_result(min(SHIPPED.glob("*.json.xz")))
    assert json.loads(cli("show", shipped.id[:8], "--json")[1]) == shipped.replies()


def test_the_version_is_printed(cli):
    assert cli("--version")[:2] == (0, f"factbench {version('factbench')}, benchmark version {VERSION}\n")


def test_a_stage_one_that_is_switched_off_is_pointed_out(cli, tiny):
    asked = ["--model", tiny(), "--protocol", "smoke", "--set", "stage_one_updates=0"]
    notes = cli("eval", "--method", "five_form,statement_only", *asked)[2]
    assert "stage one of five_form is never trained" in notes and "stage one of statement_only" not in notes
