"""The guard around the writer: the checks that must pass before a destination's rows are replaced."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError, listed
from tree_assets.frames.columns import Batches, case_matches, with_text_labels
from tree_assets.io.databases.catalog import FINGERPRINTS, LONE, Catalog, SqlColumn, SqlKey, SqlTable
from tree_assets.io.databases.column_types import can_hold, exact_column_of, refusals
from tree_assets.io.databases.filling import (
    as_arrow,
    as_filled_from,
    create_missing,
    fill,
    in_columns_of,
    shared_keys,
    unfit_column,
)
from tree_assets.io.databases.location import Origin, Target
from tree_assets.io.databases.opening import dialect_of, opened, opened_destination
from tree_assets.io.databases.script import run_script
from tree_assets.io.databases.server import Server
from tree_assets.io.databases.usage import RowSample
from tree_assets.io.write import to_arrow
from tree_assets.schema.table import Schema

_FINGERPRINTS_TABLE = SqlTable(
    [SqlColumn("table_name", "text", nullable=False, length=190), SqlColumn("fingerprint", "text")], ["table_name"]
)
_MIN_REFUSED_ROWS = 20  # A refused value that is rarer in the source may well be absent from a copy.


@dataclass(frozen=True)
class Contents:
    """A catalog and the rows of its tables."""

    catalog: Catalog
    tables: Mapping[str, Batches]

    @classmethod
    def of_table(cls, name: str, batches: Batches, schema: Schema | None = None) -> "Contents":
        """A lone table as a database of one table, whose columns follow from its first batch."""
        columns = list(map(exact_column_of, to_arrow(with_text_labels(next(batches())), schema).schema))
        return cls(Catalog("files", {name: SqlTable(columns)}), {name: lambda: map(with_text_labels, batches())})


@dataclass(frozen=True)
class Destination:
    """The place that a copy is written to, with what the guard needs to know about the project."""

    target: Target
    origins: Sequence[Origin] = ()  # every database source in the config
    earlier: Callable[[], Iterable[Contents]] = tuple  # stored copies, which may have been written with no fingerprint

    def refuse_origins(self, names: Iterable[str], schemas: Sequence[str] = ()) -> None:
        """Raise if a source is known to read one of these tables, of a source that has these schemas."""
        with self._opened(names, schemas) as (database, present):
            self._check_origins(database, present)

    def enforced_keys(self, catalog: Catalog) -> dict[str, list[SqlKey]]:
        """The foreign keys of each table that the destination will enforce."""
        with self._opened(catalog.tables, catalog.schemas) as (database, present):
            found = database.tables(present.values())
        return {
            name: shared_keys(table, found[present[name]] if name in present else table) * database.enforces_keys
            for name, table in catalog.tables.items()
        }

    def rehearse(self, source: Contents) -> None:
        """Do a dry run, and raise if a copy of these rows would be refused.

        It runs the statements with no rows and rolls them back, which tests the role's privileges.
        """
        # The source's DDL may hold real values. With the dialect "files", none of it is run.
        columns_only = replace(source, catalog=replace(source.catalog, dialect="files"))
        with self._opened(source.catalog.tables, source.catalog.schemas) as (database, present):
            database.is_dry_run = True
            self._write(database, present, columns_only)

    @contextmanager
    def staged(self, copy: Contents) -> Iterator[tuple[list[str], Callable[[], None]]]:
        """Fill the destination in a transaction, and yield notes and the function that commits it."""
        with self._opened(copy.catalog.tables, copy.catalog.schemas) as (database, present):
            yield self._write(database, present, copy), database.commit

    @contextmanager
    def _opened(self, names: Iterable[str], schemas: Sequence[str]) -> Iterator[tuple[Server, dict[str, str]]]:
        """Open the database, and map each of these tables that exists to its name there, which may differ in case."""
        location, dialect = self.target.location, dialect_of(self.target.location)
        if schemas[1:] and dialect and dialect.has_schemas:
            location = location.with_schemas(schemas)
        with opened_destination(location) as database:
            if not (self.target.table or database.takes_databases):
                raise TreeAssetsError(
                    f"`to` fills PostgreSQL, MySQL, MariaDB or SQLite, and {self.target.label} is none of these. "
                    "Set `format` instead."
                )
            if not self.target.table:
                database.reset_session()
            spelt = {name: database.resolve(name) if self.target.table else name for name in names}
            tables = database.table_names()
            spelt |= {} if self.target.table else case_matches(spelt, tables)
            for view in set(database.view_names()).intersection(spelt.values()):
                raise TreeAssetsError(
                    f"In {self.target.location.label}, {view!r} is a view, or another table whose rows lie elsewhere. "
                    "Nothing was written. `to` must name tables."
                )
            yield database, {name: stored for name, stored in spelt.items() if stored in tables}

    def _guard(
        self, database: Server, present: Mapping[str, str], catalog: Catalog
    ) -> tuple[dict[str, SqlTable], list[str], list[str]]:
        """Lock the tables, and raise if they may not be refilled. Returns them, and the lists of `_changed_tables`."""
        doubts = self._check_origins(database, present)
        database.refuse_unwritable(catalog, present.values())
        for table, key in _references_from_outside(database, present):
            raise TreeAssetsError(
                f"In the destination, rows of {table} refer to {key.table}, which the copy would replace. "
                f"Nothing was written. Empty {table} there, or make it part of the copy."
            )
        database.lock(present.values())
        found = database.tables(present.values())
        unrecognised, used = self._changed_tables(database, present, found)
        if unrecognised:
            self._refuse_loss(unrecognised, doubts, is_swapped=catalog.is_copy and not database.is_copy())
        return found, unrecognised, used

    def _write(self, database: Server, present: dict[str, str], copy: Contents) -> list[str]:
        catalog, is_dry_run = copy.catalog, database.is_dry_run
        found, unrecognised, used = self._guard(database, present, catalog)
        is_recorded = not is_dry_run and _prepare_fingerprints(database)  # In MySQL this commits, so it comes first.
        notes = [f"What was written to {listed(used)} since the last run is replaced."] * bool(used)
        kept = dict(present)
        for name, stored in present.items():
            rows = to_arrow(next(copy.tables[name](), pd.DataFrame()))
            if self.target.table and not _has_columns_for(found[stored], rows):
                _drop(database, kept.pop(name))
                notes.append(f"{self.target.label} had other columns or types, so a new table took its place.")
            elif is_dry_run:
                _refuse_unfit(database, stored, as_filled_from(database, found[stored], catalog.tables[name]), rows)
        notes += create_missing(database, catalog, [name for name in catalog.tables if name not in kept])
        names = {name: kept.get(name, name) for name in catalog.tables}
        batches = {name: _no_rows(rows) for name, rows in copy.tables.items()} if is_dry_run else copy.tables
        more, stale = fill(database, catalog, batches, names, catalog.extras if unrecognised else ())
        if stale and unrecognised:
            raise TreeAssetsError(
                f"In the destination, {listed(stale)} would keep the old rows, since this role cannot refresh or "
                "rebuild it. Nothing was written. Make the role its owner, or drop it."
            )
        if is_dry_run:
            _try_inserting(database, catalog, names)
        if self.target.after:
            self._run_after(database, self.target.after, names, has_full_schema=kept == names)
        if is_dry_run:
            return []
        if is_recorded:
            self._record(database, names, catalog.subject)
        database.scrub()
        return notes + more + [f"Refresh {listed(stale)} yourself, since this role cannot."] * bool(stale)

    def _run_after(self, database: Server, script: Path, names: Mapping[str, str], has_full_schema: bool) -> None:
        run_script(database, script, has_full_schema)
        database.reset_session()
        for table, key in _references_from_outside(database, names):
            raise TreeAssetsError(
                f"{script.name} adds rows to {table} that refer to {key.table}, so the next run could not replace it. "
                f"Nothing was written. Make {table} part of the copy."
            )

    def _record(self, database: Server, names: Mapping[str, str], subject: str | None) -> None:
        """Record each table's fingerprint and, if an application will use the copy, a sample of its rows after it."""
        tables = database.tables(names.values()) if self.target.after else {}
        for name, stored in names.items():
            record = database.fingerprint(stored)
            if self.target.after:
                record += " " + RowSample.take(database, stored, tables[stored], is_subject=name == subject).text
            row = {"table_name": [self._record_name(stored)], "fingerprint": [record]}
            database.delete_fingerprint(self._record_name(stored))
            database.insert({FINGERPRINTS: (_FINGERPRINTS_TABLE, [pa.table(row)])})

    def _record_name(self, table: str) -> str:
        return LONE + table if self.target.table else table

    def _check_origins(self, database: Server, present: Mapping[str, str]) -> list[str]:
        """Raise if a source reads one of the tables. Returns a sentence for each source where that is unknown."""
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

    def _changed_tables(
        self, database: Server, present: Mapping[str, str], found: Mapping[str, SqlTable]
    ) -> tuple[list[str], list[str]]:
        """Find the tables whose rows match neither a recorded fingerprint nor a stored copy.

        Those that an application has only used are returned apart, as the second list.
        """
        recorded, unrecognised, used = database.fingerprints(), [], []
        for name, stored in present.items():
            if not database.has_rows(database.qualified(stored)):
                continue
            fingerprint, _, text = (recorded.get(self._record_name(stored)) or "").partition(" ")
            if fingerprint and fingerprint == database.fingerprint(stored):
                continue
            sample = RowSample.parse(text) if self.target.after else None
            if sample and sample.is_still_in(database, stored, found[stored]):
                used.append(stored)
            elif not any(_holds_copy(database, stored, found[stored], name, earlier) for earlier in self.earlier()):
                unrecognised.append(stored)
        return unrecognised, used

    def _refuse_loss(self, unrecognised: list[str], doubts: list[str], is_swapped: bool) -> None:
        """Raise unless the user allows these tables' rows to be deleted, and no source may be reading them."""
        if is_swapped:
            remedy = f"The two URLs seem swapped, since the source is a copy: it has the table {FINGERPRINTS}."
        elif doubts:
            remedy = f"{doubts[0]} So `replace` does not apply. If the rows may be lost, delete them yourself."
        elif not self.target.replace:
            remedy = "If they may be lost, set `replace: true` under `to`."
        else:
            return
        where = "" if self.target.table else f", in {listed(unrecognised)}"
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


