"""In a simulated flat export, a repeating key fixes some columns, and so it does in the copy."""

import numpy as np
import pandas as pd
import pytest

from tests.constraints.test_discovery import found
from tests.copies import QUICK, fitted
from tree_assets import DatabaseSynthesizer, Synthesizer
from tree_assets.generators.diffusion import sampling
from tree_assets.learning.regrouping import regroup

FIXED = {
    "order_id": ["ordered", "mode", "customer_id"],
    "product_id": ["category", "price"],
    "customer_id": ["segment", "email"],
}


@pytest.fixture(scope="module")
def lines():
    rng = np.random.default_rng(0)
    customers = pd.DataFrame({"customer_id": 500 + np.arange(120), "segment": rng.choice(["home", "firm"], 120)})
    customers["email"] = [f"user{number}@mail.org" for number in rng.permutation(120)]
    orders = customers.sample(400, replace=True, random_state=0).assign(
        order_id=10_000 + np.arange(400),
        ordered=pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 700, 400), "D"),
        mode=rng.choice(["air", "road", "sea"], 400),
    )
    products = pd.DataFrame({"product_id": [f"P-{number:04}" for number in range(300)]})
    products = products.assign(category=rng.choice([*"abcd"], 300), price=rng.lognormal(3, 0.6, 300).round(2))
    rows = orders.iloc[np.arange(400).repeat(rng.integers(1, 6, 400))].reset_index(drop=True)
    rows = rows.join(products.sample(len(rows), replace=True, random_state=0).reset_index(drop=True))
    rows["line"] = rows.groupby("order_id").cumcount() + 1
    rows["quantity"] = 1 + rng.poisson(2 + 4 * (rows["segment"] == "firm"))
    rows["shipped"] = rows["ordered"] + pd.to_timedelta(rng.integers(1, 9, len(rows)), "D")
    return rows.assign(total=(rows["price"] * rows["quantity"]).round(2))


@pytest.fixture(scope="module")
def model(lines):
    return fitted(lines, rules=["ordered <= shipped"])


def expect_fixed(copy, fixed=FIXED):
    for key, names in fixed.items():
        assert (copy.groupby(key)[names].nunique() == 1).all(axis=None), key
    assert np.allclose(copy["total"], copy["price"] * copy["quantity"], atol=0.06)


def mean_sizes(frame, keys=FIXED):
    return np.array([len(frame) / frame[key].nunique() for key in keys])


def test_each_column_is_listed_under_its_coarsest_key_in_any_order_and_can_be_ignored(lines):
    def dependencies(frame, **options):
        return {text for text in found(frame, **options) if text.endswith("_id)")}

    pairs = {"ordered": "order", "mode": "order", "category": "product", "price": "product", "segment": "customer"}
    texts = {f"{column} == lookup({key}_id)" for column, key in pairs.items()}
    assert dependencies(lines) == dependencies(lines.iloc[:, ::-1]) == texts
    ignored = "segment == lookup(customer_id)"
    assert dependencies(lines, rules=[{"ignore": ignored}]) == texts - {ignored}


def test_the_copy_has_groups_like_the_real_ones(lines, model, tmp_path):
    copy = model.sample()
    expect_fixed(copy)
    assert np.allclose(mean_sizes(copy), mean_sizes(lines), rtol=0.15)
    assert (copy["shipped"] - copy["ordered"]).dt.days.between(0, 12).all()
    numbers = copy.groupby("order_id")["line"].agg(["nunique", "max", "size"])
    assert (numbers["nunique"] == numbers["size"]).all() and (numbers["max"] == numbers["size"]).mean() > 0.98
    assert not any(invariant.broken(copy).any() for invariant in model.fitted_.model.subject.invariants)
    model.save(tmp_path / "model.zip")
    assert Synthesizer.load(tmp_path / "model.zip").sample().equals(copy)


def test_grouping_keeps_the_correlations(lines, model):
    codec, rng = model.fitted_.model.subject.root.codec, np.random.default_rng(0)
    rows = lines.assign(price=(lines["price"] * rng.lognormal(0, 0.2, len(lines)) / lines["quantity"]).round(2))
    rows = rows.assign(total=(rows["price"] * rows["quantity"]).round(2))
    cells, groups = regroup(codec, codec.encode(rows), rng, 0)
    expect_fixed(copy := codec.decode(cells, 0, 0, len(rows), groups))
    before, after = (side[["price", "quantity"]].assign(firm=side["segment"] == "firm").corr() for side in (rows, copy))
    assert (copy["price"] != rows["price"]).mean() > 0.5 and np.allclose(before, after, atol=0.03)


def test_steered_cells_are_kept(lines, model):
    copy = model.sample(300, given={"category": "a"}, balance="mode")
    expect_fixed(copy)
    assert set(copy["category"]) == {"a"} and set(copy["mode"].value_counts()) == {100}
    given = lines[["ordered", "quantity"]].head(200)
    expect_fixed(copy := model.sample(given=given))
    assert copy[list(given)].equals(given) and copy["order_id"].nunique() < 150
    assert [len(model.sample(rows)) for rows in (0, 1, 2)] == [0, 1, 2]


def test_no_key_comes_again_in_a_later_batch(model, monkeypatch):
    monkeypatch.setattr(sampling, "BATCH", 512)
    monkeypatch.setattr(sampling, "GROUPED_CELLS", 8_000)
    expect_fixed(model.sample(1_500))


def test_in_histories_an_order_stays_with_its_customer(lines):
    model = fitted(lines, entity="customer_id", order_by="ordered")
    expect_fixed(copy := model.sample())
    assert np.allclose(mean_sizes(copy), mean_sizes(lines), rtol=0.3)
    assert copy.groupby("customer_id")["ordered"].is_monotonic_increasing.all()
    assert "customer_id == lookup(order_id)" in [invariant.text for invariant in model.fitted_.model.subject.invariants]


def test_in_a_child_table_too(lines):
    customers = lines[["customer_id", "segment"]].drop_duplicates()
    key = {"columns": "customer_id", "table": "customers"}
    tables = {"customers": {"primary_key": "customer_id"}, "lines": {"foreign_keys": [key], "order_by": "ordered"}}
    source = {"customers": customers, "lines": lines.drop(columns=["segment", "email", "shipped", "line"])}
    copy = DatabaseSynthesizer(tables=tables, n_jobs=1, **QUICK).fit(source).sample()["lines"]
    expect_fixed(copy, {key: FIXED[key] for key in ("order_id", "product_id")})
    assert np.allclose(mean_sizes(copy), mean_sizes(lines), rtol=0.3)
