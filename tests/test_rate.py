"""One owner of the rate, and the search for it."""

import csv
import json
import math
import random
import runpy
import shlex
import shutil
from functools import partial
from pathlib import Path

import pytest

import factbench
from factbench import UserError
from factbench.plugins.method_registry import shipped_methods
from factbench.records.fields import Rung
from factbench.records.rate_ladder import MOST_RUNGS, best_rung, next_factor
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("shared_replies")

FACTS = Path(__file__).parents[1] / "docs" / "example" / "facts.csv"
AUTO = {"rate_factor": "auto"}


def walk(trial, start=1.0):
    rungs = []
    while factor := next_factor(rungs, start):
        rungs.append(trial(factor))
    return rungs


def model_with(peak, learns_from, diverges_from=math.inf, has_kept=True):
    def trial(factor):
        if factor >= diverges_from:
            return Rung(rate_factor=factor)
        overall, learned = 0.9 - 0.1 * abs(math.log2(factor / peak)), min(1.0, (factor / learns_from) ** 2)
        kept = 0.9 if has_kept else None
        return Rung(rate_factor=factor, learned=learned, overall=overall, kept=kept, loss_change=0.3 * factor)

    return trial


@pytest.mark.parametrize("seed", range(20))
def test_the_walk_finds_the_best_rung_that_learns(seed):
    rng = random.Random(seed)
    peak, learns_from = 2.0 ** rng.randint(-3, 3), 2.0 ** rng.randint(-3, 3)
    rungs = walk(model_with(peak, learns_from))
    assert best_rung(rungs).rate_factor == max(peak, learns_from)
    assert len({each.rate_factor for each in rungs}) == len(rungs) <= MOST_RUNGS


def test_it_walks_down_from_a_rate_that_diverges():
    assert best_rung(walk(model_with(4, 0.125, diverges_from=0.5))).rate_factor == 0.25


def test_without_kept_the_loss_bounds_the_rate():
    assert best_rung(walk(model_with(4, 0.5, has_kept=False))).rate_factor == 1
    assert best_rung(walk(model_with(8, 4, has_kept=False))).rate_factor == 4


def test_a_near_tie_goes_to_the_lower_rate():
    rungs = [
        Rung(rate_factor=f, learned=1, overall=o, kept=1, loss_change=0) for f, o in [(2, 0.8), (1, 0.79), (0.5, 0.7)]
    ]
    assert best_rung(rungs).rate_factor == 1


@pytest.fixture
def rates(monkeypatch):
    """The rate of each phase that is trained, with its number of updates."""
    found, train = [], Trainer.train

    def noting(self, stream, *rest):
        found.append((self.optimizer.param_groups[0]["lr"], len(stream.updates)))
        return train(self, stream, *rest)

    monkeypatch.setattr(Trainer, "train", noting)
    return found


@pytest.mark.parametrize(("method", "usual"), [("statement_only", 1), ("subject_anchor", 1), ("kl_replay+lora", 6)])
def test_the_factor_is_of_the_protocols_rate_whatever_the_method(run, rates, method, usual):
    plain, doubled = (run(method, task="profiles", settings=each) for each in ({}, {"rate_factor": 2}))
    assert [rate for rate, _ in rates] == pytest.approx([usual * 3e-5, 2 * 3e-5])
    assert (plain.label, doubled.label) == (method, f"{method} rate_factor=2.0")
    assert run(method, task="profiles", settings={"rate_factor": str(usual)}).id == plain.id


def test_no_shipped_method_owns_a_rate():
    assert not [name for name, file in shipped_methods().items() if "learning_rate *=" in file.read_text()]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 1.0),
        ({"task": "profiles"}, "auto"),
        ({"facts": FACTS}, "auto"),
        ({"task": "profiles", "protocol": "smoke"}, 1.0),
        ({"task": "profiles", "settings": {"stage_two_rate": 1e-3}}, 1.0),
    ],
)
def test_where_the_rate_is_searched_for(tiny, options, expected):
    import torch

    sizes = {"old_facts": 4, "candidates": 100} | options.pop("settings", {})
    request = make_request("statement_only", make_setup(tiny(), **options), settings=sizes)
    assert request.experiment(torch.device("cpu")).rate_factor(request.recipes()[0]) == expected


def test_a_search_is_short_recorded_and_made_once(run, tiny, rates, monkeypatch):
    settings = AUTO | {"stage_two_updates": 8}
    result = run(task="profiles", settings=settings)
    rungs, chosen = result.rate_search.rungs, result.settings.rate_factor
    assert [rate / 3e-5 for rate, _ in rates] == pytest.approx([*(each.rate_factor for each in rungs), chosen])
    assert [updates for _, updates in rates] == [4] * len(rungs) + [8]
    assert chosen == best_rung(rungs).rate_factor and factbench.verify("results")[0].problems == ()

    rates.clear()
    assert run(task="profiles", settings=settings, seeds=[1], out="other").rate_search == result.rate_search
    shutil.rmtree("cache")  # the record alone then holds it, as a shipped one does
    assert run(task="profiles", settings=settings, seeds=[2]).rate_search == result.rate_search
    assert [updates for _, updates in rates] == [8, 8]

    file = min(Path("results").glob("*.json"))
    record = json.loads(file.read_text())
    record["rate_search"]["rungs"][-1] |= {"overall": 1.0, "learned": 1.0}
    file.write_text(json.dumps(record))
    assert "not the one that its search chose" in factbench.verify(file)[0].problems[0]


