"""The columns that one table's rules and models can name: its own, and as `table.column` those of its ancestors."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from tree_assets.frames.dtypes import unboxed
from tree_assets.frames.naming import has_word
from tree_assets.relational.context.attributes import MAX_CATEGORIES, ROW, Attribute, attribute_of, plain_column
from tree_assets.relational.source.description import Path
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.subjects import counted_by_subject
from tree_assets.rules.tree import Compare, In
from tree_assets.schema.declared.rules import trees_of
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.fit import as_kind
from tree_assets.schema.kinds.times import Date, Datetime
from tree_assets.schema.options import Kind
from tree_assets.schema.table import Schema


class Namespace:
    """The attributes of the table `name`. Each schema is fitted on first use, before any column is added."""

    def __init__(self, joins: JoinIndex, name: str) -> None:
        self.joins, self.name, self.paths = joins, name, joins.database.paths(name)
        self._frames, self._schemas = dict(joins.frames), dict[str, Schema]()
        self._attributes: dict[Path, list[Attribute]] = {}

    def schema(self, table: str) -> Schema:
        """The schema of the table or of an ancestor."""
        if table not in self._schemas:
            rules = self.joins.database.rules.get(self.name, [])
            self._schemas[table] = counted_by_subject(self.joins, table, self.joins.schema(table), rules)
        return self._schemas[table]

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        """Each attribute by its name."""
        return {
            attribute.name: attribute for path in (*self.paths.values(), ()) for attribute in self.of(path)
        } | self.keys

    @cached_property
    def keys(self) -> dict[str, Attribute]:
        """Each column of a foreign key, as the parent's column that it references.

        It is of kind id, which says only whether it is empty, unless a rule compares it.
        """
        database, found = self.joins.database, {}
        rules = [*database.tables[self.name].rules, *database.rules.get(self.name, [])]
        tests = (test for rule in trees_of(rules) for test in (*rule.find(Compare), *rule.find(In)))
        compared = {name.removeprefix(f"{self.name}.") for test in tests for name in test.names}
        for key in reversed(database.keys_from(self.name)):
            for column, reference in zip(key.columns, key.references, strict=True):
                values = unboxed(self._frames[key.parent][reference].head(100))
                kind: Kind = "id" if column not in compared else "number" if values.dtype.kind in "iuf" else "category"
                found[column] = Attribute((key,), reference, plain_column(column, values, kind))
        return found

    def of(self, path: Path) -> list[Attribute]:
        """The columns of the table that a path leads to, but for those of its foreign keys."""
        if path not in self._attributes:
            table = path[-1].parent if path else self.name
            columns = self.schema(table).kept
            if path and self.schema(self.name).of_kind("datetime"):  # A timestamp is counted only from a timestamp.
                columns = [_as_datetime(column, self._frames[table][column.name]) for column in columns]
            prefix = self._prefix(path)
            self._attributes[path] = [attribute_of(self.joins, table, path, prefix, column) for column in columns]
        return self._attributes[path]

    def predictors(self, path: Path) -> Iterator[Attribute]:
        """Yield the attributes that a model may use as predictors, of the table that a path leads to."""
        table = path[-1].parent if path else self.name
        frame, modelled = self._frames[table], {column.name for column in self.schema(table).modelled}
        if path and self.joins.is_fixed(table) and 1 < len(frame) <= MAX_CATEGORIES:
            rows = pd.Series(np.arange(len(frame)))
            column = plain_column(f"{self._prefix(path)}.{ROW}", rows, "category")
            yield Attribute(path, ROW, column, list(map(str, rows)), is_derived=True)
        for attribute in (
            attribute for attribute in self.of(path) if attribute.source in modelled and not self.joins.is_tiny(table)
        ):
            series = frame[attribute.source]
            is_usable = isinstance(attribute.column, Measured) or 0 < len(attribute.categories) < MAX_CATEGORIES
            if is_usable and unboxed(series).nunique(dropna=False) > 1:
                yield from [attribute, *(self._in_other_units(attribute, series) if path else ())]

    def is_immediate(self, path: Path) -> bool:
        """Whether no key of a path is deferred, so that the ancestor is drawn before the table is."""
        return not any(map(self.joins.is_deferred, path))

    def _prefix(self, path: Path) -> str:
        return next((prefix for prefix, known in self.paths.items() if known == path), "")

    def _in_other_units(self, attribute: Attribute, series: pd.Series) -> Iterator[Attribute]:
        """An ancestor's time as a day or a year, so that the table's own days or years can be counted from it."""
        column, schema, derived = attribute.column, self.schema(self.name), replace(attribute, is_derived=True)
        if isinstance(column, Datetime) and schema.of_kind("date"):
            yield replace(derived, column=plain_column(f"{column.name} (day)", series, "date"))
        if isinstance(column, Date | Datetime) and any(
            has_word(name, "year yr season") for name in schema.of_kind("number")
        ):
            years = column.timestamps(unboxed(series)).dt.year
            yield replace(derived, column=plain_column(f"{column.name} (year)", years, "number"), year_of=column)


def _as_datetime(column: Column, series: pd.Series) -> Column:
    return as_kind("datetime", column, series) if isinstance(column, Date) and series.dtype.kind == "M" else column
