"""Errors that the command line reports without a traceback."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from factbench.tasks.errors import UserError, unknown

__all__ = ["MethodError", "RuleError", "UserError", "first_line", "unknown"]

MEMORY_ADVICE = (
    "Use a smaller model, an adapter, or more GPUs with --processes, "
    "or --set micro_batch=1 --set gradient_checkpointing=true."
)
PEER_LOST = "Another process of this run has ended. The same command goes on from the last checkpoint."


class NotFiniteError(UserError):
    """Training diverged."""


class RuleError(UserError):
    """A method broke a rule of the benchmark."""


class MethodError(UserError):
    """A method's own code raised an exception, which is this one's cause."""


def first_line(error: Exception) -> str:
    """The first line of a library's message, which may run to pages."""
    return str(error).strip().partition("\n")[0][:200]


def is_out_of_memory(error: BaseException) -> bool:
    """torch has a class for it on CUDA alone. On the CPU and on MPS only the message tells."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    wordings = "out of memory|not enough memory|(can't|cannot) allocate memory|bad_alloc"
    return isinstance(error, RuntimeError) and bool(re.search(wordings, str(error), re.IGNORECASE))


@contextmanager
def memory_advice() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise UserError(f"The device ran out of memory.\n{MEMORY_ADVICE}") from error
        raise
