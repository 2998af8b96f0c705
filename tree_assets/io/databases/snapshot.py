"""Reading a source: its catalog alone, or its catalog and its tables at one moment."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError, listed
from tree_assets.core.progress import tracked
from tree_assets.core.seeds import stream
from tree_assets.frames.columns import in_one_batch
from tree_assets.frames.dtypes import concatenated, from_arrow, is_text
from tree_assets.frames.limits import is_large_database, refuse_oversize
from tree_assets.io.databases.catalog import Catalog, SqlColumn, SqlTable
from tree_assets.io.databases.collation import with_observed_collations
from tree_assets.io.databases.column_types import can_hold, column_of
from tree_assets.io.databases.folder import table_files
from tree_assets.io.databases.location import Location
from tree_assets.io.read import read_in_batches, read_literal
from tree_assets.io.write import to_arrow
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import as_configured

if TYPE_CHECKING:
    from tree_assets.io.databases.base import OpenDatabase

# A reader takes a table's name, its columns' options, names whose letter case a file's columns should take, and
# perhaps that no row is wanted. It returns the rows, and the table as they show it to be.
Reader = Callable[..., tuple[pd.DataFrame, SqlTable]]
# This one first takes a function to hand each batch of rows to, and returns only the table.
BatchReader = Callable[..., SqlTable]
Keep = Callable[[pd.DataFrame], None]

_NUMBERS = ("boolean", "integer", "float", "decimal")


class _HeldRows:
    """Gathers a table's batches. If it `may_sample`, it halves them at random whenever they are too many."""

    def __init__(self, may_sample: bool) -> None:
        self._may_sample, self._batches, self._fraction = may_sample, list[pd.DataFrame](), 1.0
        self._rng = stream(0, "sample")

    def add(self, batch: pd.DataFrame) -> None:
        self._batches.append(self._thinned(batch, self._fraction))
        while self._may_sample and is_large_database(sum(batch.size for batch in self._batches)):
            self._batches, self._fraction = [self._thinned(batch, 0.5) for batch in self._batches], self._fraction / 2

    def frame(self) -> pd.DataFrame:
        return concatenated(self._batches)

    def _thinned(self, batch: pd.DataFrame, fraction: float) -> pd.DataFrame:
        return batch if fraction == 1 else batch[self._rng.random(len(batch)) < fraction].reset_index(drop=True)


@contextmanager
def snapshot(location: Location) -> Iterator[tuple[Catalog, Reader]]:
    """Yield the source's catalog, and a function that reads each table as it was at that moment.

    If that is told that it `may_sample`, it gives only a sample of a large table's rows.
    """
    with snapshot_in_batches(location) as (catalog, read_batches):

        def read(*how: Any, may_sample: bool = False) -> tuple[pd.DataFrame, SqlTable]:
            rows = _HeldRows(may_sample)
            table = read_batches(rows.add, *how)
            return (frame := rows.frame()), with_observed_collations(table, in_one_batch(frame))

        yield catalog, read


@contextmanager
def snapshot_in_batches(location: Location, scratch: Path | None = None) -> Iterator[tuple[Catalog, BatchReader]]:
    """The same for tables that may not fit in memory. Their collations are as declared, and not yet as observed."""
    if folder := location.folder:
        files = table_files(folder)
        before = _state(folder)
        yield (
            Catalog("files", dict.fromkeys(files, SqlTable())),
            lambda keep, name, *how: _read_file(keep, files[name], scratch, *how),
        )
        if _state(folder) != before:
            raise TreeAssetsError(f"{folder} changed while it was read. Run again once it is written.")
        return
    from tree_assets.io.databases.opening import opened

    with opened(location) as database:
        catalog = database.reflect()
        skipped = (
            f"The tables of {listed(catalog.skipped_schemas)} are not copied. To copy them, list these under `schema`."
        )
        if not catalog.tables:
            remedy = skipped if catalog.skipped_schemas else "Check its URL or path, and `schema`."
            raise TreeAssetsError(f"There is no table in {location.label}. {remedy}")
        catalog = replace(catalog, notes=catalog.notes + [skipped] * bool(catalog.skipped_schemas))
        if scratch:
            database.spill_to(scratch)
        yield (
            catalog,
            lambda keep, name, _, __, is_empty=False: _read_table(keep, database, name, catalog.tables[name], is_empty),
        )


def reflect(location: Location) -> Catalog:
    """Read the source's catalog, without reading any row."""
    with snapshot(location) as (catalog, _):
        return catalog


def schemas_with_tables(location: Location) -> list[str]:
    """List the schemas whose tables the role may read, the default one first. Empty if that is the only one."""
    from tree_assets.io.databases.opening import opened

    if location.folder:
        return []
    with opened(location) as database:
        catalog, others = database.reflect(), []
    for schema in catalog.skipped_schemas:
        with suppress(TreeAssetsError), opened(replace(location, schema=schema)) as database:
            for name in database.table_names():
                database.has_rows(database.qualified(name))
            others.append(schema)
    return catalog.schemas * bool(catalog.tables and others) + others


def read_literally(
    location: Location, listed: Mapping[str, list[str] | None]
) -> tuple[dict[str, pd.DataFrame], dict[str, SqlTable]]:
    """Read some tables as `read_literal` does, and their definitions as they are declared, whatever the rows hold."""
    if folder := location.folder:
        return {name: read_literal(table_files(folder)[name], None, names) for name, names in listed.items()}, {}
    from tree_assets.io.databases.opening import opened
    from tree_assets.io.sql import literal_rows

    with opened(location) as database:
        tables = database.reflect().tables
        if database.dialect == "duckdb":  # Its columns have the types that they declare.
            return {name: _whole(database.read(name, tables[name])) for name in listed}, tables
        return {
            name: literal_rows(database.run(database.selection(name, tables[name])), tables[name].names)
            for name in listed
        }, tables


