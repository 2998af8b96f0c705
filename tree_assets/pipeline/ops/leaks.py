"""Taking real values out of a database's schema, and searching all that would be published for any that remain."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from tree_assets.pipeline.ops.database.checks import schemas_of, table_measures
from tree_assets.pipeline.ops.database.source import as_validated, copied, frames_of
from tree_assets.pipeline.ops.database.subjects import subjects_of
from tree_assets.pipeline.ops.source import schema_of, stand_ins_of
from tree_assets.pipeline.stored_copy import StoredCopy
from tree_assets.pipeline.task import Task
from tree_assets.quality.databases.measures import DatabaseQuality
from tree_assets.quality.leaks.protected import ProtectedValues, SourceTable
from tree_assets.quality.leaks.scan import scan
from tree_assets.quality.leaks.scrubbing import scrub_schema
from tree_assets.quality.measures import Quality
from tree_assets.relational.databases.description import Database
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.model import DatabaseModel
from tree_assets.tables.entities import entity_codes
from tree_assets.tables.io.databases.catalog import Catalog
from tree_assets.tables.options import ColumnOptions
from tree_assets.tables.stand_ins import StandIns


def table_scan(task: Task) -> Quality:
    """Complete a lone table's measures with the search of its copy and its report."""
    quality, schema, rows = task.read("cross_fitted", Quality), schema_of(task), task.sample("validated")

    def read_column(name: str) -> Iterator[pd.Series]:
        return (batch[name] for batch in task.batches("validated", [name]))

    listed = _listed(column.declared for column in schema.columns)
    every_row = read_column if task.is_sampled("validated") else None
    source = SourceTable(schema, rows, entity_codes(rows, schema), listed, read_column=every_row)
    protected = ProtectedValues({"": source}, quality.min_category_count, stand_ins_of(task).values)
    return replace(quality, scan=scan(protected, {"": partial(task.batches, "synthetic")}, {"": quality}))


def schema(task: Task, database: Database, min_count: int) -> Catalog:
    """The schema that the copy is written with."""
    catalog = copied(task.read("raw", Catalog), database)
    scrubbed, task.metadata.notes = scrub_schema(catalog, _protected(task, database, min_count))
    return scrubbed


def database_scan(task: Task, database: Database, min_count: int) -> DatabaseQuality:
    """Complete a database's measures with the search of its copy, its schema and its report."""
    whole, copy = task.read("cross_fitted", DatabaseQuality), StoredCopy(task.inputs["synthetic"][0])
    tables = {name: partial(copy.batches, name) for name in database.private}
    measures = {**table_measures(task, database), "": whole}
    found = scan(_protected(task, database, min_count), tables, measures, task.read("schema", Catalog))
    return replace(whole, scan=found)


def _protected(task: Task, database: Database, min_count: int) -> ProtectedValues:
    real = JoinIndex(
        as_validated(task, database), frames_of(task, database.tables), min_count, subjects_of(task, database)
    )
    model = task.read("model", DatabaseModel)
    schemas = schemas_of(task, database, model)
    for name, table in model.tables.items():
        if table.numbering:  # The numbers 1, 2, 3 of an order's lines are in every copy.
            columns = [column for column in table.schema.columns if column.name != table.numbering.column.name]
            schemas[name] = replace(table.schema, columns=columns)
    tables = {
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
    return ProtectedValues(tables, min_count, task.read("stand_ins", StandIns).values)


def _listed(columns: Iterable[ColumnOptions]) -> list[object]:
    return [value for options in columns for value in options.values or ()]
