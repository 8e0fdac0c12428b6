"""`factbench.check`: the rules, on the smoke protocol."""

import filecmp
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from factbench.model.source import DEFAULT_MODEL
from factbench.records.result import Result
from factbench.records.store import Store
from factbench.run.jobs import Job
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.support.errors import UserError
from factbench.support.progress import Reporter


@dataclass(frozen=True)
class Check:
    result: Result  # of the first smoke run
    hooks: list[str]  # those that it overrides
    allowance: int  # of tokens in extra passes
    repeatable: bool


def check(
    method: str | Path,
    *,
    model: str | Path = DEFAULT_MODEL,
    task: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "cpu",
    quiet: bool = False,
) -> Check:
    """Runs the method twice from nothing, and stores nothing. A broken rule raises `UserError`."""
    request = make_request(method, make_setup(model, task, "smoke"), [0], settings)
    (recipe,), (protocol, _) = request.recipes(), request.fixed_settings()
    setup = {"task": task and str(task), "protocol": "smoke"}
    with tempfile.TemporaryDirectory() as scratch:
        first, second = Path(scratch, "1"), Path(scratch, "2")
        for folder in (first, second):
            Reporter(quiet).note(f"Smoke run {folder.name} of 2.")
            options = {"out": str(folder), "save_model": str(folder / "model"), "device": device, "quiet": True}
            job = Job(str(method), str(model), 0, request.settings, setup, options)
            # Another hash seed shows a method that depends on the order of a set.
            outcome = job.run_apart({"FACTBENCH_CACHE": str(folder / "cache"), "PYTHONHASHSEED": folder.name})
            if outcome.error:
                raise UserError(outcome.error)
        weights = list(first.glob("model/*.safetensors"))
        repeatable = bool(weights) and all(
            filecmp.cmp(file, second / "model" / file.name, shallow=False) for file in weights
        )
        result = Store(first).find(str(first / "model"))
    return Check(result, recipe.hooks(), protocol.with_budget(recipe.budget).total_tokens, repeatable)
