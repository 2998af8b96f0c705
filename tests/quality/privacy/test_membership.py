import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from tests.quality.simulated import assessed


def test_the_attack_is_the_auc_of_distances_between_ranks():
    rng = np.random.default_rng(0)
    source = pd.DataFrame(rng.normal(size=(500, 3)), columns=list("abc"))
    copy = source[100:] + rng.normal(0, 0.15, (400, 3))
    places = [source.rank(), copy.apply(lambda c: np.interp(c, np.sort(source[c.name]), np.arange(1, 501)))]
    expected = roc_auc_score(source.index >= 100, -cdist(*places).min(axis=1))
    assert 0.6 < expected < 0.95
    assert assessed(source, copy).headline["membership_auc"] == pytest.approx(expected, abs=0.002)
