"""Creating and filling tables, in a new file or in a destination. A lone table is a database of one table."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError, listed
from tree_assets.frames.categorical import NO_KEY, key_hashes, positions_among
from tree_assets.frames.columns import Batches, case_matches
from tree_assets.frames.dtypes import as_bytes, is_text
from tree_assets.io.databases.base import OpenDatabase
from tree_assets.io.databases.catalog import Catalog, SqlColumn, SqlKey, SqlTable, load_order
from tree_assets.io.databases.collation import folded
from tree_assets.io.databases.column_types import can_hold, converted, drops_zone, with_special_values
from tree_assets.io.databases.location import Location
from tree_assets.io.databases.opening import opened
from tree_assets.io.write import to_arrow

_ORPHANED = "they have no parent, and the destination enforces the key"
_REPEATED = "they repeat a unique key, as the database compares text"


def write_database(path: Path, catalog: Catalog, copy: Mapping[str, Batches]) -> list[str]:
    """Write a new SQLite or DuckDB file with the catalog's schema. Returns notes on what it lacks."""
    has_schemas = catalog.schemas and catalog.dialect == path.suffix[1:] == "duckdb"
    with opened(
        Location(path).with_schemas(catalog.schemas) if has_schemas else Location(path), writing=True
    ) as database:
        notes = create_missing(database, catalog, catalog.tables)
        more, stale = fill(database, catalog, copy, {name: name for name in catalog.tables})
        database.commit()
    return notes + more + [f"These search indexes could not be built: {listed(stale)}."] * bool(stale)


def create_missing(database: OpenDatabase, catalog: Catalog, names: Collection[str]) -> list[str]:
    """Create these tables, and also the views and triggers if they are all of the catalog's. Returns notes."""
    is_native, later, notes = catalog.dialect == database.dialect, [], []
    functions = catalog.functions if is_native and names else {}
    if is_native and names:  # A type or a function may exist already.
        _retried(catalog.types, lambda _, statement: database.attempt([statement]))
    waiting = _retried(functions, lambda _, statement: database.create_function(statement))
    for name in (name for group in load_order(catalog.tables) for name in group if name in names):
        table = catalog.tables[name]
        if not (is_native and table.create and database.create_as_declared(name, table.create[0])):
            table = database.create(name, catalog.tables)
            notes += [f"{name!r} was created with its keys, but no check, default or index."] * is_native
        elif [statement for statement in table.create[1:] if not database.attempt([statement])]:
            notes.append(f"An index of {name!r} could not be created.")
        later += [(name, statement) for statement in table.constrain]
    # A default may call a function, and another function may return a table's rows.
    _retried({name: functions[name] for name in waiting}, lambda _, statement: database.create_function(statement))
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
        tables[stored] = as_filled_from(database, tables[stored], catalog.tables[name])
        batches[stored] = in_columns_of(tables[stored], name, catalog.tables[name], copy[name])
        keys[stored] = shared_keys(tables[stored], catalog.tables[name]) if database.enforces_keys else []
    rows = _LoadableRows(batches, tables, keys)
    with database.emptied(tables, derived) as stale:
        for group in load_order(tables):
            arrow = {name: as_arrow(database, name, tables[name], rows.batches(name), notes) for name in group}
            database.insert({name: (tables[name], arrow[name]) for name in group})
    notes += [
        f"{count:,} rows of {name!r} are left out: {why}." for (name, why), count in rows.left_out.items() if count
    ]
    return list(dict.fromkeys(notes)), stale


def as_filled_from(database: OpenDatabase, table: SqlTable, source: SqlTable) -> SqlTable:
    """Give a table the collations that its source was seen to have, and the special values that both can hold."""
    origins = {column.name.casefold(): column for column in source.columns}

    def completed(column: SqlColumn) -> SqlColumn:
        origin = origins.get(column.name.casefold(), SqlColumn(column.name, column.family))
        # Dialects spell infinity in several ways, which each of them reads.
        held = {literal.lower().removesuffix("inity") for literal in database.special_values.get(column.family, ())}
        special = {role: text for role, text in origin.special.items() if text.lower().removesuffix("inity") in held}
        return replace(column, special=special, ignores=origin.ignores)

    return replace(table, columns=list(map(completed, table.columns)))


def in_columns_of(table: SqlTable, name: str, source: SqlTable, batches: Batches) -> Batches:
    """Rename the batches' columns as in `table`. A NOT NULL column that the copy dropped gets a placeholder."""
    names = {column: column for column in source.names} | case_matches(source.names, table.names)
    required = [column for column in table.columns if not column.nullable and column.name in names.values()]
    numeric = [column.name for column in source.columns if column.family in ("integer", "decimal")]

    def renamed(batch: pd.DataFrame) -> pd.DataFrame:
        keys = {column: _as_numbers(batch[column]) for column in numeric if column in batch}
        batch = batch.assign(**keys).rename(columns=names)
        if absent := [column for column in batch.columns if column not in table.names]:
            raise TreeAssetsError(
                f"The destination's table {name!r} lacks {listed(absent)}. Nothing was written. "
                "Bring its schema up to date, or drop the table, so that it is created anew."
            )
        blanks = {column.name: column for column in required if column.name not in batch}
        return batch.assign(**{name: _blank(column) for name, column in blanks.items()})

    return lambda: map(renamed, batches())


