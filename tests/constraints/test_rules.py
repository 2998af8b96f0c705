"""Rules are checked on the source, and hold in every row of the copy. The table is simulated."""

import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from tests.copies import copy_of, fitted
from tree_assets import Synthesizer, TreeAssetsError
from tree_assets.constraints.discovery.infer import find_invariants
from tree_assets.constraints.suggest import as_rule
from tree_assets.constraints.validate import Violations, validate
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import infer_schema

ROWS = 600
RULES = ["start <= end", "total == net + [sales tax]", "low < high", {"combination": ["city", "zip"]}]
COLUMNS = {"age": {"min": 18, "max": 60, "nullable": False}, "seat": {"kind": "number", "unique": True}}


@pytest.fixture(scope="module")
def source():
    rng = np.random.default_rng(0)
    start = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, ROWS), "D"))
    net, tax, zips = rng.lognormal(4, 1, ROWS).round(2), rng.gamma(2, 4, ROWS).round(2), rng.integers(0, 9, ROWS)
    low = rng.integers(0, 50, ROWS)
    return pd.DataFrame(
        {
            "start": start,
            "end": (start + pd.to_timedelta(rng.integers(0, 30, ROWS), "D")).mask(rng.random(ROWS) < 0.3),
            "net": net,
            "sales tax": tax,
            "total": (net + tax).round(2),
            "low": low,
            "high": low + rng.integers(1, 40, ROWS),
            "city": np.take(["Oslo", "Bern", "Lyon"], zips // 3),
            "zip": [f"0{number}50" for number in zips],
            "age": rng.integers(18, 61, ROWS),
            "seat": rng.choice(5000, ROWS, replace=False),
        }
    )


def schema_of(frame, **options):
    return infer_schema(frame, TableOptions.parse(options))


def expect_rules(copy, source):
    assert not (copy["start"] > copy["end"]).any() and (copy["low"] < copy["high"]).all()
    assert np.allclose(copy["total"], copy["net"] + copy["sales tax"])
    assert set(zip(copy["city"], copy["zip"], strict=True)) <= set(zip(source["city"], source["zip"], strict=True))
    assert copy["age"].between(18, 60).all()


@pytest.mark.parametrize("preset", ["default", "reference"])
def test_every_row_of_the_copy_obeys(source, preset):
    copy = copy_of(source, 5000, rules=RULES, columns=COLUMNS, preset=preset)
    expect_rules(copy, source)
    assert len(copy) == 5000 and copy["seat"].is_unique


def test_the_shapes_survive(source):
    copy = copy_of(source, 3000, rules=RULES, timesteps=6)
    assert copy["end"].isna().mean() == pytest.approx(0.3, abs=0.05)
    assert (copy["end"] - copy["start"]).dt.days.max() < 35
    assert max(ks_2samp(copy[name], source[name]).statistic for name in ("net", "total", "low", "high")) < 0.07


def test_rules_hold_when_steering_and_imputing(source):
    model = fitted(source, rules=RULES, columns={"age": COLUMNS["age"]})
    given = model.sample(200, given={"total": 80.0, "city": "Bern"})
    assert set(given["total"]) == {80.0} and set(given["city"]) == {"Bern"}
    holed = source[:200].mask(np.random.default_rng(0).random((200, source.shape[1])) < 0.2)
    for rows in (given, model.sample(200, balance="city"), model.impute(holed), model.impute(holed, point=True)):
        expect_rules(rows, source)
    with pytest.raises(TreeAssetsError, match="break `low < high`"):
        model.sample(5, given={"low": 30, "high": 10})
    with pytest.raises(TreeAssetsError, match="break `combination"):
        model.sample(5, given={"city": "Oslo", "zip": "0850"})


def test_sums_and_orders_of_dates_are_kept_unasked(source):
    copy = copy_of(source)
    assert np.allclose(copy["total"], copy["net"] + copy["sales tax"]) and not (copy["start"] > copy["end"]).any()


def test_the_rules_that_the_data_obeys_are_suggested(source):
    suggested = [as_rule(invariant, source) for invariant in find_invariants(source, schema_of(source), 5)]
    assert all(rule in suggested for rule in [*RULES[:2], "low <= high", RULES[3]])


def test_a_failure_names_the_column_the_rule_and_some_values(source):
    broken = source.assign(age=source["age"].mask(source.index < 2, 7))
    schema = schema_of(broken, columns=COLUMNS)
    with pytest.raises(TreeAssetsError, match=r"`age: min 18` fails in 2 rows \(row 1: 7; row 2: 7\)"):
        validate(broken, schema)
    kept = validate(broken, schema, max_bad_rows=0.01)
    assert kept.positions.tolist() == list(range(2, ROWS)) and "Dropped 2 rows" in kept.notes[0]


def test_dropping_most_of_a_class_is_reported(source):
    frame = source.assign(late=source.index < 20, total=source["total"].mask(source.index < 18, 0))
    notes = validate(frame, schema_of(frame, rules=RULES[1:2]), max_bad_rows=0.05).notes
    assert "That drops 18 of the 20 rows in which 'late' is 'true'." in notes[-1]
    limited = ["if late == false then total == net + [sales tax]", 'if city == "oslo" then low < high']
    [note] = validate(frame, schema_of(frame, rules=limited)).notes
    assert note.startswith('No row meets the condition of `if city == "oslo"')


def test_a_column_may_be_named_like_a_keyword_or_a_function(source):
    frame = source.rename(columns={"low": "is", "high": "year"})
    assert len(validate(frame, schema_of(frame, rules=["is < year", "year < year(start)"])).frame) == ROWS


def test_rules_with_or_not_and_lists_hold_in_the_copy(source):
    frame = source.rename(columns={"low": "in", "high": "or"})
    frame["age"] = frame["age"].mask(frame["city"].isin(["Oslo", "Bern"]) | (frame["in"] < 5), frame["age"] // 2 + 9)
    rules = ['if in < 5 or city in ("Oslo", "Bern") then not (age > 39 or -(or - in) >= 0)', {"ignore": "*"}]
    copy = copy_of(frame, 2000, rules=rules)
    is_ruled = copy["city"].isin(["Oslo", "Bern"]) | (copy["in"] < 5)
    assert (copy["age"][is_ruled] <= 39).all() and (copy["age"][~is_ruled] > 39).any()
    assert (copy["in"] < copy["or"])[is_ruled].all()


def test_a_sum_of_many_terms_is_kept(source):
    model = fitted(source[["low", "high"]], rules=["high > low" + " + 0" * 250])
    copy = pickle.loads(pickle.dumps(model)).sample(200)
    assert (copy["high"] > copy["low"]).all()


def test_a_model_that_was_saved_with_a_rule_as_typed_opens(source, tmp_path):
    model = fitted(source[["low", "high"]], rules=["low + 1 <= high"])
    model.save(tmp_path / "new.zip")
    with zipfile.ZipFile(tmp_path / "new.zip") as new, zipfile.ZipFile(tmp_path / "old.zip", "w") as old:
        assert b'"column":"low + 1 <= high"' in new.read("record.json")
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"low + 1", b"([low]+1)"))
    pd.testing.assert_frame_equal(Synthesizer.load(tmp_path / "old.zip").sample(100), model.sample(100))


