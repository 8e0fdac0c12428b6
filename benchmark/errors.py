"""Errors that the command line reports without a traceback."""

from factbench.tasks.errors import UserError, unknown

__all__ = ["MethodError", "RuleError", "UserError", "unknown"]


class RuleError(UserError):
    """A method broke a rule of the benchmark."""


class MethodError(UserError):
    """A method's own code raised an exception, which is this one's cause."""
