"""Reading and validating a database, and examining its destination."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace

import pandas as pd

from tree_assets.config.database import DatabaseDestination
from tree_assets.core.errors import BrokenRulesError, TreeAssetsError
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.task import Task, read_frame
from tree_assets.quality import drift
from tree_assets.quality.checks.source import check_source
from tree_assets.relational.databases.description import Database, ForeignKey
from tree_assets.relational.databases.keys import check_keys
from tree_assets.relational.databases.options import RelatedTableOptions
from tree_assets.relational.databases.schemas import in_table, table_schema
from tree_assets.tables.constraints.validate import dropped_notes
from tree_assets.tables.constraints.violations import find_violations, valid_rows
from tree_assets.tables.frames import named
from tree_assets.tables.io.databases.catalog import Catalog, SqlKey, SqlTable
from tree_assets.tables.io.databases.location import Location
from tree_assets.tables.io.databases.snapshot import snapshot
from tree_assets.tables.schema import Schema


@dataclass(frozen=True)
class Enforced:
    """The foreign keys that may have no orphans where the copy is going."""

    keys: list[ForeignKey]


@dataclass(frozen=True)
class ValidatedTable:
    options: RelatedTableOptions  # with those that follow from its types and constraints
    schema: Schema


def raw(task: Task, source: Location, expected: Catalog, database: Database) -> Catalog:
    """Store each table of the copy, and return the catalog with what their rows showed."""
    with snapshot(source) as (catalog, read):
        if catalog.outline != expected.outline:
            raise TreeAssetsError("Its tables or keys have changed. Reload Dagster's definitions, and run again.")
        tables, rows = dict(catalog.tables), 0
        for name, options in database.tables.items():
            task.progress(f"reading {name}")
            frame, tables[name] = read(name, _spellings(options), _named_columns(name, database))
            task.keep_part(name, 0, frame)
            rows += len(frame)
    task.metadata.rows, task.metadata.notes = rows, catalog.notes + _cut_keys(catalog, database)
    return replace(catalog, tables=tables)


def keys(task: Task, database: Database) -> None:
    check_keys(database, {name: read_frame(task.inputs["raw"][0].part(name)) for name in database.tables})


def destination(task: Task, to: DatabaseDestination | None, format: str, database: Database) -> Enforced:
    """Find the keys that the destination enforces."""
    enforced = database.foreign_keys if format == "duckdb" else []
    if to:
        from tree_assets.tables.io.databases.destination import Destination

        found = Destination(to.target).enforced_keys(copied(task.read("raw", Catalog), database))
        enforced = enforced or [key for key in database.foreign_keys if _sql_key(key) in found[key.child]]
    return Enforced(enforced)


def table(task: Task, name: str) -> SqlTable:
    """One table of the snapshot, by itself."""
    shutil.copytree(task.inputs["raw"][0].part(name).folder, task.folder, dirs_exist_ok=True)
    return replace(task.read("raw", Catalog).tables[name], create=[], constrain=[])


def columns(task: Task, name: str, kept: list[str]) -> None:
    """Only the foreign keys, for a fit that reads no more of the table than how many children each parent has."""
    if kept:
        task.keep_rows([named(task.frame(of_table(name, "raw")))[kept]])
    task.metadata.rows, task.metadata.dtypes = None, {}


def validated_table(task: Task, name: str, database: Database, dialect: str) -> ValidatedTable:
    from tree_assets.pipeline.ops.database.constraints import with_constraints

    frame, options = task.frame(of_table(name, "raw")), database.tables[name]
    if not options.public:
        definition = task.read(of_table(name, "raw"), SqlTable)
        options, task.metadata.notes = with_constraints(name, database, definition, dialect, frame)
    schema = table_schema(replace(database, tables=database.tables | {name: options}), name, frame)
    verdict = check_source(0, 0)
    if len(frame) and not options.public and (violations := find_violations(named(frame), schema)):
        try:
            with in_table(name):
                dropped_notes(
                    valid_rows(violations, len(frame)), [found.describe(named(frame)) for found in violations], 0
                )
        except BrokenRulesError as error:
            task.metadata.verdicts = [verdict := check_source(error.bad_fraction, 0, str(error))]
    task.metadata.table_verdicts = {name: [verdict]}
    task.metadata.rows, task.metadata.dtypes = len(frame), frame.dtypes.astype(str).to_dict()
    if options.public:
        task.metadata.notes = ["It is public, so its rows are copied as they are."]
    return ValidatedTable(options, schema)


def validated(task: Task, database: Database) -> None:
    """Check the rules. The result is the same whenever they hold, so that it changes the key of no fit."""
    from tree_assets.synthesis.steps import validate

    schemas = {name: task.read(of_table(name, "validated"), ValidatedTable).schema for name in database.tables}
    try:
        validate(as_validated(task, database), frames_of(task, database.tables), schemas)
    except BrokenRulesError as error:
        task.metadata.verdicts = [check_source(error.bad_fraction, 0, str(error))]
    else:
        task.metadata.verdicts = [check_source(0, 0)]


def table_profile(task: Task, name: str) -> drift.Profile:
    frame, schema = task.frame(of_table(name, "raw")), task.read(of_table(name, "validated"), ValidatedTable).schema
    return drift.profile(frame, schema) if len(frame) else drift.Profile(0, {})


def profile(task: Task, database: Database) -> drift.Profiles:
    return drift.Profiles({name: task.read(of_table(name, "profile"), drift.Profile) for name in database.tables})


def frames_of(task: Task, names: Iterable[str]) -> dict[str, pd.DataFrame]:
    """Those of these tables that the step reads, whole or only their foreign keys."""
    steps = {
        name: of_table(name, own) for own in ("keys", "raw") for name in names if of_table(name, own) in task.inputs
    }
    return {name: task.frame(steps[name]) for name in names if name in steps}


def as_validated(task: Task, database: Database) -> Database:
    """The description, with what validation added to each table that the step reads."""
    steps = {name: of_table(name, "validated") for name in database.tables}
    found = {name: task.read(step, ValidatedTable).options for name, step in steps.items() if step in task.inputs}
    return replace(database, tables=database.tables | found)


def copied(catalog: Catalog, database: Database) -> Catalog:
    """The schema of the copy: that of the source, with the keys of the config, and without the tables left out."""
    tables = {}
    for name, options in database.tables.items():
        own = catalog.tables[name]
        # In SQLite a table's keys are part of its statement, which could not leave one out.
        is_cut = any(key.table not in database.tables for key in own.foreign_keys) and not own.constrain
        unique = [list(columns) for columns in database.unique_sets(name) if list(columns) != options.primary_key]
        tables[name] = replace(
            own,
            primary_key=options.primary_key,
            foreign_keys=list(map(_sql_key, database.keys_from(name))),
            unique=own.unique + [columns for columns in unique if columns not in own.unique],
            create=[] if is_cut else own.create,
        )
    return catalog.with_tables(tables)


def _sql_key(key: ForeignKey) -> SqlKey:
    return SqlKey(list(key.columns), key.parent, list(key.references))


def _spellings(options: RelatedTableOptions) -> dict[str, object]:
    return {name: column.model_dump(include={"kind", "format"}) for name, column in options.columns.items()}


def _named_columns(name: str, database: Database) -> list[str]:
    keys = [column for columns in database.unique_sets(name) for column in columns]
    return [*database.tables[name].columns, *database.tables[name].order_by, *database.foreign_columns(name), *keys]


def _cut_keys(catalog: Catalog, database: Database) -> list[str]:
    return [
        f"{name}({', '.join(key.columns)}) refers to {key.table!r}, which is not copied, so that join is lost."
        for name in database.tables
        for key in catalog.tables[name].foreign_keys
        if key.table not in database.tables
    ]
