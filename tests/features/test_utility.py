"""A database's `utility` reads what joins its tables."""

from types import SimpleNamespace

import numpy as np

from tests.features.shop import TABLES, shop
from tree_assets.features.paths import FeatureOptions
from tree_assets.quality.databases.utility import related_utility
from tree_assets.quality.records import Records
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.options import DatabaseOptions


def test_a_copy_whose_orders_belong_to_the_wrong_customers_is_of_no_use():
    tables = {"customers": {"primary_key": "id"}, "orders": TABLES["orders"]}
    real, faithful = ({name: shop(400, seed)[name] for name in tables} for seed in (0, 1))
    owners = np.random.default_rng(0).permutation(faithful["orders"]["customer_id"])
    shuffled = faithful | {"orders": faithful["orders"].assign(customer_id=owners)}
    joins = JoinIndex(describe(DatabaseOptions.parse({"tables": tables}), real), real)
    schemas = {name: joins.schema(name) for name in tables}
    records = Records.of("customers", joins, schemas["customers"], holdout=0.4, seed=0)

    def utility_of(frames):
        copy = SimpleNamespace(shared=[], joined=lambda _: [frames])
        return related_utility(records, copy, schemas, FeatureOptions("customers", "churned", "asked_on"))

    assert utility_of(faithful).synthetic > 0.98
    assert (lost := utility_of(shuffled)).real > 0.98 and lost.synthetic < 0.75
