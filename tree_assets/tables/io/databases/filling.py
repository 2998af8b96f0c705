"""Writing a copy to a database: a new file, or a destination whose rows it replaces in one transaction."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.frames import case_matches
from tree_assets.tables.io.databases.base import Server, Writable
from tree_assets.tables.io.databases.catalog import FINGERPRINTS, Catalog, SqlKey, SqlTable, load_order
from tree_assets.tables.io.databases.location import Location
from tree_assets.tables.io.databases.opening import opened
from tree_assets.tables.io.databases.orphans import Batches, WithoutOrphans
from tree_assets.tables.io.databases.portable import with_statements
from tree_assets.tables.io.write import to_arrow

_NAMES_SHOWN = 5


def write_database(path: Path, catalog: Catalog, copy: Mapping[str, Batches]) -> list[str]:
    """Write a new SQLite or DuckDB file with the catalog's schema. Returns notes on what it lacks."""
    with opened(Location(path), writing=True) as database:
        assert isinstance(database, Writable)
        notes = _fill(database, catalog, copy)
        database.commit()
    return notes


def replace_rows(to: Location, catalog: Catalog, copy: Mapping[str, Batches], overwrite: bool) -> list[str]:
    """Empty the destination's tables and fill them with the copy, creating any that it lacks. Returns notes."""
    with opened_destination(to) as database:
        _refuse_loss(database, to, catalog, overwrite)
        notes = _fill(database, catalog, copy)
        database.run(f"create table if not exists {FINGERPRINTS} (table_name text, fingerprint text)")
        known = dict(database.run(f"select * from {FINGERPRINTS}"))
        known |= {name: database.fingerprint(name) for name in _present(database.reflect(), catalog).values()}
        database.run(f"delete from {FINGERPRINTS}")
        rows = pa.table({"table_name": list(known), "fingerprint": list(known.values())})
        database.insert({FINGERPRINTS: (SqlTable(), [rows])})
        database.commit()
    return notes


def examine(to: Location, catalog: Catalog, overwrite: bool) -> dict[str, list[SqlKey]]:
    """Raise if the destination may not be filled, and return the keys of each table that it will enforce."""
    with opened_destination(to) as database:
        _refuse_loss(database, to, catalog, overwrite)
        found = database.reflect()
    names = _present(found, catalog)
    return {
        name: _shared_keys(table, found.tables[names[name]] if name in names else table) * database.enforces_keys
        for name, table in catalog.tables.items()
    }


@contextmanager
def opened_destination(to: Location) -> Iterator[Server]:
    with opened(to, writing=True) as database:
        if not isinstance(database, Server):
            raise TreeAssetsError(f"`to` fills PostgreSQL or SQLite, and {to.label} is neither. Set `format` instead.")
        yield database


def _refuse_loss(database: Server, to: Location, catalog: Catalog, overwrite: bool) -> None:
    """Raise if filling the destination would destroy rows that no run wrote, or break a table outside the copy."""
    found = database.reflect()
    names = _present(found, catalog).values()
    is_swapped = catalog.is_copy and not found.is_copy
    if is_swapped or not overwrite:
        known = dict(database.run(f"select * from {FINGERPRINTS}")) if found.is_copy else {}
        filled = [name for name in names if database.has_rows(database.quoted(name))]
        if foreign := [name for name in filled if name not in known or known[name] != database.fingerprint(name)]:
            remedy = "If they may be lost, set `replace: true` under `to`."
            if is_swapped:
                remedy = f"The two URLs seem swapped, since the source is a copy: it has the table {FINGERPRINTS}."
            raise TreeAssetsError(
                f"`to` names {to.label}, which holds rows that tree-assets did not write, in {_listed(foreign)}. "
                f"Nothing was written. {remedy}"
            )
    refuse_references_from_outside(database, names)


def refuse_references_from_outside(database: Server, names: Collection[str]) -> None:
    """Raise if a row of another table refers to one of these, since emptying them would delete, change or break it."""
    for table, key in database.keys_from_outside(names):
        if database.has_rows(table, key.columns):
            raise TreeAssetsError(
                f"In the destination, rows of {table} refer to {key.table}, which the copy would replace. "
                f"Nothing was written. Empty {table} there, or make it part of the copy."
            )


