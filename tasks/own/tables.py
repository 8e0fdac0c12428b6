"""A file of any supported format as rows of named cells, with every cell's text as it was typed."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import UserError, reading
from . import grid
from .grid import HEADER_ROWS, TWICE, FileRow, Table, Unreadable, below_header, column_name, flat, is_blank
from .typed_faq import is_typed_faq, typed_rows

MAX_MEGABYTES = 250
_PARQUET_ROWS, _LONGEST_PARQUET_CELL = 256, 20_000


def read_rows(table: Table) -> list[FileRow]:
    """The rows that are not blank. If no row is a header, the fullest one near the top is taken for it."""
    file, suffix = table.file, table.file.suffix.lower()
    if suffix not in _READERS:
        raise UserError(f"Cannot tell the format of {file} from its name. Save it as one of {', '.join(_READERS)}.")
    with reading(file, save_as='UTF-8 (in Excel, "CSV UTF-8" or .xlsx)'):
        if file.stat().st_size > MAX_MEGABYTES * 1e6:
            raise UserError(f"{file} is over the limit of {MAX_MEGABYTES} MB. Split it, or drop unused columns.")
        rows = list(islice(_READERS[suffix](table), grid.MAX_ROWS + 1))
    table.check_size(len(rows))
    return rows


def _text(table: Table) -> Iterator[FileRow]:
    with table.file.open(encoding="utf-8-sig") as stream:
        is_faq = is_typed_faq(islice(filter(str.strip, stream), HEADER_ROWS))
        stream.seek(0)
        yield from typed_rows(table, stream) if is_faq else _delimited(table)


def _delimited(table: Table) -> Iterator[FileRow]:
    with table.file.open(encoding="utf-8-sig", newline="") as stream:
        top = [line[:10_000] for line in islice((line for line in stream if line.strip()), HEADER_ROWS)]

        def fit(separator: str) -> tuple[bool, int]:
            rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in top]
            return any(table.is_header(map(column_name, row)) for row in rows), sum(map(len, rows))

        separator = max(",\t;|", key=fit)
        stream.seek(0)
        with suppress(csv.Error):  # a bare count first, so that a file far too long is refused at once
            records = filter(any, csv.reader(stream, delimiter=separator, skipinitialspace=True))
            table.check_size(sum(1 for _ in islice(records, grid.MAX_ROWS + HEADER_ROWS + 1)) - HEADER_ROWS)
        stream.seek(0)
        reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
        done = 0

        def numbered() -> Iterator[tuple[str, list[str]]]:
            nonlocal done
            for done, cells in enumerate(reader, start=1):
                yield f"row {done}", cells

        try:
            yield from below_header(table, numbered())
        except csv.Error as error:
            raise UserError(
                f"{table.file}, row {done + 1} has a quote that is not closed, or text after one ({error}).\n"
                'Put the whole cell in double quotes, and write each quote inside it twice: "a ""b"" c".'
            ) from error


def _json(table: Table) -> Iterator[FileRow]:
    """One list, an object around one list, or objects one after another as in JSON Lines."""
    return _items(table, _json_values(table.file, table.file.read_text(encoding="utf-8-sig")))


def _yaml(table: Table) -> Iterator[FileRow]:
    import yaml

    class Loader(yaml.BaseLoader):
        """It keeps `no` and `007` as text, and shows a key that comes twice."""

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            return _object([(str(key.value), self.construct_object(value, deep)) for key, value in node.value])

        def construct_scalar(self, node: Any) -> Any:
            return None if not node.style and node.value in ("null", "~") else node.value

    text = table.file.read_text(encoding="utf-8-sig")
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.BaseLoader)):
            raise UserError(f"{table.file} repeats a value with *, which could make it any size. Write the value out.")
        return _items(table, [(1, value) for value in yaml.load_all(text, Loader) if value])
    except (yaml.YAMLError, RecursionError) as error:
        where = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise UserError(f"{table.file}{where} is not valid YAML. Put a value that has a colon in quotes.") from error


def _items(table: Table, values: Iterable[tuple[int, Any]]) -> Iterator[FileRow]:
    file, is_header, count = table.file, table.is_header, 0
    for line, value in values:
        if isinstance(value, dict) and not is_header(flat(value)):
            lists = [each for each in value.values() if isinstance(each, list) and each and isinstance(each[0], dict)]
            value = lists[0] if len(lists) == 1 else value
        if (
            isinstance(value, dict)
            and is_header(map(column_name, value))
            and all(isinstance(each, dict | list) for each in value.values())
            and not any(isinstance(item, dict) for each in value.values() for item in each)
        ):
            raise UserError(
                f'{file} has a field for each column. Write an object for each fact: orient="records" in pandas.'
            )
        for item in value if isinstance(value, list) else [value]:
            count += 1
            place = f"item {count}" if isinstance(value, list) else f"line {line}"
            if not isinstance(item, dict):
                raise UserError(f'{file}, {place} is not an object. Write {{"subject": ..., "relation": ..., ...}}.')
            if not all(map(is_blank, item.values())):
                yield FileRow(place, flat(item))


def _json_values(file: Path, text: str) -> Iterator[tuple[int, Any]]:
    # Numbers stay text, so that 1.50 keeps its zero.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_object)
    token = re.compile(r"\S")
    line, counted, end = 1, 0, 0
    while found := token.search(text, end):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, found.start())
        except (json.JSONDecodeError, RecursionError) as error:
            raise UserError(f"{file} is not valid JSON: {error}.") from error
        yield line, value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        fields[key] = TWICE if key in fields else value
    return fields


def _parquet(table: Table) -> Iterator[FileRow]:
    import pyarrow
    import pyarrow.parquet

    try:
        stored = pyarrow.parquet.ParquetFile(table.file)
        table.check_size(stored.metadata.num_rows)
        # A small file can hold a huge column, so only the used ones are read, a few rows at a time.
        unread = dict.fromkeys(stored.schema_arrow.names, Unreadable("is not read"))
        wanted = table.used_columns(map(column_name, unread))
        used = [name for name in unread if column_name(name) in wanted]
        if not used:
            yield FileRow("row 1", flat(unread))
            return
        items = (item for batch in stored.iter_batches(_PARQUET_ROWS, columns=used) for item in _parquet_items(batch))
        for number, item in enumerate(items, start=1):
            if not all(map(is_blank, item.values())):
                yield FileRow(f"row {number}", flat(unread | item))
    except pyarrow.ArrowException as error:
        raise UserError(f"{table.file} is not a whole Parquet file: {error}") from error


def _parquet_items(batch: Any) -> Iterator[dict[str, Any]]:
    import pyarrow

    # By way of text, or a 32-bit 1.1 would be 1.100000023841858.
    columns = [each.cast("string").cast("double") if each.type == pyarrow.float32() else each for each in batch.columns]
    for item in pyarrow.table(columns, names=batch.schema.names).to_pylist():
        too_long = [name for name, cell in item.items() if isinstance(cell, str) and len(cell) > _LONGEST_PARQUET_CELL]
        yield item | dict.fromkeys(too_long, Unreadable("is far over the limit for a cell. Shorten it"))


def _workbook(table: Table) -> Iterator[FileRow]:
    from .workbooks import read_workbook

    return read_workbook(table)


_READERS = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _text,
    ".json": _json,
    ".jsonl": _json,
    ".ndjson": _json,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".xlsx": _workbook,
    ".parquet": _parquet,
}
