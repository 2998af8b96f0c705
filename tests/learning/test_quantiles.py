"""The stand-ins for a column's extremes keep its sum, and reveal no outlier. The values are simulated."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tree_assets.learning.quantiles import fit_quantiles, winsorize

RANKS = (np.arange(100_000) + 0.5) / 100_000


def heavy_tail(rows=1000):
    """The quantiles of a Pareto distribution of index 1.5."""
    return ((np.arange(rows) + 0.5) / rows) ** (-1 / 1.5)


@pytest.mark.parametrize("rows_each", [1, 4])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_heavy_tail_keeps_its_mean(sign, rows_each):
    values, entities = sign * heavy_tail(), np.arange(1000) // rows_each
    values = np.random.default_rng(0).permutation(values)
    winsorized = winsorize(values, entities, 5)
    assert winsorized.sum() == pytest.approx(values.sum(), rel=0.015)
    assert fit_quantiles(winsorized, entities, 5).value_at(RANKS).mean() == pytest.approx(values.mean(), rel=0.02)


@given(st.integers(0, 1000), st.integers(20, 300), st.integers(1, 4))
@settings(derandomize=True, deadline=None, max_examples=40)
def test_the_size_of_far_outliers_leaves_no_trace(seed, people, outliers):
    ordinary, entities = np.random.default_rng(seed).lognormal(0, 1, people), np.arange(people + outliers)
    first, second = (winsorize(np.r_[size * (1 + np.arange(outliers)), ordinary], entities, 5) for size in (1e4, 1e9))
    assert np.allclose(first, second) and first.max() < 3 * ordinary.max()


@given(st.integers(0, 1000), st.integers(5, 60), st.integers(1, 4), st.integers(1, 4))
@settings(derandomize=True, deadline=None, max_examples=40)
def test_stand_ins_lie_strictly_within_the_real_range(seed, people, rows_each, tied):
    values = np.sort(np.random.default_rng(seed).normal(size=people))
    values[-min(tied, max(people // 4 - 1, 1)) :] = values[-1]
    winsorized = winsorize(values.repeat(rows_each), np.arange(people).repeat(rows_each), 5)
    assert values.min() < winsorized.min() and winsorized.max() < values.max()


def test_unbounded_tails_keep_the_mean_and_the_sign():
    entities = np.arange(1000)
    quantiles = fit_quantiles(winsorize(heavy_tail() - 1, entities, 5), entities, 5)
    bounded, unbounded = quantiles.value_at(RANKS), quantiles.unbounded_value_at(RANKS)
    assert unbounded.mean() == pytest.approx(bounded.mean(), rel=0.002)
    assert unbounded.min() >= 0 and unbounded.max() > heavy_tail().max() > bounded.max()
