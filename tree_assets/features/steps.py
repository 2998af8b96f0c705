"""Choosing and computing the features of a table's rows. The predictor and the `utility` check both call these."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.features.choosing import Candidates, unit_of
from tree_assets.features.dating import Dating, date_cells, row_date
from tree_assets.features.leaks import dating_notes, leak_warnings
from tree_assets.features.paths import MAX_PATHS, FeatureOptions, JoinPath, find_paths, name_paths, tables_read
from tree_assets.features.plan import Feature, Plan, Related
from tree_assets.features.queries import NEVER, aggregate, connected, gather, look_up
from tree_assets.features.tables import TableColumns, alias, as_lookup, choose_columns, without_personal
from tree_assets.frames.columns import require_columns
from tree_assets.frames.dtypes import Dtype
from tree_assets.relational.source.description import Database
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column, MeasuredColumn
from tree_assets.schema.kinds.categories import Category
from tree_assets.schema.kinds.numbers import Number
from tree_assets.schema.kinds.times import MIN_DAYS, Datetime
from tree_assets.schema.options import ColumnOptions
from tree_assets.schema.table import Schema

MAX_FEATURES = 500

Encoded = dict[str, Any]  # each table's encoded rows, as an Arrow table or a dataset on disk


@dataclass(frozen=True)
class Layout:
    """The tables that the features of one table read, and how each is encoded."""

    database: Database
    options: FeatureOptions
    time: MeasuredColumn | None
    paths: list[JoinPath]
    tables: dict[str, TableColumns]
    columns: list[str]  # of those tables, each as `table.column`

    @classmethod
    def of(
        cls, database: Database, schemas: Mapping[str, Schema], sizes: Mapping[str, int], options: FeatureOptions
    ) -> "Layout":
        own = schemas[options.table]
        if options.time in database.foreign_columns(options.table):
            raise TreeAssetsError(f"`time` names {options.time!r}, which is a foreign key. Remove that key.")
        require_columns(filter(None, [options.time]), [column.name for column in own.columns], "`time`")
        time = own.column(options.time) if options.time else None
        if time is not None and not isinstance(time, Measured):
            raise TreeAssetsError(
                f"`time` names {time.name!r}, which is of kind {time.kind} and has no order. "
                "Give it kind: date and its format under `columns`."
            )
        paths = find_paths(database, options, own.entity)
        tables = {
            name: choose_columns(
                database, name, as_lookup(schemas[name], sizes[name]), paths[:MAX_PATHS], options, time
            )
            for name in tables_read(database, options)
        }
        columns = [f"{name}.{column.name}" for name in tables for column in schemas[name].columns]
        return cls(database, options, time, paths, tables, columns)

    def encode(self, name: str, rows: pd.DataFrame) -> pa.Table:
        return self.tables[name].encode(rows, self.database, self.time)

    def encoded(self, frames: Mapping[str, pd.DataFrame]) -> Encoded:
        return {name: self.encode(name, frames[name]) for name in self.tables}


@dataclass(frozen=True)
class Fitted:
    """The plan of the features, their values for the rows that it was fitted to, and what the user should know."""

    plan: Plan
    values: pd.DataFrame
    notes: list[str]
    warnings: list[str]
    unmatched: list[str]  # what `exclude` names in vain


def fit_features(layout: Layout, tables: Encoded, rows: pd.DataFrame, scratch: Path | None = None) -> Fitted:
    """Choose and compute the features of the predicted table's `rows`, from the nearest related rows to the furthest.

    A feature that is constant, or that repeats another, is left out. No choice reads the target.
    """
    options, paths = layout.options, layout.paths[:MAX_PATHS]
    with connected(tables, scratch) as connection:
        examined = {name: without_personal(connection, table) for name, table in layout.tables.items()}
        layout = replace(layout, tables=examined)
        dates = {
            name: date
            for name, table in layout.tables.items()
            if (date := row_date(connection, table, _ordering(layout, name), options))
        }
        plan = Plan(options, layout.time, layout.tables[options.table], dates, _now(connection, layout, dates), [])
        last_cutoff = _ask(connection, plan, layout.database, rows).max(initial=NEVER)
        datings = {
            name: date_cells(connection, table, dates.get(name), options, float(last_cutoff))
            for name, table in layout.tables.items()
        }
        chosen, columns, contents, names = [], dict[str, pd.Series](), set[bytes](), set(rows)
        is_cut = len(layout.paths) > MAX_PATHS
        for related, values in _candidates(connection, plan, layout, datings, name_paths(paths)):
            kept = []
            for feature, (_, cells) in zip(related.features, values.items(), strict=True):
                hashes = pd.util.hash_pandas_object(cells, index=False).to_numpy()
                content = sha256(hashes).digest()
                is_new = (hashes != hashes[:1]).any() and content not in contents
                if is_new and feature.name not in names and feature.name not in options.exclude:
                    columns[feature.name] = cells
                    kept.append(feature)
                contents.add(content)
                names.add(feature.name)
            chosen += [replace(related, features=kept)] * bool(kept)
            if len(columns) >= MAX_FEATURES:
                is_cut = True
                break
    plan = replace(plan, related=chosen)
    cut = "The furthest tables were left out. To make room for them, list nearer ones under `exclude`."
    notes = dating_notes(plan, datings) + [cut] * is_cut
    unread = tuple(f"{name}." for name in layout.database.tables if name not in layout.tables)
    known = {*names, *layout.database.tables, *layout.columns}
    unmatched = [name for name in options.exclude if name not in known and not name.startswith(unread)]
    return Fitted(plan, _frame(columns, rows), notes, leak_warnings(plan, layout.tables), unmatched)


def compute_features(
    plan: Plan, database: Database, tables: Encoded, rows: pd.DataFrame, scratch: Path | None = None
) -> pd.DataFrame:
    """Compute the plan's features for any rows of the predicted table. They need its keys and dates, but no target."""
    keys = (key.source_columns if key.variant else () for key in database.keys_from(plan.options.table))
    hidden = {key.variant.name for key in database.keys_from(plan.options.table) if key.variant}
    needed = [name for columns in (*plan.own.keys, *keys) for name in columns if name not in hidden]
    needed += [str(feature.column) for related in plan.related if not related.path for feature in related.features]
    require_columns([*needed, *filter(None, [plan.options.time])], rows.columns, "To find their related rows,")
    columns: dict[str, pd.Series] = {}
    with connected(tables, scratch) as connection:
        try:
            _ask(connection, plan, database, rows)
            for related in plan.related:
                if related.many:
                    gather(connection, plan, related)
                columns |= dict(_values(connection, plan, related).items())
        except (duckdb.BinderException, duckdb.CatalogException):
            raise TreeAssetsError(
                "The predictor reads a table or a column that the source has lost, or that `exclude` now names."
            ) from None
    return _frame(columns, rows)


