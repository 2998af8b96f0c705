"""Trees are trained at the timesteps where they can beat the prior, and only there. The tables are simulated."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from tree_assets import Synthesizer
from tree_assets.generators.diffusion.trees import training


def fit(source, **options):
    """Which timesteps kept trees, and at how many any were trained."""
    with patch.object(training, "Trainer", wraps=training.Trainer) as trainer:
        model = (
            Synthesizer(components=1, candidates=1, n_jobs=1, **options).fit(source).fitted_.model.subject.root.model
        )
    return [denoiser.has_trees for denoiser in model.denoisers], trainer.call_count


@pytest.fixture
def normal():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["x", "y"]).eval("y = x + y")


def test_none_is_trained_where_the_prior_is_right(normal):
    assert fit(normal) == ([False] * 10, 0)


def test_a_fixed_number_of_trees_is_trained_all_the_same(normal):
    assert fit(normal, timesteps=3, xgboost_params={"n_estimators": 2}) == ([True] * 3, 3)


def test_the_screen_loses_no_timestep_that_pays(normal):
    source = normal.eval("y = abs(x) + (y - x) / 5").assign(z=normal["x"].where(normal["x"] > -0.5))
    kept, trained = fit(source)
    with patch.object(training, "_expected_gain", return_value=np.inf):
        assert fit(source) == (kept, 10)
    assert 0 < sum(kept) <= trained < 10
