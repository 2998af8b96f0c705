"""Value types and lookups, each on a small simulated table that needs it."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from tests.copies import copy_of
from tree_assets import Synthesizer
from tree_assets.generators.diffusion.encoding.training_set import encode
from tree_assets.generators.options import SynthesizerOptions
from tree_assets.learning.rows import Rows
from tree_assets.schema.table import infer_schema

ROWS = 3000


@pytest.fixture(scope="module")
def business():
    rng = np.random.default_rng(0)
    bill, other, paid = rng.lognormal(7, 1, (3, ROWS)).round()
    visits, town = rng.poisson(1, ROWS), rng.integers(0, 30, ROWS)
    source = pd.DataFrame(
        {
            "bill": bill,
            "next_bill": np.where(rng.random(ROWS) < 0.3, bill, other),
            "paid": np.where(rng.random(ROWS) < 0.4, (paid + 50).round(-2), paid),
            "visits": visits,
            "minutes": (visits * rng.gamma(4, 3, ROWS)).round(1),
            "town": [f"town {number}" for number in town],
            "region": [f"region {number % 4}" for number in town],
        }
    )
    return source, copy_of(source, 6000, timesteps=6, candidates=2)


@pytest.mark.parametrize(
    "trait",
    ["minutes == 0", "bill == next_bill", "paid % 100 == 0"],
)
def test_exact_values_are_as_common_as_in_the_source(business, trait):
    source, copy = business
    assert copy.eval(trait).mean() == pytest.approx(source.eval(trait).mean(), abs=0.03)


def test_categories_that_never_meet_stay_apart(business):
    _, copy = business
    assert copy.eval("(minutes == 0) != (visits == 0) and visits < 4").sum() == 0


def test_a_column_that_another_determines_is_looked_up(business):
    source, copy = business
    assert set(copy["town"] + copy["region"]) == set(source["town"] + source["region"])


def test_decoding_only_what_other_codes_change_is_decoding_it_all_again(business):
    source, rng = business[0], np.random.default_rng(0)
    training = encode(source, infer_schema(source), None, SynthesizerOptions().settings.encoding, 0)
    space, rows = training.space, training.midranks(ROWS)
    assert {"equal", "multiple"} <= {kind.kind for variable in space.numerics for kind in variable.types}
    observed = np.where(rng.random(training.cells.shape) < 0.2, training.cells, np.nan)
    codes = np.where(rng.random(rows.codes.shape) < 0.3, rng.permutation(rows.codes), rows.codes)
    updated = space.with_codes(space.decode(rows, observed, True), rows, codes, observed, True)
    np.testing.assert_array_equal(updated, space.decode(Rows(rows.numbers, codes), observed, True))


def test_the_extremes_of_a_small_table_get_no_outlying_scores():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200)})
    scores = encode(frame, infer_schema(frame), None, SynthesizerOptions().settings.encoding, 0).midranks(200).numbers
    assert np.abs(scores).max() < 3 and scores.std() == pytest.approx(1, abs=0.05)


def test_missing_values_that_go_together_keep_their_share_in_a_small_table():
    rng = np.random.default_rng(0)
    operated = rng.random(100) < 0.7
    source = pd.DataFrame(rng.normal(size=(100, 6))).where(np.tile(operated, (6, 1)).T).assign(operated=operated)
    copy = Synthesizer().fit(source).sample(2000)
    assert copy["operated"].mean() == pytest.approx(operated.mean(), abs=0.05)
    assert copy.notna().all(axis=1).equals(copy["operated"])


def test_numbers_that_were_once_single_precision_keep_their_decimals():
    rates = np.random.default_rng(0).normal(6, 2, 400).round(1).astype(np.float32).astype(float)
    copy = copy_of(pd.DataFrame({"rate": rates}))["rate"]
    assert copy.equals(copy.round(1).astype(np.float32).astype(float))


def test_a_common_value_that_is_nearly_round_stays_as_it_is():
    prices = np.random.default_rng(0).choice(np.arange(70, 100) + np.tile([0, 1e-6, -1e-6], 10), 1500).round(6)
    assert copy_of(pd.DataFrame({"price": prices}))["price"].isin(prices).all()


@pytest.mark.parametrize("odd", [True, False], ids=["one odd age", "twelve orders of magnitude"])
def test_a_huge_value_leaves_the_rest_of_its_column_alone(odd):
    rng = np.random.default_rng(0)
    values = np.r_[4915112345678, rng.integers(18, 90, 1999)] if odd else np.round(10 ** rng.uniform(0, 12, 2000))
    copy = copy_of(pd.DataFrame({"x": values}), 4000)["x"]
    assert ks_2samp(copy, values).statistic < 0.04 and copy.min() > 0 and copy.max() < 1.1e12
