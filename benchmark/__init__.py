"""A benchmark for knowledge injection: teach a fact in one form, ask for it in eight."""

import os
from pathlib import Path

from factbench.tasks.facts import Fact, Relation
from factbench.tasks.forms import Form, Line

from .batch import Batch, Predictions
from .checking import check
from .choices import catalog
from .errors import UserError
from .evaluation import evaluate
from .leaderboard.api import compare, standings
from .method import Method, Reference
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
    "Stage",
    "UserError",
    "catalog",
    "check",
    "compare",
    "evaluate",
    "list_facts",
    "new_method",
    "read_result",
    "standings",
    "submit",
    "sweep",
    "verify",
]

# Huge pages spare training on a CPU a page fault for every 4 kB of each gradient. torch reads this once.
if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
