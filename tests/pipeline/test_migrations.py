"""A store of format 1, as the first release left it."""

import json
import shutil
from pathlib import Path

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from tests.workspace import Workspace, command, failure
from tree_assets import DoubleEnsembleClassifier, build_definitions, read_table
from tree_assets.core.records import read_record
from tree_assets.ensemble.migrations import PREDICTOR_MIGRATIONS
from tree_assets.ensemble.steps import Predictor
from tree_assets.generators.diffusion.steps import Model
from tree_assets.pipeline.results import read_metadata, read_result
from tree_assets.store import Store


@pytest.fixture
def old(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "released" / "format_1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path)


def test_its_latest_models_and_metadata_open_after_a_clean(old):
    entries = old.entries()
    assert command("clean").exit_code == 0 and old.entries() == entries
    store = Store(old.store, "customers")
    predicted = read_result(store.recall("predictions", "predictor"), Predictor).predict(read_table(old.source))
    np.testing.assert_allclose(predicted, pd.read_parquet(old.output / "predictions.parquet").filter(like="probab"))
    assert len(read_result(store.recall("synthetic", "model"), Model).denoisers) == 3
    assert "membership" in {verdict.name for verdict in read_metadata([store.recall("approved", "approved")]).verdicts}


def test_a_users_asset_reads_its_copy_and_a_partial_run_starts_from_its_rows(old, instance):
    @dg.asset(ins={"rows": dg.AssetIn(["customers", "approved"])})
    def reader(rows):
        return rows

    definitions = dg.Definitions.merge(dg.Definitions(assets=[reader]), build_definitions(old.config))
    job = definitions.resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(instance=instance, asset_selection=[reader.key])
    pd.testing.assert_frame_equal(result.asset_value("reader"), old.copy(), check_dtype=False)
    result = old.materialize(instance, "validated")
    assert result.success, failure(result)


def test_its_predictor_keeps_what_was_declared_and_leaves_out_what_was_no_feature(old):
    assert DoubleEnsembleClassifier.load(old.output / "predictor.zip").columns.keys() == {"customer_id", "email"}
    folder = Store(old.store, "customers").recall("predictions", "predictor").folder
    record = json.loads((folder / "record.json").read_text())
    record["encoder"]["features"]["parts"][0]["column"]["declared"] |= {"min": 0}
    (folder / "record.json").write_text(json.dumps(record))
    assert read_record(Predictor, folder, PREDICTOR_MIGRATIONS).encoder.columns["age"].min == 0
