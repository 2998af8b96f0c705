import numpy as np
import pytest

from tests.quality.simulated import having, shoppers
from tree_assets.core.records import read_record, write_record
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.drift import Profile, check_drift, profile
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import infer_schema

BEFORE, NOW = shoppers(1000), shoppers(1100, seed=1)


def profiled(frame, **columns):
    return profile(frame, infer_schema(frame, TableOptions.parse({"columns": columns})))


def drift(now, before=BEFORE, columns=None, **thresholds):
    sides = (profiled(side, **(columns or {})) for side in (now, before))
    return {verdict.name: verdict for verdict in check_drift(*sides, Thresholds(**thresholds))}


def test_a_first_run_has_nothing_to_compare_with():
    assert [verdict.status for verdict in check_drift(profiled(NOW), None, Thresholds())] == ["skipped"] * 3


@pytest.mark.parametrize("rows", [200, 3000])
def test_other_rows_of_the_same_kind_are_no_drift(rows):
    for seed in range(5):
        assert len(having("passed", drift(shoppers(rows, seed), shoppers(rows, seed + 10)))) == 3


@pytest.mark.parametrize("rows", [6, 20])
def test_the_same_rows_are_no_drift_however_few(rows):
    assert len(having("passed", drift(BEFORE[:rows], BEFORE[:rows]))) == 3


def test_too_few_rows_leave_drift_undecided():
    assert drift(shoppers(20, 1), shoppers(20, 2))["shape_drift"].status == "undecided"


def test_new_lost_and_retyped_columns_are_named():
    verdicts = drift(NOW.drop(columns="refunds").assign(visits=1, age=np.where(NOW["age"] > 40, "old", "young")))
    assert having("failed", verdicts) == {"column_drift"} and not verdicts["column_drift"].blocks
    assert verdicts["column_drift"].summary == "New: 'visits'. Gone: 'refunds'. Of another kind: 'age'."


@pytest.mark.parametrize("rows", [500, 2000])
def test_half_or_twice_the_rows_warn_unless_allowed(rows):
    assert having("failed", drift(shoppers(rows, seed=1))) == {"row_drift"}
    assert not having("failed", drift(shoppers(rows, seed=1), max_row_drift=0.5))


@pytest.mark.parametrize(
    "change",
    [
        {"income": NOW["income"] * 100},
        {"income": NOW["income"].mask(NOW.index % 2 == 0)},
        {"plan": NOW["plan"].str.upper()},
        {"plan": NOW["plan"].mask(NOW.index % 2 == 0)},
    ],
)
def test_a_changed_unit_or_code_is_named(change):
    verdicts = drift(NOW.assign(**change))
    assert having("failed", verdicts) == {"shape_drift"} and repr(*change) in verdicts["shape_drift"].summary
    assert not having("failed", drift(NOW.assign(**change), max_shape_drift=1))


def test_new_keys_and_dropped_columns_are_no_drift():
    now, before = NOW.assign(id=NOW.index + 5000, note="b"), BEFORE.assign(id=BEFORE.index, note="a")
    assert not having("failed", drift(now, before, columns={"id": {"kind": "id"}, "note": {"kind": "drop"}}))


def test_a_profile_is_a_record(tmp_path):
    write_record(profiled(NOW), tmp_path)
    assert read_record(Profile, tmp_path) == profiled(NOW)
