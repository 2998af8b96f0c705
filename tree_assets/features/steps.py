"""Choosing and computing the features of a table's rows. The predictor and the `utility` check both call these."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.features.choosing import Candidates, unit_of
from tree_assets.features.dating import Dating, date_cells, day_after, row_date
from tree_assets.features.layout import Encoded, Layout
from tree_assets.features.leaks import dating_notes, leak_warnings
from tree_assets.features.paths import name_paths
from tree_assets.features.plan import Feature, Plan, Related
from tree_assets.features.queries import NEVER, aggregate, connected, gather, look_up
from tree_assets.features.tables import alias, without_personal
from tree_assets.frames.columns import require_columns
from tree_assets.frames.dtypes import Dtype
from tree_assets.relational.source.description import Database
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.categories import Category
from tree_assets.schema.kinds.numbers import Number
from tree_assets.schema.kinds.times import MIN_DAYS, Datetime
from tree_assets.schema.options import ColumnOptions
from tree_assets.schema.table import Schema

MAX_FEATURES = 500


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
    with connected(tables, scratch) as connection:
        examined = {name: without_personal(connection, table) for name, table in layout.tables.items()}
        layout = replace(layout, tables=examined)
        plan, datings = _dated(connection, layout, rows)
        chosen, columns, contents, names = [], dict[str, pd.Series](), set[bytes](), set(rows)
        for related, values in _candidates(connection, plan, layout, datings):
            kept = []
            for feature, (name, cells) in zip(related.features, values.items(), strict=True):
                hashes = pd.util.hash_pandas_object(cells, index=False).to_numpy()
                content = sha256(hashes).digest()
                is_new = (hashes != hashes[:1]).any() and content not in contents and name not in names
                if is_new and name not in layout.options.exclude:
                    columns[feature.name] = cells
                    kept.append(feature)
                contents.add(content)
                names.add(name)
            chosen += [replace(related, features=kept)] * bool(kept)
            if len(columns) >= MAX_FEATURES:
                break
    plan, values = replace(plan, related=chosen), _frame(columns, rows)
    notes = _summary(plan, layout) + dating_notes(plan, datings)
    return Fitted(plan, values, notes, leak_warnings(plan, layout.tables, values), layout.unmatched(map(str, names)))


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


def _summary(plan: Plan, layout: Layout) -> list[str]:
    """Count the features of each path, so that a reader can review them for leaks, and say what had no room."""
    names = name_paths(layout.paths)
    counts = Counter(names[related.path] for related in plan.related if related.path for _ in related.features)
    notes = [f"Features: {', '.join(f'{count} of {rows}' for rows, count in counts.items())}."] * bool(counts)
    is_full = len(plan.features) >= MAX_FEATURES
    unread = layout.paths[layout.paths.index(plan.related[-1].path) + 1 :] if is_full else []
    if left_out := [names[path] for path in unread] + ["further tables"] * layout.is_cut:
        notes.append(f"There was no room for {', '.join(left_out)}. To make some, list nearer tables under `exclude`.")
    return notes


def _dated(connection: duckdb.DuckDBPyConnection, layout: Layout, rows: pd.DataFrame) -> tuple[Plan, dict[str, Dating]]:
    """Begin a plan with the date of each table's rows, make the table `asked`, and date the tables' cells."""
    options, tables = layout.options, layout.tables
    found = {name: row_date(connection, table, layout.ordering(name), options) for name, table in tables.items()}
    dates = {name: date for name, date in found.items() if date}
    now = 0.0 if layout.time else day_after(connection, tables, dates)
    plan = Plan(options, layout.time, tables[options.table], dates, now, [])
    latest = float(_ask(connection, plan, layout.database, rows).max(initial=NEVER))
    return plan, {name: date_cells(connection, tables[name], date, options, latest) for name, date in found.items()}


def _candidates(
    connection: duckdb.DuckDBPyConnection, plan: Plan, layout: Layout, datings: Mapping[str, Dating]
) -> Iterator[tuple[Related, pd.DataFrame]]:
    own = [
        date.name for date in plan.own.dates if plan.time and date.name not in (plan.time.name, *plan.options.outcomes)
    ]
    if own:
        related = Related((), None, [Feature(f"{unit_of(plan)} since {date}", "age", date) for date in own])
        yield related, look_up(connection, plan, related)
    for path, rows in name_paths(layout.paths).items():
        table, dating = layout.tables[path[-1].table], datings[path[-1].table]
        for event in (None, *dating.events):
            related = Related(path, event, [])
            candidates = Candidates.of(plan, related, rows, table, dating)
            features = candidates.of_many(connection) if related.many else candidates.of_one()
            if features:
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


def _frame(columns: Mapping[str, pd.Series], rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(columns, index=pd.RangeIndex(len(rows))).set_axis(rows.index)