def with_features(schema: Schema, plan: Plan) -> Schema:
    """Add the features to a schema. Their kinds are set, since their names would mislead a guess."""
    columns: list[Column] = [
        Category(name=feature.name, dtype=Dtype("str"), declared=ColumnOptions(), nullable=True)
        if feature.is_categorical
        else Number(name=feature.name, dtype=Dtype("float32"), declared=ColumnOptions(), nullable=True)
        for feature in plan.features
    ]
    return replace(schema, columns=[*schema.columns, *columns])


def _candidates(
    connection: duckdb.DuckDBPyConnection,
    plan: Plan,
    layout: Layout,
    datings: Mapping[str, Dating],
    names: Mapping[JoinPath, str],
) -> Iterator[tuple[Related, pd.DataFrame]]:
    own = [date.name for date in plan.own.dates if plan.time and date.name not in (plan.time.name, plan.options.target)]
    if own:
        related = Related((), None, [Feature(f"{unit_of(plan)} since {date}", "age", date) for date in own])
        yield related, look_up(connection, plan, related)
    for path, rows in names.items():
        table, dating = layout.tables[path[-1].table], datings[path[-1].table]
        for event in (None, *dating.events):
            related = Related(path, event, [])
            candidates = Candidates.of(plan, related, rows, table, dating)
            features = candidates.of_many(connection) if related.many else candidates.of_one()
            related = replace(related, features=features)
            yield related, _values(connection, plan, related)


def _values(connection: duckdb.DuckDBPyConnection, plan: Plan, related: Related) -> pd.DataFrame:
    return aggregate(connection, related.features) if related.many else look_up(connection, plan, related)


def _ask(connection: duckdb.DuckDBPyConnection, plan: Plan, database: Database, rows: pd.DataFrame) -> np.ndarray:
    """Make the table `asked`, and return each row's cutoff: its time, less `horizon` of the source's dates."""
    asked, horizon = plan.own.encode(rows, database, plan.time), plan.options.horizon
    cutoffs = times = asked[alias(plan.time.name)].to_numpy() if plan.time else np.full(len(rows), plan.now)
    if plan.time and horizon:
        query = f"select distinct {alias(plan.time.name)} as time from {alias(plan.options.table)} order by time"
        dates, today = connection.sql(query).df()["time"].dropna().to_numpy(), times
        if isinstance(plan.time, Datetime) and len(days := np.unique(np.floor(dates))) >= MIN_DAYS:
            dates, today = days, np.floor(times)
        earlier = np.searchsorted(dates, today) - horizon
        cutoffs = np.append(dates, NEVER)[np.maximum(earlier, -1)]
    cutoffs = np.where(np.isnan(times), NEVER, cutoffs)
    asked = asked.append_column("time", pa.array(times, from_pandas=True)).append_column("cutoff", pa.array(cutoffs))
    connection.register("asked", asked)
    return cutoffs


def _ordering(layout: Layout, name: str) -> list[str]:
    time = layout.options.time
    return [time] if time and name == layout.options.table else layout.database.tables[name].order_by or []


def _now(connection: duckdb.DuckDBPyConnection, layout: Layout, dates: Mapping[str, str]) -> float:
    """The day after the latest row or, if no table's rows are dated, after the latest date in any column."""
    every = [(name, date.name) for name, table in layout.tables.items() for date in table.dates]
    queries = (f"select floor(max({alias(date)})) + 1 from {alias(name)}" for name, date in dates.items() or every)
    return (
        0.0 if layout.time else max((connection.sql(query).fetchall()[0][0] or 0.0 for query in queries), default=0.0)
    )


def _frame(columns: Mapping[str, pd.Series], rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(columns, index=pd.RangeIndex(len(rows))).set_axis(rows.index)
