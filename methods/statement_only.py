"""Statements in both stages: the baseline that other methods differ from."""

from dataclasses import dataclass

from factbench import Method


@dataclass(frozen=True)
class StatementOnly(Method):
    revision = 1
