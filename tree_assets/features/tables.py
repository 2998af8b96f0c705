"""A table as DuckDB reads it: its keys as hashes, its dates on one scale, and its numbers and categories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection

from tree_assets.features.paths import FeatureOptions, JoinPath, joins
from tree_assets.frames.categorical import NO_KEY, factorized, key_hashes
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.naming import TIMES, has_word, words_of
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.keys import with_variants
from tree_assets.schema.features import local_days
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column, MeasuredColumn
from tree_assets.schema.kinds.categories import Category
from tree_assets.schema.kinds.times import Date, Datetime
from tree_assets.schema.stand_ins import holds_personal
from tree_assets.schema.table import Schema

# A date such as `last_login` is overwritten, so even that it is later than a row's time tells of the future.
OVERWRITTEN = "updated modified changed edited last latest"
_END_OF_DAY = 1 - 1e-8
_LARGEST = float(np.finfo(np.float32).max)  # DuckDB raises an error if a trend overflows.
_EXAMINED = 50  # of a column's commonest categories, for personal values
_LOOKUP_ROWS = 250


def alias(*names: str) -> str:
    """Name a table, a column or a key in SQL, where the user's own names could clash or would need quoting."""
    return f"_{sha256(repr(names).encode()).hexdigest()[:12]}"


def key_alias(columns: Sequence[str]) -> str:
    return f"key{alias(*columns)}"


@dataclass(frozen=True)
class TableColumns:
    """The columns of a table that features may read. Keys, personal columns, secrets and free text are in no list."""

    name: str
    keys: list[tuple[str, ...]]
    dates: list[MeasuredColumn]  # those that can be compared with `time`. If that is a number, so may these be
    numbers: list[MeasuredColumn]
    categories: list[Column]

    def encode(self, rows: pd.DataFrame, database: Database, time: Measured | None) -> pa.Table:
        """Encode a batch of the table's rows. A column that it lacks, as new rows lack their target, is left out."""
        rows = with_variants(database, self.name, with_text_labels(rows))
        arrays = {"position": pa.array(np.arange(len(rows)))}
        for columns in self.keys:
            hashes = key_hashes(rows, columns) if columns else np.ones(len(rows), np.uint64)
            arrays[key_alias(columns)] = pa.array(hashes, mask=hashes == NO_KEY)
        for column in (column for column in (*self.dates, *self.numbers) if column.name in rows):
            cells = rows[column.name]
            numbers = moments(column, cells, time) if column in self.dates else column.to_numbers(cells)
            arrays[alias(column.name)] = pa.array(np.clip(numbers, -_LARGEST, _LARGEST), from_pandas=True)
        for name in (column.name for column in self.categories if column.name in rows):
            codes, texts = factorized(rows[name])
            arrays[alias(name)] = pa.array(texts.tolist(), pa.string()).take(pa.array(codes, mask=codes < 0))
        return pa.table(arrays)


def as_lookup(schema: Schema, rows: int) -> Schema:
    """Read the texts of a small table as categories. The names of plans or regions seem free, since none repeats."""

    def as_read(column: Column) -> Column:
        is_name = column.kind == "text" and not column.declared.kind and rows <= _LOOKUP_ROWS
        return (
            Category(name=column.name, dtype=column.dtype, declared=column.declared, nullable=True)
            if is_name
            else column
        )

    return replace(schema, columns=list(map(as_read, schema.columns)))


def without_personal(connection: DuckDBPyConnection, table: TableColumns) -> TableColumns:
    """Leave out the categories among whose commonest values are names, addresses or secrets."""

    def is_personal(name: str) -> bool:
        query = f"select {alias(name)} as text from {alias(table.name)} where text is not null group by text"
        texts = connection.sql(f"{query} order by count(*) desc, text limit {_EXAMINED}").df()["text"]
        return holds_personal(name, texts.astype("str"))

    return replace(table, categories=[column for column in table.categories if not is_personal(column.name)])


def choose_columns(
    database: Database,
    name: str,
    schema: Schema,
    paths: Sequence[JoinPath],
    options: FeatureOptions,
    time: Measured | None,
) -> TableColumns:
    """Sort a table's columns by their use. The target of another table is left out, since it is known only later."""
    table, is_predicted = database.tables[name], name == options.table
    ordering = [options.time] if is_predicted and time else table.order_by or []
    columns = [
        column
        for column in schema.modelled
        if column.name in ordering
        or not (
            f"{name}.{column.name}" in options.exclude
            or (column.name in options.exclude and is_predicted)
            or (column.name == table.target and not is_predicted)
        )
    ]
    dates = [column for column in columns if isinstance(column, Measured) and _is_date(column, time, ordering)]
    keys = {*table.primary_key, *(column for key in database.keys_to(name) for column in key.references)}
    others = [
        column
        for column in columns
        if column not in dates and column.name not in keys and not isinstance(column, Date | Datetime)
    ]
    hops = [join for path in paths for join in joins(options.table, path)]
    joined = [hop.left for start, hop in hops if start == name] + [hop.right for _, hop in hops if hop.table == name]
    return TableColumns(
        name,
        list(dict.fromkeys(joined)),
        dates,
        [column for column in others if isinstance(column, Measured)],
        [column for column in others if not isinstance(column, Measured)],
    )


def _is_date(column: Measured, time: Measured | None, ordering: Sequence[str | None]) -> bool:
    is_calendar = isinstance(column, Date | Datetime)
    if time is None or isinstance(time, Date | Datetime):
        return is_calendar
    if is_calendar:
        return counts_years(time)
    return column.name in ordering or has_word(column.name, " ".join({*words_of(time.name)} & {*TIMES.split()}))


def counts_years(time: Measured) -> bool:
    return not isinstance(time, Date | Datetime) and has_word(time.name, "year yr")


def moments(column: Measured, cells: pd.Series, time: Measured | None) -> np.ndarray:
    """Put a column's dates on the scale of `time`: days since 1970, unless `time` is a number."""
    numbers = column.to_numbers(cells)
    if not isinstance(column, Date | Datetime):
        return numbers
    are_zoned = isinstance(column, Datetime) and isinstance(time, Datetime) and column.zone and time.zone
    days = local_days(time if time and are_zoned else column, numbers)
    if time and counts_years(time):
        years = np.floor(days).astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970
        return np.where(np.isnan(days), np.nan, years)
    # What has only a date may have happened at any hour of it.
    return days + _END_OF_DAY if isinstance(column, Date) and isinstance(time, Datetime) else days
