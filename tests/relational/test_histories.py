import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from tests.relational.simulated import STATES, TRANSITIONS, before, fitted, visits
from tree_assets import Synthesizer, TreeAssetsError


@pytest.fixture(scope="module")
def source():
    return visits(1200).sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def model(source):
    return fitted(source)


@pytest.fixture(scope="module")
def copy(model):
    return model.sample(entities=3000)


def test_a_markov_chain_is_recovered(copy):
    found = pd.crosstab(before(copy, "state"), copy["state"], normalize="index").loc[STATES, STATES].to_numpy()
    assert np.abs(found - TRANSITIONS).max() < 0.05 and found[0, 2] < 0.003


@pytest.mark.parametrize("lag", [1, 2, 4, 8])
def test_an_autoregression_with_entity_effects_is_recovered(copy, lag):
    # Half of the variance is the patient's own, and the other half decays by 0.6 at each visit.
    assert copy["level"].corr(before(copy, "level", lag)) == pytest.approx(0.5 + 0.5 * 0.6**lag, abs=0.06)
    assert copy["level"].var() == pytest.approx(2, rel=0.15)


def test_what_is_fixed_stays_fixed_and_keys_are_new(source, copy):
    assert copy.groupby("patient_id")["sex"].nunique().eq(1).all() and copy["patient_id"].nunique() == 3000
    assert not copy["patient_id"].isin(source["patient_id"]).any() and copy.dtypes.equals(source.dtypes)


def test_time_goes_forward_on_weekdays_at_the_real_pace(source, copy):
    real, gaps = (own.sort_index() for own in (source, copy))
    real, gaps = ((own["day"] - before(own, "day")).dt.days.dropna() for own in (real, gaps))
    assert gaps.min() >= 1 and ks_2samp(real, gaps).statistic < 0.05 and copy["day"].dt.day_of_week.max() == 4


def test_counters_and_running_totals_follow_from_the_row_before(copy):
    assert (copy["number"] == copy.groupby("patient_id").cumcount() + 1).all()
    assert np.allclose(copy["paid"], copy.groupby("patient_id")["fee"].cumsum())


def test_lengths_are_kept(source, copy):
    assert ks_2samp(*(own.groupby("patient_id").size() for own in (source, copy))).statistic < 0.04


def test_the_size_is_in_entities_or_in_rows_of_whole_histories(model):
    assert model.sample()["patient_id"].nunique() == 1200
    assert 500 - 13 < len(model.sample(500)) <= 500
    assert model.sample(1)["patient_id"].nunique() == 1
    assert model.sample(0).shape == model.sample(entities=0).shape == (0, 8)
    with pytest.raises(TreeAssetsError, match="not both"):
        model.sample(10, entities=10)


def test_only_an_entitys_own_columns_can_be_steered(model):
    assert set(model.sample(entities=30, given={"sex": "f"})["sex"]) == {"f"}
    assert model.sample(entities=40, balance="sex").groupby("patient_id")["sex"].first().eq("f").sum() == 20
    partial = model.sample(given=pd.DataFrame({"sex": ["m", "f", "m"]}))
    assert partial.groupby("patient_id", sort=False)["sex"].first().tolist() == ["m", "f", "m"]
    with pytest.raises(TreeAssetsError, match="'state' changes within a history"):
        model.sample(given={"state": "ill"})


def test_a_saved_model_gives_the_same_copy_on_any_number_of_threads(model, tmp_path):
    model.save(tmp_path / "model.zip")
    loaded = Synthesizer.load(tmp_path / "model.zip").set_params(n_jobs=2)
    assert loaded.order_by == ["day"] and loaded.sample(entities=50).equals(model.sample(entities=50))


def test_what_histories_cannot_do_is_said(model, source):
    with pytest.raises(TreeAssetsError, match="not histories"):
        model.impute(source)
    with pytest.raises(TreeAssetsError, match="this model has none"):
        fitted(source.head(100), entity=None, order_by=None).sample(entities=5)


def test_nothing_happens_while_the_shop_is_shut():
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 60, 3000)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(days + 15 * (days // 20), "D").round("s")
    source = pd.DataFrame({"customer_id": rng.integers(0, 300, 3000), "at": times})
    copy = fitted(source, entity="customer_id", order_by="at").sample()
    assert ((copy["at"] - times.min()).dt.days % 35 > 20).mean() < 0.015
