"""A sweep on Slurm, through submitit."""

import getpass
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from factbench.support.cache import Cache
from factbench.support.errors import PEER_LOST, UserError

from .jobs import Job, JobOutcome

try:
    import submitit
except ImportError as error:
    raise UserError("--slurm needs submitit. Install it with `pip install submitit`, or the extra `slurm`.") from error

DEFAULT_MINUTES = 240
MAX_TIMEOUTS = 20
POLL_SECONDS = 5


class _Requeued(submitit.helpers.Checkpointable):
    """On preemption or timeout submitit queues this again, and the run goes on from the cache."""

    def __call__(self, job: Job, cache_folder: str) -> JobOutcome:
        os.environ["FACTBENCH_CACHE"] = cache_folder
        if job.processes > 1:  # each task is one of them
            submitit.helpers.TorchDistributedEnvironment().export(set_cuda_visible_devices=False, overwrite=True)
        return job.run_here()


class Cluster:
    def __init__(self, options: Mapping[str, Any], logs: Path, cache: Cache, processes: int = 1) -> None:
        if not shutil.which("sbatch"):
            raise UserError("--slurm needs Slurm's sbatch, which is not on this machine. Run it on a login node.")
        self.options = {key.lstrip("-").replace("_", "-"): value for key, value in options.items()}
        minutes = str(self.options.pop("time", DEFAULT_MINUTES))
        if not minutes.isdecimal():
            raise UserError(f"--sbatch time takes whole minutes, such as time=120, not {minutes!r}.")
        self.minutes, self.logs, self.cache = int(minutes), logs, cache
        self._is_unanswered = False
        self._tasks = self._tasks_for(processes) if processes > 1 else {}

    def run(self, groups: list[list[Job]]) -> Iterator[tuple[Job, JobOutcome]]:
        waiting = {}
        for group in groups:
            after = {}
            if len(group) > 1:
                # `afterany`: if stage one fails, its runs say why, where `afterok` would leave them queued.
                first = self._submit(replace(group[0], stage_one_only=True), {})
                after = {"dependency": f"afterany:{first.job_id}"}
            for job in group:
                waiting[self._submit(job, after)] = job
        self.cache.reporter.note(f"Queued. The jobs go on if this command stops; their logs are in {self.logs}.")
        while waiting:
            queued = self._queued_ids()
            for submitted in [each for each in waiting if queued is not None and each.job_id not in queued]:
                yield waiting.pop(submitted), _outcome(submitted)
            if waiting:
                time.sleep(POLL_SECONDS)

    def _tasks_for(self, processes: int) -> dict[str, Any]:
        nodes = str(self.options.pop("nodes", 1))
        if not nodes.isdecimal() or not int(nodes) or processes % int(nodes):
            raise UserError(f"--sbatch nodes must be a number that divides --processes {processes}, not {nodes!r}.")
        if self.options.keys() & {"ntasks", "ntasks-per-node"}:
            raise UserError("--processes sets the number of tasks. Leave it out of --sbatch.")
        return {"nodes": int(nodes), "ntasks_per_node": processes // int(nodes), "srun_args": ["--kill-on-bad-exit=1"]}

    def _submit(self, job: Job, extra: Mapping[str, str]) -> Any:
        executor = submitit.SlurmExecutor(self.logs, max_num_timeout=MAX_TIMEOUTS)
        executor.update_parameters(
            job_name="factbench-stage-one" if job.stage_one_only else "factbench",
            time=self.minutes,
            signal_delay_s=min(90, 15 * self.minutes),
            **self._tasks,
            additional_parameters={"requeue": True, **self.options, **extra},
        )
        try:
            return executor.submit(_Requeued(), job, str(self.cache.folder.resolve()))
        except submitit.core.utils.FailedJobError as error:
            raise UserError(f"Slurm refused the job: {str(error).strip().splitlines()[0]}\nCheck --sbatch.") from error

    def _queued_ids(self) -> set[str] | None:
        """The jobs in the queue, or None if it does not answer. submitit would ask sacct, which may be absent."""
        command = ["squeue", "--all", "--noheader", "--format=%A", f"--user={getpass.getuser()}"]
        listed = subprocess.run(command, capture_output=True, text=True)
        if listed.returncode and not self._is_unanswered:
            self.cache.reporter.note(f"Waiting until squeue works again: {listed.stderr.strip()}")
        self._is_unanswered = bool(listed.returncode)
        return None if listed.returncode else set(listed.stdout.split())


def _outcome(submitted: Any) -> JobOutcome:
    tasks = [submitted.task(rank) for rank in range(submitted.num_tasks)]
    for _ in range(3):  # a shared disk may show the file a little later
        ended = [task for task in tasks if task.paths.result_pickle.exists() and task.exception() is None]
        causes = [ending for task in ended if (ending := task.result()).run_id or ending.error not in (None, PEER_LOST)]
        if causes:
            return causes[0]
        time.sleep(POLL_SECONDS)
    return JobOutcome(error=f"Slurm job {submitted.job_id} was cancelled or killed. See {tasks[0].paths.stderr}.")
