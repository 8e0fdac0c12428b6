"""A benchmark for knowledge injection: teach a fact in one form, ask for it in eight."""

import os
from pathlib import Path

from factbench.tasks.facts import Fact, Relation, Sizes, World, split_world
from factbench.tasks.forms import Form, Line
from factbench.tasks.task import Task

from .batch import Batch, Predictions, StateEdit
from .checking import check
from .choices import catalog
from .context_state import context_states, generate_edited
from .errors import UserError
from .evaluation import evaluate
from .exporting import export
from .leaderboard.api import compare, standings
from .method import Method, Reference
from .probing import probe
from .record import Result
from .scaffold import new_method
from .stage import Stage
from .store import read_result
from .submission import submit, verify
from .sweeps import sweep
from .worlds import list_facts

__all__ = [
    "Batch",
    "Fact",
    "Form",
    "Line",
    "Method",
    "Predictions",
    "Reference",
    "Relation",
    "Result",
    "Sizes",
    "Stage",
    "StateEdit",
    "Task",
    "UserError",
    "World",
    "catalog",
    "check",
    "compare",
    "context_states",
    "evaluate",
    "export",
    "generate_edited",
    "list_facts",
    "new_method",
    "probe",
    "read_result",
    "split_world",
    "standings",
    "submit",
    "sweep",
    "verify",
]

# Huge pages spare training on a CPU a page fault for every 4 kB of each gradient. torch reads this once.
if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
