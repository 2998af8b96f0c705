"""The guard round the writer: what must hold before a destination's rows are replaced."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError, listed
from tree_assets.tables.frames import case_matches, named
from tree_assets.tables.io.databases.catalog import FINGERPRINTS, LONE, Catalog, SqlColumn, SqlKey, SqlTable
from tree_assets.tables.io.databases.column_types import can_hold, exact_column_of, refusals
from tree_assets.tables.io.databases.filling import (
    as_arrow,
    create_missing,
    fill,
    in_columns_of,
    shared_keys,
    unfit_column,
)
from tree_assets.tables.io.databases.location import Origin, Target
from tree_assets.tables.io.databases.opening import dialect_of, opened, opened_destination
from tree_assets.tables.io.databases.orphans import Batches
from tree_assets.tables.io.databases.server import Server
from tree_assets.tables.io.write import to_arrow
from tree_assets.tables.schema import Schema

_FINGERPRINTS_TABLE = SqlTable(
    [SqlColumn("table_name", "text", nullable=False, length=190), SqlColumn("fingerprint", "text")], ["table_name"]
)
_SURE_TO_RECUR = 20  # A copy leaves out what fewer of the source's rows have.


@dataclass(frozen=True)
class Contents:
    """Tables and their rows."""

    catalog: Catalog
    tables: Mapping[str, Batches]

    @classmethod
    def of_table(cls, name: str, batches: Batches, schema: Schema | None = None) -> "Contents":
        """A lone table as a database of one table, whose columns follow from its first batch."""
        columns = list(map(exact_column_of, to_arrow(named(next(batches())), schema).schema))
        return cls(Catalog("files", {name: SqlTable(columns)}), {name: lambda: map(named, batches())})


@dataclass(frozen=True)
class Destination:
    """Where a copy goes, and what the guard must know of the project."""

    target: Target
    origins: Sequence[Origin] = ()  # all that the config reads
    earlier: Callable[[], Iterable[Contents]] = tuple  # the copies that may have been written with no fingerprint

    def refuse_origins(self, names: Iterable[str]) -> None:
        """Raise if a source is known to read one of these tables."""
        with self._opened(names) as (database, present):
            self._doubts(database, present)

    def enforced_keys(self, catalog: Catalog) -> dict[str, list[SqlKey]]:
        """The foreign keys of each table that the destination will enforce."""
        with self._opened(catalog.tables) as (database, present):
            found = database.tables(present.values())
        return {
            name: shared_keys(table, found[present[name]] if name in present else table) * database.enforces_keys
            for name, table in catalog.tables.items()
        }

    def rehearse(self, source: Contents) -> None:
        """Raise if a copy of these rows would be refused. It writes no rows and rolls back, which tries the rights."""
        # The source's own statements may hold real values, so a catalog of no dialect keeps them from being run.
        columns_only = replace(source, catalog=replace(source.catalog, dialect="files"))
        with self._opened(source.catalog.tables) as (database, present):
            database.is_rehearsal = True
            self._write(database, present, columns_only)

    @contextmanager
    def staged(self, copy: Contents) -> Iterator[tuple[list[str], Callable[[], None]]]:
        """Fill the destination in a transaction. The block is given notes, and the function that commits it."""
        with self._opened(copy.catalog.tables) as (database, present):
            yield self._write(database, present, copy), database.commit

    @contextmanager
    def _opened(self, names: Iterable[str]) -> Iterator[tuple[Server, dict[str, str]]]:
        """The database, and its name for each of these tables that it has. The letter case may differ."""
        with opened_destination(self.target.location) as database:
            if not (self.target.table or database.takes_databases):
                raise TreeAssetsError(
                    f"`to` fills PostgreSQL or SQLite, and {self.target.label} is neither. Set `format` instead."
                )
            spelt = {name: database.resolve(name) if self.target.table else name for name in names}
            tables = database.table_names()
            spelt |= {} if self.target.table else case_matches(spelt, tables)
            for view in set(database.view_names()).intersection(spelt.values()):
                raise TreeAssetsError(
                    f"In {self.target.location.label}, {view!r} is a view, or another table whose rows lie elsewhere. "
                    "Nothing was written. `to` must name tables."
                )
            yield database, {name: stored for name, stored in spelt.items() if stored in tables}

    def _write(self, database: Server, present: dict[str, str], copy: Contents) -> list[str]:
        catalog, doubts, is_rehearsal = copy.catalog, self._doubts(database, present), database.is_rehearsal
        database.examine(catalog, present.values())
        _refuse_references_from_outside(database, present)
        database.lock(present.values())
        found = database.tables(present.values())
        if foreign := self._foreign(database, present, found):
            self._refuse_loss(foreign, doubts, is_swapped=catalog.is_copy and not database.is_copy())
        is_recorded = not is_rehearsal and _prepare_fingerprints(database)  # In MySQL this commits, so it comes first.
        notes, kept = [], dict(present)
        for name, stored in present.items():
            rows = to_arrow(next(copy.tables[name](), pd.DataFrame()))
            if self.target.table and not _has_columns_for(found[stored], rows):
                _drop(database, kept.pop(name))
                notes.append(f"{self.target.label} had other columns or types, so a new table took its place.")
            elif is_rehearsal:
                _refuse_unfit(database, stored, found[stored], rows)
        notes += create_missing(database, catalog, [name for name in catalog.tables if name not in kept])
        names = {name: kept.get(name, name) for name in catalog.tables}
        batches = {name: _no_rows(rows) for name, rows in copy.tables.items()} if is_rehearsal else copy.tables
        more, stale = fill(database, catalog, batches, names, catalog.extras if foreign else ())
        if stale and foreign:
            raise TreeAssetsError(
                f"In the destination, {listed(stale)} would keep the old rows, since this role cannot refresh or "
                "rebuild it. Nothing was written. Make the role its owner, or drop it."
            )
        if is_rehearsal:
            _try_inserting(database, catalog, names)
            return []
        for stored in names.values() if is_recorded else ():
            row = {"table_name": [self._record_name(stored)], "fingerprint": [database.fingerprint(stored)]}
            database.forget(self._record_name(stored))
            database.insert({FINGERPRINTS: (_FINGERPRINTS_TABLE, [pa.table(row)])})
        database.scrub()
        return notes + more + [f"Refresh {listed(stale)} yourself, since this role cannot."] * bool(stale)

    def _record_name(self, table: str) -> str:
        return LONE + table if self.target.table else table

    def _doubts(self, database: Server, present: Mapping[str, str]) -> list[str]:
        """Raise if a source reads one of the tables. Returns a sentence on each source of which that is unknown."""
        doubts = []
        for origin in self.origins:
            try:
                is_read = _reads(origin, database, list(present.values()))
            except TreeAssetsError as error:
                doubts.append(f"It is unknown whether {origin.label} reads them. {error}")
                continue
            if is_read:
                other = "table or another database" if self.target.table else "database, or another `schema`"
                raise TreeAssetsError(
                    f"`to` names {self.target.label}, which {origin.label} reads, so the copy would replace the real "
                    f"rows. Nothing was written. Name another {other}."
                )
        return doubts

    def _foreign(self, database: Server, present: Mapping[str, str], found: Mapping[str, SqlTable]) -> list[str]:
        """The tables with rows that no run wrote: they have neither a recorded fingerprint nor a stored copy's rows."""
        recorded, foreign = database.fingerprints(), []
        for name, stored in present.items():
            if not database.has_rows(database.qualified(stored)):
                continue
            fingerprint = recorded.get(self._record_name(stored))
            if fingerprint and fingerprint == database.fingerprint(stored):
                continue
            if not any(_holds(database, stored, found[stored], name, earlier) for earlier in self.earlier()):
                foreign.append(stored)
        return foreign

    def _refuse_loss(self, foreign: list[str], doubts: list[str], is_swapped: bool) -> None:
        """Raise unless these tables' rows may be lost. Where none would be, a doubt about a source does not matter."""
        if is_swapped:
            remedy = f"The two URLs seem swapped, since the source is a copy: it has the table {FINGERPRINTS}."
        elif doubts:
            remedy = f"{doubts[0]} So `replace` does not apply. If the rows may be lost, delete them yourself."
        elif not self.target.replace:
            remedy = "If they may be lost, set `replace: true` under `to`."
        else:
            return
        where = "" if self.target.table else f", in {listed(foreign)}"
        raise TreeAssetsError(
            f"`to` names {self.target.label}, which holds rows that tree-assets did not write{where}. "
            f"Nothing was written. {remedy}"
        )


