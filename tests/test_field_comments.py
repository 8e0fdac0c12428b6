"""A setting is explained by the comment beside its field."""

import pytest

from factbench.leaderboard.field_comments import field_comments
from factbench.records.fields import MethodText

PARENT = """
class Parent(Method):
    depth: int = 1  # how far down
    noise: float = 0.1  # the parent's noise
"""
CHILD = """
from parent import Parent as Base
raise SystemExit

class Child(Base):
    depth: int = 2
    noise: float = 0.2  # the child's noise  # noqa: E501
    mark: str = "# no comment"
    names: tuple[str, ...] = (
        "a",
    )  # of modules

class Helper:
    noise: float  # something else
"""


def comments(target, fields, part="mine", **modules):
    return field_comments(MethodText(parts={part: target}, modules=modules), part, fields)


@pytest.mark.parametrize("target", ["mine", "mine:Child"])
def test_comments_are_inherited_and_nothing_is_run(target):
    expected = {"depth": "how far down", "noise": "the child's noise", "mark": "", "names": "of modules"}
    assert comments(target, expected, mine=CHILD, parent=PARENT) == expected


@pytest.mark.parametrize("source", ["class (", "from mine import A\nclass A(A): pass", "", "\0"])
def test_a_source_that_makes_no_sense_explains_nothing(source):
    assert comments("mine", ["noise"], mine=source) == {"noise": ""}


def test_a_shipped_method_is_explained_by_the_source_that_ran_or_else_by_todays():
    name, fields = "factbench.methods.corrupted_inputs", ["fraction"]
    today = comments(name, fields, "corrupted_inputs")
    heir = f"from {name} import CorruptedInputs\nclass Mine(CorruptedInputs): pass"
    assert today["fraction"] and comments("mine", fields, mine=heir) == today
    stored = {name: "class Old:\n    fraction: float  # as it was"}
    assert comments(name, fields, "corrupted_inputs", **stored) == {"fraction": "as it was"}
    assert comments("corrupted_inputs", fields, "corrupted_inputs") == {"fraction": ""}  # a user's file of that name
