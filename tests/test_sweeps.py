"""Sweeps, on this machine and on a stand-in for Slurm's commands."""

import json
import os
import threading
from pathlib import Path

import pytest

import factbench
from factbench.run.jobs import Job, JobOutcome
from factbench.run.workers import run_locally

FAILS_LATE = """
import factbench

class Fails(factbench.Method):
    def edit_batch(self, batch, stage):
        print("a method may print")
        raise KeyError("no luck")
"""

SBATCH = """#!/bin/sh
for script; do :; done
id=$(( $(cat last_id 2>/dev/null || echo 0) + 1 )); echo $id > last_id; cp "$script" "job$id.sh"
grep -q 'partition=missing' "$script" && { echo 'sbatch: error: invalid partition' >&2; exit 1; }
echo "Submitted batch job $id"
"""
# Runs the first two jobs in turn, as a node would, and loses the third.
SQUEUE = """#!/bin/sh
for id in 1 2; do SLURM_JOB_ID=$id SLURM_NTASKS=1 sh job$id.sh >> log 2>&1; done
"""
SRUN = """#!/bin/sh
shift 5; exec "$@"
"""


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(Job, "run_apart", Job.run_here)


def test_a_sweep_shares_stage_one_goes_past_failures_and_skips_what_is_done(cli, tiny, updates, in_process):
    Path("fails.py").write_text(FAILS_LATE)
    methods = "fails.py,statement_only,form_mixing,residual_shift"
    arguments = ["sweep", "--method", methods, "--model", f"{tiny()},nobody/nothing", "--protocol", "smoke"]
    arguments += ["--seeds", "0,1", "--set", "fraction=0.25", "--set", "block=7", "--json"]
    code, out, err = cli(*arguments)
    records = json.loads(out)
    assert code == 1 and err.count("Failed:") == 2 + 2 + 8 and "fails.py:7" in err and "0 to 1" in err
    assert [(each["method"], each["seed"]) for each in records] == [
        (method, seed) for method in ("form_mixing", "statement_only") for seed in (0, 1)
    ]
    assert records[0]["settings"]["changed_method"] == {"fraction": 0.25}
    assert len(updates) == 2 * 4 + 4 * 4 + 2  # two stage ones, four stage twos, and two failed updates
    assert json.loads(cli(*arguments)[1]) == records and len(updates) == 28


def test_a_mistake_stops_a_sweep_before_it_starts(cli, tiny):
    code, _, err = cli("sweep", "--method", "lora", "--model", tiny(), "--set", "rnak=4")
    assert code == 2 and "'rank'" in err


@pytest.mark.slow
def test_a_run_that_kills_its_process_does_not_end_the_sweep(tiny):
    Path("dies.py").write_text(
        "import os\n" + FAILS_LATE.replace('raise KeyError("no luck")', "os.kill(os.getpid(), 9)")
    )
    swept = factbench.sweep(["dies.py", "statement_only"], [tiny()], protocol="smoke", devices=["cpu"], quiet=True)
    assert [result.method for result in swept.results] == ["statement_only"]
    assert [(each.method, "signal 9" in each.error) for each in swept.failures] == [("dies.py", True)]


def test_each_device_has_one_worker_and_they_start_on_different_stage_ones(monkeypatch):
    started, together = [], threading.Barrier(2, timeout=30)

    def run_apart(job):
        started.append((job.options["device"], job.method))
        together.wait()
        return JobOutcome(error="none")

    monkeypatch.setattr(Job, "run_apart", run_apart)
    groups = [[Job(name, "model", 0, {}, {}, {}) for name in names] for names in ("abc", "d")]
    assert sorted(job.method for job, _ in run_locally(groups, ["cuda:0", "cuda:1"])) == list("abcd")
    assert set(started[:2]) == {("cuda:0", "a"), ("cuda:1", "d")}
    assert {device for device, _ in started[2:]} == {"cuda:0", "cuda:1"}


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name, text in {"sbatch": SBATCH, "srun": SRUN, "squeue": SQUEUE, "sacct": "#!/bin/sh"}.items():
        (tmp_path / "bin" / name).write_text(text)
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("factbench.run.slurm.POLL_SECONDS", 0)


@pytest.mark.slow
def test_slurm_runs_stage_one_first_and_reports_a_lost_job(cli, tiny, slurm):
    arguments = ["--method", "statement_only,form_mixing", "--model", tiny(), "--protocol", "smoke"]
    code, out, err = cli("sweep", *arguments, "--sbatch", "partition=gpu", "--sbatch", "time=30")
    first, second, _ = (file.read_text() for file in sorted(Path().glob("job*.sh")))
    assert "stage-one" in first and "--dependency" not in first
    assert all(option in second for option in ("--dependency=afterany:1", "--partition=gpu", "--time=30", "--requeue"))
    assert "Stage one comes from the cache" in Path("log").read_text()
    assert code == 1 and "statement_only" in out and "job 3 was cancelled or killed" in err


def test_a_job_that_slurm_refuses_is_a_users_mistake(cli, tiny, slurm):
    code, _, err = cli(
        "sweep", "--method", "lora", "--model", tiny(), "--protocol", "smoke", "--sbatch", "partition=missing"
    )
    assert code == 2 and "invalid partition" in err
