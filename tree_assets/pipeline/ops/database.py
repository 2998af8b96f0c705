"""Validating a database: each table by itself, the public tables, and then the whole."""

from dataclasses import replace

import numpy as np

from tree_assets.core.errors import BrokenRulesError
from tree_assets.io.databases.catalog import SqlTable
from tree_assets.pipeline.ops.preparation import DroppedRows, as_validated, frames_of, schemas_of
from tree_assets.pipeline.ops.snapshot import Enforced
from tree_assets.pipeline.ops.source import ValidatedTable
from tree_assets.pipeline.ops.sql_constraints import with_constraints
from tree_assets.pipeline.ops.sql_trial import with_trial
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.task import Task
from tree_assets.quality import drift
from tree_assets.quality.checks.source import check_source
from tree_assets.quality.checks.verdict import at_most
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.public import (
    describe_personal,
    describe_secrets,
    public_personal_columns,
    public_secrets,
)
from tree_assets.relational.source.schemas import table_schema
from tree_assets.relational.source.validation import validate_rows, validate_tables


def validated_table(task: Task, name: str, database: Database, dialect: str, scale: float) -> ValidatedTable:
    """Fit a table's schema, and check the rules that name no other table."""
    frame, options = task.frame(of_table(name, "raw")), database.tables[name]
    if options.public:
        task.metadata.notes = ["It is public, so its rows are copied as they are."] * (not options.empty)
    else:
        if options.strict:  # Only the config lists a column. What its SQL type implies does not count.
            table_schema(database, name, frame)
        definition = task.read(of_table(name, "raw"), SqlTable)
        options, notes = with_constraints(name, database, definition, dialect, frame)
        constrained, enforced = (
            replace(database, tables=database.tables | {name: options}),
            task.read("destination", Enforced),
        )
        options, task.metadata.notes = with_trial(name, constrained, definition, dialect, frame, notes, enforced, scale)
    database = replace(database, tables=database.tables | {name: options})
    schema = table_schema(database, name, frame)
    try:
        verdict = check_source(validate_rows(database, name, frame, schema).bad_fraction, options.max_bad_rows)
    except BrokenRulesError as error:
        task.metadata.verdicts = [verdict := check_source(error.bad_fraction, options.max_bad_rows, str(error))]
    task.metadata.table_verdicts = {name: [verdict]}
    task.metadata.rows, task.metadata.dtypes = len(frame), frame.dtypes.astype(str).to_dict()
    return ValidatedTable(options, schema)


def public(task: Task, database: Database) -> None:
    """Examine the public tables, before any other is fitted."""
    frames = frames_of(task, database.public)
    secrets = public_secrets(database, frames)
    personal = public_personal_columns(database, schemas_of(task, database.public), frames)
    task.metadata.verdicts = [
        at_most(name, len(columns), 0, describe(columns) if columns else f"No column of a public table {sign}.")
        for name, columns, describe, sign in [
            ("public_secrets", secrets, describe_secrets, "holds secrets"),
            ("public_personal", personal, describe_personal, "looks personal"),
        ]
    ]


def validated(task: Task, database: Database) -> DroppedRows | None:
    """Check all rules. The result is the same while no row breaks them, so that it changes the key of no fit."""
    frames, limit = frames_of(task, database.tables), max(table.max_bad_rows for table in database.tables.values())
    try:
        valid = validate_tables(as_validated(task, database), frames, schemas_of(task, database.tables))
    except BrokenRulesError as error:
        task.metadata.verdicts = [check_source(error.bad_fraction, limit, str(error))]
        return None
    dropped = {name: np.setdiff1d(np.arange(len(frames[name])), table.positions) for name, table in valid.items()}
    task.metadata.notes = [f"Table {name!r}: {' '.join(table.notes)}" for name, table in valid.items() if table.notes]
    fraction = sum(map(len, dropped.values())) / max(sum(map(len, frames.values())), 1)
    task.metadata.verdicts = [check_source(fraction, limit)]
    return DroppedRows({name: rows for name, rows in dropped.items() if len(rows)})


def profiles(task: Task, database: Database) -> drift.Profiles:
    return drift.Profiles({name: task.read(of_table(name, "profile"), drift.Profile) for name in database.tables})
