"""The valid rows as later steps read them, with their stand-ins and subjects. A lone table is a database here too."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tree_assets.analyses.declared import Analysis
from tree_assets.core.records import Array
from tree_assets.frames.columns import ReadColumns
from tree_assets.pipeline.ops.source import ValidatedTable, read_like_source, schema_of
from tree_assets.pipeline.results import read_result
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.task import Task
from tree_assets.relational.real_values import analyses_with_stand_ins, fit_stand_ins, lasting_schemas, with_stand_ins
from tree_assets.relational.source.description import Database, ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import Frames
from tree_assets.relational.source.options import LONE
from tree_assets.relational.source.schemas import table_schema
from tree_assets.relational.source.subjects import Subjects, describe_subjects
from tree_assets.relational.structures import Structures, find_structures
from tree_assets.schema.entities import describe_entity
from tree_assets.schema.large import avoiding_all
from tree_assets.schema.stand_ins import StandIns
from tree_assets.schema.table import Schema
from tree_assets.synthesis.steps import Source, find_subjects_of


@dataclass(frozen=True)
class DroppedRows:
    """The positions of the rows that validation dropped, for each table of a database that lost any."""

    tables: dict[str, Array]


@dataclass(frozen=True)
class Sampled(DroppedRows):
    """What the whole of a large database showed, of which later steps read a sample."""

    sizes: dict[str, int]  # the valid rows of each table
    owners: dict[str, ForeignKey | None]
    family_shares: dict[str, float]
    public_rows: dict[str, Array]  # the positions of the sample's rows, in each public table that it has a part of


@dataclass(frozen=True)
class SampledTable:
    schema: Schema  # of its rows in the sample
    counts: list[tuple[ForeignKey, Array]]  # of their children in the whole source


@dataclass(frozen=True)
class Expansion:
    structures: Structures
    schema: Schema | None = None  # of a lone table that has documents, with their parts


@dataclass(frozen=True)
class AllSubjects:
    tables: dict[str, Subjects]


@dataclass(frozen=True)
class ChildCounts:
    """For each key to a table, the number of children of each valid row."""

    counts: list[tuple[ForeignKey, Array]]


def structures(task: Task, database: Database, min_count: int, analyses: list[Analysis]) -> Expansion:
    """Find the documents and the built columns. They stay the same while their shapes do, so seldom cause a refit."""
    described, frames = as_validated(task, database), frames_of(task, database.tables)
    found = find_structures(described, frames, schemas_of(task, database.tables), min_count, analyses)
    if not (database.is_lone and found.of(LONE).documents):
        task.metadata.treatments = found.of(LONE).treatments({})
        return Expansion(found)
    described, rows = found.expanded(described, frames)
    schema = table_schema(described, LONE, rows[LONE])
    if task.is_sampled("validated"):
        schema = avoiding_all(schema, rows[LONE], partial(column_batches, task, found, LONE))
    if schema.counted_by != schema_of(task).counted_by:
        task.metadata.notes = [describe_entity(rows[LONE], schema)]
    task.metadata.treatments = found.of(LONE).treatments({column.name: column.treatment for column in schema.columns})
    return Expansion(found, schema)


def stand_ins(task: Task, database: Database) -> StandIns:
    """Choose the stand-ins. They stay the same while the values that need one do, so they seldom cause a refit."""
    (described, frames), found = expanded(task, database, database.private), structures_of(task)
    plain = _whole_schemas(task, [LONE]) if database.is_lone else schemas_of(task, database.private)
    schemas = plain if database.is_lone else found.schemas(described, frames, plain)
    frames = {**frames_of(task, database.public), **frames}
    chosen = fit_stand_ins(database, schemas, frames, whole_tables(task, database.private))
    task.metadata.treatments = chosen.treatments(
        task.metadata_of("validated").treatments | task.metadata_of("structures").treatments
    )
    return chosen


def all_subjects(task: Task, database: Database, min_count: int) -> AllSubjects:
    found = find_subjects_of(*expanded(task, database), _whole_schemas(task, database.tables), min_count)
    task.metadata.notes = describe_subjects(found)
    return AllSubjects(dict(found))


def subjects(task: Task, name: str) -> Subjects:
    """Store one table's subjects apart from the others', so that its fit stays cached when only those change."""
    return task.read("all_subjects", AllSubjects).tables[name]


def children(task: Task, name: str, keys: list[ForeignKey]) -> ChildCounts:
    """Count the children of each row once, so that the fit of a child need not read its parent's other children."""
    if task.is_sampled("validated"):
        return ChildCounts(_sampled_table(task, name).counts)
    frames = frames_of(task, {name, *(key.child for key in keys)})
    joins = JoinIndex(Database({}, keys, None, False, {}), frames)
    return ChildCounts([(key, joins.counts(key)) for key in keys])


def source_of(task: Task, database: Database) -> Source:
    """Give the rows that the models learn from and that the copy is compared with, which have the stand-ins."""
    chosen, (database, frames) = task.read("stand_ins", StandIns), expanded(task, database)
    schemas = lasting_schemas(chosen, database, _whole_schemas(task, frames))
    counted = _steps_read(task, database.tables, "children").values()
    counts = {key: numbers for step in counted for key, numbers in task.read(step, ChildCounts).counts}
    for name in (name for name in database.public if database.owners):
        counts |= dict(_sampled_table(task, name).counts)
    database, learned = with_stand_ins(chosen, database, frames)
    return Source(database, learned, subjects_of(task, database), schemas, counts, structures_of(task))


