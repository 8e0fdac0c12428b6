"""Starting a run's processes on this machine, with the launcher inside torchrun, and telling how they ended."""

import logging
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, start_processes

from factbench.hardware.devices import process_devices
from factbench.records.result import Result
from factbench.support.errors import PEER_LOST, UserError

MEETING_VARIABLE = "FACTBENCH_RENDEZVOUS"

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_KILLED = -9  # the exit code after SIGKILL, a name that Windows lacks
_TAKEN_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT")
_GO_ON = "The same command goes on from the last checkpoint."


def launch(call: Callable[[], list[Result]], processes: int, device: str | None) -> list[Result]:
    """Makes the call in each of so many new processes, and returns the first one's results."""
    process_devices(device, processes)
    with tempfile.TemporaryDirectory(prefix="factbench-") as scratch, _undisturbed():
        folder = Path(scratch)
        (folder / "call").write_bytes(_pickled(call))
        command = "-P", "-c", f"from {__name__} import main; main()", scratch, str(os.getpid())
        with _own_signals():
            ranks = start_processes(
                "factbench",
                sys.executable,
                args=dict.fromkeys(range(processes), command),
                envs={rank: _environment(rank, processes, folder) for rank in range(processes)},
                logs_specs=DefaultLogsSpecs(log_dir=os.devnull),
            )
        try:
            ended = ranks.wait(period=0.2)
        finally:
            ranks.close()
        codes = {rank: failure.exitcode for rank, failure in ended.failures.items()} if ended else {}
        files = sorted(folder.glob("*.outcome"), key=lambda file: file.stat().st_mtime_ns)
        outcomes = {int(file.stem): pickle.loads(file.read_bytes()) for file in files}
    if codes:
        raise _cause(codes, outcomes, processes)
    return outcomes[0]


def main() -> None:
    """The far side of `launch`."""
    folder, rank = Path(sys.argv[1]), int(os.environ["RANK"])
    threading.Thread(target=_end_with, args=[int(sys.argv[2])], daemon=True).start()
    outcome: Any
    try:
        with redirect_stdout(sys.stderr if rank == 0 else None):
            outcome = pickle.loads((folder / "call").read_bytes())()
    except UserError as error:
        outcome = error
    except Exception:
        outcome = RuntimeError(f"Process {rank} failed.\n{traceback.format_exc()}")
    (folder / str(rank)).write_bytes(pickle.dumps(outcome))
    (folder / str(rank)).rename(folder / f"{rank}.outcome")
    if isinstance(outcome, Exception):
        os._exit(1)  # an orderly exit would wait for the others


def _cause(codes: dict[int, int], outcomes: dict[int, Any], processes: int) -> Exception:
    """One failure brings on others: the rest lose their peer, or the launcher ends them with SIGTERM."""
    for outcome in outcomes.values():
        if isinstance(outcome, Exception) and str(outcome) != PEER_LOST:
            return outcome
    rank = min(codes, key=lambda rank: (rank in outcomes, codes[rank] == -signal.SIGTERM))
    how = f"was killed by signal {-codes[rank]}" if codes[rank] < 0 else f"ended early, with exit code {codes[rank]}"
    guess = " Did it run out of memory?" if codes[rank] == _KILLED else ""
    return UserError(f"Process {rank + 1} of {processes} {how}, so the run has stopped.{guess}\n{_GO_ON}")


def _pickled(call: Callable[[], list[Result]]) -> bytes:
    try:
        data = pickle.dumps(call)
    except (pickle.PicklingError, AttributeError, TypeError):
        data = b""
    if not data or b"__main__" in data:
        raise UserError("Other processes cannot import this method object. Name its file, and give `settings`.")
    return data


def _environment(rank: int, processes: int, folder: Path) -> dict[str, str]:
    defaults = {
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // processes)),
        "GLOO_SOCKET_IFNAME": _LOOPBACK,
        "NCCL_SOCKET_IFNAME": _LOOPBACK,
    }
    return {name: os.environ.get(name, value) for name, value in defaults.items()} | {
        "RANK": str(rank),
        "LOCAL_RANK": str(rank),
        "WORLD_SIZE": str(processes),
        "LOCAL_WORLD_SIZE": str(processes),
        "PYTHONPATH": os.pathsep.join(sys.path),
        MEETING_VARIABLE: f"file://{folder / 'rendezvous'}",  # a file, so that no port is opened for it
    }


def _end_with(parent: int) -> None:
    """Each process has a session of its own, and would outlive a command that is killed."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


@contextmanager
def _own_signals() -> Iterator[None]:
    """The launcher takes these over for good."""
    is_main = threading.current_thread() is threading.main_thread()
    taken = [each for each in signal.Signals if each.name in _TAKEN_SIGNALS]  # Windows lacks some
    handlers = {each: signal.getsignal(each) for each in taken if is_main}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """The launcher logs each step of a failure, which `_cause` says once."""
    logger = logging.getLogger("torch.distributed.elastic.multiprocessing.api")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
