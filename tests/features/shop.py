"""A simulated shop, in which who will churn is written in the orders."""

import numpy as np
import pandas as pd

from tree_assets.features.layout import Layout
from tree_assets.features.paths import FeatureOptions
from tree_assets.features.steps import compute_features, fit_features
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.options import DatabaseOptions
from tree_assets.relational.source.schemas import table_schema

START = pd.Timestamp("2024-01-01")
TABLES = {
    "regions": {"primary_key": "id"},
    "customers": {"primary_key": "id", "foreign_keys": [{"columns": "region_id", "table": "regions"}]},
    "orders": {
        "primary_key": "id",
        "foreign_keys": [{"columns": "customer_id", "table": "customers"}],
        "order_by": "placed_on",
    },
    "lines": {"foreign_keys": [{"columns": "order_id", "table": "orders"}]},
}


def on(days):
    return START + pd.to_timedelta(days, unit="D")


def shop(size=200, seed=0):
    """A customer has churned who placed no order in the 30 days before being asked. Orders go on after that."""
    rng, count = np.random.default_rng(seed), 8 * size
    asked, owners, placed = rng.integers(200, 300, size), rng.integers(size, size=count), rng.integers(0, 400, count)
    is_recent = (asked[owners] - 30 <= placed) & (placed < asked[owners])
    is_refunded = rng.random(count) < 0.3
    customers = {
        "id": np.arange(size),
        "region_id": rng.integers(4, size=size),
        "email": [f"user{number}@example.org" for number in range(size)],
        "age": rng.integers(18, 80, size),
        "asked_on": on(asked),
        "churned": ~np.isin(np.arange(size), owners[is_recent]),
    }
    orders = {
        "id": np.arange(count),
        "customer_id": owners,
        "placed_on": on(placed),
        "total": rng.lognormal(3, 1, count).round(2),
        "channel": rng.choice(["app", "phone", "web"], count),
        "refunded_on": on(np.where(is_refunded, placed + rng.integers(1, 90, count), np.nan)),
        "outcome": np.where(is_refunded, "refunded", "kept"),
    }
    lines = {"order_id": rng.integers(count, size=2 * count), "quantity": rng.integers(1, 9, 2 * count)}
    regions = {"id": range(4), "climate": ["dry", "wet", "dry", "cold"]}
    tables = {"regions": regions, "customers": customers, "orders": orders, "lines": lines}
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


class Featurizer:
    """The features of one table, for any frames that have the kinds of those which it was given first."""

    def __init__(self, frames, table="customers", target="churned", tables=TABLES, **options):
        self.table, self.database = table, describe(DatabaseOptions.parse({"tables": tables}), frames)
        schemas = {name: table_schema(self.database, name, frame) for name, frame in frames.items()}
        sizes = {name: len(frame) for name, frame in frames.items()}
        self.layout = Layout.of(self.database, schemas, sizes, FeatureOptions(table, target, **options))
        self.fitted = self.fit(frames)

    def fit(self, frames):
        return fit_features(self.layout, self.layout.encoded(frames), frames[self.table])

    def compute(self, frames, rows):
        return compute_features(self.fitted.plan, self.database, self.layout.encoded(frames), rows)
