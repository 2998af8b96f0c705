"""Conditions, balance and imputation, on simulated tables."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.workspace import customers
from tree_assets import Synthesizer, TreeAssetsError


@pytest.fixture(scope="module")
def model():
    return Synthesizer(target="churned").fit(customers(1000))


@pytest.fixture(scope="module")
def normals():
    x, z = np.random.default_rng(0).normal(size=(2, 10_000))
    source = pd.DataFrame({"x": x, "y": 0.8 * x + 0.6 * z})
    return source, Synthesizer().fit(source)


@pytest.mark.parametrize("x", [-2, 2])
def test_a_condition_two_deviations_out_gives_the_true_mean_and_spread(normals, x):
    y = normals[1].sample(4000, given={"x": x})["y"]
    assert (y.mean(), y.std()) == pytest.approx((0.8 * x, 0.6), abs=0.1 * 0.6)


def test_the_best_guess_is_near_the_true_mean_and_draws_cover_the_truth(normals):
    truth, model = normals[0][:500], normals[1]
    holed = truth.assign(y=np.nan)
    assert (model.impute(holed, point=True)["y"] - 0.8 * truth["x"]).std() < 0.15
    draws = np.array([table["y"] for table in model.impute(holed, draws=19)])
    assert 0.85 < truth["y"].between(draws.min(axis=0), draws.max(axis=0)).mean() < 0.95


def test_given_values_are_kept_and_move_the_others(model):
    old, young = (model.sample(500, given={"country": "NO", "age": age}) for age in (75, 20))
    assert set(old["country"]) == {"NO"} and set(old["age"]) == {75}
    assert old["churned"].mean() > 0.7 and young["churned"].mean() < 0.1


def test_partial_rows_get_one_sample_each(model):
    partial = pd.DataFrame({"age": [20, None, 70], "country": ["SE", "DK", None]}, index=[7, 8, 9])
    rows = model.sample(given=partial)
    assert rows.loc[[7, 9], "age"].tolist() == [20, 70] and rows.loc[[7, 8], "country"].tolist() == ["SE", "DK"]
    assert rows[["age", "country"]].notna().all(axis=None)


@pytest.mark.parametrize(("balance", "count"), [("churned", 500), ({"churned": {True: 0.9, False: 0.1}}, 900)])
def test_balance_gives_exact_shares_of_rows_that_suit_their_class(model, balance, count):
    copy = model.sample(1000, balance=balance)
    ages = copy.groupby("churned")["age"].mean()
    assert copy["churned"].sum() == count and ages[True] > ages[False] + 15


@pytest.mark.parametrize("point", [False, True])
def test_impute_fills_the_holes_and_touches_nothing_else(model, point):
    source = customers(200, seed=1).assign(note="kept")
    holed = source.assign(country=source["country"].mask(source.index % 5 == 0)).set_axis(source.index[::-1])
    filled = model.impute(holed, point=point)
    assert filled.notna().all(axis=None)
    assert_frame_equal(filled.mask(holed.isna()), holed)


@pytest.mark.parametrize(
    ("steering", "message"),
    [
        ({"given": {"contry": "NO"}}, "Did you mean 'country'"),
        ({"given": {"country": "FI"}}, "no level 'FI'"),
        ({"given": {"age": 500}}, "far outside"),
        ({"given": {"age": [20, 30]}}, "one value"),
        ({"given": pd.DataFrame({"age": [20, 30]})}, "2 partial rows"),
        ({"balance": "spend"}, "a few levels"),
        ({"balance": {"churned": {True: 0.7, False: 0.7}}}, "add up to 1.4"),
        ({"given": {"churned": True}, "balance": "churned"}, "both given and balance"),
    ],
)
def test_what_cannot_be_drawn_is_an_error(model, steering, message):
    with pytest.raises(TreeAssetsError, match=message):
        model.sample(10, **steering)
