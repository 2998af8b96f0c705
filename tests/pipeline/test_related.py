"""Predicting a table of a database, and a history with `lags`, in whole runs."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.features.shop import TABLES, on, shop
from tests.workspace import SMALL_ENSEMBLE, command
from tree_assets import DoubleEnsembleClassifier, build_definitions
from tree_assets.config.project import load_project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.pipeline.graph.features import output_folder

SHOP = {name: frame for name, frame in shop(300).items() if name != "lines"}
CHURN = SMALL_ENSEMBLE | {"time": "asked_on", "explain": 1, "apply_to": "new.csv", "n_jobs": 1}


def configure(folder, customers, frames=SHOP, **database):
    with closing(sqlite3.connect(folder / "shop.sqlite")) as source:
        for name, frame in frames.items():
            frame.to_sql(name, source, index=False, if_exists="replace")
    tables = {name: TABLES[name] for name in frames} | {"customers": TABLES["customers"] | customers}
    config = {"databases": {"shop": {"source": "shop.sqlite", "tables": tables, "synthesize": False} | database}}
    (folder / "tables.yaml").write_text(yaml.safe_dump(config))
    return folder / "tables.yaml"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    new = SHOP["customers"].drop(columns="churned")[::-3].assign(id=lambda rows: "0" + rows["id"].astype(str))
    pd.concat([new, new[:1].assign(id="x", region_id=9, asked_on=pd.NaT)]).to_csv(folder / "new.csv", index=False)
    printed = command(
        "run", configure(folder, {"target": "churned", "predict": CHURN}), "--junit", folder / "checks.xml"
    )
    assert printed.exit_code == 0, printed.output
    files = {path.stem: pd.read_parquet(path) for path in (folder / "output/shop/customers").glob("*.parquet")}
    return folder, printed.output, files


def test_churn_is_found_in_the_orders_and_explained_in_words(first):
    folder, printed, files = first
    test = files["predictions"].query("split == 'test'")
    assert (test["prediction"] == test["churned"]).mean() > 0.95
    assert set(test["reason_1"]) <= {"orders in the last 30 days", "days since the last of the orders"}
    assert {"id", "asked_on"} <= set(test) and "Predictions for customers: auc" in printed
    assert (
        not (folder / "output/shop/share").exists()
        and 'name="customers/constant"' in (folder / "checks.xml").read_text()
    )
    (warning,) = json.loads((folder / "output/shop/customers/metrics.json").read_text())["predictions"]["warnings"][:1]
    assert 'href="./customers/report.html"' in (folder / "output/shop/report.html").read_text()
    assert "could leak the future: regions." in warning and warning in printed


def test_new_rows_and_the_saved_predictor_get_the_same_predictions(first):
    folder, printed, files = first
    assert "1 of the 101 rows to score have no 'asked_on'" in printed and "name no row of 'regions'" in printed
    expected = files["predictions"].filter(like="probability")
    np.testing.assert_allclose(files["scored"].filter(like="probability")[:-1], expected[::-3])
    model = DoubleEnsembleClassifier.load(folder / "output/shop/customers/predictor.zip")
    np.testing.assert_allclose(model.predict_proba(files["features"]), expected)
    assert "email" not in files["features"]


def test_a_restored_predictor_scores_with_its_own_features(first):
    folder, _, files = first
    config = configure(
        folder, {"target": "churned", "predict": CHURN | {"exclude": "orders in the last 30 days", "horizon": 5}}
    )
    scored = folder / "output/shop/customers/scored.parquet"
    assert "This is version 2" in command("run", config).output and not pd.read_parquet(scored).equals(files["scored"])
    assert command("restore", "shop", 1, config).exit_code == command("run", config).exit_code == 0
    pd.testing.assert_frame_equal(pd.read_parquet(scored), files["scored"])


def test_each_predicted_table_has_its_own_assets_and_folds(tmp_path):
    walking = {"walk_forward": {"every": "month"}}
    orders = TABLES["orders"] | {"target": "total", "predict": {"time": "placed_on"} | walking}
    customers = TABLES["customers"] | {"target": "churned", "predict": {"time": "asked_on"} | walking}
    config = configure(tmp_path, {}, tables={"customers": customers, "orders": orders, "regions": TABLES["regions"]})
    graph = build_definitions(config).resolve_asset_graph()
    folds = {
        key.path[1]: graph.get(key).partitions_def for key in graph.get_all_asset_keys() if key.path[-1] == "fold_model"
    }
    assert folds["customers"].name != folds["orders"].name


@pytest.mark.parametrize(
    ("customers", "message"),
    [
        ({"predict": True}, "customers: predicting needs rows and a target"),
        ({"target": "churned", "predict": {"lags": True}}, "Say which are earlier"),
        ({"target": "churned", "predict": {"tme": "asked_on"}}, "customers.predict: unknown key 'tme'"),
        ({"target": "churned", "predict": False}, "nothing to do"),
    ],
)
def test_a_config_that_cannot_predict_is_refused(tmp_path, customers, message):
    with pytest.raises(TreeAssetsError, match=message):
        load_project(configure(tmp_path, customers, {"customers": SHOP["customers"]}))


def test_no_tables_predictions_go_to_share_or_out_of_the_folder():
    folders = [output_folder(table) for table in ("billing.invoices", "Share", "../up")]
    assert folders[:2] == ["billing.invoices/", "table_Share/"] and folders[2].startswith("___up_")


def test_a_history_is_predicted_from_its_lags_with_intervals_and_through_time(fresh):
    rng = np.random.default_rng(0)
    sold = (rng.normal(0, 9, (12, 1)) + rng.normal(size=(12, 70))).round(2).ravel()
    rows = pd.DataFrame({"store": np.repeat(np.arange(12), 70), "day": on(np.tile(np.arange(70), 12)), "sold": sold})
    options = {"time": "day", "lags": True, "interval": 0.8, "epochs": 40, "walk_forward": {"every": "month"}}
    printed = fresh.with_rows(rows).configure(False, options, target="sold", entity="store").run()
    assert printed.exit_code == 0 and "gives the target away" not in printed.output, printed.output
    test = pd.read_parquet(fresh.output / "predictions.parquet").query("split == 'test'")
    assert test["sold"].between(test["lower"], test["upper"]).mean() == pytest.approx(0.8, abs=0.15)
    for predicted in (test, pd.read_parquet(fresh.output / "walk_forward.parquet")):
        assert 0.8 < (predicted["prediction"] - predicted["sold"]).std() < 3  # The noise has 1, and the stores 9.