def _fill(database: Writable, catalog: Catalog, copy: Mapping[str, Batches]) -> list[str]:
    existing = database.reflect()
    notes = _create(database, catalog, [name for name in catalog.tables if name not in _present(existing, catalog)])
    found = database.reflect()
    tables, batches, keys = {}, {}, {}
    for name, own in _present(found, catalog).items():
        tables[own], source = found.tables[own], catalog.tables[name]
        batches[own] = _in_columns_of(tables[own], name, source, copy[name])
        keys[own] = _shared_keys(tables[own], source) if database.enforces_keys else []
    rows = WithoutOrphans(batches, keys)
    with database.emptied(tables) if isinstance(database, Server) else nullcontext():
        for group in load_order(tables):
            database.insert({name: (tables[name], _as_arrow(rows.batches(name), tables[name])) for name in group})
    extras = catalog.extras if not existing.tables and catalog.dialect == database.dialect else {}
    if failed := [name for name, statement in extras.items() if not _works(database, name, statement)]:
        notes.append(
            f"These views or triggers were not created, since they need what the copy lacks: {_listed(failed)}."
        )
    return notes + [
        f"{count:,} rows of {name!r} are left out: they have no parent, and the destination enforces the key."
        for name, count in rows.left_out.items()
        if count
    ]


def _create(database: Writable, catalog: Catalog, names: list[str]) -> list[str]:
    """Create tables by the source's own statements or, where those cannot be used, by portable ones."""
    is_native, later, notes = catalog.dialect == database.dialect, [], []
    for statement in catalog.types.values() if is_native and names else ():
        database.attempt([statement])  # It may exist already.
    for name in (name for group in load_order(catalog.tables) for name in group if name in names):
        table = catalog.tables[name]
        if not (is_native and table.create and database.attempt(table.create)):
            table = with_statements(name, catalog.tables, database)
            database.run(*table.create)
            notes += [f"{name!r} was created with its keys, but no check, default or index."] * is_native
        later += [(name, statement) for statement in table.constrain]
    failed = [name for name, statement in later if not database.attempt([statement])]
    return notes + [f"A foreign key of {name!r} could not be created." for name in dict.fromkeys(failed)]


def _works(database: Writable, name: str, statement: str) -> bool:
    """Create a view or a trigger. SQLite would accept a view of a missing table, so a view is also tried."""
    is_view = statement.lower().split()[1] == "view"
    return database.attempt([statement, *[f"select * from {database.quoted(name)} limit 0"] * is_view])


def _present(found: Catalog, catalog: Catalog) -> dict[str, str]:
    """The destination's name for each table that it has. Its letter case may differ."""
    names = {name: name for name in catalog.tables} | case_matches(catalog.tables, found.tables)
    return {name: own for name, own in names.items() if own in found.tables}


def _in_columns_of(table: SqlTable, name: str, source: SqlTable, batches: Batches) -> Batches:
    """The batches under the destination's names. A column that was dropped, but may not be null, is given a blank."""
    names = {own: own for own in source.names} | case_matches(source.names, table.names)
    blanks = {own.name: own.blank for own in table.columns if not own.nullable and own.name in names.values()}

    def renamed(batch: pd.DataFrame) -> pd.DataFrame:
        batch = batch.rename(columns=names)
        if absent := [column for column in batch.columns if column not in table.names]:
            raise TreeAssetsError(
                f"The destination's table {name!r} lacks {_listed(absent)}. Nothing was written. "
                "Bring its schema up to date, or drop the table, so that it is created anew."
            )
        return batch.assign(**{column: blank for column, blank in blanks.items() if column not in batch})

    return lambda: map(renamed, batches())


def _shared_keys(table: SqlTable, source: SqlTable) -> list[SqlKey]:
    """The foreign keys of a table that another has too, in any letter case."""

    def folded(key: SqlKey) -> tuple[str, set[str]]:
        return key.table.casefold(), set(map(str.casefold, key.columns))

    return [key for key in table.foreign_keys if folded(key) in map(folded, source.foreign_keys)]


def _as_arrow(batches: Iterator[pd.DataFrame], table: SqlTable) -> Iterator[pa.Table]:
    generated = [column.name for column in table.columns if column.generated]
    whole = [column.name for column in table.columns if column.family == "integer"]
    for batch in batches:
        # A file holds whole numbers as floats where some are missing, and PostgreSQL refuses 1.0 for an integer.
        floats = {
            name: batch[name].convert_dtypes() for name in whole if name in batch and batch[name].dtype.kind == "f"
        }
        yield to_arrow(batch.assign(**floats).drop(columns=generated, errors="ignore"))


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more
