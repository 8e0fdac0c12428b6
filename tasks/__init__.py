"""What is asked: facts, forms and the fictional generator. Nothing here imports torch."""

from .capitals import Capitals
from .errors import unknown
from .task import Task

TASKS: dict[str, Task] = {"capitals": Capitals()}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]