def _reads(origin: Origin, destination: Server, names: list[str]) -> bool:
    if origin.location is None:
        raise TreeAssetsError("Its IO manager may read any table.")
    if (origin.query and not names) or dialect_of(origin.location) is not type(destination):
        return False
    with opened(origin.location) as source:
        assert isinstance(source, Server)
        return source.reads(origin.query, destination, names)


def _holds(database: Server, stored: str, table: SqlTable, name: str, copy: Contents) -> bool:
    """Whether a table has the rows of a copy, and no others."""
    if name not in copy.tables:
        return False
    if sum(map(len, copy.tables[name]())) != database.run(f"select count(*) from {database.qualified(stored)}")[0][0]:
        return False
    batches = in_columns_of(table, name, copy.catalog.tables[name], copy.tables[name])
    with suppress(TreeAssetsError):  # The copy does not fit the table.
        return database.holds(stored, table, as_arrow(database, name, table, batches(), []))
    return False


def _refuse_references_from_outside(database: Server, present: Mapping[str, str]) -> None:
    """Raise if a row of another table refers to one of these, since emptying them would delete, change or break it."""
    for table, key in database.keys_from_outside(present.values()):
        if database.has_rows(table, key.columns):
            raise TreeAssetsError(
                f"In the destination, rows of {table} refer to {key.table}, which the copy would replace. "
                f"Nothing was written. Empty {table} there, or make it part of the copy."
            )


