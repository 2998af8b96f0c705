"""Simulated databases and histories in which columns agree by chance, or are collinear."""

import numpy as np
import pandas as pd
import pytest

from tree_assets import DatabaseSynthesizer, Synthesizer
from tree_assets.constraints.discovery.regression import _solve
from tree_assets.generators.autoregressive.conditional.formulas import Formula, find_formulas
from tree_assets.learning.fields import NumberField
from tree_assets.relational.context.attributes import plain_column

CHEAP = {"timesteps": 2, "candidates": 1, "components": 2, "n_jobs": 1}


def test_a_regression_on_the_numbers_of_a_few_parents_has_positive_variances():
    for seed in range(50):
        rng = np.random.default_rng(seed)
        terms = rng.normal(size=(6, 3))[:, rng.integers(0, 3, 50)]
        coefficients, inverse, _ = _solve(np.cov(terms))
        assert np.isfinite(coefficients).all() and (np.diag(inverse) > 0).all()


def test_a_huge_number_of_the_parent_does_not_round_a_childs_numbers_away():
    rng = np.random.default_rng(0)
    frames = {
        "users": pd.DataFrame({"id": range(60), "size": 2.0**63}),
        "orders": pd.DataFrame({"user_id": rng.integers(0, 60, 150), "amount": rng.integers(10, 90, 150)}),
    }
    tables = {"users": {"primary_key": "id"}, "orders": {"foreign_keys": [{"columns": "user_id", "table": "users"}]}}
    copy = DatabaseSynthesizer("users", tables=tables, **CHEAP).fit(frames).sample()
    assert 35 < copy["orders"]["amount"].mean() < 65


def test_two_columns_that_are_zero_together_are_no_formula():
    rng = np.random.default_rng(0)
    is_active = rng.random(1000) < 0.88
    visits, budget = rng.integers(1, 6, 1000) * is_active, rng.integers(900, 9000, 1000) * is_active
    column, known = plain_column("visits", pd.Series(visits), "number"), np.array([budget, visits], float)
    assert find_formulas(column, visits * 1.0, known, [0], [], np.arange(1000), 5) == []
    assert find_formulas(column, visits * 1.0, known, [0, 1], [], np.arange(1000), 5) == [Formula([1], [])]


def crates():
    """Crates of 1 to 30 bottles, and a row for each bottle."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": range(200), "weight": rng.normal(9, 2, 200).round(1)})
    return frame, frame.loc[frame.index.repeat(rng.integers(1, 31, 200))].reset_index(drop=True)


@pytest.fixture
def wild_counts(monkeypatch):
    """Make every drawn count a hundred times as large, as a formula that held by chance would."""
    decode = NumberField.decode
    monkeypatch.setattr(
        NumberField,
        "decode",
        lambda field, cells: decode(field, cells * (100 if field.column.startswith("(rows") else 1)),
    )


@pytest.mark.filterwarnings("ignore:.*of the copy is far off")
def test_no_history_is_longer_than_the_real_ones(wild_counts):
    copy = Synthesizer(entity="id", **CHEAP).fit(crates()[1]).sample(entities=20)
    assert copy["id"].value_counts().max() == 30


def test_no_parent_has_more_children_than_the_real_ones(wild_counts):
    parents, bottles = crates()
    key = {"columns": "crate_id", "table": "crates"}
    tables = {"crates": {"primary_key": "id"}, "bottles": {"foreign_keys": [key]}}
    frames = {"crates": parents, "bottles": pd.DataFrame({"crate_id": bottles["id"]})}
    copy = DatabaseSynthesizer("crates", tables=tables, **CHEAP).fit(frames).sample()
    assert copy["bottles"]["crate_id"].value_counts().max() == 30


@pytest.mark.parametrize("primary_key", [["id"], []])
def test_a_serial_key_is_no_copy_of_its_public_parents(primary_key):
    rng, ids = np.random.default_rng(0), np.arange(1, 101)
    frames = {
        "books": pd.DataFrame({"id": ids, "pages": rng.integers(50, 900, 100)}),
        "royalties": pd.DataFrame({"id": ids, "book_id": ids, "amount": rng.integers(10, 99, 100)}),
    }
    tables = {
        "books": {"primary_key": "id", "public": True},
        "royalties": {"primary_key": primary_key, "foreign_keys": [{"columns": "book_id", "table": "books"}]},
    }
    royalties = DatabaseSynthesizer("royalties", tables=tables, **CHEAP).fit(frames).sample()["royalties"]
    assert len(royalties) > 90 and not royalties["id"].isin(ids).any()


def test_a_small_whole_number_is_no_rounded_sum_of_its_children():
    rng = np.random.default_rng(0)
    accounts = pd.DataFrame({"id": range(120), "plan": rng.integers(3, size=120)})
    counts = {"account_id": rng.integers(120, size=480), "tags": rng.integers(3, size=480)}
    frames = {"accounts": accounts, "seats": pd.DataFrame(counts | {"page_size": rng.choice([10, 25], 480)})}
    keys = {"foreign_keys": [{"columns": "account_id", "table": "accounts"}]}
    model = DatabaseSynthesizer(tables={"accounts": {"primary_key": "id"}, "seats": keys}, **CHEAP).fit(frames)
    assert model.relations_ == []
