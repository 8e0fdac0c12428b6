"""What a task provides."""

from abc import ABC, abstractmethod

from .facts import Fact, Sizes, World
from .forms import STATEMENT, Line
from .names import Tokenizer


class Task(ABC):
    @abstractmethod
    def world(self, sizes: Sizes, seed: int, tokenizer: Tokenizer) -> World:
        """The facts. The same arguments give the same world on every machine."""

    def line(self, fact: Fact) -> Line:
        """The task's own text for a fact."""
        return STATEMENT.line(fact)
