"""Taking real values out of a database's schema, and searching all that would be published for any that remain."""

from dataclasses import replace
from functools import partial

from tree_assets.io.databases.catalog import Catalog
from tree_assets.pipeline.ops.checks import copied_schemas
from tree_assets.pipeline.ops.preparation import as_validated, column_batches, frames_of, subjects_of
from tree_assets.pipeline.ops.snapshot import copied
from tree_assets.pipeline.stored_copy import copy_of
from tree_assets.pipeline.task import Task
from tree_assets.quality.leaks.protected import ProtectedValues, SourceTable
from tree_assets.quality.leaks.scan import scan
from tree_assets.quality.leaks.scrubbing import scrub_schema
from tree_assets.quality.measures import CopyQuality
from tree_assets.relational.model import DatabaseModel
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.options import LONE
from tree_assets.schema.stand_ins import StandIns


def schema(task: Task, database: Database, min_count: int) -> Catalog:
    """Give the schema that the copy is written with."""
    catalog = copied(task.read("raw", Catalog), database)
    scrubbed, task.metadata.notes = scrub_schema(catalog, _protected(task, database, min_count))
    return replace(scrubbed, subject=task.read("model", DatabaseModel).subject.name)


def scanned(task: Task, database: Database, min_count: int) -> CopyQuality:
    """Complete the measures with the search of the copy, of its schema and of what its report will show."""
    quality, copy = task.read("cross_fitted", CopyQuality), copy_of(task)
    tables = {name: partial(copy.batches, name) for name in quality.tables}
    measures = {**quality.tables, LONE: (quality.across or quality.tables[LONE], quality.answers)}
    catalog = None if database.is_lone else task.read("schema", Catalog)
    return replace(quality, scan=scan(_protected(task, database, min_count), tables, measures, catalog))


def _protected(task: Task, database: Database, min_count: int) -> ProtectedValues:
    model, frames = task.read("model", DatabaseModel), frames_of(task, database.tables)
    frames = {name: model.structures.of(name).with_parts(frame) for name, frame in frames.items()}
    real = JoinIndex(as_validated(task, database), frames, min_count, subjects_of(task, database))
    schemas = copied_schemas(task, model)
    for name, table in model.tables.items():
        if table.numbering:  # The numbers 1, 2, 3 of an order's lines are in every copy.
            columns = [column for column in table.schema.columns if column.name != table.numbering.column.name]
            schemas[name] = replace(table.schema, columns=columns)

    tables = {
        name: SourceTable(
            schemas[name],
            real.frames[name],
            real.subjects(name),
            [
                *(value for column in options.columns.values() for value in column.listed),
                *(label for key in options.foreign_keys for label in key.tables),
            ],
            is_public=options.public,
            is_tiny=real.is_tiny(name),
            read_column=partial(column_batches, task, model.structures, name) if task.is_sampled("validated") else None,
            structure=model.structures.of(name),
        )
        for name, options in database.tables.items()
    }
    return ProtectedValues(tables, min_count, task.read("stand_ins", StandIns).values)
