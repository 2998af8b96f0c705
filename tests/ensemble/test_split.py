import numpy as np
import pandas as pd
import pytest

from tests.ensemble.support import simulated, split, with_dates
from tree_assets import TreeAssetsError
from tree_assets.ensemble.split import TEST, TRAIN, UNUSED, VALID


def days_of(frame, splits, part):
    return sorted(
        set((frame["day"].iloc[splits.rows(part)] - pd.Timestamp("2020-01-01", tz=frame["day"].dt.tz)).dt.days)
    )


def test_a_random_split_keeps_the_mix_of_classes_and_follows_the_seed():
    frame = simulated(1000).assign(y=["rare"] * 50 + ["usual"] * 950)
    splits = split(frame)
    assert pd.crosstab(frame["y"], splits.parts).to_numpy().tolist() == [[35, 5, 10], [665, 95, 190]]
    assert (split(frame).parts == splits.parts).all()
    assert (split(frame, random_state=1).parts != splits.parts).any()


@pytest.mark.parametrize(("values", "loss"), [([0, 1], "log_loss"), ([True, False], "log_loss"), ([0.5, 1, 7], "mse")])
def test_the_target_decides_the_loss(values, loss):
    assert split(simulated(60).assign(y=np.resize(values, 60))).loss == loss


def test_groups_stay_whole():
    frame = simulated(1000).assign(ward=np.random.default_rng(0).integers(50, size=1000))
    splits = split(frame, group="ward")
    assert pd.Series(splits.parts).groupby(frame["ward"]).nunique().max() == 1
    assert splits.counts["test"] == pytest.approx(200, abs=30)


def test_two_uneven_groups_still_give_a_test_part():
    frame = simulated(100).assign(ward=["a"] * 95 + ["b"] * 5)
    for seed in range(4):
        assert set(split(frame, group="ward", random_state=seed).parts) == {TRAIN, TEST}


def test_dates_stay_whole_and_in_order_with_a_gap_before_each_boundary():
    frame = with_dates(simulated(1000)).sample(frac=1, random_state=0)
    splits = split(frame, time="day", horizon=2)
    assert days_of(frame, splits, TRAIN) == list(range(68))
    assert days_of(frame, splits, VALID) == list(range(70, 78))
    assert days_of(frame, splits, TEST) == list(range(80, 100))


def test_the_gap_is_kept_without_validation_rows():
    frame = with_dates(simulated(1000))
    assert days_of(frame, split(frame, time="day", horizon=3, split=[0.8, 0, 0.2]), UNUSED) == [77, 78, 79]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_timestamps_are_split_by_their_local_day(zone):
    frame = simulated(960).assign(day=pd.date_range("2020-01-01", periods=960, freq="h", tz=zone))
    splits = split(frame, time="day", horizon=1, split=["2020-01-21", "2020-01-31"])
    assert days_of(frame, splits, UNUSED) == [19, 29]
    assert splits.counts == {"train": 19 * 24, "valid": 9 * 24, "test": 240, "unused": 48}


def test_timestamps_within_one_day_are_split_by_the_clock():
    frame = simulated(100).assign(day=pd.date_range("2020-01-01", periods=100, freq="min"))
    assert split(frame, time="day").parts.tolist() == [TRAIN] * 70 + [VALID] * 10 + [TEST] * 20


def test_rows_without_a_target_or_a_date_are_unused_and_counted():
    frame = with_dates(simulated(200))
    frame.loc[:2, "y"], frame.loc[3, "y"], frame.loc[50:51, "day"] = np.nan, np.inf, pd.NaT
    splits = split(frame, time="day")
    assert splits.rows(UNUSED).tolist() == [0, 1, 2, 3, 50, 51]
    assert splits.warnings == [
        "Rows left out because they have no 'y': 4.",
        "Rows left out because they have no 'day': 2.",
    ]


def test_a_random_split_of_dated_rows_is_warned_of():
    frame = with_dates(simulated())
    assert "'day' holds dates" in split(frame).warnings[0]
    assert split(frame, time="day").warnings == split(simulated()).warnings == []


def test_a_random_split_of_a_repeating_key_is_warned_of():
    frame = simulated().assign(customer_id=[f"C-{row // 3:06}" for row in range(600)])
    assert "'customer_id' repeats" in split(frame).warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "dya"}, "`time` 'dya' is not a column.*'day'"),
        ({"time": "shop"}, "'shop'.*no order"),
        ({"time": "day", "horizon": 500}, "left to train"),
        ({"time": "day", "split": ["2030-01-01", "2031-01-01"]}, "left to test"),
        ({"time": "day", "split": ["2020-02-01", "2020-01-15"]}, "in order"),
        ({"time": "day", "split": ["soon", "later"]}, "'soon' is not a date"),
        ({"horizon": 2}, "Name their column with `time`"),
        ({"time": "day", "group": "shop"}, "only one"),
        ({"split": [0.5, 0.1, 0.1]}, "add up to 1"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(options, message):
    with pytest.raises(TreeAssetsError, match=message):
        split(with_dates(simulated()), **options)


def test_rows_of_one_date_are_split_as_if_they_had_none():
    splits = split(pd.DataFrame({"day": pd.Timestamp("2024-01-01"), "y": np.arange(100.0)}), time="day")
    assert splits.counts["test"] == 20 and splits.horizon is None and "one date" in splits.warnings[0]
