"""Whole runs: the record, both caches and saved models."""

import getpass
import json
import os
import shutil
import socket
from statistics import fmean

import numpy as np
import pandas
import pytest
import torch
import transformers
from records import replies
from tiny import LEARNING, edit_json, save_tiny_model

import factbench
from factbench import UserError
from factbench.data.filler import held_out_text
from factbench.support.cache import Cache
from factbench.support.progress import Reporter
from factbench.tasks.forms import TEST_FORMS
from factbench.tasks.matching import is_exact
from factbench.training.cached_tensors import load_entry, save_entry

OWN_METHOD = """
from factbench import Method
import wording

class Own(Method):
    def stage_one_lines(self, stage):
        return stage.lines(stage.old, [stage.training_forms[wording.NAME]])
"""


def test_the_record_holds_its_scores_and_nothing_of_this_machine(run, tiny, tmp_path):
    (tmp_path / "text.txt").write_text(held_out_text())
    result = run(settings=LEARNING, filler=tmp_path / "text.txt")
    (file,) = tmp_path.glob("results/*.json")
    record = json.loads(file.read_text())
    assert factbench.read_result(file) == result and record["schema"] == 2
    assert [record[key] for key in ("method", "model", "task", "protocol")] == [
        "statement_only",
        "tiny-gpt_neox",
        "capitals",
        "smoke",
    ]
    table = pandas.DataFrame(record["replies"]).query("set == 'forms'")
    exact = {
        name: fmean(is_exact(reply, fact["answer"]) for reply, fact in zip(form["reply"], record["facts"], strict=True))
        for name, form in table.groupby("form")
    }
    assert exact == {name: form["exact"] for name, form in record["forms"].items()}
    assert record["score"] == fmean(exact[form.name] for form in TEST_FORMS[1:]) > 0
    for private in (str(tmp_path), str(tiny().parent), f'"{socket.gethostname()}"', f'"{getpass.getuser()}"'):
        assert private not in file.read_text()


def test_an_fp16_checkpoint_trains_in_fp32(run, tiny, tmp_path):
    run(model=tiny(dtype="float16"), save_model=tmp_path / "saved")
    assert transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "saved").dtype == torch.float32


def test_the_paper_protocol_runs_in_bf16(run, tmp_path):
    (tmp_path / "text.txt").write_text(held_out_text())
    sizes = {"old_facts": 8, "new_facts": 8, "scored_facts": 4, "spare_facts": 2, "candidates": 16}
    updates = {"stage_one_updates": 1, "stage_two_updates": 2, "held_out_tokens": 64}
    result = run(
        "residual_shift",
        protocol="paper",
        filler=tmp_path / "text.txt",
        settings=sizes | updates | {"precision": "bf16", "withheld_stride": 32},
    )
    assert result.environment.arithmetic == "bf16"
    assert (result.cost.tokens["stage_one"], result.cost.tokens["stage_two"]) == (2048, 4096)


def test_two_names_for_the_same_weights_share_a_hash(run, tiny, tmp_path):
    copy = shutil.copytree(tiny(), tmp_path / "copy")
    hashes = [run("untrained", model).inputs.weights for model in (tiny(), copy, tiny(seed=1))]
    assert hashes[0] == hashes[1] != hashes[2]


def test_a_finished_run_is_answered_from_its_record_unless_forced(run, updates):
    first = run()
    assert run() == first and len(updates) == 8
    assert run(force=True).table == first.table and len(updates) == 12


def test_a_record_is_found_again_when_the_cache_is_gone(run, updates, tmp_path):
    first = run()
    shutil.rmtree(tmp_path / "cache")
    assert run(settings={"micro_batch": 2}) == first and len(updates) == 8


def test_methods_share_stage_one(run, updates):
    for name in ("statement_only", "form_mixing", "residual_shift", "lora"):
        run(name)
    assert len(updates) == 4 + 4 * 4


@pytest.mark.parametrize("change", ["weights", "config", "facts", "filler", "method", "helper", "seed", "rate"])
def test_any_other_input_misses_both_caches(run, updates, tmp_path, change):
    model, method, helper, filler = (tmp_path / name for name in ("model", "own.py", "wording.py", "text.txt"))
    save_tiny_model(model, "gpt_neox")
    method.write_text(OWN_METHOD)
    helper.write_text("NAME = 'question'")
    filler.write_text(held_out_text())
    first = run(method, model, filler=filler)
    options = {
        "facts": {"settings": {"world_seed": 1}},
        "seed": {"seeds": [1]},
        "rate": {"settings": {"stage_one_rate": 1e-3}},
    }
    edits = {
        "weights": lambda: save_tiny_model(model, "gpt_neox", seed=1),
        "config": lambda: edit_json(model / "config.json", hidden_act="relu"),
        "filler": lambda: filler.write_text(held_out_text()[500:]),
        "method": lambda: method.write_text(OWN_METHOD.replace("stage.old", "stage.old[1:]")),
        "helper": lambda: helper.write_text("NAME = 'dialogue'"),
    }
    edits.get(change, lambda: None)()
    assert run(method, model, filler=filler, **options.get(change, {})).id != first.id
    assert len(updates) == 16


