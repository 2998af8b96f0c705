"""The files under `output/`."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.workspace import SMALL_ENSEMBLE, SMALL_SYNTHESIZER, customers
from tree_assets import DoubleEnsembleClassifier, Synthesizer, read_table


def test_a_run_writes_these_files(first_run):
    workspace, _ = first_run
    assert workspace.files().keys() == {
        "share/synthetic.parquet",
        "share/report.html",
        "predictions.parquet",
        "predictor.zip",
        "synthesizer.zip",
        "metrics.json",
        "report.html",
    }
    predictions = pd.read_parquet(workspace.output / "predictions.parquet")
    assert list(predictions)[:4] == ["row", "split", "churned", "prediction"]
    assert predictions["row"].tolist() == list(range(300))
    auc = json.loads(workspace.files()["metrics.json"])["predictions"]["metrics"]["auc"]
    assert auc["low"] <= auc["ensemble"] - auc["baseline"] <= auc["high"]


@pytest.mark.parametrize("options", [{"n_jobs": 2}, {"preset": "reference", "noise_samples_per_row": 3, "n_jobs": 1}])
def test_the_assets_draw_the_estimators_rows(fresh, instance, options):
    options = SMALL_SYNTHESIZER | options | {"random_state": 3}
    fresh.configure(synthesize=options | {"holdout": 0}, predict=False, checks={"max_exact_copies": 1})
    result = fresh.run()
    assert result.exit_code == 0, result.output
    assert "did not run" in result.output
    model = Synthesizer(target="churned", **options | {"n_jobs": 3 - options["n_jobs"]}).fit(read_table(fresh.source))
    pd.testing.assert_frame_equal(fresh.copy(), model.sample(300))


def test_the_published_synthesizer_draws_the_copy(first_run):
    workspace, _ = first_run
    pd.testing.assert_frame_equal(Synthesizer.load(workspace.output / "synthesizer.zip").sample(), workspace.copy())


def test_a_runs_predictor_keeps_the_columns_that_it_reads(done):
    columns = {"age": {"kind": "category"}, "spend": {"kind": "drop"}}
    done.configure(synthesize=False, columns=columns | {"churned": {"kind": "boolean"}}).run()
    assert DoubleEnsembleClassifier.load(done.output / "predictor.zip").columns == columns


def test_the_assets_fit_the_estimators_model(first_run):
    workspace, _ = first_run
    predictions, frame = pd.read_parquet(workspace.output / "predictions.parquet"), read_table(workspace.source)
    X, y = frame.drop(columns="churned"), frame["churned"]
    train, valid = (predictions["split"] == part for part in ("train", "valid"))
    fitted = DoubleEnsembleClassifier(**SMALL_ENSEMBLE, n_jobs=1).fit(X[train], y[train], eval_set=(X[valid], y[valid]))
    for model in (fitted, DoubleEnsembleClassifier.load(workspace.output / "predictor.zip")):
        np.testing.assert_array_equal(model.predict_proba(X), predictions.filter(like="probability_"))


def test_new_rows_are_scored_without_retraining(done):
    new = customers(20, seed=1).drop(columns="churned")
    done.configure(synthesize=False, predict={"apply_to": "new.csv", "refit": True})
    new.to_csv("new.csv", index=False)
    before = done.files()
    assert done.run().exit_code == 0
    assert done.files()["predictions.parquet"] == before["predictions.parquet"]
    assert done.files()["predictor.zip"] != before["predictor.zip"]

    new[:1].to_csv("new.csv", index=False)
    assert done.run().steps("computed") == {"scored"}
    scored = pd.read_parquet(done.output / "scored.parquet").filter(like="probability_")
    np.testing.assert_allclose(
        scored, DoubleEnsembleClassifier.load(done.output / "predictor.zip").predict_proba(new[:1])
    )


def test_the_copy_is_steered_and_missing_cells_are_filled_without_refitting(done):
    steering = {"given": {"country": "NO"}, "balance": {"churned": {True: 0.25, False: 0.75}}}
    result = done.configure(synthesize=steering | {"rows": 100, "impute": True}).run("--only", "synthesize")
    assert result.exit_code == 0, result.output
    assert "denoisers" in result.steps("cached")
    assert set(done.copy()["country"]) == {"NO"}
    assert done.copy()["churned"].sum() == 25

    real, imputed = read_table(done.source), pd.read_parquet(done.output / "imputed.parquet")
    assert imputed.notna().all(axis=None)
    pd.testing.assert_frame_equal(imputed.mask(real.isna()), real)
    assert done.files("share").keys() == {"share/synthetic.parquet", "share/report.html"}


def test_a_file_of_partial_rows_gives_one_sample_each(done):
    ages = list(range(30, 70))
    pd.DataFrame({"age": ages}).to_csv("partial.csv", index=False)
    result = done.configure(synthesize={"given": "partial.csv"}).run("--only", "synthesize")
    assert result.exit_code == 0, result.output
    assert done.copy()["age"].tolist() == ages


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_another_format_takes_the_place_of_the_old_one(done, suffix):
    copy = done.copy()
    assert done.configure(synthesize={"format": suffix}).run().steps("computed") == {"export"}
    assert done.files("share").keys() == {f"share/synthetic.{suffix}", "share/report.html"}
    pd.testing.assert_frame_equal(read_table(done.output / f"share/synthetic.{suffix}"), copy)