def _prepare_fingerprints(database: Server) -> bool:
    """Say whether fingerprints can be recorded. A role with rights on one table alone relies on the stored versions."""
    if FINGERPRINTS not in database.table_names():
        tables = {FINGERPRINTS: _FINGERPRINTS_TABLE}
        return database.attempt(database.ddl.with_statements(FINGERPRINTS, tables, database.schema).create)
    table = database.qualified(FINGERPRINTS)
    return database.attempt(
        [f"delete from {table} where 1 = 0", f"insert into {table} select * from {table} where 1 = 0"]
    )


def _has_columns_for(table: SqlTable, rows: pa.Table) -> bool:
    """Whether the table's columns are those of the rows, in any order, and can hold them. It may compute others."""
    cases = case_matches(table.names, rows.column_names)
    columns = {cases.get(column.name, column.name): column for column in table.columns}
    columns = {name: column for name, column in columns.items() if name in rows.column_names or not column.generated}
    return set(columns) == set(rows.column_names) and all(can_hold(columns[name], rows[name]) for name in columns)


def _drop(database: Server, name: str) -> None:
    for table, _ in database.keys_from_outside([name]):
        raise TreeAssetsError(
            f"The destination's table {name!r} has other columns or types than the copy, and cannot be replaced, since "
            f"{table} has a foreign key to it. Nothing was written. Bring its columns up to date."
        )
    database.drop(name)


def _refuse_unfit(database: Server, name: str, table: SqlTable, rows: pa.Table) -> None:
    """Raise if the table's columns would refuse a copy of these rows."""
    rows = rows.rename_columns([case_matches(rows.column_names, table.names).get(n, n) for n in rows.column_names])
    for column in (column for column in table.columns if column.name in rows.column_names and not column.generated):
        if database.enforces_types and not can_hold(column, rows[column.name]):
            raise unfit_column(name, column.name)
        enforced = column if database.enforces_types else replace(column, length=None)
        for reason, count in refusals(enforced, rows[column.name]).items():
            if count >= _SURE_TO_RECUR:
                raise TreeAssetsError(
                    f"The destination's column {column.name!r} of {name!r} cannot hold a copy: {count:,} of the "
                    f"source's values {reason}. Nothing was written. Change that column."
                )


def _no_rows(batches: Batches) -> Batches:
    """The columns alone, so that no real row reaches the destination."""
    return lambda: iter([next(batches(), pd.DataFrame()).iloc[:0]])


def _try_inserting(database: Server, catalog: Catalog, names: Mapping[str, str]) -> None:
    """Raise if the role may not insert into a table, or if the copy lacks a column that the table requires."""
    for name, stored in names.items():
        known = set(map(str.casefold, catalog.tables[name].names))
        if required := [column for column in database.required(stored) if column.casefold() not in known]:
            raise TreeAssetsError(
                f"The destination's table {stored!r} requires {listed(required)}, which the source lacks. "
                "Nothing was written. Give it a default, or let it be null."
            )
        database.try_inserting(stored)
