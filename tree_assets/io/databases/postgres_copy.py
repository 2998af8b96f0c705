"""Rows in and out of PostgreSQL as the CSV of `COPY`, which Arrow reads and writes a column at a time.

The driver converts the values of any type that Arrow does not spell as PostgreSQL does.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from psycopg import Column, Cursor, adapt, pq

from tree_assets.io import sql

_PARSED = (pa.types.is_integer, pa.types.is_floating, pa.types.is_date, pa.types.is_timestamp)
_WRITTEN = (*_PARSED, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_string, pa.types.is_large_string)
_MAX_DIGITS = 38  # Arrow parses a longer decimal wrongly, without an error.
FORMAT = "(format csv, encoding 'UTF8')"


def copied_out(cursor: Cursor[Any], query: str) -> tuple[list[str], Iterator[list[pa.Array]]]:
    """The names of a query's columns, and its rows in chunks, with the types that the driver's values would give."""
    columns = cursor.execute(f"select * from ({query}) t limit 0").description or []
    driver, encoding = adapt.Transformer(cursor), cursor.connection.info.encoding

    def typed(texts: pa.Array, column: Column) -> pa.Array:
        loader = driver.get_loader(column.type_code, pq.Format.TEXT)
        return _typed(texts, lambda text: loader.load(text.encode(encoding)))

    def chunks() -> Iterator[list[pa.Array]]:
        with cursor.copy(f"copy ({query}) to stdout {FORMAT}") as copy:
            lines = iter(copy)
            while data := b"".join(islice(lines, sql.ROWS_AT_ONCE)):
                yield list(map(typed, _cells(data, len(columns)), columns))

    return [column.name for column in columns], chunks()


def as_csv(rows: pa.RecordBatch, cursor: Cursor[Any]) -> pa.Buffer:
    """The rows as `COPY` takes them. Every text is quoted, so only a null is written as nothing."""
    driver, encoding = adapt.Transformer(cursor), cursor.connection.info.encoding

    def dumped(value: Any) -> str | None:
        text = None if value is None else driver.get_dumper(value, adapt.PyFormat.TEXT).dump(value)
        return None if text is None else str(text, encoding)

    def written(cells: pa.Array) -> pa.Array:
        if pa.types.is_timestamp(cells.type) and cells.type.tz:  # Arrow would drop the seconds of an old offset.
            return cells.cast(pa.timestamp(cells.type.unit, "UTC"))
        is_written = any(test(cells.type) for test in _WRITTEN)
        return cells if is_written else pa.array(map(dumped, cells.to_pylist()), pa.large_string())

    file = pa.BufferOutputStream()
    table = pa.table(list(map(written, rows.columns)), rows.column_names)
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
    return file.getvalue()


def _cells(lines: bytes, count: int) -> list[pa.Array]:
    names = list(map(str, range(count)))
    data = f"{','.join(names)}\n".encode() + lines  # Without a header, a byte order mark in the first cell is lost.
    table = pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=min(len(data) + 1, 2**31 - 1)),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return [column.combine_chunks() for column in table.columns]


def _typed(texts: pa.Array, load: Callable[[str], Any]) -> pa.Array:
    if not len(present := texts.drop_null()):
        return pa.nulls(len(texts))
    if (first := load(present[0].as_py())) == present[0].as_py():
        return texts
    datatype = sql.as_array([first]).type
    with suppress(pa.ArrowInvalid):  # Such as `infinity`, or a year before 1.
        if pa.types.is_decimal(datatype) and (digits := _digits(present))[0] <= _MAX_DIGITS:
            return texts.cast(pa.decimal128(*digits))
        if any(test(datatype) for test in _PARSED):
            cells = texts.cast(datatype)
            return pc.if_else(pc.is_nan(cells), None, cells) if pa.types.is_floating(datatype) else cells
    encoded = texts.dictionary_encode()
    return sql.as_array(list(map(load, encoded.dictionary.to_pylist()))).take(encoded.indices)


def _digits(texts: pa.Array) -> tuple[int, int]:
    """The least precision and scale that hold these numbers."""
    digits = pc.ascii_ltrim(texts, "-0")
    points, lengths = pc.find_substring(digits, ".").to_numpy(), pc.binary_length(digits).to_numpy()
    whole, places = np.where(points < 0, [lengths.clip(1), 0 * lengths], [points, lengths - points - 1]).max(axis=1)
    return int(whole + places), int(places)
