"""Reference: the model as it is. It also scores a checkpoint that was trained elsewhere."""

from dataclasses import dataclass

from factbench import Reference


@dataclass(frozen=True)
class Untrained(Reference):
    revision = 1
