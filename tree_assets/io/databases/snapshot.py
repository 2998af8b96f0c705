"""Reading a source: its catalog alone, or its catalog and its tables at one moment."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tree_assets.core.errors import TreeAssetsError, listed
from tree_assets.frames.dtypes import concatenated, from_arrow, is_text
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

_NUMBERS = ("boolean", "integer", "float", "decimal")


@contextmanager
def snapshot(location: Location) -> Iterator[tuple[Catalog, Reader]]:
    """Yield the source's catalog, and a function that reads each table as it was at that moment."""
    if folder := location.folder:
        files = table_files(folder)
        before = _state(folder)
        yield Catalog("files", dict.fromkeys(files, SqlTable())), lambda name, *how: _read_file(files[name], *how)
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

        def read(name: str, _: object, __: object, is_empty: bool = False) -> tuple[pd.DataFrame, SqlTable]:
            table = catalog.tables[name]
            if is_empty:
                return from_arrow(database.query(f"{database.selection(name, table)} limit 0", repr(name))), table
            frame = from_arrow(_narrowed(database.read(name, table), table))
            columns = [_with_observed_values(database, name, column, frame[column.name]) for column in table.columns]
            columns = [_with_checked_length(column, table.checks) for column in columns]
            if catalog.dialect == "sqlite":
                columns = [_with_observed_type(column, frame[column.name]) for column in columns]
            return frame, with_observed_collations(replace(table, columns=columns), frame)

        yield catalog, read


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
            return {name: from_arrow(database.read(name, tables[name])) for name in listed}, tables
        return {
            name: literal_rows(database.run(database.selection(name, tables[name])), tables[name].names)
            for name in listed
        }, tables


def read_columns(location: Location, catalog: Catalog, columns: Mapping[str, list[str]]) -> dict[str, pd.DataFrame]:
    """Read some columns of some tables of a database, at one moment."""
    from tree_assets.io.databases.opening import opened

    def narrowed(name: str) -> SqlTable:
        table = catalog.tables[name]
        return replace(table, columns=[column for column in table.columns if column.name in columns[name]])

    with opened(location) as database:
        return {name: from_arrow(database.read(name, narrowed(name))) for name in columns}


def database_stamp(location: Location, left_out: Collection[str], should_stop: Callable[[], bool]) -> object:
    """A value that changes when the schema or any row of a database does. A table that is left out is not read."""
    from tree_assets.io.databases.opening import opened

    with opened(location) as database:
        catalog = database.reflect()
        return catalog, [
            database.fingerprint(name) for name in catalog.tables if not (name in left_out or should_stop())
        ]


def _read_file(
    path: Path, columns: Mapping[str, Any], names: Iterable[str], is_empty: bool = False
) -> tuple[pd.DataFrame, SqlTable]:
    rows = concatenated(read_in_batches(path, columns=columns, correct_typos=False))
    frame = as_configured(rows, TableOptions(), names)
    return frame.head(0) if is_empty else frame, SqlTable(list(map(column_of, to_arrow(frame).schema)))


def _narrowed(rows: pa.Table, table: SqlTable) -> pa.Table:
    """Give integers their column's own width where they come near its limit, so that invented keys stay within it."""
    for place, column in enumerate(table.columns):
        if (
            column.bounds
            and pa.types.is_int64(rows[place].type)
            and 10 * (pc.max(rows[place]).as_py() or 0) > column.bounds[1]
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


def _with_observed_values(database: "OpenDatabase", table: str, column: SqlColumn, cells: pd.Series) -> SqlColumn:
    """Note the special values that a column holds, and whether its unsigned integers need all their 64 bits."""
    if column.bounds and column.bounds[1] >= 2**63 and not (cells.count() and int(cells.max()) >= 2**63):
        return replace(column, bounds=(0, 2**63 - 1))
    if cells.dtype.kind == "M":
        has_extremes = cells.dt.year.isin([1, 9999]).any()
    else:
        has_extremes = cells.dtype.kind == "f" and np.isinf(cells).any()
    special = database.special_in(table, column) if has_extremes or cells.hasnans else {}
    return replace(column, special=special, nullable=column.nullable or "empty" in special)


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