def test_a_new_comment_keeps_the_id(run, updates, tmp_path):
    (tmp_path / "wording.py").write_text("NAME = 'question'")
    (tmp_path / "own.py").write_text(OWN_METHOD)
    first = run("own.py")
    (tmp_path / "own.py").write_text(f"# mine{OWN_METHOD}")
    assert run("own.py") == first and len(updates) == 8


def test_the_cache_evicts_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setenv("FACTBENCH_CACHE_GB", "0.001")
    cache, entry = Cache(Reporter(quiet=True)), {"weights": torch.zeros(100_000)}
    save_entry(cache, "a", entry)
    save_entry(cache, "b", entry)
    os.utime(cache.folder / "weights" / "b.pt", (0, 0))
    save_entry(cache, "c", entry)
    save_entry(cache, "huge", {"weights": torch.zeros(300_000)})
    assert [key for key in ("a", "b", "c", "huge") if load_entry(cache, key)] == ["a", "c"]


@pytest.mark.parametrize(("name", "family"), [("residual_shift", "llama"), ("lora", "qwen2"), ("dora", "gpt2")])
def test_plain_transformers_reproduces_the_score_of_a_saved_model(run, tiny, tmp_path, family, name):
    settings = LEARNING if name == "residual_shift" else {"stage_two_rate": 2e-3}
    result = run(name, tiny(family), settings=settings, save_model=tmp_path / "saved")
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "saved")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "saved")
    for fact, reply in zip(result.facts, replies(result, "colon"), strict=True):
        prompt = tokenizer(f"The capital of {fact.subject}:", return_tensors="pt")
        generated = model.generate(**prompt, max_new_tokens=20)[0, prompt["input_ids"].shape[1] :]
        assert tokenizer.decode(generated).strip().startswith(reply)
    assert (
        run("untrained", tmp_path / "saved").rows("forms")
        == result.rows("forms")
        != run("untrained", tiny(family)).rows("forms")
    )


def test_saving_later_uses_cached_weights_or_trains_again(run, updates, tmp_path):
    first = run()
    assert run(save_model=tmp_path / "one") == first and len(updates) == 8
    shutil.rmtree(tmp_path / "cache")
    assert run(save_model=tmp_path / "two") == first and len(updates) == 16
    assert (tmp_path / "one/model.safetensors").read_bytes() == (tmp_path / "two/model.safetensors").read_bytes()


def test_saving_says_when_the_answers_differ_from_the_record(run, tmp_path, capsys):
    run()
    (file,) = tmp_path.glob("results/*.json")
    record = json.loads(file.read_text())
    record["replies"]["reply"][record["replies"]["set"].index("forms")] = "other"
    file.write_text(json.dumps(record))
    run(save_model=tmp_path / "saved", quiet=False)
    assert "answer otherwise" in capsys.readouterr().err


def test_a_record_that_the_cache_does_not_know_is_said_to_answer(run, tmp_path, monkeypatch, capsys):
    first = run()
    monkeypatch.setenv("FACTBENCH_CACHE", str(tmp_path / "another"))
    assert run(quiet=False) == first
    notes = capsys.readouterr().err
    assert "seed 0: answered from its record" in notes and "Wrote" not in notes


def test_saving_never_overwrites_other_files(run, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis/draft.txt").write_text("mine")
    with pytest.raises(UserError, match="in use"):
        run(save_model=tmp_path / "thesis")
    assert run(save_model=tmp_path / "saved") == run(save_model=tmp_path / "saved")
    with pytest.raises(UserError, match="another run"):
        run("five_form", save_model=tmp_path / "saved")


def test_seeds_may_be_any_sequence_of_whole_numbers(run):
    assert run(seeds=np.array([1])).seed == 1
    with pytest.raises(UserError, match="Give a list"):
        run(seeds=1)


def test_an_edit_in_any_room_forgets_remembered_commands(tmp_path, monkeypatch):
    from factbench.run import request

    (edited := tmp_path / "harness/probes/deeper/file.py").parent.mkdir(parents=True)
    monkeypatch.setattr(request, "__file__", str(tmp_path / "harness/run/request.py"))
    hashes = set()
    for text in ("one", "two"):
        edited.write_text(text)
        hashes.add(request._harness_hash.__wrapped__())
    assert len(hashes) == 2
