"""`--save-model` on disks as they really are, and `--save-adapter`."""

import errno
import json
import os
from pathlib import Path

import peft
import pytest
import torch
import transformers
from records import replies
from tiny import load_lm

import factbench
from factbench import UserError
from factbench.records.model_card import model_card

pytestmark = pytest.mark.usefixtures("shared_replies")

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
    assert {"model.safetensors", "factbench.json"} < set(names(SAVED))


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
    for name in sorted(whole, key=lambda name: name == "factbench.json")[moved:]:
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


def private_files():
    Path("secret-wiki").mkdir(exist_ok=True)
    Path("secret-wiki/secret-page.txt").write_text("The owner of Zorblat is Quenby Marsh.")
    Path("secret-sheet.csv").write_text("subject,relation,answer\nZorblat,owner,Quenby Marsh\n")
    return {"facts": "secret-sheet.csv", "documents": "secret-wiki"}


@pytest.mark.parametrize("flag", ["save_model", "save_adapter"])
def test_nothing_private_is_in_the_folder(run, flag):
    result = run("lora", **private_files(), **{flag: SAVED})
    held = b"".join(each.name.encode() + each.read_bytes() for each in SAVED.iterdir())
    assert not any(word in held for word in (b"secret", b"Zorblat", b"Quenby", str(Path.cwd()).encode()))
    assert factbench.read_result(f"saved.{result.id}.factbench.json") == result


def test_the_record_is_found_after_a_rename_and_its_loss_is_told(run, cli):
    first = run(**private_files(), save_model=SAVED)
    Path("more.csv").write_text("subject,relation,answer\nBal,owner,Kin\n")
    SAVED.rename("renamed")
    assert len(run(model="renamed", facts="more.csv").facts) == 2 and not factbench.verify("renamed")[0].problems
    Path(f"saved.{first.id}.factbench.json").unlink()
    assert "is not beside it" in cli("show", "renamed")[2]
    code, _, notes = cli(
        "eval", "--model", "renamed", "--facts", "more.csv", "--method", "untrained", "--protocol", "smoke"
    )
    assert code == 0 and "neither kept nor checked" in notes


def test_forcing_replaces_our_card_and_never_the_users(run):
    run(save_model=SAVED)
    card = (SAVED / "README.md").read_text()
    (SAVED / "README.md").unlink()
    run(save_model=SAVED, force=True)
    assert (SAVED / "README.md").read_text() == card
    (SAVED / "README.md").write_text("My own words.")
    run(save_model=SAVED, force=True)
    assert (SAVED / "README.md").read_text() == "My own words."


def test_after_a_second_batch_the_card_names_the_original_model(run):
    run(**private_files(), save_model=SAVED)
    (file,) = Path().glob("saved.*.factbench.json")
    record = json.loads(file.read_text())
    second = run(model=SAVED, facts="secret-sheet.csv")
    original = second.lineage.checkpoint.model_copy(update={"hub_id": "some/original"})
    card = model_card(second.model_copy(update={"lineage": second.lineage.model_copy(update={"checkpoint": original})}))
    assert 'base_model: "some/original"' in card and second.lineage.original == record["model"]
