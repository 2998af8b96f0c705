"""The kinds of a table's columns, but for those of its foreign keys."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from tree_assets.core.errors import BrokenRulesError, TreeAssetsError
from tree_assets.fake.people import People
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.dtypes import unboxed
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.options import LONE
from tree_assets.schema.declared.rules import RuleOptions, named_in, spans_rows
from tree_assets.schema.options import ColumnOptions, TableOptions, UniqueOptions
from tree_assets.schema.table import Schema, infer_schema


def table_schema(database: Database, name: str, frame: pd.DataFrame) -> Schema:
    """Fit a schema to the columns of a table that are in no foreign key. It may have no column.

    Only a lone table's has an entity. A primary key of one column is of kind id, unless it is a date. Rules that
    name a foreign key are left out.
    """
    table, foreign = database.tables[name], database.foreign_columns(name)
    if database.is_lone:
        return infer_schema(frame, table, table.target)
    unkeyed = with_text_labels(frame).drop(columns=foreign, errors="ignore")
    unkeyed.attrs = frame.attrs
    columns = {column: options for column, options in table.columns.items() if column not in foreign}
    keys = [table.primary_key, *(key.references for key in database.keys_to(name))]
    for column in (key[0] for key in keys if len(key) == 1 and key[0] in unkeyed):
        declared = columns.get(column, ColumnOptions())
        is_measure = unboxed(unkeyed[column]).dtype.kind == "M" or declared.kind
        is_listed = declared.values or declared.kind in ("category", "label", "boolean", "postcode")
        invented = {"kind": "id", "min": None, "max": None, "values": None} if is_listed or not is_measure else {}
        columns[column] = declared.model_copy(update={"unique": True} | invented)
    if all(column in columns and columns[column].kind == "drop" for column in unkeyed):
        return Schema([], [], [], People([], []))
    rules: list[RuleOptions] = [
        rule for rule in table.rules if spans_rows(rule) or set(named_in([rule])).isdisjoint(foreign)
    ]
    if len(table.primary_key) > 1 and set(table.primary_key).isdisjoint(foreign):
        rules.append(UniqueOptions(unique=table.primary_key))
    with in_table(name):
        return infer_schema(
            unkeyed, TableOptions(columns=columns, rules=rules, entity=[], strict=table.strict), table.target
        )


@contextmanager
def in_table(name: str) -> Iterator[None]:
    """Say which table an error is about, unless that is a lone table."""
    try:
        yield
    except TreeAssetsError as error:
        if name == LONE or str(error).startswith("Table "):
            raise
        if isinstance(error, BrokenRulesError):
            raise BrokenRulesError(f"Table {name!r}: {error}", error.bad_fraction) from None
        raise TreeAssetsError(f"Table {name!r}: {error}") from None
