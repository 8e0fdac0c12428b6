"""Runs and submits the entries of board.toml that are not shipped yet.

    python scripts/board.py [MODEL, TASK or METHOD ...]

Run it in the root of a checkout. It goes on where it stopped, and two can run side by side on different entries.
"""

import sys
import tomllib
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import factbench
from factbench.plugins.method_registry import find_parts
from factbench.records.store import beside, named
from factbench.spec.version import VERSION
from factbench.support.files import write_file

PLAN = Path(__file__).with_name("board.toml")
SHIPPED, WORK = Path("leaderboard/results"), Path("results/board")


def main(names: Sequence[str], plan_file: Path = PLAN) -> None:
    plan = tomllib.loads(plan_file.read_text(encoding="utf-8"))
    entries = [
        each for part in plan["part"] for each in product(part["models"], part["tasks"], part["methods"].split())
    ]
    columns = [set(column) for column in zip(*entries, strict=True)]
    if unknown := set(names).difference(*columns):
        sys.exit(f"{plan_file} has no model, task or method {', '.join(sorted(unknown))}.")
    wanted = set(product(*(column.intersection(names) or column for column in columns)))
    if not (chosen := [each for each in entries if each in wanted]):
        sys.exit(f"No part of {plan_file} has {' with '.join(names)}.")
    if not SHIPPED.is_dir():
        sys.exit("Run this in the root of a checkout.")
    for _, _, method in chosen:
        find_parts(method)  # a misspelt name must not wait hours for its turn
    WORK.mkdir(parents=True, exist_ok=True)
    for record in named(SHIPPED, "*"):  # so that a shipped run is answered from its record
        # `submit` would take a run of an earlier version for a setting that was tried.
        is_current = factbench.read_result(record).inputs.benchmark_version == VERSION
        if is_current and not named(WORK, beside(record, "").name):
            write_file(WORK / record.name, record.read_bytes())
    for model, task, method in chosen:
        settings = plan.get("settings", {}).get(method)
        runs = factbench.evaluate(method, model, task=task, seeds=plan["seeds"], settings=settings, out=WORK)
        if unshipped := [run.id for run in runs if not named(SHIPPED, f"*{run.id}")]:
            factbench.submit(unshipped, out=WORK, trials=plan["trials"].get(method, 0))


if __name__ == "__main__":
    main(sys.argv[1:])