def test_the_environment_cannot_turn_the_checks_off():
    script = """
import pandas as pd
from tree_assets.constraints.validate import validate
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import infer_schema
frame = pd.DataFrame({"low": [1.5] * 20, "high": [0.5] * 20})
validate(frame, infer_schema(frame, TableOptions(rules=["low < high"])))
"""
    off = {"PANDERA_VALIDATION_ENABLED": "False", "PANDERA_VALIDATION_DEPTH": "SCHEMA_ONLY"}
    result = subprocess.run([sys.executable, "-c", script], env=os.environ | off, capture_output=True, text=True)
    assert "`low < high` fails in 20 rows" in result.stderr


def test_a_copy_that_breaks_them_is_caught(source):
    violations = Violations(schema_of(source, rules=RULES, columns=COLUMNS), source)
    violations.add(source[:3])
    violations.add(source[2:4].assign(total=1.0, city="Rome"))
    assert violations.counts == {"total == net + [sales tax]": 2, "combination [city, zip]": 2, "seat: unique": 1}


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        (["low < high", "high <= low"], "contradict each other"),
        (["low > high"], "broken in 600 of 600 rows"),
        (["lo < high"], "Did you mean 'low'"),
        (["low + high"], "compares nothing"),
        (["low < city"], "needs numbers or dates"),
        (["low < __import__('os').getpid()"], "Cannot read"),
        (["low < 9 ** 9 ** 9"], "Cannot read"),
        (["low < yeer(start)"], "Did you mean 'year'"),
        (["age == years(start)"], "years takes 2"),
        (["if low > 3"], "Cannot read the rule"),
        (["if end is missing then low < high"], "it needs `empty` in the place of `missing`"),
        (["low < sum(high)"], "these rows have none"),
        (["low < high and age"], "`age` compares nothing"),
        (["low < (high < age)"], "where a value should be"),
        (["1 < 2"], "names no column"),
        ([3], "a rule is a text"),
        (["low < " + "(" * 50_000 + "high"], "more than 10,000 words"),
        (["low < " + "(" * 500 + "high" + ")" * 500], "nested more than 60 deep"),
        (["not " * 500 + "low < high"], "nested more than 60 deep"),
        (["low < high" + " + 1" * 2000], "more than 260 operations"),
        ([" or ".join(f"low > {n} and high > {n}" for n in range(40))], "multiplied out"),
        (['if city == "Oslo" then low > 99'], "fails in"),
        ([{"unique": ["city", "zip"]}], r"`unique \[city, zip\]` fails in 591 rows"),
    ],
)
def test_a_bad_rule_gets_a_message(source, rules, cause):
    with pytest.raises(TreeAssetsError, match=cause):
        fitted(source, rules=rules)
