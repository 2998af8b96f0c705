"""Features from related rows have the right values, and nothing that came later changes them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.features.shop import TABLES, Featurizer, on, shop
from tree_assets.core.errors import TreeAssetsError
from tree_assets.features.own import own_schema
from tree_assets.relational.source.schemas import table_schema

SHOP = shop(60)
SEEDED = settings(max_examples=5, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def churn():
    return Featurizer(SHOP, time="asked_on")


@pytest.fixture(scope="module")
def lagged():
    return Featurizer(SHOP, "orders", "total", time="placed_on", horizon=3, lags=True)


def history(rows, **options):
    return Featurizer({"": rows}, "", "sold", {"": {"entity": "store"}}, lags=True, **options)


def test_the_values_are_those_of_the_earlier_rows(churn):
    orders = SHOP["orders"].merge(SHOP["customers"].rename(columns={"id": "customer_id"}))
    orders["age"] = (orders["asked_on"] - orders["placed_on"]).dt.days
    earlier = orders.query("age > 0")
    by_customer, lines = earlier.groupby("customer_id"), SHOP["lines"].merge(earlier, left_on="order_id", right_on="id")
    zero_if_none = {
        "number of orders": by_customer.size(),
        "orders in the last 30 days": earlier.query("age <= 30").groupby("customer_id").size(),
        "total total of orders in the last 90 days": earlier.query("age <= 90").groupby("customer_id")["total"].sum(),
        "total quantity of lines": lines.groupby("customer_id")["quantity"].sum(),
        "number of orders with refunded_on": earlier.query("refunded_on < asked_on").groupby("customer_id").size(),
    }
    empty_if_none = {
        "days since the last of the orders": by_customer["age"].min(),
        "highest total of orders": by_customer["total"].max(),
        "share of orders whose channel is web": by_customer["channel"].agg(lambda cells: (cells == "web").mean()),
        "trend in total of orders": earlier.groupby(["customer_id", "age"], as_index=False)["total"]
        .mean()
        .groupby("customer_id")
        .apply(lambda rows: np.polyfit(-rows["age"], rows["total"], 1)[0] if len(rows) > 1 else np.nan),
    }
    values = churn.fitted.values
    for name, expected in (zero_if_none | empty_if_none).items():
        expected = expected.reindex(values.index, fill_value=0 if name in zero_if_none else np.nan)
        np.testing.assert_allclose(values[name], expected, rtol=1e-5, err_msg=name)
    assert values["climate of regions"].tolist() == SHOP["regions"]["climate"][SHOP["customers"]["region_id"]].tolist()


@SEEDED
@given(seed=st.integers(0, 1000), kept=st.floats(0, 1))
def test_later_rows_change_no_feature_and_no_choice_of_features(churn, seed, kept):
    rng, orders = np.random.default_rng(seed), SHOP["orders"].copy()
    asked = SHOP["customers"]["asked_on"][orders["customer_id"]].to_numpy()
    is_later = orders["placed_on"] >= asked
    orders.loc[is_later, "total"] = rng.normal(0, 1e9, is_later.sum())
    orders.loc[is_later, "channel"] = "post"
    is_open = ~(orders["refunded_on"] < asked) & (rng.random(len(orders)) < 0.5)
    orders.loc[is_open, "refunded_on"] = asked[is_open] + pd.to_timedelta(rng.integers(0, 3, is_open.sum()), unit="D")
    orders.loc[is_open, "outcome"] = "refunded"
    same_day = orders.assign(id=orders["id"] + 10_000, placed_on=asked)
    lines = pd.concat([SHOP["lines"], pd.DataFrame({"order_id": same_day["id"], "quantity": 99})])
    changed = pd.concat([orders[~is_later | (rng.random(len(orders)) < kept)], same_day])
    values = churn.fit(SHOP | {"orders": changed, "lines": lines}).values
    pd.testing.assert_frame_equal(values, churn.fitted.values, check_exact=True)


@SEEDED
@given(row=st.integers(0, len(SHOP["orders"]) - 1))
def test_a_row_sees_no_sibling_within_the_horizon(lagged, row):
    orders = SHOP["orders"]
    dates = orders["placed_on"].drop_duplicates().sort_values().tolist()
    cutoff = dates[max(dates.index(orders["placed_on"][row]) - 3, 0)]
    is_known = orders["placed_on"] < cutoff
    changed = orders.assign(
        total=orders["total"].where(is_known, -1), channel=orders["channel"].where(is_known, "post")
    )
    values = lagged.compute(SHOP | {"orders": changed}, orders.loc[[row]].drop(columns="total"))
    pd.testing.assert_frame_equal(values, lagged.fitted.values.loc[[row]], check_dtype=False)


def test_siblings_are_seen_only_with_lags_and_another_tables_target_never(lagged):
    assert "latest total of earlier orders with the same customer_id" in lagged.fitted.values
    assert "churned of customers" in lagged.fitted.values
    tables = TABLES | {"customers": TABLES["customers"] | {"target": "churned"}}
    names = " ".join(Featurizer(SHOP, "orders", "total", tables, time="placed_on").fitted.values)
    assert "age of customers" in names and not any(word in names for word in ("earlier", "total of", "churned"))


def test_a_history_gets_its_lags_and_a_target_counts_from_the_date_that_closes_it():
    days = np.tile(np.arange(40), 6)
    rows = pd.DataFrame({"store": np.repeat(list("abcdef"), 40), "day": on(days), "sold": np.arange(240.0) ** 1.5})
    earlier = rows.groupby("store")["sold"].shift
    values = history(rows, time="day").fitted.values
    np.testing.assert_allclose(values["latest sold of earlier rows"], earlier(1), rtol=1e-6)
    np.testing.assert_allclose(values["sold of earlier rows, 7 dates back"], earlier(7), rtol=1e-6)
    recent = earlier(1).groupby(rows["store"]).transform(lambda cells: cells.rolling(3, min_periods=1).mean())
    np.testing.assert_allclose(values["mean sold of earlier rows, on the last 3 dates"], recent, rtol=1e-6)
    values = history(rows.assign(closed_on=on(days + 4)), time="day").fitted.values
    np.testing.assert_allclose(values["latest sold of earlier rows with closed_on"], earlier(5), rtol=1e-6)
    assert not any(name.endswith("sold of earlier rows") for name in values)


def test_an_undated_table_takes_the_date_of_a_parent_that_is_off_the_path():
    lines = SHOP["lines"].assign(region_id=np.arange(len(SHOP["lines"])) % 4)
    keys = [*TABLES["lines"]["foreign_keys"], {"columns": "region_id", "table": "regions"}]
    regions = SHOP["regions"].assign(asked_on=on(np.array([50, 100, 150, 200])))
    frames, tables = SHOP | {"lines": lines, "regions": regions}, TABLES | {"lines": {"foreign_keys": keys}}
    fitted = Featurizer(frames, "regions", "climate", tables, time="asked_on", exclude=("customers", "orders")).fitted
    is_earlier = SHOP["orders"]["placed_on"].to_numpy()[lines["order_id"]] < regions["asked_on"][lines["region_id"]]
    assert fitted.values["number of lines"].tolist() == is_earlier.groupby(level=0).sum().tolist()
    assert "take that of their parents" in fitted.warnings[0]


def test_the_undated_children_of_an_ancestor_of_the_same_day_are_not_seen():
    orders = SHOP["orders"][["id", "placed_on"]]
    reviews = pd.DataFrame({"order_id": orders["id"], "stars": orders["id"] % 5})
    reviews["asked_on"] = orders["placed_on"] + pd.to_timedelta(orders["id"] % 2, unit="D")
    tables = {"orders": {"primary_key": "id"}, "lines": TABLES["lines"], "reviews": TABLES["lines"]}
    frames = {"orders": orders, "lines": SHOP["lines"], "reviews": reviews}
    counts = Featurizer(frames, "reviews", "stars", tables, time="asked_on").fitted.values["number of lines"]
    assert (
        counts.tolist() == (np.bincount(SHOP["lines"]["order_id"], minlength=len(orders)) * (orders["id"] % 2)).tolist()
    )


def test_an_outcome_is_read_from_earlier_rows_alone_and_a_class_gets_its_lags():
    rng, stores = np.random.default_rng(0), np.repeat(list("abcdef"), 20)
    rows = pd.DataFrame({"store": stores, "day": on(np.tile(np.arange(20), 6)), "revenue": rng.normal(size=120)})
    rows["sold"] = rng.random(120) < 0.5
    lagged = history(rows, time="day", known_later=("revenue",))
    values, earlier = lagged.fitted.values, rows.groupby("store").shift()
    np.testing.assert_allclose(values["latest revenue of earlier rows"], earlier["revenue"], rtol=1e-6)
    recent = earlier["sold"].astype(float).groupby(stores).transform(lambda cells: cells.rolling(3, 1).mean())
    np.testing.assert_allclose(values["share of earlier rows whose sold is true, on the last 3 dates"], recent, 1e-6)
    schema = own_schema(lagged.database, lagged.layout.options, table_schema(lagged.database, "", rows), rows)
    assert "sold of earlier rows, 2 dates back" in values and schema.of_kind("drop") == ["revenue"]


def test_a_table_with_no_rows_or_with_only_a_key_adds_nothing():
    keys = [*TABLES["orders"]["foreign_keys"], {"columns": "till_id", "table": "tills"}]
    tables = {"customers": {"primary_key": "id"}, "tills": {"primary_key": "id"}, "lines": TABLES["lines"]}
    tables["orders"] = {"primary_key": "id", "foreign_keys": keys}
    frames = {"customers": SHOP["customers"], "tills": pd.DataFrame({"id": [1]}), "lines": SHOP["lines"][:0]}
    frames["orders"] = SHOP["orders"][["id", "customer_id"]].assign(till_id=1)
    assert list(Featurizer(frames, tables=tables).fitted.values) == ["number of orders"]


def test_keys_personal_columns_secrets_and_overwritten_dates_are_no_features():
    rng, count = np.random.default_rng(0), len(SHOP["orders"])
    private = {
        "clerk": rng.choice([f"clerk{number}@example.org" for number in range(3)], count),
        "api_key": rng.choice([f"sk_live_{rng.bytes(12).hex()}" for _ in range(3)], count),
        "last_viewed_on": on(rng.integers(0, 400, count)),
    }
    tables = TABLES | {"orders": TABLES["orders"] | {"columns": {"clerk": {"kind": "category"}}}}
    fitted = Featurizer(SHOP | {"orders": SHOP["orders"].assign(**private)}, tables=tables, time="asked_on").fitted
    read = {column for related in fitted.plan.related for f in related.features for column in (f.column, related.event)}
    assert read == {None, "climate", "total", "channel", "refunded_on", "outcome", "quantity"}
    assert "orders.total" in fitted.warnings[-1]


def test_a_date_of_birth_dates_no_row_and_a_later_date_of_the_rows_own_gets_a_warning():
    customers = SHOP["customers"].assign(seen_on=on(SHOP["customers"]["id"] * 7))
    orders = SHOP["orders"][["id", "customer_id"]].assign(birth_date=on(-SHOP["orders"]["id"]))
    tables = {"customers": {"primary_key": "id"}, "orders": TABLES["orders"] | {"order_by": []}}
    own, undated = Featurizer(
        {"customers": customers, "orders": orders}, tables=tables, time="asked_on"
    ).fitted.warnings
    assert "future: seen_on." in own and "future: orders." in undated


def test_undated_tables_are_named_and_can_be_excluded():
    frames = SHOP | {"orders": SHOP["orders"].drop(columns=["placed_on", "refunded_on"])}
    tables = TABLES | {"orders": TABLES["orders"] | {"order_by": []}}
    (warning,) = Featurizer(frames, tables=tables, time="asked_on").fitted.warnings
    assert "could leak the future: regions, orders, lines." in warning
    exclude = ("lines", "orders.total", "number of orders", "orders.totl")
    fitted = Featurizer(frames, tables=tables, time="asked_on", exclude=exclude).fitted
    assert fitted.unmatched == ["orders.totl"] and "share of orders whose channel is web" in fitted.values
    assert not any(word in name for name in fitted.values for word in ("lines", "total", "number of orders"))


def test_a_date_without_an_hour_is_not_before_any_hour_of_its_day():
    customers = SHOP["customers"].assign(asked_on=SHOP["customers"]["asked_on"] + pd.Timedelta("17h 5min"))
    same_day = SHOP["orders"].assign(placed_on=SHOP["customers"]["asked_on"][SHOP["orders"]["customer_id"]].to_numpy())
    values = Featurizer(SHOP | {"customers": customers, "orders": same_day}, time="asked_on").fitted.values
    assert not any("orders" in name for name in values)


def test_new_rows_need_their_keys_and_time(churn):
    with pytest.raises(TreeAssetsError, match="To find their related rows, 'asked_on' is not a column"):
        churn.compute(SHOP, SHOP["customers"].drop(columns="asked_on"))
