"""Validating a database: each table by itself, the public tables, and then the whole."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tree_assets.core.errors import BrokenRulesError
from tree_assets.core.records import write_record
from tree_assets.frames.columns import in_one_batch
from tree_assets.frames.limits import is_large_database
from tree_assets.io.databases.catalog import SqlTable
from tree_assets.pipeline.ops.preparation import (
    DroppedRows,
    Sampled,
    SampledTable,
    as_validated,
    batches_of,
    frames_of,
    schemas_of,
)
from tree_assets.pipeline.ops.snapshot import Enforced
from tree_assets.pipeline.ops.source import ValidatedTable
from tree_assets.pipeline.ops.sql_constraints import with_constraints
from tree_assets.pipeline.ops.sql_trial import with_trial
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.task import Task
from tree_assets.quality import drift
from tree_assets.quality.checks.source import check_source
from tree_assets.quality.checks.verdict import at_most
from tree_assets.relational.source.description import Database, ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.options import RelatedTableOptions
from tree_assets.relational.source.public import (
    describe_personal,
    describe_secrets,
    public_personal_columns,
    public_secrets,
)
from tree_assets.relational.source.sample import choose_sample, read_sample
from tree_assets.relational.source.schemas import table_schema
from tree_assets.relational.source.stored_joins import StoredJoins
from tree_assets.relational.source.validation import validate_rows, validate_stored, validate_tables
from tree_assets.schema.table import Schema


def validated_table(task: Task, name: str, database: Database, dialect: str, scale: float) -> ValidatedTable:
    """Fit a table's schema, and check the rules that name no other table."""
    configured, raw = database, of_table(name, "raw")
    frame, rows, options = task.sample(raw), task.rows_of(raw), database.tables[name]
    read = partial(task.batches, raw) if task.is_sampled(raw) else in_one_batch(frame)
    if options.public:
        task.metadata.notes = ["It is public, so its rows are copied as they are."] * (not options.empty)
    else:
        if options.strict:  # Only the config lists a column. What its SQL type implies does not count.
            table_schema(database, name, frame)
        definition = task.read(raw, SqlTable)
        options, notes = with_constraints(name, database, definition, dialect, frame)
        constrained = replace(database, tables=database.tables | {name: options})
        enforced = task.read("destination", Enforced)
        tried = frame, read, notes, enforced, scale * rows / max(len(frame), 1)
        options, task.metadata.notes = with_trial(name, constrained, definition, dialect, *tried)
    database = replace(database, tables=database.tables | {name: options})
    schema = table_schema(database, name, frame)
    try:
        checked, kinds = _as_checked(task, name, configured, options, schema)
        tally = validate_rows(replace(database, tables=database.tables | {name: checked}), name, read, rows, kinds)
        verdict = check_source(tally.bad_fraction, options.max_bad_rows)
    except BrokenRulesError as error:
        task.metadata.verdicts = [verdict := check_source(error.bad_fraction, options.max_bad_rows, str(error))]
    task.metadata.table_verdicts = {name: [verdict]}
    task.metadata.rows, task.metadata.dtypes = rows, frame.dtypes.astype(str).to_dict()
    return ValidatedTable(options, schema)


def public(task: Task, database: Database) -> None:
    """Examine the public tables, before any other is fitted."""
    schemas, secrets, personal = schemas_of(task, database.public), dict[str, None](), dict[str, None]()
    for name in database.public:
        for batch in batches_of(task, name):
            secrets |= dict.fromkeys(public_secrets(database, {name: batch}))
            personal |= dict.fromkeys(public_personal_columns(database, schemas, {name: batch}))
    task.metadata.verdicts = [
        at_most(name, len(columns), 0, describe(columns) if columns else f"No column of a public table {sign}.")
        for name, columns, describe, sign in [
            ("public_secrets", list(secrets), describe_secrets, "holds secrets"),
            ("public_personal", list(personal), describe_personal, "looks personal"),
        ]
    ]


