"""Taking real values out of a database's schema, and searching all that would be published for any that remain."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from tree_assets.pipeline.ops.checks import schemas_of
from tree_assets.pipeline.ops.database.source import as_validated, copied, frames_of
from tree_assets.pipeline.ops.database.subjects import subjects_of
from tree_assets.pipeline.ops.source import schema_of, stand_ins_of
from tree_assets.pipeline.stored_copy import copy_of
from tree_assets.pipeline.task import Task
from tree_assets.quality.leaks.protected import ProtectedValues, SourceTable
from tree_assets.quality.leaks.scan import scan
from tree_assets.quality.leaks.scrubbing import scrub_schema
from tree_assets.quality.measures import LONE, CopyQuality
from tree_assets.relational.databases.description import Database
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.model import DatabaseModel
from tree_assets.tables.entities import entity_codes
from tree_assets.tables.io.databases.catalog import Catalog
from tree_assets.tables.options import ColumnOptions
from tree_assets.tables.stand_ins import StandIns


def schema(task: Task, database: Database, min_count: int) -> Catalog:
    """Give the schema that the copy is written with."""
    catalog = copied(task.read("raw", Catalog), database)
    scrubbed, task.metadata.notes = scrub_schema(catalog, _protected(task, database, min_count))
    return scrubbed


def scanned(task: Task, database: Database | None, min_count: int) -> CopyQuality:
    """Complete the measures with the search of the copy, of its schema and of what its report will show."""
    quality, copy = task.read("cross_fitted", CopyQuality), copy_of(task)
    tables = {name: partial(copy.batches, name) for name in quality.tables}
    measures = {**quality.tables, **({"": quality.across} if database else {})}
    catalog = task.read("schema", Catalog) if database else None
    return replace(quality, scan=scan(_protected(task, database, min_count), tables, measures, catalog))


def _protected(task: Task, database: Database | None, min_count: int) -> ProtectedValues:
    if database:
        return ProtectedValues(
            _source_tables(task, database, min_count), min_count, task.read("stand_ins", StandIns).values
        )
    schema, rows = schema_of(task), task.sample("validated")

    def read_column(name: str) -> Iterator[pd.Series]:
        return (batch[name] for batch in task.batches("validated", [name]))

    listed = _listed(column.declared for column in schema.columns)
    every_row = read_column if task.is_sampled("validated") else None
    source = SourceTable(schema, rows, entity_codes(rows, schema), listed, read_column=every_row)
    return ProtectedValues({LONE: source}, min_count, stand_ins_of(task).values)


def _source_tables(task: Task, database: Database, min_count: int) -> dict[str, SourceTable]:
    real = JoinIndex(
        as_validated(task, database), frames_of(task, database.tables), min_count, subjects_of(task, database)
    )
    model = task.read("model", DatabaseModel)
    schemas = schemas_of(task, database, model)
    for name, table in model.tables.items():
        if table.numbering:  # The numbers 1, 2, 3 of an order's lines are in every copy.
            columns = [column for column in table.schema.columns if column.name != table.numbering.column.name]
            schemas[name] = replace(table.schema, columns=columns)
    return {
        name: SourceTable(
            schemas[name],
            real.frames[name],
            real.subjects(name),
            _listed(options.columns.values()),
            is_public=options.public,
            is_tiny=real.is_tiny(name),
        )
        for name, options in database.tables.items()
    }


def _listed(columns: Iterable[ColumnOptions]) -> list[object]:
    return [value for options in columns for value in options.values or ()]
