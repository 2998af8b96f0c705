import numpy as np
import pytest

from tree_assets.quality.estimates import WARNING_ALPHA, Estimate, pool, rate_difference, total_variation


@pytest.mark.parametrize("rows", [50, 200, 5000])
@pytest.mark.parametrize("cells", [2, 6, 20])
def test_like_samples_exceed_the_margin_about_as_often_as_alpha(rows, cells):
    left, right = np.random.default_rng(0).multinomial(rows, np.full(cells, 1 / cells), (2, 5000))
    distances, errors, biases = total_variation(left, right)
    margins = Estimate(0, errors, bias=biases).margin(WARNING_ALPHA)
    assert 0 < (distances > margins).mean() < 4 * WARNING_ALPHA


@pytest.mark.parametrize(("rate", "control"), [(0.02, 0.02), (0.5, 0.5), (0.6, 0.1)])
def test_the_interval_of_a_pooled_advantage_covers_the_truth(rate, control):
    rng, is_member = np.random.default_rng(0), np.arange(200) < 160
    intervals = [
        pool(
            [rate_difference(rng.random(200) < np.where(is_member, rate, control), is_member) for _ in range(5)]
        ).interval
        for _ in range(400)
    ]
    assert np.mean([low <= rate - control <= high for low, high in intervals]) > 0.92
    assert max(high - low for low, high in intervals) < 0.18
