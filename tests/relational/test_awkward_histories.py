import numpy as np
import pandas as pd
import pytest

from tests.relational.simulated import before, fitted, visits
from tree_assets import TreeAssetsError


@pytest.fixture
def frame():
    return visits(120)[["patient_id", "sex", "day", "state", "level"]]


def panel(times, entities=30):
    rng = np.random.default_rng(0)
    keys = np.repeat([f"P{n:04}" for n in range(entities)], len(times))
    return pd.DataFrame({"patient_id": keys, "day": list(times) * entities, "level": rng.normal(size=len(keys))})


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2020-01-31", periods=20, freq="ME"),
        pd.date_range("2020-01-06", periods=20, freq="7D"),
        pd.date_range("2020-03-28 20:00", periods=20, freq="h", tz="Europe/Oslo"),
        range(1990, 2030, 2),
    ],
    ids=["month ends", "weeks", "hours", "years"],
)
def test_a_regular_step_stays_regular(times):
    assert fitted(panel(times)).sample()["day"].tolist() == list(times) * 30


def test_a_month_that_is_a_column_wraps_round_with_its_year():
    frame = panel(range(30)).assign(year=lambda own: 2020 + own["day"] // 12, month=lambda own: own["day"] % 12 + 1)
    copy = fitted(frame.drop(columns="day"), order_by=["year", "month"]).sample()
    assert (copy[["year", "month"]].to_numpy() == frame[["year", "month"]].to_numpy()).all()


def test_opening_hours_are_kept(frame):
    hours = pd.to_timedelta(np.random.default_rng(0).integers(9 * 60, 17 * 60, len(frame)), "min")
    copy = fitted(frame.assign(day=(frame["day"] + hours).dt.tz_localize("America/New_York"))).sample()
    assert copy["day"].dt.hour.between(9, 16).all() and copy["day"].dt.day_of_week.max() == 4


def test_tied_times_are_kept_and_missing_ones_come_last(frame):
    rng = np.random.default_rng(0)
    frame["day"] = frame["day"].mask(rng.random(len(frame)) < 0.3, before(frame, "day")).fillna(frame["day"])
    frame["day"] = frame["day"].mask(rng.random(len(frame)) < 0.1)
    copy = fitted(frame).sample(entities=400)
    gaps, is_later = (copy["day"] - before(copy, "day")).dt.days.dropna(), copy["patient_id"].duplicated()
    assert gaps.min() == 0 and 0.1 < (gaps == 0).mean() < 0.3
    assert copy["day"].isna().mean() == pytest.approx(frame["day"].isna().mean(), abs=0.05)
    assert copy["day"][is_later & before(copy, "day").isna()].isna().all()


def test_a_row_without_a_key_stands_alone(frame):
    frame.loc[::5, "patient_id"] = None
    assert fitted(frame).sample()["patient_id"].isna().mean() == pytest.approx(0.2, abs=0.06)


def test_entities_of_one_row_work(frame):
    copy = fitted(frame.drop_duplicates("patient_id")).sample()
    assert len(copy) == 120 and copy["patient_id"].is_unique


def test_rows_that_never_change_are_repeated(frame):
    copy = fitted(frame[["patient_id", "sex"]], order_by=None).sample()
    assert len(copy) > 500 and len(copy.drop_duplicates()) == 120


def test_one_huge_history_leaves_no_trace(frame):
    days = pd.date_range("1900-01-01", periods=100_000)
    huge = pd.DataFrame({"patient_id": "P99999", "sex": "f", "day": days, "state": "dead", "level": 1e6})
    copy = fitted(pd.concat([frame, huge], ignore_index=True)).sample(entities=500)
    assert copy.groupby("patient_id").size().max() < 20 and copy["level"].max() < 10
    assert "dead" not in set(copy["state"]) and copy["day"].min() > pd.Timestamp("2022")


def test_without_an_order_the_rows_of_a_household_resemble_each_other():
    rng = np.random.default_rng(0)
    homes = np.repeat(np.arange(500), 4)
    frame = pd.DataFrame({"patient_id": homes, "level": rng.normal(size=500)[homes] + rng.normal(size=len(homes))})
    copy = fitted(frame, order_by=None).sample(entities=1500)
    assert copy["level"].corr(before(copy, "level")) == pytest.approx(0.5, abs=0.08)


def test_keys_of_rows_are_unique_and_personal_columns_go_with_the_entity(frame):
    frame = frame.assign(visit_id=np.arange(len(frame)) + 1000, email=frame["patient_id"].str.lower() + "@clinic.org")
    copy = fitted(frame, columns={"patient_id": {"kind": "id"}}).sample()
    assert copy["visit_id"].is_unique and len(copy[["patient_id", "email"]].drop_duplicates()) == 120
    assert copy["email"].nunique() == 120 and not copy["email"].isin(frame["email"]).any()


def test_the_key_of_a_thing_persists_but_that_of_a_person_is_invented():
    frame = visits(600)[["patient_id", "day"]]
    keys = pd.factorize(frame["patient_id"])[0] % 25 + (np.arange(len(frame)) % 9 == 0) + 100
    copy = fitted(frame.assign(shop_id=keys, doctor_id=keys[::-1])).sample()
    assert (copy["shop_id"] == before(copy, "shop_id")).mean() > 0.5 and not copy["doctor_id"].isin(keys).any()


def test_a_product_is_bought_in_its_own_time_and_nothing_after_the_table_ends():
    rng = np.random.default_rng(0)
    days = (rng.integers(0, 1000, (600, 1)) + rng.integers(1, 60, (600, 8)).cumsum(axis=1)).ravel()
    # Forty products are on sale for a while each, and a season comes back, so that no slope can stand for it.
    products = (days // 250 % 2 * 20 + rng.integers(0, 20, len(days))).astype(str)
    source = pd.DataFrame(
        {"patient_id": np.arange(600).repeat(8), "day": days, "product": np.char.add("item ", products)}
    )
    copy = fitted(source[source["day"] < 1000], columns={"product": {"kind": "category"}}).sample()
    later = copy[copy.duplicated("patient_id")]
    assert copy["day"].max() < 1000
    assert (later["product"].str[5:].astype(int) // 20 == later["day"] // 250 % 2).mean() > 0.85


def test_declared_rules_hold_in_every_row(frame):
    rng = np.random.default_rng(0)
    frame["left"] = frame.groupby("patient_id")["day"].transform("max") + pd.Timedelta(days=3)
    frame["room"] = frame.groupby("patient_id")["level"].transform(lambda own: rng.permutation(20)[: len(own)])
    frame["level"] = frame["level"].mask(frame["state"] == "ill", 0).clip(upper=2)
    rules = ["day <= left", 'if state == "ill" then level == 0', {"unique": ["patient_id", "room"]}]
    copy = fitted(frame, rules=rules, columns={"level": {"max": 2}}).sample()
    assert (copy["day"] <= copy["left"]).all() and (copy["level"][copy["state"] == "ill"] == 0).all()
    assert not copy.duplicated(["patient_id", "room"]).any() and copy["level"].max() <= 2
    assert len(copy) > 0.8 * len(frame) and copy.groupby("patient_id")["left"].nunique().eq(1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"entity": None}, "name the column that tells them apart"),
        ({"order_by": "dya"}, "day"),
        ({"order_by": "state"}, "cannot sort by it"),
        ({"entity": "sex"}, "has 2 values, and histories need at least 10"),
        ({"columns": {"level": {"unique": True}}}, "`level: unique` cannot be kept"),
    ],
)
def test_what_cannot_be_a_history_is_refused(frame, options, message):
    with pytest.raises(TreeAssetsError, match=message):
        fitted(frame.assign(level=np.arange(len(frame)) / 7), **options)