def _as_numbers(cells: pd.Series) -> pd.Series:
    """Numeric keys of over 63 bits are invented as text. Make them numbers again."""
    if not (is_text(cells) and cells.dropna().str.fullmatch("[0-9]{1,38}").all()):
        return cells
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells).cast(pa.decimal128(38))), cells.index)


def _blank(column: SqlColumn) -> object:
    if column.family == "binary":
        return as_bytes(column.blank)
    return 0 if column.family in ("integer", "float") else column.blank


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
        values = {column: converted(columns[column], cells, keeps_zones) for column, cells in values.items()}
        yield pa.table(
            {column: with_special_values(cells, columns[column].special) for column, cells in values.items()}
        )


def unfit_column(table: str, column: str) -> TreeAssetsError:
    """The error for a column whose type would change the values."""
    return TreeAssetsError(
        f"The destination's column {column!r} of {table!r} cannot hold the copy's values. "
        "Nothing was written. Change its type."
    )


def shared_keys(table: SqlTable, source: SqlTable) -> list[SqlKey]:
    """The foreign keys of `table` that `source` has too, ignoring letter case."""

    def caseless(key: SqlKey) -> tuple[str, set[str]]:
        return key.table.casefold(), set(map(str.casefold, key.columns))

    return [key for key in table.foreign_keys if caseless(key) in map(caseless, source.foreign_keys)]


def _create_views_and_triggers(database: OpenDatabase, catalog: Catalog) -> list[str]:
    """Create the views and triggers, and return those that fail."""
    readable = list(catalog.tables)

    def create(name: str, statement: str) -> bool:
        if is_created := database.create_view_or_trigger(name, statement, readable):
            readable.append(name)
        return is_created

    return _retried(catalog.extras, create)


def _retried(statements: Mapping[str, str], attempt: Callable[[str, str], bool]) -> list[str]:
    """Attempt each named statement, and again those that may depend on others. Returns the names that still fail."""
    waiting = dict(statements)
    while True:
        before = len(waiting)
        waiting = {name: statement for name, statement in waiting.items() if not attempt(name, statement)}
        if len(waiting) == before:
            return list(waiting)


class _LoadableRows:
    """The tables of a copy without the rows that their keys would refuse, and then without those rows' children.

    Only a hash of each key is held in memory.
    """

    def __init__(
        self, copy: Mapping[str, Batches], tables: Mapping[str, SqlTable], keys: Mapping[str, list[SqlKey]]
    ) -> None:
        self.left_out: Counter[tuple[str, str]] = Counter()  # by table and reason
        self._copy, self._tables, self._keys = copy, tables, keys
        self._parents: dict[tuple[str, ...], np.ndarray] = {}
        referred = dict.fromkeys((key.table, *key.references) for table_keys in keys.values() for key in table_keys)
        before = None
        while before != (before := {parent: len(hashes) for parent, hashes in self._parents.items()}):
            for name, *columns in referred:
                hashes = [_hashes(batch, columns, tables[name].ignored_in(columns)) for batch in self.batches(name)]
                self._parents[name, *columns] = np.sort(np.concatenate([np.empty(0, np.uint64), *hashes]))

    def batches(self, name: str) -> Iterator[pd.DataFrame]:
        table, self.left_out[name, _ORPHANED], self.left_out[name, _REPEATED] = self._tables[name], 0, 0
        collated = (tuple(columns) for columns in (table.primary_key, *table.unique) if any(table.ignored_in(columns)))
        seen = dict.fromkeys(collated, np.empty(0, np.uint64))
        for batch in self._copy[name]():
            for key in self._keys.get(name, ()):
                if (parents := self._parents.get((key.table, *key.references))) is not None:
                    hashes = _hashes(batch, key.columns, self._tables[key.table].ignored_in(key.references))
                    batch = self._kept(
                        batch, (hashes == NO_KEY) | (positions_among(hashes, parents) >= 0), name, _ORPHANED
                    )
            for columns, earlier in seen.items():
                hashes = _hashes(batch, columns, table.ignored_in(columns))
                is_new = ~pd.Series(hashes).duplicated().to_numpy() & (positions_among(hashes, earlier) < 0)
                batch = self._kept(batch, is_new | (hashes == NO_KEY), name, _REPEATED)
                seen[columns] = np.union1d(earlier, hashes)
            yield batch

    def _kept(self, batch: pd.DataFrame, is_kept: np.ndarray, name: str, reason: str) -> pd.DataFrame:
        self.left_out[name, reason] += int((~is_kept).sum())
        return batch[is_kept]


def _hashes(batch: pd.DataFrame, columns: Sequence[str], ignored: list[list[str]]) -> np.ndarray:
    if not set(columns) <= set(batch):  # The copy leaves a part of the key empty.
        return np.full(len(batch), NO_KEY)
    return key_hashes(folded(batch, columns, ignored), columns)
