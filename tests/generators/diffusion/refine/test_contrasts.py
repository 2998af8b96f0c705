"""The differences and ratios that the discriminator reads."""

import numpy as np

from tree_assets.generators.diffusion.refine.contrasts import Contrasts


def rooms(noise, seed):
    rng = np.random.default_rng(seed)
    count = rng.lognormal(2, 0.5, 3000)
    return np.column_stack([count * rng.lognormal(3, noise, 3000), count, rng.normal(size=3000)])


def test_the_ratio_that_is_too_spread_out_is_chosen_first():
    assert Contrasts.fit(rooms(0.1, 0), rooms(0.15, 1), [0, 1, 2]).pairs[0].tolist() == [0, 1, 1]


def test_none_is_chosen_between_like_samples():
    contrasts = Contrasts.fit(rooms(0.1, 0), rooms(0.1, 1), [0, 1, 2])
    assert contrasts.bins(rooms(0.1, 2)).shape == (0, 3000)
