"""Each preset, and each option of the reference method, recovers a known distribution. The table is simulated."""

import numpy as np
import pandas as pd
import pytest

from tree_assets import Synthesizer

SMALL = {"timesteps": 20, "noise_samples_per_row": 8, "xgboost_params": {"n_estimators": 20, "max_depth": 4}}
REFERENCE = {"preset": "reference", **SMALL}


@pytest.fixture(scope="module")
def source():
    x, z, w, u = np.random.default_rng(0).normal(size=(4, 1500))
    return pd.DataFrame(
        {
            "x": x,
            "y": 0.8 * x + 0.6 * z,
            "modes": np.where(u > 0.5, 5, -5) + w,
            "side": np.where(x + 0.3 * w > 0, "right", "left"),
        }
    )


@pytest.mark.parametrize(
    ("options", "slack"),
    [
        ({}, 1),
        ({"xgboost_params": {"n_estimators": 0}}, 1),
        ({"components": 0}, 2),
        (REFERENCE, 3),
        (REFERENCE | {"target": "side", "dropout_token": "missing"}, 3),
        (REFERENCE | {"sampler": "ddim", "objective": "v", "dropout_token": "random"}, 3),
    ],
    ids=["default", "prior alone", "trees alone", "reference", "per class", "ddim and v"],
)
def test_correlated_normals_two_modes_and_a_category_that_follows_a_number(source, options, slack):
    copy = Synthesizer(**options).fit(source).sample(4000)
    assert copy["x"].corr(copy["y"]) == pytest.approx(0.8, abs=0.04 * slack)
    assert copy["x"].mean() == pytest.approx(0, abs=0.07 * slack)
    assert copy["x"].std() == pytest.approx(1, abs=0.07 * slack)
    assert (copy["modes"] > 0).mean() == pytest.approx(0.31, abs=0.04 * slack)
    assert (copy["modes"].abs() < 1.5).mean() < 0.01 * slack
    assert ((copy["x"] > 0) == (copy["side"] == "right")).mean() == pytest.approx(0.91, abs=0.03 * slack)


def test_the_tails_run_on_only_if_asked(source):
    rows = source[["x"]][:200]
    clipped, free = (Synthesizer(clip_extremes=clip).fit(rows).sample(20_000)["x"] for clip in (True, False))
    assert free.min() < rows["x"].min() <= clipped.min() and clipped.max() <= rows["x"].max() < free.max()


def test_a_small_table_is_not_remembered():
    """Rows that the model saw are hardly nearer to the copy than rows that it did not."""
    nearer = []
    for seed in range(4):
        train, unseen = np.random.default_rng(seed).normal(size=(2, 200, 5))
        copy = Synthesizer(random_state=seed).fit(pd.DataFrame(train)).sample().to_numpy()
        seen, other = (np.linalg.norm(own[:, None] - copy, axis=2).min(axis=1) for own in (train, unseen))
        nearer.append((seen[:, None] < other).mean())
    assert np.mean(nearer) < 0.56
