"""The script that runs the published board."""

import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import factbench
from factbench.api.tune import Trial, Tuning
from factbench.run.request import make_request
from factbench.run.setup import make_setup

main = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "board.py"))["main"]


def test_each_entry_is_a_valid_request_that_is_tuned_for_profiles_alone_and_submitted_once(monkeypatch, tiny):
    asked, submitted, tuned = {}, [], []

    def evaluate(method, model, *, task, seeds, settings, out):
        make_request(method, make_setup(tiny(), task), seeds, settings).recipes()
        if settings.get("noise") == 0:
            method += " noise=0"
        assert (model, task, method) not in asked and list(seeds) == [0, 1, 2, 3, 4]
        asked[model, task, method] = settings
        return [SimpleNamespace(id="shipped"), SimpleNamespace(id=f"{model} {task} {method}")]

    def tune(method, model, grid, *, task, out):
        trials = [Trial({"rate_factor": each}) for each in grid["rate_factor"]]
        assert len(trials) == 5 and task == "profiles" and method not in tuned
        tuned.append(method)
        return Tuning(trials, trials[0], Trial({}), len(trials), "overall")

    monkeypatch.setattr(factbench, "evaluate", evaluate)
    monkeypatch.setattr(factbench, "tune", tune)
    monkeypatch.setattr(factbench, "submit", lambda runs, out, trials: submitted.append((*runs, trials)))
    Path("leaderboard/results").mkdir(parents=True)
    Path("leaderboard/results/a--shipped.json.gz").touch()
    Path("scripts").mkdir()
    main([])
    assert Path("results/board/a--shipped.json.gz").exists()
    assert asked["pythia-70m", "profiles", "lora"] == {"rate_factor": 1}
    changed = [method for (_, task, method), settings in asked.items() if task == "capitals" and settings]
    assert changed == ["pair_anchor noise=0"] and ("pythia-70m capitals pair_anchor noise=0", 21) in submitted
    assert asked["pythia-70m", "capitals", "pair_anchor noise=0"] == {"noise": 0}
    assert ("pythia-410m profiles pair_anchor noise=0", 23) in submitted
    assert asked["pythia-410m", "profiles", "pair_anchor noise=0"] == {"noise": 0, "rate_factor": 0.5}
    assert len(submitted) == len(asked) and ("pythia-70m profiles lora", 8) in submitted

    chosen = asked.copy()
    asked.clear()
    shutil.rmtree("results")
    main([])
    assert asked == chosen  # from the kept trials, since `tune` above refuses a second call

    asked.clear()
    main(["pythia-410m", "profiles"])
    assert {each[:2] for each in asked} == {("pythia-410m", "profiles")}


def test_a_misspelt_task_is_refused():
    with pytest.raises(SystemExit, match="no task or model profile"):
        main(["profile"])
