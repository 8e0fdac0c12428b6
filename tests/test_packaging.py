"""A wheel, installed away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_a_wheel_runs_outside_the_checkout(tiny, tmp_path):
    shutil.copytree(ROOT, "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__"))
    install = ["install", "--no-index", "--no-deps", "--no-build-isolation", "--target", "site", "./source"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    shutil.rmtree("source")
    assert {path.name for path in Path("site").iterdir() if path.suffix != ".dist-info"} == {"factbench", "bin"}

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout

    assert run(sys.executable, "-c", "import factbench.tasks as t; print(t.__file__)").startswith(str(tmp_path))
    run("site/bin/factbench", "new", "mine")
    assert "colon" in run("site/bin/factbench", "eval", "--method", "mine.py", "--model", tiny(), "--protocol", "smoke")
    assert "mine" in run("site/bin/factbench", "leaderboard", "results", "--format", "html")
    installed = {file.name for file in Path("site").glob("*/leaderboard/results/*.json*")}
    assert installed == {file.name for file in ROOT.glob("leaderboard/results/*.json*")}
