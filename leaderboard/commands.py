"""The `factbench eval` command that makes a record again."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from factbench.records.result import Result, assignments
from factbench.spec.protocol import Execution
from factbench.spec.version import RELEASES
from factbench.tasks import ENTRY_POINT_GROUP, OWN_FACTS, TASKS

from .method_files import is_file_part

_FOLLOWING_THE_TEXT = ("stage_two_updates", "line_tokens", "spare_facts")


@dataclass(frozen=True)
class Paths:
    """Where the things are that a record names without their path."""

    model: str | Path | None = None
    filler: str | Path | None = None
    task: str | Path | None = None
    facts: str | Path | None = None
    questions: str | Path | None = None
    forms: str | Path | None = None
    documents: str | Path | None = None


def eval_arguments(result: Result, seeds: Sequence[int], method: str, paths: Paths) -> list[str]:
    settings = result.settings
    task = paths.task if paths.task and Path(paths.task).stem == result.task else result.task
    options = {
        "--method": method,
        "--model": result.model if result.checkpoint.hub_id else paths.model or f"./{result.model}",
        "--base": result.base and (result.base.name if result.base.checkpoint.hub_id else f"./{result.base.name}"),
        "--task": None if result.task == OWN_FACTS else task,
        "--facts": settings.facts_file and (paths.facts or settings.facts_file),
        "--documents": settings.documents and (paths.documents or settings.documents),
        "--protocol": result.protocol,
        "--benchmark": result.inputs.benchmark_version,
        "--seeds": ",".join(map(str, seeds)),
        "--filler": settings.filler_file and (paths.filler or settings.filler_file),
        "--forms": settings.forms_file and (paths.forms or settings.forms_file),
        "--questions": settings.questions_file and (paths.questions or settings.questions_file),
    }
    pairs = [*options.items(), *(("--set", each) for each in assignments(_settings(result)))]
    arguments = ["eval", *(word for flag, value in pairs if value for word in (flag, str(value)))]
    return arguments + ["--chat"] * settings.chat + ["--no-chat"] * settings.no_chat


def method_argument(result: Result, parts: Mapping[str, str], folder: Path) -> str:
    """`--method`, with the files that were named by path looked for in `folder`."""
    return "+".join(
        str(folder / f"{name}.py") if is_file_part(name, parts.get(name, "")) else name for name in result.part_names
    )


def shell_command(result: Result, seeds: Sequence[int], parts: Mapping[str, str], folder: Path) -> str:
    module, _, attribute = parts.get(result.method, "").partition(":")
    if attribute == result.method and "." not in module:  # a class given from Python has no name on the command line
        method = str(folder / f"{module}.py")
    else:
        method = method_argument(result, parts, folder)
    task_file = None if result.task in TASKS or result.task in _installed_tasks() else f"{result.task}.py"
    if task_file and result.settings.task_source and folder.name == result.inputs.method_source:
        task_file = str(folder.with_name(result.settings.task_source) / task_file)
    command = shlex.join(["factbench", *eval_arguments(result, seeds, method, Paths(task=task_file))])
    return f"{command}  # with factbench {RELEASES[result.benchmark]}" if result.benchmark in RELEASES else command


@cache
def _installed_tasks() -> set[str]:
    return entry_points(group=ENTRY_POINT_GROUP).names


def shown_folder(place: Path) -> Path:
    """Where a command looks for a method's files: relative, since a page is read on other machines."""
    return Path(os.path.relpath(place)) if place.is_dir() else Path()


def _settings(result: Result) -> dict[str, Any]:
    """A key that both a method and the protocol have needs its owner's name in front."""
    fields = result.settings.method
    owners = {key: part for part in fields for key in fields[part]}
    taken = result.settings.protocol.keys() | Execution.model_fields.keys()
    method = {
        f"{owners[key]}.{key}" if key in taken and key in owners else key: value
        for key, value in result.settings.changed_method.items()
    }
    # A user's files decide these unless they are set, so they are given even where they have the protocol's value.
    sized = {key: result.settings.protocol[key] for key in _FOLLOWING_THE_TEXT if result.task == OWN_FACTS}
    changes = sized | result.protocol_changes
    protocol = {f"protocol.{key}" if key in owners else key: value for key, value in changes.items()}
    return method | result.settings.changed_run | protocol
