"""A benchmark for knowledge injection: teach a fact in one form, ask for it in eight."""

import os
from pathlib import Path

from factbench.tasks.examples import Example
from factbench.tasks.facts import Fact, Relation, Sizes, World, split_world
from factbench.tasks.forms import Form, Line
from factbench.tasks.questions import Question, QuestionSet
from factbench.tasks.task import Task

from .api.catalog import catalog
from .api.check import check
from .api.compare import compare
from .api.curve import curve
from .api.evaluate import evaluate
from .api.export import export
from .api.list_facts import list_facts
from .api.new_method import new_method
from .api.plot import plot
from .api.probe import probe
from .api.rescore import rescore
from .api.standings import standings
from .api.submit import submit
from .api.sweep import sweep
from .api.to_frame import to_frame
from .api.tune import tune
from .api.verify import verify
from .forward.context_state import context_states, generate_edited
from .plugins.method import MemoryNeeds, Method, Reference
from .plugins.stage import Stage
from .records.result import Result
from .records.store import read_result
from .support.errors import UserError
from .tokens.batch import Batch, PlacedLine, Predictions, StateEdit

__all__ = [
    "Batch",
    "Example",
    "Fact",
    "Form",
    "Line",
    "MemoryNeeds",
    "Method",
    "PlacedLine",
    "Predictions",
    "Question",
    "QuestionSet",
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
    "curve",
    "evaluate",
    "export",
    "generate_edited",
    "list_facts",
    "new_method",
    "plot",
    "probe",
    "read_result",
    "rescore",
    "split_world",
    "standings",
    "submit",
    "sweep",
    "to_frame",
    "tune",
    "verify",
]

# Huge pages spare training on a CPU a page fault for every 4 kB of each gradient. torch reads this once.
if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
