"""Reading a database, and examining its destination. Some of this runs every time, so it loads no model library."""

import shutil
from dataclasses import dataclass, replace

from tree_assets.config.database import DatabaseDestination
from tree_assets.core.errors import TreeAssetsError
from tree_assets.io.databases.catalog import Catalog, SqlKey, SqlTable
from tree_assets.io.databases.collation import respelled, with_parents_type
from tree_assets.io.databases.location import Location
from tree_assets.io.databases.snapshot import snapshot
from tree_assets.pipeline.task import Task, read_frame
from tree_assets.relational.source.description import Database, ForeignKey
from tree_assets.relational.source.keys import check_keys
from tree_assets.relational.source.options import RelatedTableOptions
from tree_assets.rules.indexes import index_statements


@dataclass(frozen=True)
class Enforced:
    """What is enforced where the copy is going."""

    keys: list[ForeignKey]  # those that may have no orphans
    checks: bool = False
    types: bool = False  # the lengths of texts, and the ranges of integers


def raw(task: Task, source: Location, expected: Catalog, database: Database, found: list[str]) -> Catalog:
    """Store each table of the copy, and return the catalog with what their rows showed. `found` are notes."""
    with snapshot(source) as (catalog, read):
        if catalog.outline != expected.outline:
            raise TreeAssetsError("Its tables or keys have changed. Reload Dagster's definitions, and run again.")
        tables, frames = dict(catalog.tables), {}
        for name, options in database.tables.items():
            task.progress(f"reading {name}")
            frames[name], tables[name] = read(name, _spellings(options), _named_columns(name, database), options.empty)
    for name in database.order:
        for key in (_sql_key(key) for key in database.keys_from(name) if not key.variant):
            if catalog.dialect == "sqlite":
                frames[name] = with_parents_type(frames[name], key, frames[key.table])
            frames[name] = respelled(frames[name], key, frames[key.table], tables[key.table])
        task.keep_part(name, 0, frames[name])
    rows = sum(map(len, frames.values()))
    task.metadata.rows, task.metadata.notes = rows, catalog.notes + _cut_keys(catalog, database) + found
    return replace(catalog, tables=tables)


def keys(task: Task, database: Database) -> None:
    check_keys(database, {name: read_frame(task.inputs["raw"][0].part(name)) for name in database.tables})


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
    shutil.copytree(task.inputs["raw"][0].part(name).folder, task.folder, dirs_exist_ok=True)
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
