"""A sweep on this machine: one worker for each device."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace

from .jobs import Job, JobOutcome


def run_locally(groups: list[list[Job]], devices: Sequence[str]) -> Iterator[tuple[Job, JobOutcome]]:
    """Each group shares a stage one. A worker stays with its group, which keeps that stage one in the cache."""
    queues = [deque(group) for group in groups]
    untouched = deque(queues)
    running: dict[Future[JobOutcome], tuple[Job, str, deque[Job]]] = {}
    with ThreadPoolExecutor(len(devices)) as threads:

        def start(device: str, queue: deque[Job]) -> None:
            if not queue:
                queue = untouched.popleft() if untouched else max(queues, key=len, default=queue)
            if queue:
                job = queue.popleft()
                # Several workers' bars would overwrite each other.
                options = job.options | {"device": device} | ({"quiet": True} if len(devices) > 1 else {})
                running[threads.submit(replace(job, options=options).run_apart)] = job, device, queue

        for device in devices:
            start(device, deque())
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, device, queue = running.pop(future)
                yield job, future.result()
                start(device, queue)
