"""A copy of the simulated shop, which has every shape of key."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from tests.relational.shop import SHOP, shop
from tree_assets import DatabaseSynthesizer
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import EMPTY, ORPHAN, check_keys
from tree_assets.relational.source.options import DatabaseOptions
from tree_assets.synthesis.steps import prepare

CHEAP = {"timesteps": 2, "candidates": 1, "components": 2, "n_jobs": 1}


@pytest.fixture(scope="module")
def real():
    return shop(300)


@pytest.fixture(scope="module")
def model(real):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted = DatabaseSynthesizer(**SHOP, **CHEAP).fit(real)
    assert [str(own.message).split("'")[1] for own in caught if "too small" in str(own.message)] == ["stores", "staff"]
    return fitted


@pytest.fixture(scope="module")
def copy(model):
    return model.sample(scale=3)


def assert_whole(copy, database):
    """Keys are unique and join, and all that the shop's tables say of each other is true."""
    check_keys(database, copy)
    joins = JoinIndex(database, copy)
    assert {key.text for key in database.foreign_keys if (joins.parents(key) == ORPHAN).any()} <= {
        "orders(customer_id) -> customers"
    }
    customers, orders, lines = copy["customers"].set_index("id"), copy["orders"].set_index("id"), copy["lines"]
    amounts = (lines["price"] * lines["quantity"]).groupby(lines["order_id"]).sum()
    np.testing.assert_allclose(orders["total"], amounts[orders.index], atol=0.006)
    spent = orders.groupby("customer_id")["total"].sum().reindex(customers.index, fill_value=0)
    np.testing.assert_allclose(customers["spent"], spent, atol=0.006)
    assert (lines["price"] == lines["sku"].map(copy["products"].set_index("sku")["price"])).all()
    assert (lines["line"] == lines.groupby("order_id").cumcount() + 1).all()
    owned = orders.merge(customers, left_on="customer_id", right_index=True, suffixes=("", "_of_customer"))
    assert (owned["city"] == owned["city_of_customer"]).all()
    assert (owned["placed_on"] >= owned["joined_on"]).all()
    assert (owned["clerk_id"].map(copy["staff"].set_index("id")["store_id"]) == owned["store_id"]).all()
    returns = copy["returns"].merge(owned, left_on="order_id", right_index=True, suffixes=("", "_of_order"))
    assert (returns["customer_id"] == returns["customer_id_of_order"]).all()
    assert (returns["returned_on"] >= returns["placed_on"]).all()
    favourites = customers["favourite_id"].dropna()
    assert (favourites.map(orders["customer_id"]) == favourites.index).all()
    assert (copy["gifts"]["giver_id"] != copy["gifts"]["taker_id"]).all()


def test_every_key_joins_and_every_relation_is_found_and_kept(model, copy):
    assert_whole(copy, model.fitted_.model.database)
    assert {"orders.total == sum(lines.price * lines.quantity)", "orders.city == customers.city"} <= set(
        model.relations_
    )


def test_tables_have_the_sources_columns_and_dtypes_and_public_ones_are_kept(real, copy):
    assert {name: dict(own.dtypes) for name, own in copy.items()} == {
        name: dict(own.dtypes) for name, own in real.items()
    }
    assert all(list(copy[name]) == list(real[name]) for name in real)
    pd.testing.assert_frame_equal(copy["products"], real["products"])
    assert len(copy["customers"]) == 900
    assert copy["disputes"].empty


def test_children_empty_keys_and_orphans_come_at_their_rates(model, real, copy):
    database = model.fitted_.model.database
    before, after = JoinIndex(database, real), JoinIndex(database, copy)
    for key in (key for key in database.foreign_keys if not (before.is_fixed(key.parent) or before.is_tiny(key.child))):
        assert ks_2samp(before.counts(key), after.counts(key), method="asymp").statistic < 0.08, key.text
        for state in (EMPTY, ORPHAN):
            assert np.mean(after.parents(key) == state) == pytest.approx(
                np.mean(before.parents(key) == state), rel=0.25
            )


def test_a_parents_first_child_keeps_the_opening_hours_too():
    rng = np.random.default_rng(0)
    days = pd.Series(rng.choice(pd.bdate_range("2024-01-01", "2024-12-31"), 900))
    opened = days + pd.to_timedelta(rng.integers(9 * 60, 17 * 60, 900), "min")
    frames = {
        "customers": pd.DataFrame({"id": range(600), "plan": rng.choice(["free", "pro"], 600)}),
        "orders": pd.DataFrame({"customer_id": rng.integers(0, 600, 900), "at": opened}),
    }
    key = {"columns": "customer_id", "table": "customers"}
    tables = {"customers": {"primary_key": "id"}, "orders": {"foreign_keys": [key], "order_by": "at"}}
    drawn = DatabaseSynthesizer("customers", tables=tables).fit(frames).sample()["orders"]["at"]
    assert drawn.dt.hour.between(9, 16).mean() > 0.99 and (drawn.dt.day_of_week < 5).mean() > 0.99
    assert np.histogram(drawn.dt.hour, range(9, 18))[0].max() < 0.18 * len(drawn)


def test_an_order_keeps_to_bestsellers_or_to_rare_products_as_the_real_ones_do():
    rng = np.random.default_rng(0)
    orders = pd.DataFrame({"id": range(900), "customer_id": rng.integers(0, 300, 900)})
    bestsellers, is_usual = rng.permutation(200), (rng.random(900) < 0.5).repeat(6)
    ranks = np.where(is_usual, rng.integers(0, 20, 5400), rng.integers(20, 200, 5400))
    frames = {
        "customers": pd.DataFrame({"id": range(300), "plan": rng.choice(["free", "pro"], 300)}),
        "products": pd.DataFrame({"id": range(200)}),
        "orders": orders,
        "lines": pd.DataFrame({"order_id": orders["id"].repeat(6).to_numpy(), "product_id": bestsellers[ranks]}),
    }
    keys = {name: {"columns": f"{name}_id", "table": f"{name}s"} for name in ("customer", "order", "product")}
    tables = {
        "customers": {"primary_key": "id"},
        "products": {"primary_key": "id", "public": True},
        "orders": {"primary_key": "id", "foreign_keys": [keys["customer"]]},
        "lines": {"foreign_keys": [keys["order"], keys["product"]]},
    }
    lines = DatabaseSynthesizer("customers", tables=tables).fit(frames).sample()["lines"]
    shares = lines["product_id"].isin(bestsellers[:20]).groupby(lines["order_id"]).mean()
    # Lines drawn independently would give 0.03, and seeds give 0.68 to 0.89.
    assert shares.isin([0, 1]).mean() > 0.6 and 0.4 < shares.mean() < 0.6


def test_a_table_gets_the_notes_of_a_lone_one_on_its_cells():
    frames = {"people": pd.DataFrame({"height": [np.inf, *np.linspace(1.5, 2, 29)]}), "none": pd.DataFrame({"x": []})}
    notes = prepare(describe(DatabaseOptions(), frames), frames, 5)[2]
    assert notes == {"people": ["Column 'height' is infinite in 1 row. Such cells count as empty."], "none": []}
