"""The speed benchmarks do the work that they claim to. Nothing here is timed."""

from pathlib import Path

import pytest
import torch


@pytest.fixture(autouse=True)
def speed_folder(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent / "speed")


def test_the_baseline_trains_to_the_same_weights(tiny):
    from baseline import Baseline
    from cpu import prepare

    from factbench.model.optimizer import adamw
    from factbench.training.trainer import Trainer

    sizes = {"old_facts": 8, "new_facts": 8, "scored_facts": 4, "spare_facts": 4, "candidates": 16}
    experiment, plan = prepare("statement_only", str(tiny()), sizes | {"stage_one_updates": 1, "warmup_updates": 0})
    plain, lm = Baseline(experiment), experiment.base.load()
    plain.train(plan.streams["stage_one"], 1e-2)
    trainer = Trainer(lm, adamw(lm.model, 1e-2, 0.01), experiment.protocol, experiment.execution)
    assert list(trainer.train(plan.streams["stage_one"], lambda index: None)) == [1]
    for ours, theirs in zip(lm.model.parameters(), plain.model.parameters(), strict=True):
        if ours.ndim > 1:  # Trainer spares biases and norms the weight decay
            torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


def test_the_gpu_benchmark_runs_on_a_cpu(monkeypatch, capsys):
    import gpu

    monkeypatch.setattr("sys.argv", "gpu.py --device cpu --shapes tiny --updates 1 --rounds 1 --no-compile".split())
    gpu.main()
    assert "the paper's loop" in capsys.readouterr().out
    shapes = {name: gpu.random_model(name, torch.device("meta"), "sdpa") for name in ("pythia-410m", "qwen2.5-1.5b")}
    assert [round(model.num_parameters() / 1e6) for model in shapes.values()] == [405, 1544]
