"""Reading a database, and examining its destination. Some of this runs every time, so it loads no model library."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from tree_assets.config.database import DatabaseDestination
from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames import limits
from tree_assets.frames.dtypes import concatenated
from tree_assets.io.databases.catalog import Catalog, SqlKey, SqlTable
from tree_assets.io.databases.collation import respelled, with_observed_collations, with_parents_type
from tree_assets.io.databases.location import Location
from tree_assets.io.databases.snapshot import snapshot_in_batches
from tree_assets.pipeline.results import Metadata, read_metadata
from tree_assets.pipeline.task import BATCH, Task, read_batches, read_rows
from tree_assets.relational.source.description import Database, ForeignKey
from tree_assets.relational.source.keys import check_keys
from tree_assets.relational.source.options import RelatedTableOptions
from tree_assets.rules.indexes import index_statements
from tree_assets.schema.large import sample_masks


@dataclass(frozen=True)
class Enforced:
    """What is enforced where the copy is going."""

    keys: list[ForeignKey]  # those that may have no orphans
    checks: bool = False
    types: bool = False  # the lengths of texts, and the ranges of integers


class _StoredTable:
    """A table of the snapshot, while it is being stored."""

    def __init__(self, task: Task, name: str) -> None:
        self._task, self._name, self._batches, self.metadata = task, name, 0, Metadata(rows=0)

    def add(self, rows: pd.DataFrame) -> None:
        # A reader gives a table of middling size whole, but later steps hold a batch of each of several tables.
        size = limits.batch_rows(rows.shape[1])
        for start in range(0, max(len(rows), 1), size):
            self.put(self._batches, rows.iloc[start : start + size])
            self._batches += 1
        self.metadata.rows = (self.metadata.rows or 0) + len(rows)

    def put(self, number: int, batch: pd.DataFrame) -> None:
        self._task.keep_part(self._name, number, batch)
        self.metadata.dtypes = batch.dtypes.astype(str).to_dict()

    def read(self, columns: list[str] | None) -> Iterator[pd.DataFrame]:
        folder = self._task.part(self._name)
        return (read_rows(folder / BATCH.format(number), columns) for number in range(self._batches))


def raw(task: Task, source: Location, expected: Catalog, database: Database, found: list[str]) -> Catalog:
    """Store each table of the copy, and return the catalog with what their rows showed. `found` are notes."""
    with TemporaryDirectory(dir=task.folder) as scratch, snapshot_in_batches(source, Path(scratch)) as (catalog, read):
        if catalog.outline != expected.outline:
            raise TreeAssetsError("Its tables or keys have changed. Reload Dagster's definitions, and run again.")
        tables, stored = dict(catalog.tables), {name: _StoredTable(task, name) for name in database.tables}
        for name, options in database.tables.items():
            task.progress(f"reading {name}")
            table = read(stored[name].add, name, _spellings(options), _named_columns(name, database), options.empty)
            tables[name] = with_observed_collations(table, stored[name].read)
    for name in database.order:
        for key in (_sql_key(key) for key in database.keys_from(name) if not key.variant):
            _match_spelling(stored[name], key, stored[key.table], tables[key.table], catalog.dialect)
        stored[name].metadata.write(task.part(name))
    rows = sum(table.metadata.rows or 0 for table in stored.values())
    task.metadata.rows, task.metadata.notes = rows, catalog.notes + _cut_keys(catalog, database) + found
    return replace(catalog, tables=tables)


def keys(task: Task, database: Database) -> None:
    tables = {name: partial(read_batches, task.inputs["raw"][0].part(name)) for name in database.tables}
    check_keys(database, {name: _first_values(next(read(None))) for name, read in tables.items()}, tables)


def destination(task: Task, to: DatabaseDestination | None, format: str, database: Database) -> Enforced:
    """Find what the copy's file and its destination enforce."""
    enforced = [key for key in database.foreign_keys if not key.variant] if format == "duckdb" else []
    catalog, dialects = task.read("raw", Catalog), {format}
    if to:
        from tree_assets.io.databases.destination import Destination
        from tree_assets.io.sql import database_url

        dialects.add(database_url(to.url_env).get_backend_name().replace("mariadb", "mysql"))
        found = Destination(to.target).enforced_keys(copied(catalog, database))
        enforced = enforced or [key for key in database.foreign_keys if _sql_key(key) in found[key.child]]
    # Only a database of the source's own dialect is given its checks.
    return Enforced(enforced, catalog.dialect in dialects, not dialects.isdisjoint(["duckdb", "postgresql", "mysql"]))


