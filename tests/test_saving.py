"""`--save-model` on disks as they really are, and `--save-adapter`."""

import errno
import os
from pathlib import Path

import peft
import pytest
import torch
import transformers
from records import replies
from tiny import load_lm

from factbench import UserError

SAVED = Path("saved")


def names(folder):
    return sorted(each.name for each in folder.iterdir())


def test_all_files_are_as_readable_as_the_umask_allows(run):
    earlier = os.umask(0o022)
    try:
        run(save_model=SAVED)
    finally:
        os.umask(earlier)
    assert {file.stat().st_mode & 0o777 for file in SAVED.iterdir()} == {0o644}


def test_an_empty_mount_point_is_filled_from_within(run, monkeypatch):
    SAVED.mkdir()
    replace = os.replace

    def on_one_disk(source, target):
        if Path(source).resolve().is_relative_to(SAVED.resolve()) != Path(target).resolve().is_relative_to(
            SAVED.resolve()
        ):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        replace(source, target)

    monkeypatch.setattr(os, "replace", on_one_disk)
    run(save_model=SAVED)
    assert {"model.safetensors", "factbench_result.json"} < set(names(SAVED))


def test_a_disk_that_fills_gives_two_lines_and_leaves_nothing(run, monkeypatch, updates):
    def fail(*arguments, **keywords):
        raise Exception("No space left on device (os error 28)")

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"No space left.*\nThe result is kept"):
        patch.setattr(transformers.PreTrainedTokenizerBase, "save_pretrained", fail)
        run(save_model=SAVED)
    assert not SAVED.exists()
    run(save_model=SAVED)
    assert len(updates) == 8


@pytest.mark.parametrize("moved", [0, 2])
def test_what_a_killed_save_left_is_cleared_away(run, moved):
    run(save_model=SAVED)
    whole, partial = names(SAVED), SAVED / ".factbench-partial"
    partial.mkdir()
    for name in sorted(whole, key=lambda name: name == "factbench_result.json")[moved:]:
        (SAVED / name).rename(partial / name)
    run(save_model=SAVED)
    assert names(SAVED) == whole and not list(Path().glob(".*"))


@pytest.mark.parametrize("method", ["rslora", "dora", "pissa"])
def test_a_saved_adapter_on_the_base_model_gives_the_records_replies(run, tiny, method):
    settings = {"rank": 4, "stage_two_rate": 0.003, "stage_one_updates": 0}
    result = run(method, settings=settings, save_adapter="adapter")
    lm = load_lm(tiny())
    before = generated(lm, result)
    lm.model = peft.PeftModel.from_pretrained(lm.model, "adapter")
    said = replies(result, "statement")
    assert all(map(str.startswith, generated(lm, result), said)) and not all(map(str.startswith, before, said))
    assert 'library_name: "peft"' in Path("adapter/README.md").read_text()
    assert str(tiny().parent) not in Path("adapter/adapter_config.json").read_text()


def generated(lm, result):
    prompts = [torch.tensor(lm.encoder.encode([f"The capital of {fact.subject} is"])) for fact in result.facts]
    wholes = (lm.model.generate(input_ids=each, max_new_tokens=20, do_sample=False)[0] for each in prompts)
    return [
        lm.encoder.decode(whole[each.shape[1] :].tolist()).strip() for whole, each in zip(wholes, prompts, strict=True)
    ]


@pytest.mark.parametrize(
    ("method", "task", "message"),
    [
        ("statement_only", "profiles", "no adapter to save"),
        ("one_layer", "profiles", "trains no peft adapter"),
        ("lora", "capitals", "stage one"),
        ("lora", "batches", "Each batch"),
    ],
)
def test_an_adapter_that_cannot_be_is_refused_before_training(run, updates, method, task, message):
    with pytest.raises(UserError, match=message):
        run(method, task=task, save_adapter="adapter")
    assert not updates and not Path("adapter").exists()