def _holds_copy(database: Server, stored: str, table: SqlTable, name: str, copy: Contents) -> bool:
    """Tell whether a table holds exactly the rows of a stored copy."""
    if name not in copy.tables:
        return False
    if sum(map(len, copy.tables[name]())) != database.count(stored):
        return False
    table = as_filled_from(database, table, copy.catalog.tables[name])
    batches = in_columns_of(table, name, copy.catalog.tables[name], copy.tables[name])
    with suppress(TreeAssetsError):  # The copy does not fit the table.
        return database.has_same_rows(stored, table, as_arrow(database, name, table, batches(), []))
    return False


def _references_from_outside(database: Server, names: Mapping[str, str]) -> Iterator[tuple[str, SqlKey]]:
    """The keys by which rows of other tables refer to these. Emptying these would delete, change or break those."""
    keys = database.keys_from_outside(names.values())
    return ((table, key) for table, key in keys if database.has_rows(table, key.columns))


def _prepare_fingerprints(database: Server) -> bool:
    """Create or test the table of fingerprints, and return whether this role can write to it."""
    if FINGERPRINTS not in database.table_names():
        tables = {FINGERPRINTS: _FINGERPRINTS_TABLE}
        return database.attempt(database.ddl.with_statements(FINGERPRINTS, tables, database.locate).create)
    table = database.qualified(FINGERPRINTS)
    return database.attempt(
        [f"delete from {table} where 1 = 0", f"insert into {table} select * from {table} where 1 = 0"]
    )


