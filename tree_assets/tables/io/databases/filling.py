"""The one writer: it fills a new file, a destination's tables, or a lone table, which is a database of one table."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError, listed
from tree_assets.tables.frames import case_matches
from tree_assets.tables.io.databases.base import Writable
from tree_assets.tables.io.databases.catalog import Catalog, SqlKey, SqlTable, load_order
from tree_assets.tables.io.databases.column_types import can_hold, converted, drops_zone
from tree_assets.tables.io.databases.location import Location
from tree_assets.tables.io.databases.opening import opened
from tree_assets.tables.io.databases.orphans import Batches, WithoutOrphans
from tree_assets.tables.io.write import to_arrow


def write_database(path: Path, catalog: Catalog, copy: Mapping[str, Batches]) -> list[str]:
    """Write a new SQLite or DuckDB file with the catalog's schema. Returns notes on what it lacks."""
    with opened(Location(path), writing=True) as database:
        assert isinstance(database, Writable)
        notes = create_missing(database, catalog, catalog.tables)
        more, stale = fill(database, catalog, copy, {name: name for name in catalog.tables})
        database.commit()
    return notes + more + [f"These search indexes could not be built: {listed(stale)}."] * bool(stale)


def create_missing(database: Writable, catalog: Catalog, names: Collection[str]) -> list[str]:
    """Create these tables and, if they are all that the catalog has, its views and triggers. Returns notes."""
    is_native, later, notes = catalog.dialect == database.dialect, [], []
    for statement in catalog.types.values() if is_native and names else ():
        database.attempt([statement])  # It may exist already.
    for name in (name for group in load_order(catalog.tables) for name in group if name in names):
        table = catalog.tables[name]
        if not (is_native and table.create and database.attempt(table.create)):
            table = database.create(name, catalog.tables)
            notes += [f"{name!r} was created with its keys, but no check, default or index."] * is_native
        later += [(name, statement) for statement in table.constrain]
    failed = [name for name, statement in later if not database.constrain(statement)]
    notes += [f"A foreign key of {name!r} could not be created." for name in dict.fromkeys(failed)]
    if is_native and len(names) == len(catalog.tables) and (left_out := _create_extras(database, catalog)):
        notes.append(
            f"These views or triggers were not created, since they need what the copy lacks: {listed(left_out)}."
        )
    return notes


def fill(
    database: Writable,
    catalog: Catalog,
    copy: Mapping[str, Batches],
    names: Mapping[str, str],
    derived: Collection[str] = (),
) -> tuple[list[str], list[str]]:
    """Replace the rows of each table, under the database's name for it.

    Returns notes, and the search indexes and materialized views that could not be brought up to date.
    """
    tables, batches, keys, notes = database.tables(names.values()), {}, {}, list[str]()
    for name, stored in names.items():
        batches[stored] = in_columns_of(tables[stored], name, catalog.tables[name], copy[name])
        keys[stored] = shared_keys(tables[stored], catalog.tables[name]) if database.enforces_keys else []
    rows = WithoutOrphans(batches, keys)
    with database.emptied(tables, derived) as stale:
        for group in load_order(tables):
            database.insert(
                {
                    name: (tables[name], as_arrow(database, name, tables[name], rows.batches(name), notes))
                    for name in group
                }
            )
    return [
        *dict.fromkeys(notes),
        *(
            f"{count:,} rows of {name!r} are left out: they have no parent, and the destination enforces the key."
            for name, count in rows.left_out.items()
            if count
        ),
    ], stale


def in_columns_of(table: SqlTable, name: str, source: SqlTable, batches: Batches) -> Batches:
    """The batches under the destination's names. A column that was dropped, but may not be null, is given a blank."""
    names = {column: column for column in source.names} | case_matches(source.names, table.names)
    required = [column for column in table.columns if not column.nullable and column.name in names.values()]

    def renamed(batch: pd.DataFrame) -> pd.DataFrame:
        batch = batch.rename(columns=names)
        if absent := [column for column in batch.columns if column not in table.names]:
            raise TreeAssetsError(
                f"The destination's table {name!r} lacks {listed(absent)}. Nothing was written. "
                "Bring its schema up to date, or drop the table, so that it is created anew."
            )
        blanks = {column.name: column for column in required if column.name not in batch}
        return batch.assign(
            **{name: 0 if column.family in ("integer", "float") else column.blank for name, column in blanks.items()}
        )

    return lambda: map(renamed, batches())


def as_arrow(
    database: Writable, name: str, table: SqlTable, batches: Iterator[pd.DataFrame], notes: list[str]
) -> Iterator[pa.Table]:
    """The batches in the form that the table's columns take. What that loses is added to `notes`."""
    columns = {column.name: column for column in table.columns if not column.generated}
    for rows in map(to_arrow, batches):
        values = {column: rows[column] for column in rows.column_names if column in columns}
        for column, cells in values.items() if database.enforces_types else ():
            if not can_hold(columns[column], cells):
                raise unfit_column(name, column)
            if drops_zone(columns[column], cells.type):
                notes.append(f"Column {column!r} of {name!r} holds no time zone, so its times are in UTC.")
        keeps_zones = not database.enforces_types
        yield pa.table({column: converted(columns[column], cells, keeps_zones) for column, cells in values.items()})


def unfit_column(table: str, column: str) -> TreeAssetsError:
    """The error for a column whose type would change the values."""
    return TreeAssetsError(
        f"The destination's column {column!r} of {table!r} cannot hold the copy's values. "
        "Nothing was written. Change its type."
    )


def shared_keys(table: SqlTable, source: SqlTable) -> list[SqlKey]:
    """The foreign keys of a table that another has too, in any letter case."""

    def folded(key: SqlKey) -> tuple[str, set[str]]:
        return key.table.casefold(), set(map(str.casefold, key.columns))

    return [key for key in table.foreign_keys if folded(key) in map(folded, source.foreign_keys)]


def _create_extras(database: Writable, catalog: Catalog) -> list[str]:
    """Create the views and triggers, each once those that it needs exist. Returns those that could not be."""
    waiting, readable = dict(catalog.extras), list(catalog.tables)
    while True:
        before = len(waiting)
        for name, statement in list(waiting.items()):
            if database.create_extra(name, statement, readable):
                readable.append(name)
                del waiting[name]
        if len(waiting) == before:
            return list(waiting)