def structures_of(task: Task) -> Structures:
    return task.read("structures", Expansion).structures


def expanded(task: Task, database: Database, names: Iterable[str] | None = None) -> tuple[Database, Frames]:
    """Give the validated description and the valid rows, of all tables by default, with their documents' parts."""
    frames = frames_of(task, database.tables if names is None else names)
    return structures_of(task).expanded(as_validated(task, database), frames)


def whole_tables(task: Task, names: Iterable[str]) -> dict[str, ReadColumns] | None:
    """If the frames of these tables are a sample, give what reads all their valid rows, with their documents' parts."""
    if not task.is_sampled("validated"):
        return None
    return {name: partial(_batches_with_parts, task, structures_of(task), name) for name in names}


def column_batches(task: Task, found: Structures, table: str, name: str) -> Iterator[pd.Series]:
    """Yield all the valid cells of a column, which may be a part of its table's documents."""
    return (batch[name] for batch in _batches_with_parts(task, found, table, [name]))


def analyses_of(task: Task, declared: list[Analysis]) -> list[Analysis]:
    """Give the declared analyses with the stand-ins."""
    return analyses_with_stand_ins(task.read("stand_ins", StandIns), declared)


def steering_of(task: Task, subject: str, given: Any, balance: Any) -> dict[str, Any]:
    """Give `given` and `balance` with the stand-ins. If the step has a file, it holds the partial rows."""
    chosen, given = task.read("stand_ins", StandIns), read_like_source(task, subject) if task.step.files else given
    return {"given": chosen.in_conditions(given, subject), "balance": chosen.in_conditions(balance, subject)}


def frames_of(task: Task, names: Iterable[str]) -> dict[str, pd.DataFrame]:
    """Give the valid rows of those tables that the step reads. Of a large source, they are a sample."""
    if (names := list(names)) in ([], [LONE]):
        return {name: task.sample("validated") for name in names}
    stored = _steps_read(task, names, "raw")
    if task.is_sampled("validated"):
        return {name: task.sample("validated", name) for name in stored}
    frames, dropped = {name: task.frame(step) for name, step in stored.items()}, _dropped(task)
    for name in frames.keys() & dropped:
        frames[name] = frames[name].drop(index=dropped[name]).reset_index(drop=True)
    return frames


def batches_of(task: Task, name: str, columns: list[str] | None = None) -> Iterator[pd.DataFrame]:
    """Yield all the valid rows of a table, however many they are."""
    if name == LONE:
        yield from task.batches("validated", columns)
        return
    dropped, start = _dropped(task).get(name, np.empty(0, int)), 0
    for batch in task.batches(of_table(name, "raw"), columns):
        first, last = np.searchsorted(dropped, [start, start + len(batch)])
        yield batch.drop(index=dropped[first:last] - start).reset_index(drop=True) if first < last else batch
        start += len(batch)


def schemas_of(task: Task, names: Iterable[str]) -> dict[str, Schema]:
    """Give the schema that validation found for each of these tables, without its foreign keys."""
    return {name: schema_of(task, name) for name in names}


def subjects_of(task: Task, database: Database) -> dict[str, Subjects]:
    """Give the subjects of those tables for which the step reads them."""
    return {name: task.read(step, Subjects) for name, step in _steps_read(task, database.tables, "subjects").items()}


def as_validated(task: Task, database: Database) -> Database:
    """Give the description, with what validation added to each table that the step reads."""
    stored = _steps_read(task, database.tables, "validated")
    found = {name: task.read(step, ValidatedTable).options for name, step in stored.items()}
    database = replace(database, tables=database.tables | found)
    if not task.is_sampled("validated"):
        return database
    if database.is_lone:
        return replace(database, sizes={LONE: task.rows_of("validated")})
    sample = task.read("validated", Sampled)
    return replace(database, sizes=sample.sizes, owners=sample.owners)


def _sampled_table(task: Task, name: str) -> SampledTable:
    return read_result(task.inputs["validated"][0].part(name), SampledTable)


def _batches_with_parts(task: Task, found: Structures, table: str, columns: list[str] | None) -> Iterator[pd.DataFrame]:
    holders = {part: column.name for column in found.of(table).documents for part in column.parts}
    read = columns and list(dict.fromkeys(holders.get(name, name) for name in columns))
    return map(found.of(table).with_parts, batches_of(task, table, read))


def _dropped(task: Task) -> dict[str, Array]:
    return task.read("validated", DroppedRows).tables if "validated" in task.inputs else {}


def _whole_schemas(task: Task, names: Iterable[str]) -> dict[str, Schema]:
    """Give the schema of a lone table, or of those related tables that have the rows and columns it was fitted to."""
    expansion = task.read("structures", Expansion)
    if expansion.schema:
        return {LONE: expansion.schema}
    plain = [name for name in names if not expansion.structures.of(name).documents]
    if plain != [LONE] and task.is_sampled("validated"):
        return {name: _sampled_table(task, name).schema for name in plain}
    return schemas_of(task, (name for name in plain if name == LONE or name not in _dropped(task)))


def _steps_read(task: Task, tables: Iterable[str], step: str) -> dict[str, str]:
    return {table: of_table(table, step) for table in tables if of_table(table, step) in task.inputs}