def read_columns(
    location: Location, catalog: Catalog, columns: Mapping[str, list[str]], whole: Collection[str]
) -> dict[str, pd.DataFrame]:
    """Read some columns of some tables, at one moment. Of a large table that is not in `whole`, give a sample."""
    from tree_assets.io.databases.opening import opened

    held = {name: _HeldRows(name not in whole) for name in columns}
    with opened(location) as database:
        for name, rows in held.items():
            table = catalog.tables[name]
            named = [column for column in table.columns if column.name in columns[name]]
            for batch in database.read(name, replace(table, columns=named)):
                rows.add(from_arrow(batch))
    return {name: rows.frame() for name, rows in held.items()}


def database_stamp(location: Location, left_out: Collection[str], should_stop: Callable[[], bool]) -> object:
    """A value that changes when the schema or any row of a database does. A table that is left out is not read."""
    from tree_assets.io.databases.opening import opened

    with opened(location) as database:
        catalog = database.reflect()
        return catalog, [
            database.fingerprint(name) for name in catalog.tables if not (name in left_out or should_stop())
        ]


def _whole(batches: Iterable[pa.Table]) -> pd.DataFrame:
    return from_arrow(pa.concat_tables(batches))


def _read_file(
    keep: Keep, path: Path, scratch: Path | None, columns: Mapping[str, Any], names: list[str], is_empty: bool = False
) -> SqlTable:
    for rows in islice(read_in_batches(path, scratch, columns=columns, correct_typos=False), 1 if is_empty else None):
        frame = as_configured(rows, TableOptions(), names)
        keep(frame.head(0) if is_empty else frame)
    return SqlTable(list(map(column_of, to_arrow(frame).schema)))


def _read_table(keep: Keep, database: "OpenDatabase", name: str, table: SqlTable, is_empty: bool) -> SqlTable:
    if is_empty:
        keep(_whole(database.query(f"{database.selection(name, table)} limit 0", repr(name))))
        return table
    rows, greatest = database.extent(name, table)
    refuse_oversize(rows, len(table.columns), f"The table {name!r}")
    columns, unusual = [_with_checked_length(column, table.checks) for column in table.columns], set[str]()
    for batch in tracked(database.read(name, table), rows, "rows", len):
        keep(frame := from_arrow(_narrowed(batch, table, greatest)))
        unusual.update(column for column, cells in frame.items() if _may_be_special(cells))
        if database.dialect == "sqlite":
            columns = [_with_observed_type(column, frame[column.name]) for column in columns]
    for place, (declared, column) in enumerate(zip(table.columns, columns, strict=True)):
        special = database.special_in(name, declared) if column.name in unusual else {}
        columns[place] = replace(column, special=special, nullable=column.nullable or "empty" in special)
        if column.bounds and column.bounds[1] >= 2**63 > greatest.get(column.name, 0):
            columns[place] = replace(column, bounds=(0, 2**63 - 1))  # Its unsigned integers need not all their bits.
    return replace(table, columns=columns)


def _narrowed(rows: pa.Table, table: SqlTable, greatest: Mapping[str, int]) -> pa.Table:
    """Give integers their column's own width where they come near its limit, so that invented keys stay within it."""
    for place, column in enumerate(table.columns):
        if (
            column.bounds
            and pa.types.is_int64(rows[place].type)
            and 10 * greatest.get(column.name, 0) > column.bounds[1]
        ):
            widths = (np.dtype(name) for name in ("int16", "uint16", "int32", "uint32"))
            for dtype in (dtype for dtype in widths if (np.iinfo(dtype).min, np.iinfo(dtype).max) == column.bounds):
                rows = rows.set_column(place, column.name, rows[place].cast(pa.from_numpy_dtype(dtype)))
    return rows


def _with_checked_length(column: SqlColumn, checks: list[str]) -> SqlColumn:
    """Give a text the length that a CHECK of nothing else allows it, as if it were a `varchar(n)`."""
    name = rf"[\"`]?{re.escape(column.name)}[\"`]?(?:::text)?"
    for check in checks if column.family == "text" else ():
        if match := re.fullmatch(rf"(?i)\(*(?:char_|octet_)?length\({name}\) *<(=?) *(\d+)\)*", check.strip()):
            length = int(match[2]) - (not match[1])
            column = replace(column, length=min(length, column.length or length))
    return column


def _may_be_special(cells: pd.Series) -> bool:
    """Whether any of these cells may stand for a literal such as NaN or infinity."""
    if cells.dtype.kind == "M":
        return cells.hasnans or cells.dt.year.isin([1, 9999]).any()
    return cells.hasnans or (cells.dtype.kind == "f" and np.isinf(cells).any())


def _with_observed_type(column: SqlColumn, cells: pd.Series) -> SqlColumn:
    """Correct a column's type and length from its values, since SQLite enforces neither."""
    held = column_of(pa.field(column.name, pa.array(cells).type)).family if cells.count() else column.family
    if (
        column.family == "other"
        or (held in _NUMBERS) != (column.family in _NUMBERS)
        or "binary" in {held} ^ {column.family}
    ):
        return replace(column, family=held, digits=None, length=None)
    if column.length and is_text(cells) and cells.str.len().max() > column.length:
        return replace(column, length=None)
    if column.family in ("integer", "decimal") and not can_hold(column, pa.array(cells), is_exact=True):
        return replace(column, family="float", digits=None)
    return column


def _state(folder: Path) -> list[tuple[Path, int, int]]:
    paths = [file for path in table_files(folder).values() for file in (path, *path.rglob("*"))]
    return sorted((path, (status := path.stat()).st_size, status.st_mtime_ns) for path in paths)
