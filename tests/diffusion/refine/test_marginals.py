"""Rejection sampling keeps the real marginals, whatever the discriminator sees."""

import numpy as np

from tree_assets.core.workers import Threads
from tree_assets.diffusion.refine.discriminator import fit_discriminator
from tree_assets.diffusion.refine.raking import acceptance_probabilities
from tree_assets.diffusion.rows import Rows
from tree_assets.diffusion.trees.binning import Binner


def balances(rows, unchanged, rng):
    """Six months of them. A tenth of the accounts are dormant, and a fraction of the others never change."""
    numbers = rng.normal(size=(rows, 1)) + rng.normal(0, 0.3, (rows, 6)) * (rng.random((rows, 1)) > unchanged)
    numbers[: rows // 10] = -3
    return Rows(numbers.astype(np.float32), np.zeros((rows, 0), int)), numbers


def test_an_equality_that_the_candidates_lack_does_not_multiply_the_rows_of_zeros():
    rng = np.random.default_rng(0)
    real, sampled = balances(13_000, 0.8, rng), balances(8000, 0, rng)
    _, log_odds = fit_discriminator(
        real, np.arange(13_000), sampled, list(range(6)), Binner.of(6, []), 3, 0, Threads(1)
    )
    accepted = acceptance_probabilities(log_odds, 3)
    assert 0.08 < accepted[:800].sum() / accepted.sum() < 0.12
