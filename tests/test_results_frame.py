"""One table of runs, in which a shared name is not enough to be averaged."""

from pathlib import Path

import pytest
from records import make_record, store_entry
from tiny import save_tiny_model

import factbench
from factbench.run.jobs import Job

METHOD = "import factbench\n\nclass Mine(factbench.Method):\n    note = {!r}\n"


def test_a_frame_has_a_row_for_each_run_and_its_means_are_the_boards():
    store_entry(Path("results"), rates={"list": 0.1})
    store_entry(Path("results"), "mine", seeds=(0, 1, 2, 7), loss=4.25)
    frame, board = factbench.to_frame("results"), factbench.standings("results").to_frame().set_index("method")
    means = frame[frame["counted"]].groupby("method").mean(numeric_only=True)
    assert len(frame) == 7 and means["loss_change"].to_dict() == {"mine": 0.25, "statement_only": 0}
    assert means["score"].to_dict() == pytest.approx(board["score"].to_dict())
    assert means["forms.list"].to_dict() == pytest.approx(board["list"].to_dict())


def test_records_that_only_share_a_name_get_other_names():
    records = [make_record(code=code, seed=seed)[0] for code in ("a = 1\n", "a = 2\n") for seed in (0, 1)]
    frame = factbench.to_frame([*records, records[0]])
    assert list(frame["id"]) == [record.id for record in records]
    assert list(frame.groupby("method").size()) == [2, 2] and frame["method"].str.startswith("statement_only #").all()
    assert factbench.to_frame([]).empty and len(factbench.to_frame(records[0])) == 1


def test_eval_keeps_two_methods_of_one_name_apart(cli, tiny):
    for folder in "ab":
        Path(folder).mkdir()
        Path(folder, "mine.py").write_text(METHOD.format(folder))
    asked = ["--model", tiny(), "--protocol", "smoke", "--save-model", "saved"]
    code, out, _ = cli("eval", "--method", "a/mine.py,b/mine.py", *asked)
    assert (
        code == 0 and len([line for line in out.splitlines() if line.startswith("mine #") and ": track" in line]) == 2
    )
    assert sorted(each.name for each in Path("saved").glob("*/")) == ["mine-1-seed0", "mine-2-seed0"]


def test_a_sweep_keeps_two_models_of_one_name_apart(cli, monkeypatch):
    monkeypatch.setattr(Job, "run_apart", Job.run_here)
    models = [str(save_tiny_model(Path(folder, "checkpoint-500"), "gpt2", seed)) for seed, folder in enumerate("ab")]
    out = cli("sweep", "--method", "untrained", "--model", ",".join(models), "--protocol", "smoke")[1]
    assert [line.split()[3] for line in out.splitlines() if line.startswith("checkpoint-500 #")] == ["1", "1"]
