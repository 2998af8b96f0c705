"""The predicted table's own columns, as the predictor is to read them."""

from dataclasses import replace

import pandas as pd

from tree_assets.features.paths import FeatureOptions
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.join_index import MIN_SUBJECTS
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.fit import fit_column
from tree_assets.schema.options import ColumnOptions, Kind
from tree_assets.schema.table import Schema


def own_schema(database: Database, options: FeatureOptions, schema: Schema, rows: pd.DataFrame) -> Schema:
    """Give the table's schema with its keys, all of kind id, and with the columns that are no feature dropped.

    In a database, a column of kind id that is no key may be a secret, so it is dropped too. The rows that belong to one
    subject are a history, which a split keeps whole.
    """
    name = options.table
    foreign = [column for column in database.foreign_columns(name) if column in rows]
    keys = [*database.tables[name].primary_key, *foreign]

    def of_kind(kind: Kind, column: str) -> Column:
        return fit_column(column, rows[column], ColumnOptions(kind=kind), None, is_target=False)

    def as_read(column: Column) -> Column:
        if column.name in (options.time, options.target):
            return column
        if column.kind == "id":
            return column if column.name in keys or database.is_lone else of_kind("drop", column.name)
        if column.name in keys:
            return of_kind("id", column.name)
        is_excluded = not {column.name, f"{name}.{column.name}"}.isdisjoint(options.exclude + options.known_later)
        return of_kind("drop", column.name) if is_excluded else column

    schema = replace(schema, columns=[*map(as_read, schema.columns), *(of_kind("id", column) for column in foreign)])
    for key in database.keys_from(name):
        is_to_subject = database.subject in (key.parent, *database.ancestors(key.parent)) and name != database.subject
        if is_to_subject and not key.variant and MIN_SUBJECTS <= len(rows.value_counts(list(key.columns))) < len(rows):
            return replace(schema, entity=list(key.columns), has_histories=True)
    return schema
