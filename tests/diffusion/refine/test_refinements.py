"""The refinements, each on a small simulated table that needs it."""

import numpy as np
import pandas as pd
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
