"""The tables that the features of one table read, as far as that follows from their keys and kinds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.features.paths import MAX_PATHS, FeatureOptions, JoinPath, find_paths, tables_read
from tree_assets.features.tables import TableColumns, as_lookup, choose_columns
from tree_assets.frames.columns import require_columns
from tree_assets.relational.source.description import Database
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import MeasuredColumn
from tree_assets.schema.table import Schema

Encoded = dict[str, Any]  # each table's encoded rows, as an Arrow table or a dataset on disk


@dataclass(frozen=True)
class Layout:
    """The tables that the features of one table read, and how each is encoded."""

    database: Database
    options: FeatureOptions
    time: MeasuredColumn | None
    paths: list[JoinPath]
    is_cut: bool  # whether there are more paths than these
    tables: dict[str, TableColumns]
    columns: list[str]  # of those tables, each as `table.column`

    @classmethod
    def of(
        cls, database: Database, schemas: Mapping[str, Schema], sizes: Mapping[str, int], options: FeatureOptions
    ) -> "Layout":
        """Choose the paths and the columns. `sizes` has the number of each table's rows."""
        own = schemas[options.table]
        if options.time in database.foreign_columns(options.table):
            raise TreeAssetsError(f"`time` names {options.time!r}, which is a foreign key. Remove that key.")
        require_columns(filter(None, [options.time]), [column.name for column in own.columns], "`time`")
        require_columns(options.known_later, [column.name for column in own.columns], "`known_later`:")
        time = own.column(options.time) if options.time else None
        if time is not None and not isinstance(time, Measured):
            raise TreeAssetsError(
                f"`time` names {time.name!r}, which is of kind {time.kind} and has no order. "
                "Give it kind: date and its format under `columns`."
            )
        found = find_paths(database, options, own.entity)
        paths = found[:MAX_PATHS]
        tables = {
            name: choose_columns(database, name, as_lookup(schemas[name], sizes[name]), paths, options, time)
            for name in tables_read(database, options)
        }
        columns = [f"{name}.{column.name}" for name in tables for column in schemas[name].columns]
        return cls(database, options, time, paths, len(found) > MAX_PATHS, tables, columns)

    def encode(self, name: str, rows: pd.DataFrame) -> pa.Table:
        return self.tables[name].encode(rows, self.database, self.time)

    def encoded(self, frames: Mapping[str, pd.DataFrame]) -> Encoded:
        return {name: self.encode(name, frames[name]) for name in self.tables}

    def ordering(self, name: str) -> list[str]:
        """Name the columns that the config gives for the order of a table's rows."""
        time = self.options.time
        return [time] if time and name == self.options.table else self.database.tables[name].order_by or []

    def unmatched(self, others: Iterable[str]) -> list[str]:
        """List what `exclude` names that is no table, no column of one, and none of these other names."""
        unread = tuple(f"{name}." for name in self.database.tables if name not in self.tables)
        known = {*others, *self.database.tables, *self.columns}
        return [name for name in self.options.exclude if name not in known and not name.startswith(unread)]
