"""Calibration by itself, on simulated rows and on candidates that have lost their relations."""

import numpy as np
import pytest

from tree_assets.calibration.balancing import Quotas, whiten
from tree_assets.calibration.model import Calibration, Candidates, _add_deviations
from tree_assets.calibration.statistics import MAX_PRODUCT, ONE, multiplied
from tree_assets.calibration.terms import Sample, Terms

ROWS = 1000


def real_sample(values, is_categorical=None, subjects=None):
    subjects = np.arange(len(values)) if subjects is None else subjects
    return Sample(values, subjects, is_categorical or [False] * values.shape[1], values.shape[1], 5)


def candidates(values, log_weights=None, ratio=6):
    return Candidates(
        values, Quotas.one_in(ratio, len(values)), np.zeros(len(values)) if log_weights is None else log_weights
    )


def shuffled(values, rng):
    """Six times as many rows, with each column's distribution and no relation."""
    return np.column_stack([rng.choice(column, 6 * len(values)) for column in values.T])


def calibrated(real, rng, is_categorical=None):
    calibration = Calibration.fit(real_sample(real, is_categorical), candidates(shuffled(real, rng)))
    pool = shuffled(real, rng)
    return pool[calibration.choose(candidates(pool), rng)]


def covariances(rows):
    """Those of the outcome with a number, with a product and with a square. Each is about 0.2, give or take 0.03."""
    a, b, c, y = rows.T
    return np.cov([y, a, b * c, a * a])[0, 1:]


