"""How fast a device is, how much memory a run used, and what it ran on."""

import ctypes
import gc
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

from .kernels import CPU, has_fast_bf16, kernel_names


def release_memory() -> None:
    """Hands back what a stage has freed."""
    gc.collect()  # hooks and adapters tie a model into cycles
    trim_heap()


def trim_heap() -> None:
    """Returns freed memory to the system. glibc keeps it, and cannot reuse blocks aligned for huge pages."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    """glibc, if it is in use. It is cached because `libc_ver` otherwise searches the interpreter's file."""
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def synchronize(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


@cache
def matmul_rate(device: torch.device, dtype: torch.dtype, seconds: float = 0.2) -> float:
    """The best rate of square matrix products seen in about `seconds`, in operations a second."""
    size = 4096 if device.type == "cuda" else 1024 if dtype == torch.float32 or has_fast_bf16(device) else 256
    matrix, product = (torch.ones(size, size, device=device, dtype=dtype) for _ in range(2))
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        started = time.perf_counter()
        torch.mm(matrix, matrix, out=product)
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


def environment(device: torch.device, arithmetic: Literal["fp32", "bf16"]) -> Environment:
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
    )
