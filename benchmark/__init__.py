"""A benchmark for knowledge injection: teach a fact in one form, ask for it in eight."""

from factbench.tasks.facts import Fact
from factbench.tasks.forms import Form, Line

from .batch import Batch, Predictions
from .choices import catalog
from .errors import UserError
from .evaluation import evaluate
from .method import Method, Reference
from .record import Result
from .stage import Stage
from .store import read_result
from .worlds import list_facts

__all__ = [
    "Batch",
    "Fact",
    "Form",
    "Line",
    "Method",
    "Predictions",
    "Reference",
    "Result",
    "Stage",
    "UserError",
    "catalog",
    "evaluate",
    "list_facts",
    "read_result",
]