def table(task: Task, name: str) -> SqlTable:
    """One table of the snapshot, by itself. Of its statements it keeps those that its rows must obey together."""
    shutil.copytree((part := task.inputs["raw"][0].part(name)).folder, task.folder, dirs_exist_ok=True)
    task.metadata = read_metadata([part])
    if limits.is_large_database(task.metadata.cells):  # Its columns' kinds are found from a sample of its rows.
        masks = sample_masks(read_batches(part), task.metadata.rows or 0, [], limits.DATABASE_SAMPLE_CELLS)
        task.keep_sample(concatenated(batch[mask] for batch, mask in masks))
    whole = task.read("raw", Catalog).tables[name]
    return replace(whole, create=[part for sql in whole.create for part in index_statements(sql)], constrain=[])


def copied(catalog: Catalog, database: Database) -> Catalog:
    """The schema of the copy: that of the source, with the keys of the config, and without the tables left out."""
    tables = {}
    for name, options in database.tables.items():
        table = catalog.tables[name]
        # In SQLite a table's keys are part of its statement, which could not leave one out.
        is_cut = any(key.table not in database.tables for key in table.foreign_keys) and not table.constrain
        unique = [list(columns) for columns in database.unique_sets(name) if list(columns) != options.primary_key]
        tables[name] = replace(
            table,
            primary_key=options.primary_key,
            foreign_keys=[key for key in table.foreign_keys if key.table in database.tables]
            if options.empty
            else [_sql_key(key) for key in database.keys_from(name) if not key.variant],
            unique=table.unique + [columns for columns in unique if columns not in table.unique],
            create=[] if is_cut else table.create,
        )
    return catalog.with_tables(tables)


def _match_spelling(child: _StoredTable, key: SqlKey, parent: _StoredTable, table: SqlTable, dialect: str) -> None:
    """Write a foreign key as its parent does, where the database takes other spellings or types for the same."""
    if not (set(key.columns) <= set(child.metadata.dtypes) and set(key.references) <= set(parent.metadata.dtypes)):
        return  # `keys` says which column is missing.
    pairs = zip(key.columns, key.references, strict=True)
    differ = any(child.metadata.dtypes[a].lower() != parent.metadata.dtypes[b].lower() for a, b in pairs)
    is_retyped = dialect == "sqlite" and differ
    if is_retyped or any(table.ignored_in(key.references)):
        parents = concatenated(parent.read(key.references))
        for number, batch in enumerate(child.read(None)):
            batch = with_parents_type(batch, key, parents) if is_retyped else batch
            child.put(number, respelled(batch, key, parents, table))


def _first_values(batch: pd.DataFrame) -> pd.DataFrame:
    """A value of each column that has any, which shows its type."""
    firsts = {name: cells.take(np.flatnonzero(cells.notna())[:1]) for name, cells in batch.items()}
    return pd.DataFrame({name: cells.reset_index(drop=True) for name, cells in firsts.items()})


def _sql_key(key: ForeignKey) -> SqlKey:
    return SqlKey(list(key.columns), key.parent, list(key.references))


def _spellings(options: RelatedTableOptions) -> dict[str, object]:
    return {name: column.model_dump(include={"kind", "format"}) for name, column in options.columns.items()}


def _named_columns(name: str, database: Database) -> list[str]:
    keys = [column for columns in database.unique_sets(name) for column in columns]
    return [*database.tables[name].columns, *database.tables[name].order_by, *database.key_columns(name), *keys]


def _cut_keys(catalog: Catalog, database: Database) -> list[str]:
    return [
        f"{name}({', '.join(key.columns)}) refers to {key.table!r}, which is not copied, so that join is lost."
        for name in database.tables
        for key in catalog.tables[name].foreign_keys
        if key.table not in database.tables
    ]
