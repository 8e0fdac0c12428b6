"""The public interface as text, one name to a line. `python tests/interface.py` prints it, to be kept at a release."""

import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import typer.main

import factbench
import factbench.methods
from factbench.cli import app

HARNESS_MADE = {"Batch", "Predictions", "Stage", "Result", "UserError"}  # their constructors are not public


def arguments(function, by_keyword=False):
    """Such as `model, *, task=`: after the star come those given by keyword, and `=` marks a default."""
    ordered, named = [], []
    for each in inspect.signature(function).parameters.values():
        if each.name not in ("self", "cls") and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            group = named if by_keyword or each.kind == each.KEYWORD_ONLY else ordered
            group.append(each.name + "=" * (each.default is not each.empty))
    return ", ".join([*ordered, "*", *named] if named else ordered)


def python_names():
    manual = "".join(page.read_text() for page in (Path(__file__).parents[1] / "docs").glob("*.md"))
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`+([^`]+)`+", manual))))
    for name in factbench.__all__:
        value = getattr(factbench, name)
        yield name, "" if name in HARNESS_MADE else arguments(value)
        if inspect.isclass(value):
            assigned = re.findall(r"self\.(\w+)", inspect.getsource(value))
            for member in sorted(documented & {*vars(value), *inspect.get_annotations(value), *assigned}):
                function = getattr(value, member, None)
                yield f"{name}.{member}", arguments(function) if inspect.isfunction(function) else ""


def method_classes():
    for module in pkgutil.iter_modules(factbench.methods.__path__):
        path = f"factbench.methods.{module.name}"
        for name, value in vars(importlib.import_module(path)).items():
            if inspect.isclass(value) and value.__module__ == path and issubclass(value, factbench.Method):
                yield f"methods.{module.name}.{name}", arguments(value, by_keyword=True)


def verbs():
    for name, command in typer.main.get_command(app).commands.items():
        flags = [
            flag + "=" * (not each.required) for each in command.params for flag in each.opts + each.secondary_opts
        ]
        ordered, named = ([flag for flag in flags if flag.startswith("-") == is_named] for is_named in (False, True))
        yield f"factbench {name}", ", ".join([*ordered, "*", *named] if named else ordered)


def interface():
    return dict([*python_names(), *method_classes(), *verbs()])


if __name__ == "__main__":
    for name, taken in interface().items():
        print(f"{name}({taken})")