@pytest.mark.parametrize("seed", range(3))
def test_a_slope_an_interaction_and_a_curve_come_back_in_every_head_of_the_rows(seed):
    rng = np.random.default_rng(seed)
    a, b, c, noise = rng.uniform(-1.7, 1.7, size=(4, ROWS))
    real = np.column_stack([a, b, c, 0.2 * a + 0.2 * b * c + 0.25 * a * a + noise])
    copy = calibrated(real, rng)
    assert len(copy) == ROWS
    assert covariances(copy) == pytest.approx(covariances(real), abs=0.015)
    assert covariances(copy[: ROWS // 3]) == pytest.approx(covariances(real), abs=0.03)


def test_cells_that_never_meet_in_the_real_rows_never_meet():
    rng = np.random.default_rng(0)
    is_man, other = rng.random(ROWS) < 0.2, rng.normal(size=ROWS)
    pregnancies = np.where(is_man | (rng.random(ROWS) < 0.5), np.nan, rng.integers(0, 2, ROWS))
    copy = calibrated(np.column_stack([is_man, pregnancies, other]), rng, [True, False, False])
    assert np.isnan(copy[copy[:, 0] == 1, 1]).all()
    assert copy[:, 0].mean() == pytest.approx(is_man.mean(), abs=0.01)


def test_weights_that_favour_one_kind_of_row_do_not_change_the_marginals():
    rng = np.random.default_rng(0)
    real, pool = (rng.normal(size=(rows, 2)) * (rng.random((rows, 1)) > 0.1) for rows in (4000, 12_000))
    offered = candidates(pool, 3.0 * (pool[:, 0] == 0), ratio=3)
    copy = pool[Calibration.fit(real_sample(real), offered).choose(offered, rng)]
    assert (copy[:, 0] == 0).mean() == pytest.approx(0.1, abs=0.025)


def test_a_shortlist_leaves_each_candidate_its_chance():
    rng = np.random.default_rng(0)
    real, pool = rng.normal(size=(200, 1)), rng.normal(size=(30_000, 1))
    log_weights = rng.choice([0.0, 1.0, 4.0], len(pool), p=[0.7, 0.25, 0.05])
    offered = candidates(pool, log_weights)
    chosen = Calibration.fit(real_sample(real), offered).choose(offered, rng)
    expected = np.bincount(log_weights.astype(int), offered.quotas.probabilities(log_weights))
    assert np.bincount(log_weights[chosen].astype(int)) == pytest.approx(expected, rel=0.06)


def test_chance_relations_are_left_alone_and_rows_of_one_subject_count_once():
    rng = np.random.default_rng(0)
    subjects = np.arange(4000) // 20
    real = rng.normal(size=(200, 12))[subjects]
    fitted = Calibration.fit(real_sample(real, subjects=subjects), candidates(rng.normal(size=(8000, 12))))
    first, second, _ = fitted.statistics.products.T
    assert np.sum((second != ONE) & (first != second)) < 15  # of 66 pairs, and of all triples


def test_nothing_that_one_subject_decides_is_kept():
    rng = np.random.default_rng(0)
    real = np.column_stack([np.zeros((ROWS, 2)), rng.normal(size=ROWS)])
    real[:12, 0] = real[11:23, 1] = 1  # Only one person has both flags.
    pool = np.column_stack([rng.random((6000, 2)) < 0.012, rng.normal(size=6000)])
    fitted = Calibration.fit(real_sample(real, [True, True, False]), candidates(pool))
    columns = [{fitted.terms.columns[term] for term in row if term != ONE} for row in fitted.statistics.products]
    assert {0} in columns and not any({0, 1} <= used for used in columns)
    assert not np.isin(real[:, 2], np.r_[fitted.terms.bounds.ravel(), fitted.exclusions.bounds.ravel()]).any()


@pytest.mark.parametrize("seed", range(20))
def test_any_quotas_are_met_by_distinct_candidates_whatever_the_weights(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 30, rng.integers(1, 8))
    quotas = Quotas(sizes, rng.integers(1, sizes + 1))
    log_weights = rng.standard_t(2, sizes.sum()) * rng.choice([0, 1, 5])
    real, pool = rng.normal(size=(100, 2)), rng.normal(1, size=(sizes.sum(), 2))
    offered = Candidates(pool, quotas, log_weights)
    chosen = Calibration.fit(real_sample(real), offered).choose(offered, rng)
    assert len(set(chosen)) == len(chosen) and np.bincount(quotas.groups[chosen]).tolist() == quotas.counts.tolist()
    assert np.bincount(quotas.groups, quotas.probabilities(log_weights)) == pytest.approx(quotas.counts, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_kernels_give_the_literal_terms_and_sums_of_deviations(seed):
    rng = np.random.default_rng(seed)
    values = np.column_stack([rng.integers(0, 4, 1500), rng.standard_t(2, (1500, 2))])
    values[rng.random(values.shape) < 0.1] = np.nan
    terms = Terms.fit(real_sample(values, [True, False, False]), values[::2])
    literal = np.ones((len(terms) + 1, 1500))
    for term, (column, kind, (low, high)) in enumerate(zip(terms.columns, terms.kinds, terms.bounds, strict=True)):
        cells = values[:, column]
        unscaled = [np.clip(cells, low, high), (low <= cells) & (cells <= high), np.isnan(cells)][kind]
        literal[term] = np.nan_to_num((unscaled - terms.means[term]) / terms.scales[term])
    assert set(terms.kinds) == {0, 1, 2} and np.allclose(terms.transform(values), literal, atol=1e-4)

    factors, shifts = rng.integers(ONE, len(terms), (40, 3)), rng.uniform(0.5, 2, (2, 40)).astype(np.float32)
    products = np.clip(literal[factors].prod(axis=1), -MAX_PRODUCT, MAX_PRODUCT).T
    owners, (sums, expected) = rng.integers(0, 700, 1500), np.ones((2, 700, 42), np.float32)
    np.add.at(expected[:, 2:], owners, (products - shifts[0]) * shifts[1])
    _add_deviations(multiplied(terms.transform(values), factors), shifts, owners, sums)
    assert np.allclose(sums, expected, atol=1e-3)


def test_whitening_in_place_is_one_product_of_matrices():
    rng = np.random.default_rng(0)
    before = (rng.normal(size=(1500, 300)) @ rng.normal(size=(300, 300))).astype(np.float32)
    matrix = whiten(after := before.copy(), declared=2)
    assert np.allclose(after, before @ matrix, atol=1e-3)
