"""Ctrl-C, kill -9, a full disk, damaged files and two runs at once."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch
from tiny import RATES

from factbench import Method, UserError, read_result
from factbench.training.trainer import Trainer

DIES_ONCE = """
import os, signal
from pathlib import Path
from factbench import Method

class Dies(Method):
    def edit_batch(self, batch, stage):
        if Path("armed").exists():
            Path("armed").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
"""


class Counting(Method):
    @contextmanager
    def around_stage_two(self, stage):
        stage.memory(self).update(calls=0)
        yield

    def edit_batch(self, batch, stage):
        stage.memory(self)["calls"] += 1
        stage.context_states(["- Capital of Zorvia:"] if stage.memory(self)["calls"] == 1 else ["So"], 0)
        batch.shift(batch.lines[0], 0, torch.full((32,), 0.1).cumsum(0) * stage.memory(self)["calls"])


class Collecting(Method):
    def edit_batch(self, batch, stage):
        stage.memory(self).setdefault("met", set()).add(stage.update)
        batch.shift(batch.lines[0], 0, torch.arange(32.0) * len(stage.memory(self)["met"]))


def command(tiny, method):
    arguments = ["eval", "--method", method, "--model", tiny(), "--protocol", "smoke", "--device", "cpu"]
    return subprocess.Popen([sys.executable, "-m", "factbench", *arguments], stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("method", "stop_at", "total"),
    [("statement_only", 2, 8), ("random_shift+lora_plus", 6, 8), (Counting(), 6, 8), (Collecting(), 6, 10)],
)
def test_an_interrupted_stage_goes_on_from_its_checkpoint(
    run, tiny, monkeypatch, tmp_path, updates, method, stop_at, total
):
    model = tiny("gpt2")  # it has dropout
    unbroken = run(method, model, settings=RATES, out="unbroken")
    monkeypatch.setenv("FACTBENCH_CACHE", str(tmp_path / "another"))
    monkeypatch.setattr("factbench.training.phase_trainer.CHECKPOINT_SECONDS", 0)
    updates.clear()
    update = Trainer.update

    def interrupted(*arguments):
        if len(updates) == stop_at:
            raise KeyboardInterrupt
        return update(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "update", interrupted)
        run(method, model, settings=RATES)
    resumed = run(method, model, settings=RATES)
    assert len(updates) == total  # a set cannot be checkpointed, so that stage starts again
    assert (resumed.table, resumed.cost.tokens) == (unbroken.table, unbroken.cost.tokens)
    assert resumed.seen_forms == unbroken.seen_forms
    assert not list(tmp_path.glob("another/weights/*partial*"))


@pytest.mark.slow
def test_after_kill_9_the_command_goes_on_from_stage_one(run, tiny, tmp_path, updates):
    (tmp_path / "dies.py").write_text(DIES_ONCE)
    (tmp_path / "armed").touch()
    process = command(tiny, "dies.py")
    process.communicate()
    assert process.returncode == -signal.SIGKILL and not list(tmp_path.glob("results/*.json"))
    resumed = run("dies.py")
    assert len(updates) == 4 and resumed.table == run().table


@pytest.mark.slow
def test_two_runs_share_one_folder_and_one_cache(tiny, tmp_path):
    processes = [command(tiny, method) for method in ("statement_only,form_mixing", "form_mixing,statement_only")]
    notes = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert notes.count("Wrote") == 2 and notes.count("Stage one comes from the cache") == 1
    assert {read_result(file).method for file in tmp_path.glob("results/*.json")} == {"statement_only", "form_mixing"}


def fill_disk(patch, folder):
    fsync = os.fsync

    def failing(descriptor):
        if any(file.stat().st_ino == os.fstat(descriptor).st_ino for file in folder.rglob("*")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    patch.setattr(os, "fsync", failing)


def test_a_full_results_disk_leaves_nothing_broken_and_loses_no_training(run, monkeypatch, tmp_path, updates):
    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left"):
        fill_disk(patch, tmp_path / "results")
        run()
    assert not [file for file in (tmp_path / "results").rglob("*") if file.is_file()]
    assert run().cost.tokens["stage_two"] > 0 and len(updates) == 8


def test_a_full_cache_disk_does_not_stop_the_run(run, monkeypatch, tmp_path, capsys):
    fill_disk(monkeypatch, tmp_path / "cache")
    result = run(quiet=False)
    assert "Not cached" in capsys.readouterr().err and not list(tmp_path.glob("cache/weights/*"))
    assert [read_result(file) for file in tmp_path.glob("results/*.json")] == [result]


def test_damaged_files_are_made_again(run, tmp_path):
    first = run()
    for file in [*tmp_path.glob("results/*.json"), *tmp_path.glob("cache/weights/*")]:
        file.write_bytes(file.read_bytes()[:500])
    assert run().table == first.table
    assert [read_result(file).id for file in tmp_path.glob("results/*.json")] == [first.id]


@pytest.mark.parametrize("entry", ["weights/shared-*.pt", "weights/final-*.pt", "notes/replies-*"])
@pytest.mark.parametrize("where", [0.0, 0.001, 0.5, 0.9999])
def test_one_changed_bit_in_the_cache_is_noticed(run, tmp_path, capsys, entry, where):
    first = run(settings=RATES)
    file = min((tmp_path / "cache").glob(entry))
    data = bytearray(file.read_bytes())
    data[int(where * len(data))] ^= 1
    file.write_bytes(data)
    again = run(settings=RATES, out="again", force="shared" in entry, quiet=False)
    assert "is damaged" in capsys.readouterr().err
    assert (again.table, again.retention) == (first.table, first.retention)


@pytest.mark.parametrize(
    "failure",
    [
        "torch.empty(2**60, dtype=torch.uint8)",
        "raise RuntimeError('MPS backend out of memory (MPS allocated: 9 GB)')",
        "raise torch.OutOfMemoryError",
    ],
)
@pytest.mark.parametrize("hook", ["edit_batch", "loss"])
def test_running_out_of_memory_in_a_hook_gives_the_advice(run, tmp_path, hook, failure):
    code = f"import factbench, torch\nclass Greedy(factbench.Method):\n def {hook}(self, first, stage): {failure}"
    (tmp_path / "greedy.py").write_text(code)
    with pytest.raises(UserError, match=r"ran out of memory.\nUse a smaller model"):
        run("greedy.py")