def _has_columns_for(table: SqlTable, rows: pa.Table) -> bool:
    """Tell whether the table has exactly the rows' columns, apart from generated ones, and can hold their values."""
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
        enforced = column if database.enforces_types else replace(column, length=None, digits=None)
        enforced = replace(enforced, nullable=column.nullable or "empty" in column.special)
        for reason, count in refusals(enforced, rows[column.name]).items():
            if count >= _MIN_REFUSED_ROWS:
                raise TreeAssetsError(
                    f"The destination's column {column.name!r} of {name!r} cannot hold a copy: {count:,} of the "
                    f"source's values {reason}. Nothing was written. Change that column."
                )


def _no_rows(batches: Batches) -> Batches:
    """Give the columns with no rows, so that no real row reaches the destination in a dry run."""
    return lambda: iter([next(batches(), pd.DataFrame()).iloc[:0]])


def _try_inserting(database: Server, catalog: Catalog, names: Mapping[str, str]) -> None:
    """Raise if the role may not insert into a table, or if the copy lacks a column that the table requires."""
    for name, stored in names.items():
        known = set(map(str.casefold, catalog.tables[name].names))
        if required := [column for column in database.required_columns(stored) if column.casefold() not in known]:
            raise TreeAssetsError(
                f"The destination's table {stored!r} requires {listed(required)}, which the source lacks. "
                "Nothing was written. Give it a default, or let it be null."
            )
        database.try_inserting(stored)
