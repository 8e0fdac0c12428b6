"""One run as data, so that another process or another machine can do it."""

import json
import os
import subprocess
import sys
import traceback
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from factbench.records.result import Result
from factbench.support.errors import UserError

from .evaluation import run_request, train_shared_phases
from .processes import run_on
from .request import make_request
from .setup import make_setup


@dataclass(frozen=True)
class JobOutcome:
    run_id: str | None = None
    error: str | None = None


@dataclass(frozen=True, eq=False)
class Job:
    method: str
    model: str
    seed: int
    settings: Mapping[str, Any]
    setup: dict[str, Any]  # more arguments of `make_setup`, as JSON holds them
    options: dict[str, Any]  # and those of `run_request`
    stage_one_only: bool = False
    processes: int = 1

    def __str__(self) -> str:
        return f"{self.method} on {self.model}, seed {self.seed}"

    def run_here(self) -> JobOutcome:
        try:
            return JobOutcome(run_id=next((result.id for result in self.results()), None))
        except UserError as error:
            return JobOutcome(error=str(error))
        except Exception as error:
            traceback.print_exc()
            return JobOutcome(error=f"{type(error).__name__}: {error}")

    def results(self) -> list[Result]:
        request = make_request(self.method, make_setup(self.model, **self.setup), [self.seed], self.settings)
        work = partial(train_shared_phases if self.stage_one_only else run_request, request, **self.options)
        return run_on(self.processes, request, self.options.get("device"), work, again=self.results)

    def run_apart(self, environment: Mapping[str, str] | None = None) -> JobOutcome:
        """Runs the job in a process of its own, so that a crash or a leak ends with the run."""
        command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()", json.dumps(asdict(self))]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env={**os.environ, **(environment or {})})
        if done.returncode < 0:
            return JobOutcome(error=f"Its process was killed by signal {-done.returncode}. Did it run out of memory?")
        if done.returncode or not done.stdout:
            return JobOutcome(error=f"Its process ended early, with exit code {done.returncode}.")
        return JobOutcome(**json.loads(done.stdout.splitlines()[-1]))


def main() -> None:
    """The far side of `Job.run_apart`."""
    try:
        with redirect_stdout(sys.stderr):
            outcome = Job(**json.loads(sys.argv[1])).run_here()
    except KeyboardInterrupt:
        sys.exit(130)
    print(f"\n{json.dumps(asdict(outcome))}")
