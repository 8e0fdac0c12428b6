"""A question set of one's own, from its file to the board."""

import json
import re
import shlex
from pathlib import Path

import datasets
import pytest
from records import without
from tiny import LEARNING

import factbench
from factbench import UserError
from factbench.tasks.matching import starts_right

pytestmark = pytest.mark.usefixtures("shared_replies")

DOCS = Path(__file__).parents[1] / "docs"
REVERSE = DOCS / "example" / "reverse.py"
_, REVERSE_TEXT, TASK_TEXT = re.findall(r"```python\n(.*?)```", (DOCS / "extending.md").read_text(), re.S)

# A tiny model learns these prompts, so the figure is neither 0 nor 1.
MIXED = """
from factbench import Question, QuestionSet

def questions(world):
    for fact in world.scored:
        yield Question(f" The capital of {fact.subject} is", fact.answer, facts=fact, form="taught")
        yield Question(f" The capital of {fact.subject} is", forbidden={fact.answer, "Kin"}, facts=[fact], form="not")
    yield Question("Name it:", ["Nothing"])

MIXED = QuestionSet("mixed", questions, when=["end", "phases", "base"])
"""


def write(text, name="sets.py"):
    Path(name).write_text(text)
    return name


def test_the_docs_example_reaches_the_report_the_record_show_compare_export_and_the_board(cli, tiny):
    assert REVERSE.read_text() == REVERSE_TEXT
    asked = ["--model", tiny(), "--protocol", "smoke", "--questions", REVERSE]
    code, report, _ = cli("eval", "--method", "statement_only,five_form", "--seeds", "0,1", *asked)
    assert code == 0 and ["reverse", "0.0", "0.0"] in map(str.split, report.splitlines())
    result = factbench.read_result(file := next(Path("results").glob("*.json")))
    prompts = [f"I know that {fact.answer} is the capital of" for fact in result.facts]
    shown = json.loads(cli("show", file, "--form", "reverse", "--json")[1])
    assert [(row["prompt"], row["answer"]) for row in shown] == [
        (prompt, fact.subject) for prompt, fact in zip(prompts, result.facts, strict=True)
    ]
    assert result.figures["reverse"] == 0 and prompts[0] in cli("show", file)[1]
    assert "\nreverse " in cli("compare", "statement_only", "five_form", "--out", "results")[1]
    for format in ("table", "markdown", "csv", "json", "html"):
        assert factbench.standings("results").render(format).replace("questions reverse", "").count("reverse") > 0
    assert cli("export", "out", *asked)[0] == 0 and Path("out/lm_eval/factbench_reverse.yaml").is_file()
    exported = datasets.load_from_disk("out/dataset")["questions"]
    assert [row["prompt"] for row in exported if row["form"] == "reverse"] == prompts
    assert cli("verify", "results")[:2] == (0, "4 of 4 records verified.\n")


def test_a_set_changes_nothing_else_and_is_asked_at_each_moment(run, updates):
    plain = run(settings=LEARNING)
    updates.clear()
    result = run(settings=LEARNING, questions=write(MIXED))
    assert not updates and result.id != plain.id and (result.forms, result.score) == (plain.forms, plain.score)
    assert result.listed_figures[-4:] == ["mixed@base", "mixed@stage_one", "mixed@stage_two", "mixed"]

    def right(name):
        return sum(row["exact"] for row in result.replies(name))

    assert right("mixed_taught@base") == right("mixed_taught@stage_one") == 0 < right("mixed_taught")
    assert right("mixed_taught@stage_two") == right("mixed_taught") == 4 - right("mixed_not")
    assert result.figures["mixed"] == 4 / 9


def test_the_board_and_compare_give_the_share_of_questions(run):
    Path("sets.py").write_text(MIXED.replace('forbidden={fact.answer, "Kin"}', 'forbidden="Kin"'))
    taught = [run(settings=LEARNING, questions="sets.py", seeds=[seed]).figures["mixed"] for seed in (0, 1)]
    for seed in (0, 1):
        run("untrained", settings=LEARNING, questions="sets.py", seeds=[seed])
    ((row, _),) = (board.entries for board in factbench.standings("results").boards)
    (found,) = factbench.compare("statement_only", "untrained", folders="results")
    difference = found.differences["mixed"]
    assert row.figures["mixed"] == pytest.approx(sum(taught) / 2) == difference.a
    assert difference.b == pytest.approx(4 / 9) and difference.low < difference.a - 4 / 9 < difference.high
    assert "mixed@stage_one" not in found.differences  # `untrained` has no phases


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"mixed":0.4', '"mixed":0.9', "figures does not follow"),
        ('["Nothing"]', '["Something"]', "not those that were hashed"),
        ('"right":[true', '"right":[false', "does not follow from the reply"),
        ('"Name it:"', '"Name it:","And?"', "differ in length"),
    ],
)
def test_verify_catches_an_edit(run, old, new, message):
    run("in_context", questions=write(MIXED))
    (file,) = Path("results").glob("*.json")
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    assert message in " ".join(factbench.verify(file)[0].problems)


def test_other_questions_under_one_name_are_not_averaged(run):
    run("untrained", questions=write(MIXED))
    run("untrained", questions=write(MIXED.replace("Name it", "Say it")), seeds=[1])
    assert [row.seeds for board in factbench.standings("results").boards for row in board.entries] in (
        [[0], [1]],
        [[1], [0]],
    )


