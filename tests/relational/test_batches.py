"""A copy of a database that is drawn in several batches. The database is simulated."""

import numpy as np
import pandas as pd
import pytest

from tests.relational.market import TABLES, discounted_totals, market, seller_totals
from tree_assets import DatabaseSynthesizer, TreeAssetsError
from tree_assets.relational import plan

SCALE = 2
RULES = [
    "orders.total == sum(lines.price * (1 - (lines.discount / 100)))",
    "sellers.revenue == sum(orders.total)",
    "mean(orders.total) == sellers.average",
    "sellers.sales == count(orders)",
    "sellers.last_sale == max(orders.placed_on)",
    'orders.placed_on >= customers.joined_on and (customers.plan == "pro" or orders.wrapping in (0, 1))',
]


@pytest.fixture(scope="module", autouse=True)
def small_batches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "CELLS_AT_ONCE", 15_000)
        yield


@pytest.fixture(scope="module")
def model():
    cheap = {"timesteps": 2, "candidates": 1, "components": 2, "n_jobs": 1}
    return DatabaseSynthesizer("customers", tables=TABLES, rules=RULES, **cheap).fit(market())


@pytest.fixture(scope="module")
def batches(model):
    return list(model.sample_batches(SCALE))


@pytest.fixture(scope="module")
def copy(batches):
    return {name: pd.concat([batch.get(name) for batch in batches], ignore_index=True) for name in TABLES}


def test_each_batch_has_whole_subjects_and_the_shared_table_comes_last(batches):
    assert len(batches) >= 3 and ["sellers" in batch for batch in batches] == [False] * (len(batches) - 1) + [True]
    for batch in batches:
        assert batch["orders"]["customer_id"].isin(batch["customers"]["id"]).all()
        assert set(batch["lines"]["order_id"]) == set(batch["orders"]["id"])


def test_keys_join_and_stay_unique_across_batches(copy):
    assert (len(copy["customers"]), len(copy["sellers"])) == (200 * SCALE, 60 * SCALE)
    assert len(copy["orders"]) == pytest.approx(SCALE * len(market()["orders"]), rel=0.1)
    assert all(copy[name]["id"].is_unique for name in ("sellers", "customers", "orders"))
    assert copy["customers"]["email"].is_unique and not copy["lines"].duplicated(["order_id", "line"]).any()
    assert copy["orders"]["seller_id"].isin(copy["sellers"]["id"]).all()


def test_no_batch_repeats_another(copy):
    lines = copy["lines"].merge(copy["orders"], left_on="order_id", right_on="id")
    assert lines.drop_duplicates("order_id").duplicated(["price", "discount", "placed_on"]).mean() < 0.01


def test_a_shared_tables_totals_run_over_all_batches(copy):
    sellers = copy["sellers"].set_index("id")
    expected = seller_totals(copy["orders"]).reindex(sellers.index).fillna({"revenue": 0, "sales": 0})
    for name in ("revenue", "average", "sales"):
        np.testing.assert_allclose(sellers[name], expected[name], atol=0.006)
    assert sellers["last_sale"].dropna().to_dict() == expected["last_sale"].dropna().to_dict()


def test_nested_rules_across_tables_hold_in_every_batch(copy):
    orders = copy["orders"].set_index("id").join(copy["customers"].set_index("id"), on="customer_id")
    np.testing.assert_allclose(orders["total"], discounted_totals(copy["lines"])[orders.index], atol=0.006)
    assert (orders["placed_on"] >= orders["joined_on"]).all()
    assert set(orders["wrapping"][orders["plan"] == "free"]) == {0, 1} and orders["wrapping"].max() > 20


def test_a_saved_model_gives_the_same_copy_on_any_number_of_cores(model, copy, tmp_path):
    model.save(tmp_path / "model.zip")
    loaded = DatabaseSynthesizer.load(tmp_path / "model.zip")
    assert loaded.relations_ == model.relations_
    for name, frame in loaded.set_params(n_jobs=3).sample(SCALE).items():
        pd.testing.assert_frame_equal(frame, copy[name])


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("orders.total >= sum(lines.price)", "fails in 656 rows"),
        ("orders.total == sum(max(lines.price))", "Set one column of a parent equal"),
        ("orders.total == sum(lines.prize)", "Did you mean 'price'"),
        ("orders.total == sum(price)", "write 'price' with its table"),
        ("orders.total == sum(lines.price", r"it needs `\)` at its end"),
        ("orders.total == sum(lines.price * (1 + (lines.discount / 100)))", "fails in"),
    ],
)
def test_a_bad_total_gets_a_message(rule, cause):
    with pytest.raises(TreeAssetsError, match=cause):
        DatabaseSynthesizer("customers", tables=TABLES, rules=[rule]).fit(market())
