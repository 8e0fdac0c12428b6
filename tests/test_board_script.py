"""The script that runs the published board."""

import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from records import store_entry

import factbench
from factbench.plugins.method_registry import shipped_methods
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.spec.presets import PROTOCOLS
from factbench.spec.version import VERSION

main = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "board.py"))["main"]


def test_each_entry_is_a_valid_request_that_is_submitted_once(monkeypatch, tiny):
    asked, submitted = [], []
    (shipped,) = store_entry(Path("leaderboard/results"), seeds=[0], version=VERSION)
    store_entry(Path("leaderboard/results"), seeds=[0], version=VERSION - 1)

    def evaluate(method, model, *, task, seeds, settings, out):
        make_request(method, make_setup(tiny(), task), seeds, settings).recipes()
        assert bool(settings) == (method == "kl_replay+mlps+answer_only")
        assert (model, task, method) not in asked and list(seeds) == [0, 1, 2, 3, 4]
        asked.append((model, task, method))
        return [factbench.read_result(shipped), SimpleNamespace(id=f"{model} {task} {method}")]

    monkeypatch.setattr(factbench, "evaluate", evaluate)
    monkeypatch.setattr(factbench, "submit", lambda runs, out, trials: submitted.append((*runs, trials)))
    main([])
    assert [file.name for file in Path("results/board").iterdir()] == [shipped.name]
    assert len(submitted) == len(asked) and ("pythia-70m capitals lora", 3) in submitted
    # Those three do nothing without documents or chat, and `refusing` is refused there.
    small = {method for model, _, method in asked if model == "pythia-70m"}
    assert set(shipped_methods()) - small == {"notes", "quotes", "requests", "refusing"}

    asked.clear()
    main(["pythia-410m", "profiles"])
    assert {each[:2] for each in asked} == {("pythia-410m", "profiles")}


def test_one_command_adds_a_qwen_to_the_board_and_a_second_trains_nothing(monkeypatch, tiny, updates):
    monkeypatch.setitem(PROTOCOLS, "quick", PROTOCOLS["smoke"])
    plan, qwen = Path("plan.toml"), str(tiny("qwen2"))
    part = f'models = ["other", "{qwen}"]\ntasks = ["capitals"]\nmethods = "statement_only lora"'
    plan.write_text(f"seeds = [0]\ntrials.lora = 2\n[[part]]\n{part}")
    Path("pyproject.toml").touch()
    Path("leaderboard/results").mkdir(parents=True)
    main([qwen, "lora"], plan)
    assert {file.name.split("--")[0] for file in Path("leaderboard/results").glob("*--seed*")} == {"lora"}
    main([qwen], plan)
    (board,) = factbench.standings("leaderboard/results").boards
    assert {row.method: row.trials for row in board.entries} == {"statement_only": 0, "lora": 2}
    shutil.rmtree("results")
    shutil.rmtree("cache")
    updates.clear()
    main([qwen], plan)
    assert not updates


@pytest.mark.parametrize(
    ("names", "message"), [(["profile"], "no model, task or method profile"), (["pythia-70m", "batches"], "No part")]
)
def test_a_choice_that_matches_nothing_is_refused(names, message):
    with pytest.raises(SystemExit, match=message):
        main(names)
