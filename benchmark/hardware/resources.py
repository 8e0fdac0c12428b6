"""How fast a device is, how much memory a run used, and what it ran on."""

import platform
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Literal

import psutil
import torch

from factbench.records.fields import Environment

from .kernels import CPU, AttentionKernel, has_fast_bf16, kernel_names, linear, true_fp32


def synchronize(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


@cache
def matmul_rate(device: torch.device, dtype: torch.dtype, seconds: float = 0.2) -> float:
    """The best rate of square matrix products seen in about `seconds`, in operations a second."""
    size = 4096 if device.type == "cuda" else 1024 if dtype == torch.float32 or has_fast_bf16(device) else 256
    matrix = torch.ones(size, size, device=device, dtype=dtype)
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        started = time.perf_counter()
        with true_fp32():
            linear(matrix, matrix)
        synchronize(device)
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)


@contextmanager
def peak_memory(device: torch.device) -> Iterator[Callable[[], int]]:
    """Yields a function that gives the most memory in use since entry, in bytes."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        yield lambda: torch.cuda.max_memory_allocated(device)
        return
    # Sampled, because the system's own high-water mark would include earlier runs of this process.
    process, finished = psutil.Process(), threading.Event()
    peak = process.memory_info().rss

    def sample() -> None:
        nonlocal peak
        while not finished.wait(0.05):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield lambda: peak
    finally:
        finished.set()


def environment(
    device: torch.device, arithmetic: Literal["fp32", "bf16"] = "fp32", attention: AttentionKernel | None = None
) -> Environment:
    libraries = {name: version(name) for name in ("factbench", "torch", "transformers", "tokenizers", "peft")}
    hardware = (
        torch.cuda.get_device_name(device) if device.type == "cuda" else CPU.get("cpu_name") or platform.machine()
    )
    return Environment(
        libraries={"python": platform.python_version()} | libraries,
        device=device.type,
        hardware=hardware,
        threads=torch.get_num_threads(),
        arithmetic=arithmetic,
        kernels=kernel_names(device, arithmetic == "bf16"),
        attention=attention,
        tf32=False,  # every pass runs inside `true_fp32`
    )
