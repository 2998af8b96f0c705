import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from tree_assets.learning.forest import Forest, read_forest


@given(st.integers(0, 1000), st.sampled_from([1, 4, 12]), st.sampled_from([1, 3]))
@settings(derandomize=True, deadline=None, max_examples=15)
def test_the_walk_gives_what_xgboost_predicts(seed, depth, outputs):
    rng, sizes, read = np.random.default_rng(seed), [0, 5, 0, 40, 0], np.array([0, 1, 3, 4])
    table = np.array([rng.integers(0, size or 256, 3000) for size in sizes], np.uint8)
    signal = table[0] / 100 + table[1] % 2 + rng.normal(size=40)[table[3]] + rng.normal(size=3000)
    labels = signal if outputs == 1 else np.digitize(signal, [1, 2.5])
    rows = xgboost.DMatrix(table[read].T, labels, feature_types=list("qccq"), enable_categorical=True)
    rows.set_base_margin(np.zeros((3000, outputs)))
    params = {"max_depth": depth, "nthread": 1} | (
        {"objective": "multi:softprob", "num_class": 3} if outputs > 1 else {}
    )
    booster = xgboost.train(params, rows, 3)
    walked = read_forest(booster.save_raw("json"), read, sizes, outputs).predict(table, sizes)
    assert pytest.approx(booster.predict(rows, output_margin=True).reshape(3000, outputs), abs=1e-5) == walked.T


def test_a_forest_that_points_outside_itself_is_refused():
    with pytest.raises(ValueError, match="do not fit"):
        Forest(np.zeros(1), np.array([[0, 1, 2]]), np.uint16([[0, 0, 255, 9, 2]]), np.zeros(2, np.float32))
