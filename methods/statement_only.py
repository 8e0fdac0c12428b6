"""Plain fine-tuning on one sentence for each fact: the baseline."""

from dataclasses import dataclass

from factbench import Method


@dataclass(frozen=True)
class StatementOnly(Method):
    revision = 1
