"""`--processes`: the work of one request in this process, in ones that it starts, or as one of torchrun's."""

import os
from collections.abc import Callable
from numbers import Integral

from factbench.records.result import Result
from factbench.support.errors import UserError

from .request import Request


def check_count(processes: int) -> None:
    if not isinstance(processes, Integral) or processes < 1:
        raise UserError(f"--processes takes a whole number from 1 on, not {processes!r}.")


def launched_processes() -> int:
    """How many processes torch's launcher started with this one, or 1."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def run_on(
    processes: int,
    request: Request,
    device: str | None,
    work: Callable[..., list[Result]],
    again: Callable[[], list[Result]],
) -> list[Result]:
    """Does `work` in this process, or in so many together.

    `work` gets a process `group`, or a function to call `elsewhere`. `again` repeats this call in a new process.
    """
    check_count(processes)
    if processes == 1:
        return work()
    for recipe in request.recipes():
        recipe.check_shardable()
    if (started := launched_processes()) > 1:
        if started != processes:
            raise UserError(f"The launcher started {started} processes in all. Give --processes {started}.")
        from .ranks import take_part

        return take_part(request, device, work)

    def elsewhere() -> list[Result]:
        from .launcher import launch

        return launch(again, processes, device)

    return work(elsewhere=elsewhere)