def test_a_trial_that_diverges_is_a_rung_and_no_failure(run, monkeypatch):
    update = Trainer.update

    def diverging(self, batch, index):
        if self.optimizer.param_groups[0]["lr"] > 2e-5:
            self.lm.head.weight.data.fill_(math.nan)
        return update(self, batch, index)

    monkeypatch.setattr(Trainer, "update", diverging)
    result = run(task="profiles", settings=AUTO)
    assert result.rate_search.rungs[0].loss_change is None and result.settings.rate_factor < 1


def test_the_trials_ask_nothing_that_the_test_asks(tiny):
    import torch

    for options in ({"task": "profiles"}, {"task": "batches"}, {"facts": FACTS}):
        experiment = make_request("untrained", make_setup(tiny(), **options)).experiment(torch.device("cpu"))
        test, trials = (
            {
                question.prompt
                for each in one.evaluator.sets.values()
                if each.name != "real_capitals"
                for question in each.questions
            }
            for one in (experiment, experiment.calibration)
        )
        assert len(trials) > 300 and not test & trials
        assert (experiment.calibration.protocol.stage_two_updates, len(experiment.calibration.world.new)) == (80, 56)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("memit", {"rate_factor": 2}, "no effect"),
        ("five_form+memit", {"rate_factor": 2}, "no effect"),
        ("untrained", AUTO, "no effect"),
        ("statement_only", {"rate_factor": 0}, "greater than 0"),
        ("statement_only", {"rate_factor": "nan"}, "finite"),
        ("kl_replay+lora", {"lora.rate_factor": 2, "kl_replay.rate_factor": 3}, "one value"),
        ("five_form+rate", {}, "--set rate_factor works"),
        ("own.py", {}, "usual_rate_factor"),
    ],
)
def test_a_rate_that_cannot_work_is_refused(run, method, settings, message):
    own = "import dataclasses, factbench\n@dataclasses.dataclass(frozen=True)\nclass Own(factbench.Method):\n"
    Path("own.py").write_text(own + "    rate_factor: float = 2")
    with pytest.raises(UserError, match=message):
        run(method, settings=settings)


def test_the_boards_command_gives_the_same_id_for_a_setting_that_is_the_protocols_own(run, tiny, cli):
    shutil.copy(FACTS, ".")
    shutil.copytree(tiny(), "tiny-gpt_neox")
    result = run(facts="facts.csv", settings={"stage_two_updates": 4, "rate_factor": 3, "precision": "fp32"})
    ((row,),) = (board.entries for board in factbench.standings("results").boards)
    code, out, _ = cli(*shlex.split(row.command)[1:], "--json", "--out", "again")
    assert code == 0 and json.loads(out)[0]["id"] == result.id


def test_a_parts_own_setting_wins_in_either_order(tiny):
    for settings in ({"rate_factor": 2, "lora.rate_factor": 3}, {"lora.rate_factor": 3, "rate_factor": 2}):
        request = make_request(["statement_only", "lora"], make_setup(tiny()), settings=settings)
        assert [recipe.rate_factor for recipe in request.recipes()] == [2, 3]


def test_a_saved_model_takes_the_search_of_the_model_that_it_came_from(run):
    first = run(facts=FACTS, settings={"rate_factor": "auto"}, save_model="saved")
    second = run(model="saved", facts=FACTS.with_name("update.csv"), settings={"rate_factor": "auto"})
    assert first.rate_search and second.rate_search == first.rate_search


def test_a_search_that_was_stopped_repeats_no_finished_trial(run, rates, monkeypatch):
    train = Trainer.train

    def stopped_in_the_second(self, *arguments):
        if len(rates) == 1:
            raise KeyboardInterrupt
        return train(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "train", stopped_in_the_second)
        run(task="profiles", settings=AUTO)
    rungs = run(task="profiles", settings=AUTO).rate_search.rungs
    assert [rate / 3e-5 for rate, _ in rates[:-1]] == pytest.approx([each.rate_factor for each in rungs])


def test_the_table_of_trials_has_the_figures_of_the_search(tiny, rates, monkeypatch):
    fill = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "trials.py"))["main"]
    monkeypatch.setitem(fill.__globals__, "make_setup", partial(make_setup, protocol="smoke"))
    (result,) = factbench.evaluate("kl_replay", tiny(), task="profiles", protocol="smoke", settings=AUTO, quiet=True)
    first, table = result.rate_search.rungs[0], Path("trials.csv")
    rows = ["kl_replay,rate_factor=1", "kl_replay,rate_factor=1 kl_weight=9", "lora,rate_factor=1"]
    table.write_text("model,method,settings,overall\n" + "".join(f"{tiny()},{row}\n" for row in rows))
    rates.clear()
    fill(table, ["kl_replay"])
    searched, changed, other = csv.DictReader(table.read_text().splitlines())
    assert float(searched["restraint"]) == pytest.approx(100 * first.restraint, abs=0.05)
    assert changed["overall"] and changed["revision"].isdigit() and not other["overall"] and len(rates) == 1
    filled = table.read_text()
    table.write_text(filled.replace(f",{changed['revision']},", ",0,"))
    fill(table, ["kl_replay"])
    assert table.read_text() == filled
    with pytest.raises(SystemExit, match="no row for kl_repaly"):
        fill(table, ["kl_repaly"])
