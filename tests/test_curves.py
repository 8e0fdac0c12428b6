"""The three figures over updates and over facts, and the logs of training."""

import csv
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from tiny import LEARNING

import factbench
from factbench import UserError

SMOKE = {"protocol": "smoke", "quiet": True, "device": "cpu"}


def test_a_curve_over_updates_ends_at_the_runs_own_figures_where_its_sample_is_all(tiny):
    # With plain training, a tiny model's recall is one lucky reply or none.
    settings = LEARNING | {"stage_two_updates": 160, "curve_every": 100}
    table = factbench.curve("updates", "wordings", tiny(), settings=settings, to="c.svg", **SMOKE)
    (result,) = map(factbench.read_result, Path("results").glob("*.json"))
    assert list(table["updates"]) == [100, 160] and table["kept"].isna().all()
    assert table.iloc[-1][list(result.fitness)].to_dict() == pytest.approx(result.fitness) and result.recall > 0
    assert "too little for kept" in Path("c.svg").read_text()


def test_a_curve_over_facts_has_a_run_of_each_size_whose_updates_follow_the_text(tiny, cli):
    code, out, _ = cli(
        "curve",
        "facts",
        "--method",
        "statement_only",
        "--model",
        tiny(),
        "--protocol",
        "smoke",
        "--sizes",
        "16,8",
        "--to",
        "c.png",
    )
    runs = sorted(
        map(factbench.read_result, Path("results").glob("*.json")), key=lambda run: run.cost.tokens["stage_two"]
    )
    assert [(run.settings.protocol["new_facts"], run.settings.protocol["stage_two_updates"]) for run in runs] == [
        (8, 4),
        (16, 8),
    ]
    rows = [(row["facts"], float(row["restraint"]), row["kept"]) for row in csv.DictReader(out.splitlines())]
    assert rows == [("8", round(runs[0].restraint, 4), ""), ("16", round(runs[1].restraint, 4), "")]
    assert code == 0 and Path("c.png").read_bytes().startswith(b"\x89PNG")


def test_all_sizes_share_one_search_for_the_rate():
    from factbench.api.curve import _for_facts
    from factbench.spec.calibration import trial_protocol
    from factbench.spec.presets import standard_protocol

    usual = standard_protocol("quick", "profiles")
    larger = usual.model_copy(update={key.partition(".")[2]: each for key, each in _for_facts(usual, 1000).items()})
    assert trial_protocol("quick", larger, "profiles", True) == trial_protocol("quick", usual, "profiles", True)


@pytest.mark.parametrize(
    ("over", "options", "message"),
    [
        ("update", {}, "Did you mean"),
        ("updates", {"sizes": [8]}, "curve facts"),
        ("facts", {"to": "c.doc"}, "End --to"),
    ],
)
def test_a_mistake_is_found_before_any_run(tiny, over, options, message):
    with pytest.raises(UserError, match=message):
        factbench.curve(over, "statement_only", tiny(), **options, **SMOKE)
    assert not Path("results").exists()


def test_both_trackers_get_each_updates_loss(run, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    plain = run(task="profiles", settings={"log": "tensorboard"})
    (folder,) = Path("runs").iterdir()
    events, sent = EventAccumulator(str(folder)).Reload().Scalars("loss"), {}
    own = SimpleNamespace(log=lambda figures, step: sent.update({step: figures["loss"]}))
    monkeypatch.setitem(sys.modules, "wandb", SimpleNamespace(init=lambda **_: nullcontext(own), __spec__=True))
    assert run(task="profiles", settings={"log": "wandb"}, out="other").id == plain.id
    assert sent == pytest.approx({each.step: each.value for each in events}) and list(sent) == [1, 2, 3, 4]

    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(UserError, match=r"\[wandb\]"):
        run(settings={"log": "wandb"})


def test_a_record_without_a_curve_does_not_answer_for_one_that_another_folder_had(run, tiny):
    first = factbench.curve("updates", "statement_only", tiny(), settings={"rate_factor": 1}, out="first", **SMOKE)
    run(task="profiles", settings={"rate_factor": 1})
    table = factbench.curve("updates", "statement_only", tiny(), settings={"rate_factor": 1}, **SMOKE)
    assert table.equals(first)


def test_a_method_that_makes_no_updates_is_named_as_left_out(tiny, capsys):
    options = SMOKE | {"quiet": False, "settings": {"rate_factor": 1}}
    table = factbench.curve("updates", ["statement_only", "untrained"], tiny(), **options)
    assert table["method"].nunique() == 1 and "No curve for untrained" in capsys.readouterr().err
