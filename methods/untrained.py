"""Reference: the model as it is. With --base, it scores a model that was trained elsewhere."""

from dataclasses import dataclass

from factbench import Reference


@dataclass(frozen=True)
class Untrained(Reference):
    revision = 1
