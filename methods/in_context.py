"""Reference: the untrained model, with the fact stated before each question."""

from dataclasses import dataclass

from factbench import Line, Reference


@dataclass(frozen=True)
class InContext(Reference):
    revision = 1

    def context(self, line: Line) -> str:
        return f"{line.text}\n"
