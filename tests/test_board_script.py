"""The script that runs the published board."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import factbench
from factbench.run.request import make_request
from factbench.run.setup import make_setup

main = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "board.py"))["main"]


def test_each_entry_is_a_valid_request_that_is_submitted_once(monkeypatch, tiny):
    asked, submitted = [], []

    def evaluate(method, model, *, task, seeds, out):
        make_request(method, make_setup(tiny(), task), seeds).recipes()
        assert (model, task, method) not in asked and list(seeds) == [0, 1, 2, 3, 4]
        asked.append((model, task, method))
        return [SimpleNamespace(id="shipped"), SimpleNamespace(id=f"{model} {task} {method}")]

    monkeypatch.setattr(factbench, "evaluate", evaluate)
    monkeypatch.setattr(factbench, "submit", lambda runs, out, trials: submitted.append((*runs, trials)))
    Path("leaderboard/results").mkdir(parents=True)
    Path("leaderboard/results/a--shipped.json.gz").touch()
    main([])
    assert Path("results/board/a--shipped.json.gz").exists()
    assert len(submitted) == len(asked) and ("pythia-70m capitals lora", 3) in submitted

    asked.clear()
    main(["pythia-410m", "profiles"])
    assert {each[:2] for each in asked} == {("pythia-410m", "profiles")}


def test_a_misspelt_task_is_refused():
    with pytest.raises(SystemExit, match="no task or model profile"):
        main(["profile"])