def validated(task: Task, database: Database) -> DroppedRows | None:
    """Check all rules. The result is the same while no row breaks them, so that it changes the key of no fit."""
    raw = {name: task.metadata_of(of_table(name, "raw")) for name in database.tables}
    sizes = {name: table.rows or 0 for name, table in raw.items()}
    limit = max(table.max_bad_rows for table in database.tables.values())
    try:
        if is_large_database(sum(table.cells for table in raw.values())):
            with TemporaryDirectory(dir=task.folder) as scratch:
                result, notes = _sampled(task, replace(database, sizes=sizes), Path(scratch))
        else:
            frames = frames_of(task, database.tables)
            valid = validate_tables(as_validated(task, database), frames, schemas_of(task, database.tables))
            dropped = {name: np.setdiff1d(np.arange(sizes[name]), table.positions) for name, table in valid.items()}
            result = DroppedRows({name: rows for name, rows in dropped.items() if len(rows)})
            notes = {name: table.notes for name, table in valid.items()}
    except BrokenRulesError as error:
        task.metadata.verdicts = [check_source(error.bad_fraction, limit, str(error))]
        return None
    task.metadata.notes += [f"Table {name!r}: {' '.join(lines)}" for name, lines in notes.items() if lines]
    task.metadata.verdicts = [check_source(sum(map(len, result.tables.values())) / max(sum(sizes.values()), 1), limit)]
    return result


def _sampled(task: Task, configured: Database, scratch: Path) -> tuple[DroppedRows, dict[str, list[str]]]:
    """Validate a large database in batches, and keep a sample of its valid rows. Also give the notes on each table."""
    database, schemas = as_validated(task, configured), schemas_of(task, configured.tables)
    checked = {name: _as_checked(task, name, configured, database.tables[name], schemas[name]) for name in schemas}
    examined = replace(database, tables={name: options for name, (options, _) in checked.items()})
    source = StoredJoins(examined, {name: partial(task.batches, of_table(name, "raw")) for name in checked}, scratch)
    task.progress("choosing a sample of whole subjects")
    choice = choose_sample(source, {name: len(task.metadata_of(of_table(name, "raw")).dtypes) for name in checked})
    owners = {name: source.owner(name) for name in checked}
    task.progress("validating every row")
    frames, rows = read_sample(source, choice.masks)
    keys = [key for key in database.foreign_keys if key.child in database.private]
    counts = {key: source.counts(key)[rows[key.parent]] for key in keys}
    joins = JoinIndex(replace(examined, owners=owners), frames, counts=counts)
    tallies = validate_stored(source, {name: schema for name, (_, schema) in checked.items()}, joins)
    dropped = {name: np.flatnonzero(~tally.is_kept) for name, tally in tallies.items() if not tally.is_kept.all()}
    if dropped:
        frames, rows = read_sample(source, {name: mask & tallies[name].is_kept for name, mask in choice.masks.items()})
        counts = {key: source.counts(key, tallies[key.child].is_kept)[rows[key.parent]] for key in keys}
    for name, frame in frames.items():
        task.keep_sample(frame, name)
        children = [(key, numbers) for key, numbers in counts.items() if key.parent == name]
        is_whole = len(frame) == configured.sizes[name] and not task.is_sampled(of_table(name, "raw"))
        schema = schemas[name] if is_whole else table_schema(database, name, frame)
        write_record(SampledTable(schema, children), task.part(name))
    sizes = {name: size - len(dropped.get(name, ())) for name, size in configured.sizes.items()}
    task.metadata.notes = _notes_on_sample(source, len(frames[source.subject]), sizes, choice.cut_keys)
    public = {name: rows[name] for name in database.public if len(rows[name]) < sizes[name]}
    notes = {name: tally.notes for name, tally in tallies.items()}
    return Sampled(dropped, sizes, owners, choice.family_shares, public), notes


def _notes_on_sample(source: StoredJoins, subjects: int, sizes: dict[str, int], cut: list[ForeignKey]) -> list[str]:
    chosen = "all" if subjects == sizes[source.subject] else f"{subjects:,} of the"
    learned = (
        f"All {sum(source.database.sizes.values()):,} rows were validated. The fits and the checks use {chosen} "
        f"{sizes[source.subject]:,} rows of {source.subject!r}, and the rows that belong to those."
    )
    return [learned] + [
        f"{key.text} often leads out of that sample, so the copy loses most of what ties those rows to that parent, "
        "and the checks may warn of it. Declare the rules that must hold between them."
        for key in cut
    ]


def _as_checked(
    task: Task, name: str, configured: Database, options: RelatedTableOptions, schema: Schema
) -> tuple[RelatedTableOptions, Schema]:
    """The options and the schema that a table's rows are checked against, given those that were found for it.

    What its SQL constraints imply is taken only if its rows obey it. A sample cannot show that, so those of a large
    table are left to its database, which enforces them.
    """
    if not task.is_sampled(raw := of_table(name, "raw")) or options == configured.tables[name]:
        return options, schema
    return configured.tables[name], table_schema(configured, name, task.sample(raw))


def profiles(task: Task, database: Database) -> drift.Profiles:
    return drift.Profiles({name: task.read(of_table(name, "profile"), drift.Profile) for name in database.tables})
