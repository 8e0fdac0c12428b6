"""`factbench tune`, and the trials that a submission states."""

import json
from pathlib import Path

import pytest
from records import store_entry
from tiny import LEARNING

import factbench
from factbench import UserError

SCALED = """
from dataclasses import dataclass
from factbench import Method

@dataclass(frozen=True)
class Scaled(Method):
    factor: float = 1.0
    damage: float = 0.0
    muted: bool = False
    unused: tuple[int, ...] = ()

    def optimizer(self, stage):
        stage.learning_rate *= self.factor
        return stage.adamw()

    def edit_batch(self, batch, stage):
        for line in batch.lines if self.muted else ():
            batch.weights[line.row, line.answer] = 0
        if stage.update == stage.updates - 1:
            stage.model.get_output_embeddings().weight.data *= 1 + self.damage
"""


@pytest.fixture
def tune(cli, tiny):
    Path("scaled.py").write_text(SCALED)

    def command(*grid, more=()):
        settings = [part for each in grid for part in ("--set", each)]
        return cli("tune", "--method", "scaled.py", "--model", tiny(), "--protocol", "smoke", *settings, *more)

    return command


def test_it_chooses_the_best_score_that_a_board_would_rank_and_resumes(tune, updates):
    fixed = [f"{key}={value}" for key, value in LEARNING.items()]
    code, out, _ = tune("muted=true, false", "damage=0,3", *fixed, more=["--json"])
    found, done = json.loads(out), len(updates)
    assert code == 0 and "unseen" not in out
    assert [each["excluded"] for each in found["trials"]] == [None, "forgets", None, "forgets"]
    assert found["best"] == found["trials"][2] and found["best"]["score"] > found["trials"][0]["score"]
    code, out, _ = tune("muted=true, false", "damage=0,3", *fixed)
    assert "--set damage=0 --set muted=false " in " ".join(out.split()) and len(updates) == done
    records = list(map(factbench.read_result, Path("results/.calibration").glob("*.json")))
    assert len(records) == 5 and {each.settings.protocol["world_seed"] for each in records} == {1}
    assert not factbench.standings("results").boards


def test_a_failed_trial_does_not_end_the_grid(tune):
    code, out, _ = tune("factor=1e30,1", "unused=[1,2]", "train_embeddings=true")
    assert code == 0 and "not finite" in " ".join(out.split()) and "--set factor=1 " in out and "'unused=[1,2]'" in out


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("factor=1,high", "Cannot set factor=high"),
        ("fator=1,2", "'factor'"),
        ("factor=", "one or more values"),
        ("stage_two_rate=1e-3,1e-4", "same for every method"),
        ("world_seed=0", "calibration world"),
        (f"factor={','.join(map(str, range(1001)))}", "1,000 trials"),
    ],
    ids=lambda each: each[:20],
)
def test_a_mistake_stops_it_before_any_training(tune, updates, grid, message):
    code, _, err = tune(grid)
    assert code == 2 and message in err and not updates


def submit(cli, files, *more):
    code, _, err = cli("submit", *files, "--to", "board", *more)
    assert code == 0
    return err, factbench.standings("board")


def test_the_board_shows_the_trials_that_a_submission_states(cli):
    files = store_entry(Path("results"), "mine")
    err, standings = submit(cli, files)
    assert "--trials N" in err and standings.boards[0].entries[0].trials is None
    err, standings = submit(cli, files, "--trials", "17")
    assert "Warning" not in err and standings.boards[0].entries[0].trials == 17
    assert "| 17 |" in standings.render("markdown") and " 17\n" in standings.render("table")
    assert "keeps the count of 17" in submit(cli, files, "--trials", "2")[0]
    assert not any(each.problems for each in factbench.verify("board"))
    with pytest.raises(UserError, match="for one method"):
        factbench.submit(files + store_entry(Path("results"), "other"), to="board", trials=1)
    with pytest.raises(UserError, match="from 0 up"):
        factbench.submit(files, to="board", trials=-1)


def test_submit_warns_of_tuning_on_the_published_world_and_of_trials_left_out(cli):
    files = store_entry(Path("results"), "mine", fields={"rate": 1})
    store_entry(Path("results"), "mine", seeds=[0], fields={"rate": 2})
    store_entry(Path("results"), "mine", seeds=[0], fields={"rate": 3}, protocol="smoke")
    for rate in range(3):
        store_entry(
            Path("results/.calibration"), "mine", [0], fields={"rate": rate}, changed_protocol={"world_seed": 1}
        )
    err, _ = submit(cli, files, "--trials", "1")
    assert "2 settings or versions of mine were run on the published world" in err and "mine has 3 trials" in err