def test_a_task_file_brings_its_own_sets(run):
    result = run(task=write(TASK_TEXT, "careful.py"))
    assert result.listed_figures[-2:] == ["not_the_capital@base", "not_the_capital"]
    assert result.rows("forms") == run().rows("forms") and factbench.verify("results")[0].problems == ()


@pytest.mark.parametrize("taught", [{"task": "careful.py"}, {"facts": "facts.csv"}])
def test_the_boards_command_gives_the_same_id_for_a_users_files(run, cli, tiny, taught):
    write(TASK_TEXT, "careful.py")
    write("subject,relation,answer\n" + "".join(f"Firm {n},code,K{n}\n" for n in range(200)), "facts.csv")
    Path(tiny().name).symlink_to(tiny())
    result = run(**taught, settings={"stage_two_updates": 2})
    command = shlex.split(factbench.standings("results").boards[0].entries[0].command)
    assert cli(*command[1:], "--out", "again")[0] == 0
    assert [factbench.read_result(file).id for file in Path("again").glob("*.json")] == [result.id]


@pytest.mark.slow
def test_a_sweep_the_boards_command_and_a_rerun_take_the_file(tiny):
    asked = {"protocol": "smoke", "quiet": True, "questions": write(MIXED)}
    (result,) = factbench.sweep("untrained", tiny(), **asked).results
    command = shlex.split(factbench.standings("results").boards[0].entries[0].command)
    assert "mixed" in result.figures and command[command.index("--questions") + 1] == "sets.py"
    Path("sets.py").rename("moved.py")
    assert "with --questions" in factbench.verify("results", rerun=True, model=tiny(), quiet=True)[0].problems[0]
    assert factbench.verify("results", rerun=True, model=tiny(), questions="moved.py", quiet=True)[0].reproduced


def test_show_gives_any_built_in_set_by_name(run):
    result = run("in_context")
    for name, count in {
        "preamble": 16,
        "preamble_list": 1,
        "reversed": 4,
        "real_capitals": 64,
        "real_capitals@base": 64,
        "arrow": 4,
    }.items():
        rows = result.replies(name)
        assert len(rows) == count and all(row["prompt"] for row in rows)
    assert result.replies("list")[0]["prompt"] == f"- Capital of {result.facts[0].subject}:"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"mixed"', '"Mixed up"', "small letters"),
        ('"mixed"', '"score"', "name of another"),
        ('"mixed"', '"never_taught"', "name of another"),
        ('"mixed"', '"list"', "name of another"),
        ('"phases"', '"later"', "base, phases, end"),
        ("questions, when", "[], when", "takes a function"),
        ('Question("Name it:", ["Nothing"])', '"Name it:"', "Question objects"),
        ('"Name it:"', '"Name it: "', "trailing space"),
        ('"Name it:"', '"Name it " * 500 + ":"', "this model takes 512"),
        ('["Nothing"]', "[]", "neither answers nor"),
        ('["Nothing"]', "[7]", "takes a str"),
        ("facts=fact,", "facts=fact.subject,", "takes a Fact"),
        ("world.scored", "world.scord", "sets.py:5"),
        ("MIXED = ", "", "has no question set"),
    ],
)
def test_a_mistake_is_named_before_any_weights_load(run, monkeypatch, old, new, message):
    monkeypatch.setattr("factbench.model.pretrained.load_model", None)
    with pytest.raises(UserError, match=message):
        run(questions=write(MIXED.replace(old, new)))


@pytest.mark.parametrize(
    ("reply", "answers", "forbidden", "right"),
    [
        ("Port Louis.", ["Port"], ["Port Louis"], False),
        ("Port Louis.", ["Port Louis"], ["Port"], True),
        ("Portland", [], ["Port"], True),
        ("Port, or", [], ["Port"], False),
        ("", [], ["Port"], True),
    ],
)
def test_the_longest_name_counts(reply, answers, forbidden, right):
    assert starts_right(reply, answers, forbidden) == right


@pytest.mark.parametrize("cut", [{"form": "taught"}, {"moment": "stage_one"}, {"moment": "end", "exact": False}])
def test_verify_catches_replies_that_are_left_out(run, cut):
    from factbench.records.consistency import record_problems

    record = json.loads(run(questions=write(MIXED)).to_json())
    record["replies"] = without(record["replies"], lambda row: row.items() >= (cut | {"set": "mixed"}).items())
    assert "the replies in mixed are not one for each question" in record_problems(factbench.Result(**record))


def test_a_function_without_the_world_is_named(run):
    with pytest.raises(UserError, match="from one argument"):
        run(questions=write(MIXED.replace("(world)", "()")))


def test_a_set_that_needs_chat_is_not_dropped_silently(run, capsys):
    run(questions=write(MIXED.replace("when=", "chat=True, when=")), quiet=False)
    assert "mixed is asked only with --chat" in capsys.readouterr().err


def test_a_first_run_takes_nothing_from_the_cache(run, capsys):
    run(questions=write(MIXED), quiet=False)
    assert "from the cache" not in capsys.readouterr().err


def test_a_rerun_compares_the_figures_of_sets(run):
    from factbench.leaderboard.reruns import Figures, disagreements

    first = Figures.of(run(questions=write(MIXED)))
    second = first.model_copy(update={"sets": first.sets | {"mixed": first.sets["mixed"] + 0.46}})
    assert [each.split()[0] for each in disagreements([first] * 5, [second] * 5)] == ["mixed"]
