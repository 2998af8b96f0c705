"""The functions of rules agree with pandas, and their inverses undo them."""

import numpy as np
import pandas as pd
import pytest

from tree_assets.constraints.discovery.sample import roundest
from tree_assets.rules.functions import FUNCTIONS

RNG = np.random.default_rng(0)
SECONDS = RNG.integers(-2_000_000_000, 3_000_000_000, 5000) // 60 * 60
DAYS, MOMENTS = SECONDS / 86_400, pd.to_datetime(SECONDS, unit="s")


@pytest.mark.parametrize("part", ["year", "month", "day", "day_of_year", "hour", "minute"])
def test_a_part_of_a_date_is_that_of_pandas(part):
    assert (FUNCTIONS[part].apply(DAYS) == getattr(MOMENTS, part)).all()


def test_dates_are_put_together_again():
    assert (FUNCTIONS["weekday"].apply(DAYS) == MOMENTS.day_of_week + 1).all()
    assert (FUNCTIONS["date"].apply(MOMENTS.year, MOMENTS.month, MOMENTS.day) == np.floor(DAYS)).all()
    assert (FUNCTIONS["days_in_month"].apply(MOMENTS.year, MOMENTS.month) == MOMENTS.days_in_month).all()


@pytest.mark.parametrize("part", ["year", "month", "weekday", "time", "hour", "minute", "floor"])
def test_an_inverse_sets_the_part(part):
    function = FUNCTIONS[part]
    wanted = function.apply(DAYS[::-1])
    assert np.allclose(function.apply(function.inverses[0](wanted, DAYS)), wanted, rtol=0, atol=1e-9)


def test_the_roundest_number_lies_in_its_range():
    assert (roundest(17.2, 19.9), roundest(0.0496, 0.0503), roundest(-3, 2), roundest(5.51, 5.9, 5.5)) == (
        19,
        0.05,
        0,
        5.6,
    )
    for low, high in np.sort(RNG.normal(size=(200, 2)) * 10.0 ** RNG.integers(-9, 9, (200, 1))):
        assert low <= roundest(low, high) <= high
