"""Conditions, balance and imputation, on simulated tables."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.copies import fitted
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
    incomplete = truth.assign(y=np.nan)
    assert (model.impute(incomplete, point=True)["y"] - 0.8 * truth["x"]).std() < 0.15
    draws = np.array([table["y"] for table in model.impute(incomplete, draws=19)])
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
def test_impute_fills_missing_cells_and_touches_nothing_else(model, point):
    source = customers(200, seed=1).assign(note="kept")
    incomplete = source.assign(country=source["country"].mask(source.index % 5 == 0)).set_axis(source.index[::-1])
    filled = model.impute(incomplete, point=point)
    assert filled.notna().all(axis=None)
    assert_frame_equal(filled.mask(incomplete.isna()), incomplete)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"given": {"contry": "NO"}}, "Did you mean 'country'"),
        ({"given": {"country": "FI"}}, "no category 'FI'"),
        ({"given": {"age": 500}}, "far outside"),
        ({"given": {"age": [20, 30]}}, "one value"),
        ({"given": pd.DataFrame({"age": [20, 30]})}, "2 partial rows"),
        ({"balance": "spend"}, "a few categories"),
        ({"balance": {"churned": {True: 0.7, False: 0.7}}}, "add up to 1.4"),
        ({"given": {"churned": True}, "balance": "churned"}, "both given and balance"),
    ],
)
def test_what_cannot_be_drawn_is_an_error(model, conditions, message):
    with pytest.raises(TreeAssetsError, match=message):
        model.sample(10, **conditions)


@pytest.fixture(scope="module")
def ranges():
    lo, hi = np.sort(np.random.default_rng(0).integers(1, 7, (2, 600)), axis=0)
    return fitted(pd.DataFrame({"lo": lo, "hi": hi}), rules=["lo <= hi"])


def test_balance_is_even_over_what_the_rules_leave_possible(ranges):
    copy = ranges.sample(300, given={"lo": 4}, balance="hi")
    assert set(copy["lo"]) == {4} and copy["hi"].value_counts().to_dict() == {4: 100, 5: 100, 6: 100}


def test_partial_rows_are_balanced_within_the_rules(ranges):
    copy = ranges.sample(given=pd.DataFrame({"lo": [1, 1, 4] * 200}), balance="hi")
    assert copy.eval("lo <= hi").all() and copy["hi"].value_counts().between(98, 102).all()


def test_shares_that_the_rules_forbid_are_an_error(ranges):
    with pytest.raises(TreeAssetsError, match="do not allow that balance of 'hi'"):
        ranges.sample(300, given={"lo": 4}, balance={"hi": {2: 0.5}})


def test_two_balanced_columns_keep_their_combination():
    pairs = [("free", "web"), ("free", "shop"), ("pro", "shop"), ("pro", "phone")]
    source = pd.DataFrame(pairs * 50 + pairs[:1] * 200, columns=["plan", "channel"])
    copy = fitted(source, rules=[{"combination": ["plan", "channel"]}]).sample(
        300, balance={"plan": None, "channel": None}
    )
    assert copy.value_counts().to_dict() == dict(zip(pairs, [100, 50, 50, 100], strict=True))


@pytest.mark.parametrize("point", [False, True])
@pytest.mark.parametrize("limits", [{}, {"min": 1, "max": 300}])
def test_impute_keeps_a_column_unique(point, limits):
    source = customers().assign(seat=pd.array(np.random.default_rng(0).permutation(300) + 1, "Int64"))
    model = fitted(source, columns={"seat": {"kind": "number", "unique": True, **limits}})
    incomplete = source.assign(seat=source["seat"].mask(source.index % 3 == 0))
    seats = model.impute(incomplete, point=point)["seat"]
    assert seats.nunique() == 300 and seats.mask(incomplete["seat"].isna()).equals(incomplete["seat"])
    assert seats.between(limits.get("min", -50), limits.get("max", 350)).all()
    with pytest.raises(TreeAssetsError, match="seat: unique"):
        model.sample(2, given={"seat": 5})


def test_two_unique_columns_keep_the_rule_between_them():
    start = np.random.default_rng(0).permutation(300) * 10
    columns = {name: {"kind": "number", "unique": True} for name in ("start", "end")}
    copy = fitted(pd.DataFrame({"start": start, "end": start + 25}), columns=columns, rules=["start < end"]).sample()
    assert copy.eval("start < end").all() and (copy.nunique() == 300).all()
