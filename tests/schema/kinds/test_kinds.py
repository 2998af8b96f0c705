"""Each kind is inferred, and its copy looks like the source. All the tables are simulated."""

import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from faker import Faker

from tests.copies import copy_of, fitted
from tree_assets import TreeAssetsError
from tree_assets.relational.source.holdout import hold_out
from tree_assets.relational.source.subjects import lone_subjects
from tree_assets.schema.table import infer_schema

ROWS = 300
KINDS = {
    "order_id": "id",
    "customer": "id",
    "weight": "number",
    "amount": "decimal",
    "paid": "boolean",
    "zip": "category",
    "ordered": "date",
    "shipped": "datetime",
    "wait": "duration",
    "contact": "email",
    "full_name": "name",
    "phone": "phone",
    "street": "address",
    "comment": "text",
}
PERSONAL = ["order_id", "customer", "contact", "full_name", "phone", "street", "comment"]


@pytest.fixture(scope="module")
def orders():
    rng, fake = np.random.default_rng(0), Faker()
    fake.seed_instance(0)
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 700, ROWS), "D")
    amounts = [Decimal(int(cents)) / 100 for cents in rng.integers(100, 99_999, ROWS)]
    return pd.DataFrame(
        {
            "order_id": 7000 + rng.permutation(ROWS),
            "customer": [f"C-{number:06}" for number in rng.integers(0, ROWS // 3, ROWS) * 7],
            "weight": rng.gamma(2, 3, ROWS).round(1).astype("float32"),
            "amount": pd.array(amounts, pd.ArrowDtype(pa.decimal128(9, 2))),
            "paid": pd.array(rng.choice([True, False, None], ROWS), "boolean"),
            "zip": rng.choice(["00501", "02134", "10001"], ROWS),
            "ordered": days,
            "shipped": (days + pd.to_timedelta(rng.integers(0, 10**6, ROWS), "s")).tz_localize("Asia/Tokyo"),
            "wait": pd.to_timedelta(rng.integers(1, 500, ROWS), "min"),
            "contact": [fake.unique.email() for _ in range(ROWS)],
            "full_name": [fake.name() for _ in range(ROWS)],
            "phone": [fake.numerify("+47 9## ## ###") for _ in range(ROWS)],
            "street": [fake.street_address() for _ in range(ROWS)],
            "comment": [fake.sentence(12) for _ in range(ROWS)],
        }
    )


@pytest.fixture(scope="module")
def model(orders):
    return fitted(orders)


@pytest.fixture(scope="module")
def copy(model):
    return model.sample()


def test_each_kind_is_inferred(orders):
    assert {column.name: column.kind for column in infer_schema(orders).columns} == KINDS


def test_the_copy_has_the_columns_dtypes_and_zones_of_the_source(orders, copy):
    pd.testing.assert_series_equal(copy.dtypes, orders.dtypes)
    assert set(copy["zip"]) == {"00501", "02134", "10001"}


def test_the_copy_has_the_precision_of_the_source(copy):
    assert np.allclose(copy["weight"] * 10, (copy["weight"] * 10).round(), atol=1e-3)
    assert (copy["ordered"] == copy["ordered"].dt.normalize()).all()
    assert not copy["shipped"].dt.microsecond.any() and copy["shipped"].dt.second.any()
    assert not (copy["wait"].dt.total_seconds() % 60).any()


def test_keys_are_new_and_of_the_same_form(model):
    copy = model.sample(9000)  # over several batches
    assert copy["order_id"].is_unique and copy["contact"].is_unique
    assert copy["customer"].str.fullmatch(r"C-\d{6}").all()
    assert copy["phone"].str.fullmatch(r"\+47 9\d\d \d\d \d{3}").all()


def test_a_key_repeats_about_as_often_and_is_held_out_whole(orders, copy):
    assert copy["customer"].nunique() == pytest.approx(orders["customer"].nunique(), rel=0.1)
    holdout = hold_out(lone_subjects(orders, infer_schema(orders)), 0.2, seed=0)
    assert holdout.sum() == pytest.approx(60, abs=15)
    assert set(orders["customer"][~holdout]).isdisjoint(orders["customer"][holdout])


@pytest.mark.parametrize("name", PERSONAL)
def test_no_real_identity_reaches_the_copy_or_the_saved_model(orders, model, copy, tmp_path, name):
    assert set(copy[name]).isdisjoint(orders[name])
    model.save(tmp_path / "model.zip")
    with zipfile.ZipFile(tmp_path / "model.zip") as archive:
        saved = b"".join(map(archive.read, archive.namelist()))
    assert not [value for value in orders[name] if isinstance(value, str) and value.encode() in saved]


def test_a_kind_can_be_overridden(orders):
    columns = {"order_id": {"kind": "number"}, "zip": {"kind": "id"}, "comment": {"kind": "drop"}}
    copy = copy_of(orders[[*columns]], columns=columns)
    assert list(copy) == ["order_id", "zip"]
    assert copy["order_id"].between(7000, 7300).all() and set(copy["zip"]).isdisjoint(orders["zip"])


def test_a_table_of_nothing_but_identities(orders):
    copy = copy_of(orders[PERSONAL])
    assert copy.shape == (ROWS, len(PERSONAL)) and copy.notna().all(axis=None)


def test_dates_as_text_keep_their_format():
    days = pd.Series(pd.date_range("2020-01-31", periods=60, freq="ME"))
    copy = copy_of(pd.DataFrame({"month_end": days.dt.strftime("%d/%m/%Y")}))
    assert pd.to_datetime(copy["month_end"], format="%d/%m/%Y").dt.is_month_end.all()


def test_strict_blocks_a_new_column(orders):
    with pytest.raises(TreeAssetsError, match="does not list: 'contact'"):
        fitted(orders[["weight", "contact"]], columns={"weight": {}}, strict=True)


@pytest.mark.parametrize(("precision", "scale"), [(9, 2), (15, 0), (15, 7), (15, 15), (18, 4)])
def test_a_decimal_is_read_as_the_nearest_float(precision, scale):
    digits = np.random.default_rng(scale).integers(1 - 10**precision, 10**precision, 5000).tolist()
    amounts = [Decimal(number).scaleb(-scale) for number in digits]
    frame = pd.DataFrame({"amount": pd.array([*amounts, None], pd.ArrowDtype(pa.decimal128(precision, scale)))})
    *numbers, empty = infer_schema(frame).column("amount").to_numbers(frame["amount"])
    assert numbers == list(map(float, amounts)) and np.isnan(empty)
