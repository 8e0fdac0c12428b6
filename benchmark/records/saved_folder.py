"""A saved model's files. Its folder is made to be uploaded, so its record, which has the facts, lies beside it."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from .fields import Digest, RecordModel

STAMP_FILE = "factbench.json"
RECORD_ENDING = ".factbench.json"
INNER_RECORD = "factbench_result.json"  # where releases up to 0.2.0 kept it


class Stamp(RecordModel):
    """All that the folder itself says of its run."""

    run: Digest
    card: Digest  # of the README as it was written, to tell it from one that the user has changed


def read_stamp(folder: Path) -> Stamp | None:
    with suppress(OSError, ValidationError):
        return Stamp.model_validate_json((folder / STAMP_FILE).read_bytes())
    return None


def record_place(folder: Path, run_id: str) -> Path:
    """The id is in its name, so that it is found after the folder is renamed, and never replaces another's."""
    return folder.resolve().with_name(f"{folder.resolve().name}.{run_id}{RECORD_ENDING}")


def record_file(folder: Path) -> Path | None:
    """The record of the model in this folder, if factbench saved it and the record is at hand."""
    if stamp := read_stamp(folder):
        own = record_place(folder, stamp.run)
        return own if own.is_file() else min(own.parent.glob(f"*.{stamp.run}{RECORD_ENDING}"), default=None)
    return folder / INNER_RECORD if (folder / INNER_RECORD).is_file() else None


def is_saved_record(file: Path) -> bool:
    """Such a record has no method's source beside it."""
    return file.name == INNER_RECORD or file.name.endswith(RECORD_ENDING)


def is_saved_folder(folder: Path) -> bool:
    return (folder / STAMP_FILE).is_file() or (folder / INNER_RECORD).is_file()


def missing_record(folder: Path) -> str | None:
    """Says so, if factbench saved the model and its record is not beside it."""
    if (stamp := read_stamp(folder)) and not record_file(folder):
        return (
            f"{folder} was saved by factbench, and its record {record_place(folder, stamp.run).name} is not beside it"
        )
    return None
