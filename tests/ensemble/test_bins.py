import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tree_assets.ensemble.bins import MAX_CATEGORIES, MISSING, fit_bins

columns = arrays(np.float32, st.tuples(st.integers(1, 400), st.just(1)), elements=st.floats(width=32))


@settings(max_examples=50, deadline=None, derandomize=True)
@given(columns, columns, st.integers(2, 255), st.integers(1, 5))
def test_codes_keep_the_order_of_any_numbers(sample, other, max_bin, min_count):
    numbers = np.sort(other[~np.isnan(other)])[:, None]
    codes = fit_bins(sample, [False], max_bin, min_count).encode(numbers)[:, 0].astype(int)
    assert (np.diff(codes) >= 0).all() and ((codes >= 1) & (codes <= max_bin)).all()


def test_a_pile_takes_one_bin_and_leaves_the_rest_even():
    values = np.r_[np.zeros(80_000), np.random.default_rng(0).lognormal(size=20_000)].astype(np.float32)[:, None]
    pile, *others = np.bincount(fit_bins(values, [False], 255, 5).encode(values)[:, 0])[1:]
    assert pile == 80_000 and len(others) > 250 and max(others) < 100


def test_a_number_that_was_never_missing_is_taken_for_the_median():
    bins = fit_bins(np.array([[value, value or np.nan] for value in range(101)], np.float32), [False, False], 255, 1)
    empty, median = bins.encode(np.array([[np.nan, np.nan], [50, 50]], np.float32))
    assert empty.tolist() == [median[0], MISSING]


def test_only_the_commonest_levels_get_a_code():
    categories = np.r_[np.arange(3000), np.arange(3000 - MAX_CATEGORIES, 3000)].astype(np.float32)[:, None]
    codes = fit_bins(categories, [True], 255, 1).encode(categories)[:3000, 0]
    assert codes.tolist() == [MISSING] * (3000 - MAX_CATEGORIES) + list(range(1, MAX_CATEGORIES + 1))
