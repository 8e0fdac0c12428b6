"""A folder of result records."""

import gzip
import lzma
import re
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError
from pydantic_core import from_json

from factbench.spec.version import VERSION
from factbench.support.errors import UserError
from factbench.support.files import write_file
from factbench.tasks.errors import reading

from .fields import MethodText
from .marking import up_to_date
from .migration import from_schema_1
from .result import SCHEMA, Result
from .saved_folder import missing_record, record_file


class _Codec(NamedTuple):
    compress: Callable[[bytes], bytes]
    decompress: Callable[[bytes], bytes]


DEFAULT_FOLDER = Path("results")
SHIPPED_ENDING = ".xz"  # it is over a quarter smaller than gzip, whose window is too short for a column of prompts
_XZ_FOR_TEXT = {"id": lzma.FILTER_LZMA2, "preset": 6 | lzma.PRESET_EXTREME, "pb": 0, "nice_len": 273}
_CODECS = {  # by the ending after `.json`
    "": _Codec(bytes, bytes),
    ".gz": _Codec(partial(gzip.compress, mtime=0), gzip.decompress),
    ".xz": _Codec(partial(lzma.compress, filters=[_XZ_FOR_TEXT]), lzma.decompress),
}


def read_result(file: str | Path) -> Result:
    """The record in a file, with today's marks if it is of today's benchmark version."""
    return up_to_date(read_as_stored(file))


def read_as_stored(file: str | Path) -> Result:
    with reading(file):
        data = Path(file).read_bytes()
    try:
        data = _CODECS[compression(Path(file))].decompress(data)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UserError(f"{file} is not a whole result record: {error}.") from error
    try:
        record = from_json(data)
        if (schema := record["schema"]) > SCHEMA:
            raise UserError(f"{file} has schema {schema}, newer than {SCHEMA}. Upgrade factbench.")
        if (version := record["inputs"]["benchmark_version"]) > VERSION:
            raise UserError(f"{file} is of benchmark version {version}, newer than {VERSION}. Upgrade factbench.")
        return Result.model_validate(from_schema_1(record) if schema == 1 else record)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise UserError(f"{file} is not a whole result record: {_problem(error)}.") from error


def _problem(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))} {first['msg'].removeprefix('Value error, ')}".strip()
    if isinstance(error, KeyError):
        return f"it lacks {error}"
    return str(error) if isinstance(error, ValueError) else "a field is of the wrong kind"


def record_bytes(result: Result, file: Path) -> bytes:
    """The record as that file holds it, which is compressed if its name says so."""
    return _CODECS[compression(file)].compress(f"{result.to_json()}\n".encode())


def compression(record_file: Path) -> str:
    """The ending that says how it is compressed, which is empty for plain JSON."""
    return record_file.suffix if record_file.suffix in _CODECS else ""


def named(folder: Path, pattern: str) -> list[Path]:
    """The record files whose names, up to `.json`, match the pattern."""
    return [file for ending in _CODECS for file in folder.glob(f"{pattern}.json{ending}")]


def beside(record_file: Path, suffix: str) -> Path:
    return record_file.with_name(record_file.name.removesuffix(compression(record_file))).with_suffix(suffix)


def safe_name(name: str) -> str:
    return re.sub(r"[^\w.+@-]", "_", name)[:48].lstrip(".-")


def file_name(result: Result) -> str:
    return f"{safe_name(result.method)}--{safe_name(result.model)}--seed{result.seed}--{result.id}.json"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def check_writable(self, flag: str | None = "--out") -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        except OSError as error:
            how = f"with {flag}" if flag else "folder"
            raise UserError(f"Cannot write to {self.folder}: {error.strerror}. Choose another {how}.") from error

    def get(self, run_id: str) -> Result | None:
        """The finished run, if a whole record of it is here."""
        for file in named(self.folder, f"*{run_id}"):
            with suppress(UserError):
                if (result := read_result(file)).id == run_id:
                    return result
        return None

    def put(self, result: Result, source: MethodText, task: MethodText | None = None) -> Path:
        self._put_source(result.inputs.method_source, source)
        if task and result.settings.task_source:
            self._put_source(result.settings.task_source, task)
        write_file(file := self.folder / file_name(result), record_bytes(result, file))
        return file

    def _put_source(self, source_hash: str, source: MethodText) -> None:
        file = self.folder / "sources" / f"{source_hash}.source"
        with suppress(OSError, ValidationError):  # one file may hold the methods of several runs
            earlier = MethodText.model_validate_json(file.read_bytes())
            source = source.model_copy(update={"parts": earlier.parts | source.parts})
        write_file(file, f"{source.model_dump_json()}\n".encode())

    def matching(self, start: str) -> list[Path]:
        return [file for file in named(self.folder, "*") if start and file.name.rpartition("--")[2].startswith(start)]

    def find(self, run: str) -> Result:
        return read_result(self.locate(run))

    def locate(self, run: str) -> Path:
        """The record that `run` names: a file, a saved model, or the start of an id."""
        if saved := record_file(Path(run)):
            return saved
        if problem := missing_record(Path(run)):
            raise UserError(f"{problem}.")
        if Path(run).is_file():
            return Path(run)
        if not (files := self.matching(run)):
            raise UserError(f"No run {run!r} is in {self.folder}. Give a result file, or an id and its folder (--out).")
        if len(files) > 1:
            raise UserError(f"{len(files)} runs have an id that starts with {run!r}. Give more of it.")
        return files[0]
