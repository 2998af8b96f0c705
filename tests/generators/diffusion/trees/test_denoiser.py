import numpy as np
import pytest

from tests.generators.diffusion.support import DRAWS, MARGINALS, frequencies
from tree_assets.generators.diffusion.trees.denoiser import maximal_coupling
from tree_assets.learning.rows import draw_codes


def test_coupling_reaches_the_trees_probabilities_and_changes_no_more_than_it_must():
    rng, wanted = np.random.default_rng(0), np.array([0.4, 0.3, 0.3])
    drawn = draw_codes(MARGINALS[0], DRAWS, rng)
    codes = maximal_coupling(
        drawn, *(np.tile(own[:, None], DRAWS) for own in (MARGINALS[0], np.log(wanted / MARGINALS[0]))), rng
    )
    assert frequencies(codes, 3) == pytest.approx(wanted, abs=0.006)
    assert np.mean(codes != drawn) == pytest.approx(0.2, abs=0.006)
