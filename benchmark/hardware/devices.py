"""Choosing a device, and moving data to it."""

import time
import warnings
from collections.abc import Sequence

import torch

from factbench.support.errors import UserError, unknown


def choose_device(name: str | None) -> torch.device:
    available = [*_accelerators(), "cpu"]
    if name is None:
        return torch.device(available[0])
    if name.lower() in available:
        return torch.device(name.lower())
    if name.lower().partition(":")[0] in ("cuda", "mps"):
        raise UserError(
            f"This machine has no device {name!r}. Choose from: {', '.join(available)}. {unusable_gpu()}".strip()
        )
    raise unknown("device", name, available)


def unusable_gpu() -> str:
    """A note on a GPU that is there and that torch cannot use, or else nothing."""
    if not torch.cuda.device_count() or _gpus():
        return ""
    return f"The GPU cannot be used: this torch is built for CUDA {torch.version.cuda}, which may need a newer driver."


def _accelerators() -> list[str]:
    if gpus := _gpus():
        return ["cuda", *gpus]
    found = torch.accelerator.current_accelerator()
    return [found.type] if found and found.type != "cuda" and torch.accelerator.is_available() else []


def _gpus() -> list[str]:
    """torch counts a GPU even if its driver is too old to run it."""
    with warnings.catch_warnings(action="ignore"):
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []


def process_devices(name: str | None, count: int) -> list[torch.device]:
    """One for each of a run's processes on this machine."""
    kind = name.lower() if name else choose_device(None).type
    if kind == "cpu":
        return [torch.device("cpu")] * count
    if kind != "cuda":
        raise UserError("--processes takes --device cuda or cpu. Pick GPUs with CUDA_VISIBLE_DEVICES.")
    if count > (found := len(_gpus())):
        raise UserError(f"Each process needs a GPU of its own, and this machine has {found} for {count} processes.")
    return [torch.device("cuda", index) for index in range(count)]


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    if device.type == "cuda" and tensor.device.type == "cpu":
        # A copy from ordinary memory would wait for all the work queued on the GPU.
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def worker_devices(names: Sequence[str] | None, processes: int = 1) -> list[str]:
    """The named devices or, by default, every GPU, or else the one best device."""
    if processes > 1:  # one run at a time, on the first GPUs
        return [process_devices(",".join(names) if names else None, processes)[0].type]
    if names:
        return [str(choose_device(name)) for name in names]
    return _gpus() or [str(choose_device(None))]


def working_seconds(device: torch.device) -> float:
    """A clock for a run's cost. On one thread of a CPU it stops while the run waits for a core."""
    return time.process_time() if device.type == "cpu" and torch.get_num_threads() == 1 else time.monotonic()
