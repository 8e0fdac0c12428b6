"""Each update holds more lines, which gives any method the budget of a rival that declares a larger one."""

from dataclasses import dataclass

from factbench import Method


@dataclass(frozen=True)
class MoreLines(Method):
    revision = 1

    budget: int = 2  # how many times the protocol's lines an update holds
