"""Creating and filling tables, in a new file or in a destination. A lone table is a database of one table."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError, listed
from tree_assets.frames.categorical import NO_KEY, key_hashes, positions_among
from tree_assets.frames.columns import Batches, case_matches
from tree_assets.io.databases.base import OpenDatabase
from tree_assets.io.databases.catalog import Catalog, SqlKey, SqlTable, load_order
from tree_assets.io.databases.column_types import can_hold, converted, drops_zone
from tree_assets.io.databases.location import Location
from tree_assets.io.databases.opening import opened
from tree_assets.io.write import to_arrow


def write_database(path: Path, catalog: Catalog, copy: Mapping[str, Batches]) -> list[str]:
    """Write a new SQLite or DuckDB file with the catalog's schema. Returns notes on what it lacks."""
    with opened(Location(path), writing=True) as database:
        notes = create_missing(database, catalog, catalog.tables)
        more, stale = fill(database, catalog, copy, {name: name for name in catalog.tables})
        database.commit()
    return notes + more + [f"These search indexes could not be built: {listed(stale)}."] * bool(stale)


def create_missing(database: OpenDatabase, catalog: Catalog, names: Collection[str]) -> list[str]:
    """Create these tables, and also the views and triggers if they are all of the catalog's. Returns notes."""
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
    if is_native and len(names) == len(catalog.tables) and (left_out := _create_views_and_triggers(database, catalog)):
        notes.append(
            f"These views or triggers were not created, since they need what the copy lacks: {listed(left_out)}."
        )
    return notes


def fill(
    database: OpenDatabase,
    catalog: Catalog,
    copy: Mapping[str, Batches],
    names: Mapping[str, str],
    derived: Collection[str] = (),
) -> tuple[list[str], list[str]]:
    """Replace the rows of each table. `names` maps the catalog's name for it to the database's.

    Returns notes, and the search indexes and materialized views that could not be brought up to date.
    """
    tables, batches, keys, notes = database.tables(names.values()), {}, {}, list[str]()
    for name, stored in names.items():
        batches[stored] = in_columns_of(tables[stored], name, catalog.tables[name], copy[name])
        keys[stored] = shared_keys(tables[stored], catalog.tables[name]) if database.enforces_keys else []
    rows = _WithoutOrphans(batches, keys)
    with database.emptied(tables, derived) as stale:
        for group in load_order(tables):
            arrow = {name: as_arrow(database, name, tables[name], rows.batches(name), notes) for name in group}
            database.insert({name: (tables[name], arrow[name]) for name in group})
    for name, count in (+rows.left_out).items():
        notes.append(
            f"{count:,} rows of {name!r} are left out: they have no parent, and the destination enforces the key."
        )
    return list(dict.fromkeys(notes)), stale


def in_columns_of(table: SqlTable, name: str, source: SqlTable, batches: Batches) -> Batches:
    """Rename the batches' columns as in `table`. A NOT NULL column that the copy dropped gets a placeholder."""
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
    database: OpenDatabase, name: str, table: SqlTable, batches: Iterator[pd.DataFrame], notes: list[str]
) -> Iterator[pa.Table]:
    """Convert the batches to the types of the table's columns. Any loss of information is added to `notes`."""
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
    """The foreign keys of `table` that `source` has too, ignoring letter case."""

    def folded(key: SqlKey) -> tuple[str, set[str]]:
        return key.table.casefold(), set(map(str.casefold, key.columns))

    return [key for key in table.foreign_keys if folded(key) in map(folded, source.foreign_keys)]


def _create_views_and_triggers(database: OpenDatabase, catalog: Catalog) -> list[str]:
    """Create the views and triggers, retrying those that depend on others. Returns those that still fail."""
    waiting, readable = dict(catalog.extras), list(catalog.tables)
    while True:
        before = len(waiting)
        for name, statement in list(waiting.items()):
            if database.create_view_or_trigger(name, statement, readable):
                readable.append(name)
                del waiting[name]
        if len(waiting) == before:
            return list(waiting)


class _WithoutOrphans:
    """The tables of a copy without the rows whose parent is missing, and then without those rows' children.

    Only a hash of each referenced key is held in memory.
    """

    def __init__(self, copy: Mapping[str, Batches], keys: Mapping[str, list[SqlKey]]) -> None:
        self.left_out: Counter[str] = Counter()
        self._copy, self._keys = copy, keys
        self._parents: dict[tuple[str, ...], np.ndarray] = {}
        referred = dict.fromkeys((key.table, *key.references) for table_keys in keys.values() for key in table_keys)
        before = None
        while before != (before := {parent: len(hashes) for parent, hashes in self._parents.items()}):
            for name, *columns in referred:
                hashes = [key_hashes(batch, columns) for batch in self.batches(name)]
                self._parents[name, *columns] = np.sort(np.concatenate([np.empty(0, np.uint64), *hashes]))

    def batches(self, name: str) -> Iterator[pd.DataFrame]:
        self.left_out[name] = 0
        for batch in self._copy[name]():
            kept = np.ones(len(batch), bool)
            for key in self._keys.get(name, ()):
                if (parents := self._parents.get((key.table, *key.references))) is not None:
                    hashes = key_hashes(batch, key.columns)
                    kept &= (hashes == NO_KEY) | (positions_among(hashes, parents) >= 0)
            self.left_out[name] += int((~kept).sum())
            yield batch[kept]
