"""The refinements, each on a small simulated table that needs it."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from tests.copies import copy_of
from tree_assets import Synthesizer

ROWS = 3000


def test_the_discriminator_sharpens_an_edge_and_leaves_the_marginals_right():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 8000))
    source = pd.DataFrame({"x": x, "y": y})[(x * 4).astype(int) % 2 == (y * 4).astype(int) % 2]
    blurred = {"components": 3, "xgboost_params": {"n_estimators": 0}}
    plain, accepted = (Synthesizer(**blurred, candidates=count).fit(source).sample(8000) for count in (1, 4))
    strays = [((own * 4).astype(int).sum(axis=1) % 2).mean() for own in (plain, accepted)]
    assert strays[1] < 0.08 < 0.2 < strays[0]
    assert max(ks_2samp(accepted[name], source[name]).statistic for name in source) < 0.03


def test_the_target_follows_its_finished_row():
    rng = np.random.default_rng(0)
    source = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["a", "b", "c"]).eval("target = abs(a) > 1")
    copy = copy_of(source, target="target")
    assert copy.eval("target == (abs(a) > 1)").mean() > 0.98


def test_other_columns_follow_a_category_of_hundreds_of_values():
    rng = np.random.default_rng(0)
    shop, prices, is_urban = rng.integers(0, 300, 6000), rng.normal(size=300), rng.random(300) < 0.5
    price, by_card = prices[shop] + rng.normal(0, 0.4, 6000), rng.random(6000) < 0.1 + 0.8 * is_urban[shop]
    source = pd.DataFrame({"shop": pd.Categorical(shop), "price": price, "by_card": by_card})
    means = [own.groupby("shop").mean() for own in (source, copy_of(source))]
    assert means[0].corrwith(means[1]).min() > 0.9


def test_a_coefficient_against_the_correlation_keeps_its_size():
    """For a given area, more rooms mean a lower price."""
    rng = np.random.default_rng(0)
    area = rng.normal(size=1500)
    rooms = np.clip(np.round(4 + area + rng.normal(0, 0.7, 1500)), 1, 7)
    price = np.exp(0.3 * area - 0.04 * rooms + rng.normal(0, 0.15, 1500))
    source = pd.DataFrame({"area": area, "rooms": rooms, "price": price})
    copy = copy_of(source, 20_000, target="price", candidates=3)
    real, synthetic = (np.linalg.lstsq(own.assign(price=1), np.log(own["price"]))[0] for own in (source, copy))
    assert synthetic[:2] == pytest.approx(real[:2], rel=0.25)
