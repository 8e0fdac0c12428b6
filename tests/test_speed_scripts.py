"""The speed benchmarks do the work that they claim to. Nothing here is timed."""

import os
from argparse import Namespace
from pathlib import Path

import pytest
import torch

from factbench.spec.presets import PROTOCOLS
from factbench.training.trainer import Trainer


@pytest.fixture(autouse=True)
def speed_folder(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent / "speed")


def test_the_baseline_trains_to_the_same_weights(tiny):
    from baseline import Baseline
    from cpu import prepare

    from factbench.model.optimizer import adamw

    sizes = {"old_facts": 8, "new_facts": 8, "scored_facts": 4, "spare_facts": 4, "candidates": 16}
    experiment, plan = prepare("statement_only", str(tiny()), sizes | {"stage_one_updates": 1, "warmup_updates": 0})
    plain, lm = Baseline(experiment), experiment.base.load()
    plain.train(plan.streams["stage_one"], 1e-2)
    trainer = Trainer(lm, adamw(lm.model, 1e-2, 0.01), experiment.protocol, experiment.execution)
    assert list(trainer.train(plan.streams["stage_one"], lambda index: None)) == [1]
    for ours, theirs in zip(lm.model.parameters(), plain.model.parameters(), strict=True):
        if ours.ndim > 1:  # Trainer spares biases and norms the weight decay
            torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


def test_the_benchmark_of_paper_runs(monkeypatch, capsys):
    import paper

    monkeypatch.setattr("sys.argv", "paper.py --device cpu --shapes tiny --updates 1 --rounds 1".split())
    paper.main()
    assert "the paper's loop" in capsys.readouterr().out
    shapes = {name: paper.random_model(name, torch.device("meta")) for name in list(paper.SHAPES)[:3]}
    assert [round(model.num_parameters() / 1e6) for model in shapes.values()] == [70, 405, 1544]


@pytest.fixture
def small_quick(monkeypatch):
    """`quick` with few facts, whose shift still reads more than two updates of each stage would allow."""
    sizes = {"old_facts": 48, "new_facts": 4, "scored_facts": 2, "spare_facts": 2, "candidates": 52}
    monkeypatch.setitem(PROTOCOLS, "quick", PROTOCOLS["quick"].model_copy(update=sizes))


@pytest.mark.parametrize("side", ["baseline", "factbench"])
def test_each_side_of_make_speed_times_its_updates(tiny, small_quick, monkeypatch, tmp_path, side):
    import cpu

    monkeypatch.setattr(Trainer, "update", Trainer.update)  # which the worker replaces
    monkeypatch.setattr(os, "environ", dict(os.environ))
    cpu.start_worker(
        side, str(tmp_path), Namespace(model=str(tiny()), updates=2, precision="auto", bf16_baseline=False)
    )
    assert list(map(len, cpu.train("residual_shift").stages)) == [2, 2]


def test_the_other_scripts_run(tiny, small_quick, monkeypatch, capsys, tmp_path):
    import board
    import gradients
    import growth

    gradients.measure(str(tiny()))
    assert "shifts and LoRA" in capsys.readouterr().out
    monkeypatch.setattr(growth, "MODEL", str(tiny()))
    growth.own_facts([3])
    assert "3 own facts, list" in capsys.readouterr().out
    monkeypatch.setattr(board, "RUNS", 4)
    board.write_runs(tmp_path / "runs")
    board.time_board(tmp_path / "runs", "table")
    assert "s wall" in capsys.readouterr().out
