"""How many settings of a method were tried before the one that was submitted."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from factbench.records.result import Result
from factbench.records.store import named, read_result, safe_name
from factbench.support.errors import UserError
from factbench.support.hashing import digest

CALIBRATION_FOLDER = ".calibration"  # hidden, so that no board reads it


def variant(result: Result) -> str:
    """A hash that is equal for the runs of one source with the same fields."""
    return digest([result.inputs.method_source, result.settings.method, *result.settings.changed_run.items()])


def trials_file(folder: Path, result: Result) -> Path:
    return folder / "trials" / f"{safe_name(result.method)}--{variant(result)}.txt"


def stated_trials(folder: Path, result: Result) -> int | None:
    with suppress(OSError, ValueError):
        return int(trials_file(folder, result).read_bytes())
    return None


def variants_in(folders: Iterable[Path], method: str, world_seed: int) -> int:
    """How many sources and settings of a method have records there, on a protocol that is ranked."""
    found = set()
    for file in {file for folder in folders for file in named(folder, f"{safe_name(method)}--*")}:
        with suppress(UserError):
            result = read_result(file)
            is_real = bool(result.definition.ranked_seeds)
            if is_real and result.method == method and result.settings.protocol.get("world_seed") == world_seed:
                found.add(variant(result))
    return len(found)
