import numpy as np
import pytest

from tree_assets.quality.estimates import WARNING_ALPHA, Estimate, total_variation


@pytest.mark.parametrize("rows", [50, 200, 5000])
@pytest.mark.parametrize("cells", [2, 6, 20])
def test_like_samples_exceed_the_margin_about_as_often_as_alpha(rows, cells):
    left, right = np.random.default_rng(0).multinomial(rows, np.full(cells, 1 / cells), (2, 5000))
    distances, errors, biases = total_variation(left, right)
    margins = Estimate(0, errors, bias=biases).margin(WARNING_ALPHA)
    assert 0 < (distances > margins).mean() < 4 * WARNING_ALPHA
