"""What each released format stored still opens, and gives the same results. `make.py` wrote the archives."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from scipy.stats import ks_2samp

from tests.workspace import Workspace, command
from tree_assets import (
    DatabaseSynthesizer,
    DoubleEnsembleClassifier,
    DoubleEnsembleRegressor,
    Synthesizer,
    TreeAssetsError,
)
from tree_assets.pipeline.task import read_frame
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.store import Store

FIRST, *LATER = sorted(Path(__file__).parent.glob("format_*.zip"))


@pytest.fixture(params=[FIRST, *LATER], ids=lambda path: path.stem)
def released(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path)


def test_a_synthesizer_gives_the_same_distribution(released):
    expected = pd.read_parquet("distribution.parquet")
    sampled = Synthesizer.load("synthesizer.zip").sample(len(expected))
    assert sampled.eval("signup <= last_seen").all() and list(sampled) == list(expected)
    left, right = (
        pd.get_dummies(own.drop(columns=["customer_id", "email"]).eval("wait = last_seen - signup"), dummy_na=True)
        for own in (sampled, expected)
    )
    assert max(ks_2samp(left[name].dropna(), right[name].dropna(), method="asymp").statistic for name in right) < 0.04
    assert (left.rank().corr() - right.rank().corr()).abs().max(axis=None) < 0.07


@pytest.mark.parametrize("estimator", [DoubleEnsembleClassifier, DoubleEnsembleRegressor])
def test_a_predictor(released, estimator):
    rows = pd.read_parquet("predicted.parquet")
    predicted = estimator.load(f"{estimator.__name__}.zip").predict(rows)
    assert list(predicted) == pytest.approx(rows[estimator.__name__].tolist())


@pytest.mark.parametrize("released", [FIRST], indirect=True)
def test_a_predictor_of_format_1_says_that_it_cannot_explain(released):
    model, rows = DoubleEnsembleRegressor.load("DoubleEnsembleRegressor.zip"), pd.read_parquet("predicted.parquet")
    for method in (model.explain, model.predict_interval):
        with pytest.raises(TreeAssetsError, match="an earlier release"):
            method(rows)


@pytest.mark.parametrize("released", LATER, indirect=True)
def test_histories_and_a_database_give_the_same_distribution(released):
    copies = {
        "histories": Synthesizer.load("histories.zip").sample(entities=1200),
        "orders": DatabaseSynthesizer.load("database.zip").sample(scale=3)["orders"],
    }
    for name, sampled in copies.items():
        expected = pd.read_parquet(f"{name}.parquet")
        assert list(sampled) == list(expected) and len(sampled) == pytest.approx(len(expected), rel=0.05)
        assert all(ks_2samp(sampled[own], expected[own]).statistic < 0.05 for own in ("signup", "refund"))


def test_a_database_of_format_2_with_every_shape_of_key_still_joins():
    """Release dabaa60 fitted it to `shop(150)`, so it has tiny, public and self-referencing tables."""
    model = DatabaseSynthesizer.load(Path(__file__).with_name("shop_format_2.zip"))
    copy = JoinIndex(model.fitted_.model.database, model.sample())
    assert len(copy.frames["customers"]) == 150 and len(copy.frames["lines"]) == pytest.approx(950, rel=0.2)
    assert all((copy.parents(key) >= 0).all() for key in copy.database.keys_from("lines"))
    agreements = [relation for relation in model.fitted_.model.relations if relation.kind == "agreement"]
    assert len(agreements) == 3 and not any(relation.violated(copy).any() for relation in agreements)


@pytest.mark.parametrize("released", LATER, indirect=True)
def test_a_version_can_be_restored(released):
    files = released.files()
    shutil.rmtree(released.output)
    assert command("restore", "customers", 1).exit_code == 0 and released.files() == files


def test_a_store(released):
    store = Store(released.store, "customers")
    assert all(store.find(entry.name) for entry in released.entries())
    assert command("clean").exit_code == 0
    approved = read_frame(store.recall("approved", "synthetic"))
    pd.testing.assert_frame_equal(approved, released.copy(), check_dtype=False)

    result = released.with_rows(pd.read_csv(released.source)[:70]).run()
    assert result.exit_code == 0 and "It had 120 rows, and has 70" in result.output
