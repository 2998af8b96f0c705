"""What one person alone has reaches neither the copy nor the model. The tables are simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.copies import fitted
from tree_assets import Synthesizer
from tree_assets.learning.quantiles import fit_quantiles, winsorize


def membership_auc(train, unseen, copy):
    points = np.split(pd.get_dummies(pd.concat([train, unseen, copy])).to_numpy(float), [len(train), -len(copy)])
    seen, other = (
        ((own**2).sum(1)[:, None] - 2 * own @ points[2].T + (points[2] ** 2).sum(1)).min(1) for own in points[:2]
    )
    return (seen[:, None] < other).mean()


def test_an_unrelated_category_of_many_values_is_not_remembered():
    rng = np.random.default_rng(0)
    label = rng.integers(0, 3, 4800)
    frame = pd.DataFrame(rng.normal(size=(4800, 2)) + label[:, None], columns=["x", "y"])
    frame = frame.assign(label=pd.Categorical(label), unrelated=pd.Categorical(rng.integers(0, 60, 4800)))
    assert membership_auc(frame[:2400], frame[2400:], Synthesizer().fit(frame[:2400]).sample()) < 0.53


def test_a_number_is_not_handed_on_because_one_person_has_it_often():
    rng = np.random.default_rng(0)
    patient = np.r_[np.repeat(np.arange(150), 8), np.zeros(100, int)]
    source = pd.DataFrame({"age": rng.uniform(20, 80, 150).round(6)[patient], "dose": rng.normal(size=len(patient))})
    model = fitted(source.assign(patient_id=patient), candidates=3)
    assert not model.sample(3000)["age"].isin(source["age"]).any()


@given(st.integers(0, 1000), st.integers(20, 400), st.integers(1, 12))
@settings(derandomize=True, deadline=None, max_examples=40)
def test_no_knot_is_a_value_that_few_entities_have(seed, people, visits):
    rng = np.random.default_rng(seed)
    entities = np.repeat(np.arange(people), rng.integers(1, visits + 1, people))
    own = np.where(rng.random(people) < 0.3, 0, rng.lognormal(0, 2, people) * rng.choice([-1, 1], people))
    values = own[entities]
    quantiles = fit_quantiles(winsorize(values, entities, 5), entities, 5)
    assert not np.isin(quantiles.values, own[own != 0]).any()
    assert (np.diff(quantiles.values) >= 0).all() and (np.diff(quantiles.ranks) >= 0).all()
    assert quantiles.ranks[[0, -1]] == pytest.approx([0, 1])
