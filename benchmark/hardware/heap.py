"""When freed memory is kept for the next update, and when it goes back to the system."""

import ctypes
import gc
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import psutil
import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_KEEPING = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: -1}
_USUAL = {_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**26}  # where glibc settles by itself
_GROWTH = 1.15  # over what a process held after the second update, which is the first with an optimizer's state
_SLACK = 2**30  # bytes. With less, a small model would hand back and ask again at every update.


def release_memory() -> None:
    """Hands back what a phase has freed."""
    gc.collect()  # hooks and adapters tie a model into cycles
    _trim()


@contextmanager
def reusing_memory(device: torch.device) -> Iterator[Callable[[], None]]:
    """Keeps freed blocks, which the system would otherwise clear page by page for every update.

    Yields a function to call after each update. Passes of many shapes leave holes, and it hands those back.
    """
    held: list[int] = []

    def trim_if_grown() -> None:
        size = torch.mps.driver_allocated_memory() if device.type == "mps" else psutil.Process().memory_info().rss
        if len(held) < 2:
            held.append(size)
        elif size > max(_GROWTH * held[-1], held[-1] + _SLACK * (device.type == "cpu")):
            _trim()

    _set_allocator(_KEEPING if device.type == "cpu" else {})
    try:
        yield trim_if_grown
    finally:
        _set_allocator(_USUAL if device.type == "cpu" else {})


def _trim() -> None:
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()  # it never shrinks by itself
    if glibc := _glibc():
        glibc.malloc_trim(0)


def _set_allocator(settings: dict[int, int]) -> None:
    if glibc := _glibc():
        for setting in settings.items():
            glibc.mallopt(*setting)


@cache
def _glibc() -> ctypes.CDLL | None:
    """glibc, if it is in use. It is cached because `libc_ver` otherwise searches the interpreter's file."""
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
