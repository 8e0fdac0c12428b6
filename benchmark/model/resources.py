"""How long a run will take, what it used, and what it ran on."""

import ctypes
import gc
import platform
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any, Literal

import psutil
import torch

from factbench.records.result import Environment
from factbench.versions.protocol import Protocol

from .kernels import CPU, has_fast_bf16, kernel_names
from .structure import fixed_weights

_SHARE_OF_PEAK = 0.75  # of the matrix-product rate, as training reaches it
_SHARE_IN_BF16 = 0.9  # of the mixed path's operations


def release_memory() -> None:
    """Hands back what a stage has freed."""
    gc.collect()  # hooks and adapters tie a model into cycles
    trim_heap()


def trim_heap() -> None:
    """glibc keeps what is freed, and cannot reuse blocks aligned for huge pages."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    """Without glibc, `libc_ver` searches the interpreter's file."""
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


def token_operations(skeleton: Any, train_embeddings: bool | None = None) -> int:
    """Matrix operations for one token: forward only or, given `train_embeddings`, with the backward pass."""
    head = skeleton.get_output_embeddings().weight.numel()
    fixed = fixed_weights(skeleton, train_embeddings=False)
    body = sum(weight.numel() for name, weight in skeleton.named_parameters() if name not in fixed)
    if train_embeddings is None:
        return 2 * (body + head)
    return 6 * body + (6 if train_embeddings else 4) * head


def estimate_seconds(skeleton: Any, protocol: Protocol, device: torch.device, updates: int, read: int) -> float:
    """For so many updates, and so many tokens read in scoring."""
    is_mixed = protocol.precision != "fp32" and has_fast_bf16(device)
    operations = updates * protocol.update_tokens * token_operations(skeleton, protocol.train_embeddings)
    in_bf16 = _SHARE_IN_BF16 * operations if is_mixed else 0
    seconds = (operations - in_bf16 + read * token_operations(skeleton)) / matmul_rate(device, torch.float32)
    return (seconds + (in_bf16 / matmul_rate(device, torch.bfloat16) if is_mixed else 0)) / _SHARE_OF_PEAK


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
