"""`new`, `check`, and methods from files and from other packages."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
from tiny import RATES

import factbench
from factbench import UserError
from factbench.api.check import Check
from factbench.run.jobs import Job

pytestmark = pytest.mark.usefixtures("shared_replies")

ROOT = Path(__file__).parents[1]

PLUGIN = {
    "pyproject.toml": """
[project]
name = "their-methods"
version = "1.0"
[project.entry-points."factbench.methods"]
theirs = "their_methods.asked:Asked"
broken = "their_methods.broken"
absent = "no_such_package.module"
""",
    "their_methods/__init__.py": "",
    "their_methods/wording.py": "FORM = 'question'",
    "their_methods/broken.py": "import no_such_library",
    "their_methods/asked.py": """
from factbench import Method
from .wording import FORM

class Asked(Method):
    def stage_one_lines(self, stage):
        return stage.lines(stage.old, [stage.training_forms[FORM]])
""",
}

SET_ORDER = """
import factbench

class Unordered(factbench.Method):
    def stage_two_lines(self, stage):
        return stage.lines(set(stage.new))
"""


def test_a_new_method_runs_as_it_is_and_passes_check(cli, tiny, monkeypatch, run):
    assert cli("new", "my_idea")[:2] == (0, "my_idea.py\n")
    assert run("my_idea.py").statement_nll != run().statement_nll
    monkeypatch.setattr(Job, "run_apart", lambda job, environment: job.run_here())
    code, out, _ = cli("check", "my_idea.py+residual_shift", "--model", tiny())
    assert code == 0 and re.search(r"statements.*statement, list.*of 1,664 tokens allowed.*repeatable +yes", out, re.S)


def test_check_does_not_count_the_teachers_tokens_as_trained(cli, run, monkeypatch):
    result = run("self_distillation")
    monkeypatch.setattr("factbench.cli.check.check", lambda *given, **options: Check(result, [], 0, True))
    out, tokens = cli("check", "self_distillation")[1], result.cost.tokens
    assert tokens["held"] and f" {tokens['stage_two']:,} in stage two" in out and f" {tokens['held']:,} tokens" in out


@pytest.mark.slow
def test_check_finds_a_method_that_differs_between_processes(cli, tiny):
    Path("unordered.py").write_text(SET_ORDER)
    code, out, _ = cli("check", "unordered.py", "--model", tiny())
    assert code == 1 and "NO" in out and not Path("results").exists()


@pytest.mark.parametrize("name", ["mine", "lora", "my-idea", "no/folder"])
def test_new_refuses_a_name_that_is_taken_or_unusable(cli, name):
    Path("mine.py").write_text("my work")
    assert cli("new", name)[0] == 2
    assert [(file.name, file.read_text()) for file in Path().glob("*.py")] == [("mine.py", "my work")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            SET_ORDER.replace("set(stage.new)", "stage.nwe"),
            r"own.py:6: return stage.lines\(stage.nwe\)\nAttributeError",
        ),
        (SET_ORDER.replace("set(stage.new)", "[1]"), r"own.py:6: .*\nAttributeError"),
        ("import factbench\n1 / 0", r"own.py:2: 1 / 0\nZeroDivisionError"),
        ("import factbench\nclass :", r"own.py:2: class :\nSyntaxError"),
        ("x = 1", "one subclass"),
        (
            "import factbench, dataclasses\n@dataclasses.dataclass(frozen=True)\n"
            "class A(factbench.Method):\n    loss: str = ''",
            "field called loss",
        ),
        ("from factbench.methods.lora import Lora\nclass A(Lora):\n    rank = 8", "without a type"),
        (SET_ORDER.replace("stage_two_lines", "compute_loss"), "Unknown hook 'compute_loss'"),
        ("import factbench\nclass A(factbench.Method):\n    size: int = 1", "@dataclass"),
        (SET_ORDER.replace("stage_two_lines", "stage_two_line"), "Did you mean 'stage_two_lines'"),
        ("import factbench\nclass A(factbench.Method):\n    def around_stage_two(s, stage): yield", "@contextmanager"),
        ("import factbench\nclass A(factbench.Method):\n    def edit_batch(s, batch): pass", r"\(self, batch, stage\)"),
    ],
)
def test_a_fault_in_a_method_is_pointed_at(run, text, message):
    Path("own.py").write_text(text)
    with pytest.raises(UserError, match=message):
        run("own.py")


def test_code_that_is_not_its_files_text_is_refused(run, tmp_path, monkeypatch):
    text = SET_ORDER.replace("set(stage.new)", "stage.new")
    Path("live.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    live = importlib.import_module("live")
    old = live.Unordered()
    Path("live.py").write_text(text.replace("stage.new", "stage.spare"))
    with pytest.raises(UserError, match="edited after it was imported"):
        run(old)
    assert run(importlib.reload(live).Unordered()).method == "Unordered"

    class Made(factbench.Method):
        pass

    for method in (old, Made()):
        with pytest.raises(UserError, match="top level"):
            run(method)


def test_joined_methods_may_not_have_helpers_of_one_name(run):
    for name in "ab":
        Path(name).mkdir()
        Path(name, "utils.py").touch()
        Path(name, f"{name}.py").write_text("import factbench, utils\nclass A(factbench.Method): pass")
    with pytest.raises(UserError, match="Rename one"):
        run("a/a.py+b/b.py")


def test_joined_classes_of_one_name_have_their_own_memories(run):
    for name in ("one", "two"):
        Path(f"{name}.py").write_text(
            "import factbench\nclass Mine(factbench.Method):\n    def edit_batch(self, batch, stage):\n"
            "        assert stage.memory(self).setdefault('owner', __file__) == __file__"
        )
    assert run("one.py+two.py").method == "one+two"


def test_a_real_package_adds_methods_and_its_broken_ones_harm_nothing(cli, run, tmp_path, monkeypatch):
    for name, text in PLUGIN.items():
        (tmp_path / "package" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "package" / name).write_text(text)
    install = ["install", "--no-index", "--no-build-isolation", "--target", "site", "./package"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    importlib.invalidate_caches()
    assert re.search("theirs +From the package their-methods", cli("list", "methods")[1])
    result = run("theirs+lora")
    assert (
        result.method == "theirs+lora" and "FORM = 'question'" in next(tmp_path.glob("results/sources/*")).read_text()
    )
    for name, message in (("broken", "broken.py:1: import no_such_library"), ("absent", "'absent' is broken")):
        with pytest.raises(UserError, match=message):
            run(name)


def test_the_examples_in_the_manual_run(run):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/methods.md").read_text(), re.S)
    examples = [block for block in blocks if "(Method):" in block]
    assert len(examples) >= 2
    for example in examples:
        Path("example.py").write_text(example)
        assert run("example.py", settings=RATES).table != run(settings=RATES).table
