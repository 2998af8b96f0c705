"""An inferred constraint removes stray errors from a copy, and never a real minority. The tables are simulated."""

import numpy as np
import pandas as pd
import pytest

from tests.copies import QUICK, copy_of
from tree_assets import DatabaseSynthesizer
from tree_assets.constraints.discovery.infer import find_invariants, fit_constraints
from tree_assets.constraints.discovery.sample import Evidence
from tree_assets.constraints.discovery.vetting import vetted
from tree_assets.constraints.enforcement.repairs import Inequality
from tree_assets.rules.tree import Name
from tree_assets.schema.table import infer_schema

ROWS = 2000


def test_a_formula_that_holds_only_by_rounding_to_either_class_is_no_law():
    rng = np.random.default_rng(0)
    is_woman = rng.random(ROWS) < 0.5
    pill = np.where(is_woman, rng.random(ROWS) < 0.2, 2)  # Men were not asked.
    source = pd.DataFrame({"sex": is_woman.astype(int), "pill": pill, "age": rng.integers(20, 70, ROWS)})
    assert not [found for found in find_invariants(source, infer_schema(source), 5) if found.kind == "equation"]
    copy = copy_of(source)
    assert set(copy["sex"][copy["pill"] == 1]) == {1}


def test_a_class_of_one_row_in_a_hundred_survives():
    rng = np.random.default_rng(0)
    classes = rng.choice(["AF", "RF", "NO", "NF"], ROWS, p=[0.25, 0.25, 0.493, 0.007])
    source = pd.DataFrame({"flag": [pair[0] for pair in classes], "status": [pair[1] for pair in classes]})
    copy = copy_of(source.assign(price=rng.normal(size=ROWS)), 4000)
    assert set(copy["flag"] + copy["status"]) == set(classes)


@pytest.mark.parametrize(
    ("exceptions", "fit"),
    [("noise < 0.012", "exact"), ("plan == 'staff'", "partial"), ("day.between(500, 511)", "partial")],
)
def test_an_equation_is_exact_only_if_its_exceptions_are_scattered(exceptions, fit):
    rng = np.random.default_rng(0)
    plan, net = rng.choice(["basic", "staff"], ROWS, p=[0.99, 0.01]), rng.lognormal(4, 1, ROWS).round(2)
    frame = pd.DataFrame({"plan": plan, "day": rng.integers(0, 1000, ROWS), "net": net, "noise": rng.random(ROWS)})
    frame["total"] = (net * np.where(frame.eval(exceptions), rng.uniform(0.3, 0.9, ROWS), 1.25)).round(2)
    frame = frame.drop(columns="noise")
    assert [found.fit for found in fit_constraints(frame, infer_schema(frame), 5) if found.kind == "equation"] == [fit]


def test_a_child_table_keeps_both_a_formula_and_the_group_that_is_exempt():
    rng = np.random.default_rng(0)
    lines = pd.DataFrame({"buyer": rng.integers(0, 400, ROWS), "price": rng.lognormal(3, 1, ROWS).round(2)})
    lines = lines.assign(count=rng.integers(1, 30, ROWS), plan=rng.choice(["basic", "staff"], ROWS, p=[0.985, 0.015]))
    lines["total"] = (lines.eval("price * count") * np.where(lines["plan"] == "staff", rng.random(ROWS), 1)).round(2)
    buyers = pd.DataFrame({"id": range(400), "age": rng.integers(20, 80, 400)})
    tables = {"buyers": {"primary_key": "id"}, "lines": {"foreign_keys": [{"columns": "buyer", "table": "buyers"}]}}
    model = DatabaseSynthesizer("buyers", tables=tables, n_jobs=1, **QUICK).fit({"buyers": buyers, "lines": lines})
    copy = model.sample()["lines"]
    shares = copy.eval("abs(total - price * count) < 0.011").groupby(copy["plan"]).mean()
    assert shares["basic"] > 0.99 and shares["staff"] < 0.2


@pytest.mark.parametrize(("people", "is_found"), [(3, True), (8, False)])
def test_a_forced_value_gives_way_to_an_exception_that_enough_people_share(people, is_found):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"job": rng.choice([*"abc"], 3 * ROWS), "car": rng.choice([*"xyz"], 3 * ROWS)})
    frame.loc[frame["job"] == "a", "car"] = "x"
    frame.loc[: people - 1, ["job", "car"]] = "a", "y"
    texts = [found.text for found in find_invariants(frame, infer_schema(frame), 5)]
    assert ('if job == "a" then car == "x"' in texts) == is_found


def test_a_bound_that_shuffled_columns_break_as_seldom_is_no_law():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"low": rng.normal(0, 1, ROWS), "high": rng.normal(4.4, 1, ROWS)})
    schema = infer_schema(frame)
    sample = Evidence.of(frame, schema, schema.kept, 5).full
    bound = Inequality(rule=sample.rule(Name("low"), "<=", Name("high")))
    assert 0 < bound.broken(frame).sum() < 5 and vetted(bound, sample) is None
