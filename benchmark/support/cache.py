"""Weights and small notes that save work. Losing any of it costs time and never changes a result.

What each key is a hash of:

- a phase before a method's hooks, which methods share: its tokens, the weights, the seed, the optimizer's settings, the
  arithmetic, the kernels and whether it was compiled;
- a later phase: the training's id, the arithmetic, the kernels and the execution's settings;
- generated text: the base model, the device, the prompts, the rule of sampling and its seed;
- a set's replies: the weights themselves, the device, the questions with any context, and the rule of decoding;
- a remembered command, which maps to a run's id: its arguments, the method's and the harness's files, and the model's
  commit or file times.
"""

import hashlib
import json
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from platformdirs import user_cache_path

from .errors import UserError
from .files import atomic_write
from .progress import Reporter

DEFAULT_GIGABYTES = 20.0
CHECKPOINT_SUFFIX = "-partial"
REPLIES_PREFIX = "replies-"  # of the notes that count towards the cap
_LIVE_SECONDS = 24 * 3600
_CHECKSUM_BYTES = 32


class Cache:
    def __init__(self, reporter: Reporter, folder: Path | None = None) -> None:
        self.reporter = reporter
        self.folder = folder or Path(os.environ.get("FACTBENCH_CACHE") or user_cache_path("factbench"))
        self.capacity = _capacity()

    def recall(self, key: str) -> Any:
        return self._read(self.folder / "notes" / key, json.load)

    def remember(self, key: str, value: Any) -> None:
        with suppress(OSError):
            _write_checked(self.folder / "notes" / key, lambda stream: stream.write(json.dumps(value).encode()))

    def load(self, key: str, read: Callable[[BinaryIO], Any]) -> Any:
        return self._read(self._file(key), read)

    def store(self, key: str, size: int, write: Callable[[BinaryIO], None]) -> bool:
        """Returns whether it is within the cap, which a checkpoint always is."""
        is_checkpoint = key.endswith(CHECKPOINT_SUFFIX)
        if size > self.capacity and not is_checkpoint:
            self.reporter.note(f"Not cached: {size / 1e9:.1f} GB is over the cap. Raise FACTBENCH_CACHE_GB to keep it.")
            self._evict(self.capacity, spared=key)
            return False
        try:
            self._evict(self.capacity - (0 if is_checkpoint else size), spared=key)
            _write_checked(self._file(key), write)
        except (OSError, RuntimeError):  # torch reports a failed write as a RuntimeError
            self.reporter.note(f"Not cached: cannot write to {self.folder}. Is the disk full? The run goes on.")
        self._evict(self.capacity, spared=key)
        return True

    def keys(self, prefix: str) -> list[str]:
        return sorted(file.stem for file in (self.folder / "weights").glob(f"{prefix}*.pt"))

    def drop(self, key: str) -> None:
        with suppress(OSError):
            self._file(key).unlink()

    @contextmanager
    def lock(self, key: str) -> Iterator[None]:
        """Lets one process do a piece of work while others wait for it. A lock dies with its process."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.folder / "locks" / key)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            self.reporter.note("Waiting for another process that is doing the same work.")
            lock.acquire()
        except OSError as error:
            raise UserError(
                f"Cannot use the cache {self.folder}: {error.strerror}.\nSet FACTBENCH_CACHE to another folder."
            ) from error
        try:
            yield
        finally:
            lock.release()

    def _file(self, key: str) -> Path:
        return self.folder / "weights" / f"{key}.pt"

    def _read(self, file: Path, read: Callable[[BinaryIO], Any]) -> Any:
        """Reads a file that starts with its checksum. Returns None if it is absent or damaged."""
        with suppress(OSError):
            os.utime(file)  # eviction goes by the time of last use
        with suppress(OSError):
            with file.open("rb") as stream:
                if stream.read(_CHECKSUM_BYTES) == _checksum(stream):
                    stream.seek(_CHECKSUM_BYTES)
                    return read(stream)
            self.reporter.note(f"{file} is damaged or from an earlier release, so it is not used.")
        return None

    def _evict(self, limit: float, spared: str) -> None:
        entries = []
        for file in (*self.folder.glob("weights/*.pt"), *self.folder.glob(f"notes/{REPLIES_PREFIX}*")):
            with suppress(OSError):  # another process may be evicting too
                stat = file.stat()
                # A running stage's checkpoint is three times its model, and would push out all else.
                if not (file.stem.endswith(CHECKPOINT_SUFFIX) and time.time() - stat.st_mtime < _LIVE_SECONDS):
                    entries.append((stat.st_mtime_ns, stat.st_size, file))
        total = sum(size for _, size, _ in entries)
        for _, size, file in sorted(entries):
            if total > limit and file.stem != spared:
                with suppress(OSError):
                    file.unlink()
                total -= size


def _write_checked(file: Path, write: Callable[[BinaryIO], object]) -> None:
    """The file starts with a checksum of the rest."""
    with atomic_write(file) as stream:
        stream.seek(_CHECKSUM_BYTES)
        write(stream)
        checksum = _checksum(stream)
        stream.seek(0)
        stream.write(checksum)


def _checksum(stream: Any) -> bytes:
    stream.seek(_CHECKSUM_BYTES)
    return hashlib.file_digest(stream, "sha256").digest()


def _capacity() -> float:
    text = os.environ.get("FACTBENCH_CACHE_GB") or DEFAULT_GIGABYTES
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 1e9
    raise UserError(f"FACTBENCH_CACHE_GB must be a number of gigabytes, such as 20, not {text!r}.")
