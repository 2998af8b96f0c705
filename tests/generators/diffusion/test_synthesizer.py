import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.base import clone

from tests.copies import copy_of, fitted
from tests.workspace import customers
from tree_assets import DoubleEnsembleRegressor, Synthesizer, TreeAssetsError
from tree_assets.generators.diffusion import steps
from tree_assets.schema.table import infer_schema


@pytest.fixture(scope="module")
def model():
    return Synthesizer(target="churned", n_jobs=1).fit(customers())


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.zip")
    return tmp_path / "model.zip"


def test_a_seed_gives_one_result_for_any_n_jobs(model):
    other = Synthesizer(target="churned", n_jobs=3, n_jobs_xgb=2).fit(customers())
    assert_frame_equal(other.sample(5000), model.sample(5000))


def test_so_it_does_under_the_reference_preset():
    assert_frame_equal(*(copy_of(customers(), preset="reference", target="churned", n_jobs=jobs) for jobs in (1, 3)))


def test_another_seed_gives_other_rows_and_a_shorter_copy_is_the_head_of_a_longer(model):
    assert_frame_equal(model.sample(10), model.sample(100).head(10))
    assert not model.sample(10).equals(model.sample(10, random_state=1))
    assert len(model.sample()) == 300 and model.sample(0).dtypes.equals(customers().dtypes)


def test_an_option_overrides_the_preset_and_xgboost_params_are_merged():
    settings = Synthesizer(preset="reference", timesteps=7, xgboost_params={"max_depth": 2}).options.settings
    assert (settings.noise.timesteps, settings.noise.noise_samples_per_row) == (7, 100)
    assert settings.trees.xgboost_params == {"n_estimators": 100, "max_depth": 2, "reg_lambda": 0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta_max": 4}, "belongs to the linear schedule"),
        ({"preset": "reference", "sigma_min": 0.1}, "belongs to the geometric schedule"),
        ({"dropout_token": "missing"}, "no effect while dropout is 0"),
        ({"timestep": 4}, "timesteps"),
        ({"components": 0, "xgboost_params": {"n_estimators": 0}}, "leaves no model"),
        ({"xgboost_params": {"booster": "dart"}}, "cannot set booster"),
        ({"xgboost_params": {"max_depth": "deep"}}, "XGBoost refused"),
        ({"target": "churn"}, "Did you mean 'churned'"),
        ({"noise_samples_per_row": 10**6}, "Lower noise_samples_per_row"),
    ],
)
def test_options_that_cannot_work_say_why(options, message):
    with pytest.raises(TreeAssetsError, match=message):
        Synthesizer(**options).fit(customers())


def test_sampling_needs_a_fit_and_a_count(model):
    with pytest.raises(TreeAssetsError, match="not fitted"):
        Synthesizer().sample(1)
    with pytest.raises(TreeAssetsError, match="whole number"):
        model.sample(-1)


def test_a_loaded_model_gives_the_same_rows(model, saved):
    assert_frame_equal(Synthesizer.load(saved).sample(50), model.sample(50))


def test_parameters_can_be_read_set_cloned_and_loaded(tmp_path):
    model = fitted(customers(), target="churned", columns={"age": {"min": 18}}, rules=["age <= 120"])
    model.save(tmp_path / "model.zip")
    assert Synthesizer.load(tmp_path / "model.zip").get_params() == model.get_params()
    assert_frame_equal(clone(model).fit(customers()).sample(20), model.sample(20))
    assert clone(model).set_params(timesteps=4).options.settings.noise.timesteps == 4


def test_per_class_survives_a_class_that_the_subsample_misses():
    source, settings = customers(), Synthesizer(per_class=True, components=0).options.settings
    training = steps.encode(source, infer_schema(source), "churned", settings.encoding, 0)
    corrupted = steps.corrupt(0, training, settings.noise, 0)
    rows = np.flatnonzero(corrupted.clean.codes[:, training.class_column] == 0)
    parts = {name: getattr(corrupted, name)[rows] for name in ("noisy", "clean", "groups")}
    denoiser = steps.fit_denoiser(replace(corrupted, **parts), steps.Prior(None), settings.trees, 0)
    assert [len(bundle.forest.trees) > 0 for bundle in denoiser.bundles] == [True, True]


def test_a_damaged_foreign_or_newer_model_is_refused(saved):
    with pytest.raises(TreeAssetsError, match="holds a Synthesizer"):
        DoubleEnsembleRegressor.load(saved)
    saved.write_bytes(saved.read_bytes()[:-500])
    with pytest.raises(TreeAssetsError, match="damaged"):
        Synthesizer.load(saved)
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr("tree-assets.json", '{"kind": "Synthesizer", "format": 99}')
    with pytest.raises(TreeAssetsError, match="Upgrade"):
        Synthesizer.load(saved)


@pytest.mark.parametrize("preset", ["default", "reference"])
def test_no_rare_category_or_extreme_value_is_saved_or_drawn(preset, tmp_path):
    extremes = 7_654_321.0 + 1111 * np.arange(4)
    source = customers().assign(wealth=np.r_[extremes, np.random.default_rng(0).lognormal(8, 1, 296).round()])
    source.loc[:3, "country"] = "Atlantis"
    model = fitted(source, preset=preset)
    copy = model.sample(5000)
    assert "Atlantis" not in set(copy["country"]) and copy["wealth"].max() < 1e6

    model.save(tmp_path / "model.zip")
    numbers, categories = [], []
    with zipfile.ZipFile(tmp_path / "model.zip") as archive:
        record = archive.read("record.json")
        json.loads(record, parse_float=lambda text: numbers.append(float(text)))
        for name in archive.namelist():
            if name.endswith(".npy"):
                numbers += np.load(io.BytesIO(archive.read(name))).ravel().tolist()
            elif name.endswith(".parquet"):
                categories += pd.read_parquet(io.BytesIO(archive.read(name))).to_numpy().ravel().tolist()
    assert "NO" in categories and "Atlantis" not in categories and b"Atlantis" not in record
    assert not np.isin(extremes, numbers).any()


def test_a_column_that_is_far_off_draws_a_warning():
    towns = ["Oslo"] * 100 + [f"Town {number}" for number in range(200)]
    with pytest.warns(UserWarning, match=r"'town' of the copy is far off: .* 6\d% apart") as caught:
        fitted(customers().assign(town=towns), columns={"town": {"kind": "category"}})
    assert len(caught) == 1
