"""Models that were trained outside the harness, and methods that bring data or models of their own."""

import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from tiny import load_lm

import factbench
from factbench import Method, UserError
from factbench.run.setup import make_setup

pytestmark = pytest.mark.usefixtures("shared_replies")

WITH_DATA = """
from dataclasses import dataclass
from pathlib import Path
from factbench import Example, Method

@dataclass(frozen=True)
class Mine(Method):
    data_files = ("data/notes.txt",)

    def examples(self, stage):
        return map(Example, (Path(__file__).parent / "data" / "notes.txt").read_text().splitlines())
"""
TASK = "from factbench.tasks import Capitals\nclass Mine(Capitals):\n    pass\n"


def test_a_model_from_elsewhere_gets_the_figures_of_the_run_that_made_it_and_stands_on_its_bases_board(run, tiny, cli):
    made = run("lora", task="profiles", settings={"stage_two_rate": 1e-2}, save_model="whole", save_adapter="adapter")
    Path("whole", "factbench.json").unlink()
    for folder in ("whole", "adapter"):
        scored = run("untrained", folder, base=tiny(), task="profiles", settings={"stage_two_rate": 1e-2})
        assert (scored.fitness, scored.retention) == (made.fitness, made.retention) and made.retention.change
        assert [row.reply for row in scored.table] == [row.reply for row in made.table]
    assert not any(each.problems for each in factbench.verify("results"))
    boards = factbench.standings("results").boards
    rows = {row.method: row for board in boards for row in board.entries}
    assert {row.model for row in rows.values()} == {made.model} and len({board.experiment for board in boards}) == 1
    row = rows["whole (untrained)"]
    assert (row.tokens, row.budget, row.rank, "external" in row.flags) == (None, None, None, True)
    assert "--base" in row.command and "trained elsewhere" in cli("show", row.runs[0])[1]
    assert all(
        cli("leaderboard", "results", "--format", each)[0] == 0 for each in ("table", "markdown", "latex", "csv")
    )


def test_without_its_base_what_needs_one_is_absent(run, tiny, cli):
    result, plain = run("untrained", task="profiles"), run(task="profiles")
    assert (result.restraint, result.kept, result.overall, result.retention.change) == (None,) * 4
    assert result.recall is not None and not any(each.problems for each in factbench.verify("results"))
    out = cli("eval", "--method", "untrained", "--model", tiny(), "--protocol", "smoke", "--task", "profiles")[1]
    assert "+0.00" not in out + cli("show", result.id)[1] and "--base" in out
    ((first, second),) = (board.entries for board in factbench.standings("results").boards)
    assert (first.loss_change, second.loss_change) == (pytest.approx(plain.retention.change), None)
    (comparison,) = factbench.compare("statement_only", "untrained", folders="results")
    assert comparison.loss_change is None and "restraint" not in comparison.differences and comparison.to_latex()


def test_a_base_that_cannot_be_is_refused(run, tiny):
    run("lora", task="profiles", save_adapter="adapter")
    with pytest.raises(UserError, match="give its model as --base"):
        run("untrained", "adapter")
    with pytest.raises(UserError, match="--method untrained"):
        run(base=tiny(seed=1))
    with pytest.raises(UserError, match="has the weights of --base"):
        run("untrained", base=tiny())
    with pytest.raises(UserError, match="Leave out --seeds"):
        run("untrained", base=tiny(seed=1), seeds=[0, 1])
    assert not make_setup("adapter", base=tiny()).notes and "trained on" in make_setup("adapter", base="gpt2").notes[0]
    with pytest.raises(UserError, match="another tokenizer"):
        run("untrained", base=tiny("llama"))
    with pytest.raises(UserError, match="Cannot merge the adapter"):
        run("untrained", "adapter", base=tiny(hidden_size=16))


@pytest.mark.parametrize("task", ["capitals", "documents", "batches"])
def test_the_exported_text_is_what_plain_training_is_taught(run, tiny, taught, task):
    settings = {"stage_one_updates": 8, "stage_two_updates": 16, "batch_shares": []}
    run(task=task, settings=settings)
    file = factbench.export("text", format="training", model=tiny(), task=task, protocol="smoke", settings=settings)
    assert {json.loads(row)["text"] for row in file.read_text().splitlines()} == taught


def test_a_data_file_is_in_the_id_and_is_submitted_with_the_task(run, tiny, cli):
    Path("data").mkdir()
    Path("mine.py").write_text(WITH_DATA)
    Path("my_task.py").write_text(TASK)
    with pytest.raises(UserError, match="declares the data file"):
        run("mine.py")
    Path("data/notes.txt").write_text("It is Bal.")
    first = run("mine.py", out="drafts")
    Path("data/notes.txt").write_bytes(b"It was Kin.\r\n")
    assert run("mine.py", out="drafts").id != first.id

    result = run("mine.py", task="my_task.py")
    factbench.submit("results", to="board", quiet=True)
    shutil.rmtree("data"), Path("mine.py").unlink(), Path("my_task.py").unlink()
    shutil.copytree(tiny(), result.model)
    ((row,),) = (board.entries for board in factbench.standings("board").boards)
    code, out, err = cli(*shlex.split(row.command)[1:], "--json", "--out", "again")
    assert code == 0, err
    assert json.loads(out)[0]["id"] == result.id and not factbench.verify("board")[0].problems
    next(Path("board").rglob("notes.txt")).write_text("Other text.")
    assert "is not the source that ran" in factbench.verify("board")[0].problems[0]


@pytest.mark.parametrize("declared", ["('../x.txt',)", "('other.py',)", "tuple(['x.txt'])"])
def test_a_data_file_that_could_not_be_submitted_is_refused(run, declared):
    Path("mine.py").write_text(WITH_DATA.replace('("data/notes.txt",)', declared))
    with pytest.raises(UserError, match=r"in its folder|in quotes"):
        run("mine.py")


@dataclass(frozen=True)
class Elsewhere(Method):
    """It trains a model that it loads itself, and takes its weights."""

    folder: str = ""
    passes: int = 0

    def replace_stage_two(self, stage):
        other = torch.load(self.folder, weights_only=False)
        for text in stage.texts[:1] * self.passes:
            other(torch.tensor([stage.tokenizer.encode(f"Say: {text}")[:20] * 5])).logits.sum().backward()
        stage.model.load_state_dict(other.state_dict())


def test_a_model_that_a_method_loads_itself_is_metered_and_weights_from_nowhere_are_external(run, tiny):
    torch.save(load_lm(tiny()).model, "other.pt")
    metered, loaded = (run(Elsewhere("other.pt", passes), task="profiles") for passes in (10, 0))
    assert (metered.cost.tokens["extra"], metered.cost.excess_training_tokens) == (1000, 1000 - 4 * 208)
    assert (metered.external, loaded.external, loaded.track) == (False, True, "open")
    with pytest.raises(UserError, match="over the allowance"):
        run(Elsewhere("other.pt", 20), task="profiles")
    assert not torch.nn.modules.module._global_forward_pre_hooks
