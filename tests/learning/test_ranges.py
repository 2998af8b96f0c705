"""A drawn number keeps the range and the decimals of its group. The lab results are simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.copies import QUICK, fitted
from tree_assets import DatabaseSynthesizer, Synthesizer
from tree_assets.learning.ranges import find_ranges
from tree_assets.relational.context.attributes import plain_column

MEANS, SPREADS = np.array([140, 4.2, 7.4, 250_000, 0.9, 37]), np.array([3, 0.4, 0.04, 40_000, 0.15, 0.4])
STEPS = np.array([1, 0.1, 0.01, 1000, 0.01, 0.1])


@pytest.fixture(scope="module")
def labs():
    rng = np.random.default_rng(0)
    tests = rng.integers(0, 6, 900)
    results = (np.round(rng.normal(MEANS[tests], SPREADS[tests]) / STEPS[tests]) * STEPS[tests]).round(2)
    return pd.DataFrame({"test": tests, "result": results})


def expect_each_scale(copy):
    tests, results = copy["test"].to_numpy(), copy["result"].to_numpy()
    scores = (results - MEANS[tests]) / SPREADS[tests]
    assert np.abs(scores).max() < 5 and pd.Series(scores).groupby(tests).std().between(0.7, 1.3).all()
    assert np.allclose(results / STEPS[tests], np.round(results / STEPS[tests]), rtol=0, atol=1e-6)


def ranges_of(numbers, groups, entities):
    return find_ranges(plain_column("x", pd.Series(numbers), "number"), numbers, {"group": groups}, entities, {}, 5)


def test_in_a_saved_model_of_one_table(labs, tmp_path):
    fitted(labs).save(tmp_path / "model.zip")
    expect_each_scale(Synthesizer.load(tmp_path / "model.zip").sample())


def test_in_a_database_whose_groups_are_the_rows_of_a_public_table(labs):
    frames = {"patients": pd.DataFrame({"id": range(150), "age": np.arange(150) % 60 + 20})}
    frames |= {"tests": pd.DataFrame({"id": range(6)}), "labs": labs.assign(patient=labs.index % 150)}
    keys = [{"columns": "patient", "table": "patients"}, {"columns": "test", "table": "tests"}]
    tables = {"patients": {"primary_key": "id"}, "tests": {"primary_key": "id", "public": True}}
    synthesizer = DatabaseSynthesizer("patients", tables=tables | {"labs": {"foreign_keys": keys}}, n_jobs=1, **QUICK)
    expect_each_scale(synthesizer.fit(frames).sample()["labs"])


def test_a_number_that_only_rises_with_another_gets_no_ranges():
    rng = np.random.default_rng(0)
    ages = rng.integers(0, 60, 3000).astype(float)
    assert ranges_of(rng.normal(ages, 4), ages, np.arange(3000)) is None


@given(st.integers(0, 1000), st.integers(1, 30))
@settings(derandomize=True, deadline=None, max_examples=30)
def test_a_range_rests_on_enough_people_and_reveals_no_value(seed, people):
    groups = np.r_[np.arange(200) % 2, np.full(people, 2)].astype(float)
    numbers = np.random.default_rng(seed).normal(100 * (groups + 1), 1)
    entities = np.arange(len(numbers)).repeat(3)
    found = [ranges_of(np.r_[numbers[:-1], last][entities], groups[entities], entities)[1] for last in (1e5, 1e8)]
    assert np.array_equal(found[0].limits, found[1].limits) and not np.isin(found[0].limits, numbers).any()
    assert (2 in found[0].keys) == (people >= 5)
