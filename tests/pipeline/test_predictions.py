"""The predictor in production: reasons, intervals, checks of new rows, and retraining through time."""

import json
import re

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from tests.workspace import command, customers
from tree_assets import build_definitions

WALKING = {"time": "day", "horizon": 2, "walk_forward": {"every": "month", "window": "2 months"}}


def sales(days):
    """Simulated. The first days are the same however many there are."""
    noise = np.random.default_rng(0).normal(size=(days * 8, 2))
    day = pd.date_range("2024-01-01", periods=days).repeat(8)
    return pd.DataFrame({"day": day, "price": noise[:, 0].round(2), "sold": (3 * noise[:, 0] + noise[:, 1]).round(2)})


def folds_of(result):
    made = (event.materialization for event in result.get_asset_materialization_events())
    return [one.partition for one in made if one.partition and not one.metadata["cached"].value]


def test_reasons_and_intervals_are_written_beside_each_prediction(fresh):
    rows = sales(200).assign(noise=np.random.default_rng(1).normal(size=1600).round(2)).drop(columns="day")
    fresh.with_rows(rows).configure(False, {"explain": 2, "interval": 0.9, "epochs": None}, target="sold")
    assert (result := fresh.run()).exit_code == 0 and "Warning from coverage" not in result.output
    test = pd.read_parquet(fresh.output / "predictions.parquet").query("split == 'test'")
    assert (test["reason_1"] == "price").mean() > 0.9
    assert (test["contribution_1"].abs() >= test["contribution_2"].abs()).all()
    assert test["sold"].between(test["lower"], test["upper"]).mean() == pytest.approx(0.9, abs=0.05)


def test_intervals_that_fail_on_later_dates_get_a_warning(fresh):
    rows = sales(200)
    rows["sold"] += 4 * (rows.index >= 1300)
    result = fresh.with_rows(rows).configure(False, {"time": "day", "interval": 0.9}, target="sold").run()
    assert result.exit_code == 0 and "Warning from coverage" in result.output


@pytest.mark.parametrize(
    ("change", "warned"),
    [
        ({}, set()),
        ({"age": lambda rows: -rows["age"]}, {"scored_rules", "scored_range", "scored_drift"}),
        ({"spend": lambda rows: rows["spend"] * 100}, {"scored_range", "scored_drift"}),
        ({"country": "FI"}, {"unseen_categories"}),
    ],
)
def test_the_rows_to_score_are_checked(fresh, change, warned):
    customers(seed=3).assign(**change).to_csv("new.csv", index=False)
    printed = fresh.configure(False, {"apply_to": "new.csv"}, columns={"age": {"min": 0}}).run()
    found = {name for name in ("scored_rules", "scored_range", "scored_drift", "unseen_categories")
             if f"Warning from {name}" in printed.output}  # fmt: skip
    assert printed.exit_code == 0
    assert warned <= found <= warned | ({"scored_drift"} if warned else set())


def test_a_run_that_only_predicts_names_its_features_its_class_and_its_unreadable_cells_but_no_copy(fresh):
    rows = customers().assign(
        customer_id=np.arange(300) // 3, churned=lambda rows: rows["churned"].map({True: "left", False: "kept"})
    )
    rows[:3].assign(age=["40", "85+", ""]).to_csv("new.csv", index=False)
    printed, page = fresh.with_rows(rows).configure(False, {"apply_to": "new.csv"}).run(), fresh.output / "report.html"
    assert "'churned' is predicted from 'age', 'spend', 'country'." in printed.output
    words = printed.output + re.sub(r"(?s)<style.*</style>|<[^>]*>", "", page.read_text())
    assert not re.findall(r".*(?:\bcopy|invented).*", words) and "about the class left" in words
    assert pd.read_parquet(fresh.output / "scored.parquet")["unreadable"].fillna("").tolist() == ["", "age", ""]


def test_new_dates_train_only_the_new_fold(fresh, instance):
    fresh.with_rows(sales(140)).configure(False, WALKING, target="sold")
    assert folds_of(fresh.materialize(instance)) == ["2024-03-01", "2024-04-01", "2024-05-01"]
    before = pd.read_parquet(fresh.output / "walk_forward.parquet")
    assert folds_of(fresh.with_rows(sales(170)).materialize(instance)) == ["2024-06-01"]

    after = pd.read_parquet(fresh.output / "walk_forward.parquet")
    pd.testing.assert_frame_equal(after[: len(before)], before)
    assert (pd.to_datetime(after["day"]) >= pd.to_datetime(after["fold"])).all()
    assert len(json.loads((fresh.output / "metrics.json").read_text())["walk_forward"]["folds"]) == 4
    assert "2024-06-01" in (fresh.output / "report.html").read_text()
    metrics = json.loads((fresh.output / "metrics.json").read_text())
    overall, checks = metrics["walk_forward"]["overall"]["metrics"], {one["name"]: one for one in metrics["checks"]}
    assert overall["rmse"] < overall["rmse_of_last_value"]
    assert checks["last_value"]["status"] == checks["walk_forward_last_value"]["status"] == "passed"


def test_a_fold_never_sees_its_own_dates_or_those_of_the_horizon(fresh):
    rows = sales(100)
    fresh.with_rows(rows).configure(False, WALKING, target="sold").run()
    before = pd.read_parquet(fresh.output / "walk_forward.parquet").query("fold == '2024-04-01'")["prediction"]

    def april_after_a_change_from(day):
        fresh.with_rows(rows.assign(sold=rows["sold"].mask(rows["day"] >= day, 50))).run()
        return pd.read_parquet(fresh.output / "walk_forward.parquet").query("fold == '2024-04-01'")["prediction"]

    assert april_after_a_change_from("2024-03-30").equals(before)
    assert not april_after_a_change_from("2024-03-29").equals(before)


def test_one_partition_can_be_backfilled(fresh, instance):
    fresh.with_rows(sales(140)).configure(False, WALKING, target="sold")
    definitions, key = build_definitions(fresh.config), dg.AssetKey(["customers", "fold_model"])
    sensor, context = definitions.resolve_sensor_def("customers_list_folds"), dg.build_sensor_context(instance=instance)
    assert fresh.materialize(instance, *(asked.path[1] for asked in sensor(context).asset_selection)).success
    assert isinstance(sensor(context), dg.SkipReason)
    job = definitions.resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(instance=instance, asset_selection=[key], partition_key="2024-04-01")
    assert folds_of(result) == ["2024-04-01"]
    assert folds_of(fresh.materialize(instance)) == ["2024-03-01", "2024-05-01"]


def test_the_results_of_a_predictor_go_when_it_is_replaced_or_withdrawn(fresh):
    def results():
        return {"scored.parquet", "walk_forward.parquet"} & set(fresh.files())

    sales(2).to_csv("new.csv", index=False)
    fresh.with_rows(sales(70)).configure(False, WALKING | {"apply_to": "new.csv"}, target="sold").run()
    assert len(results()) == 2
    printed = fresh.configure(False, target="price").run().output
    assert not results() and "Removed output/customers/scored.parquet" in printed
    assert "published_model: Does not apply" in printed
    assert command("restore", "customers", 1).exit_code == 0 and results() == {"walk_forward.parquet"}
    printed = fresh.configure(False, WALKING | {"apply_to": "new.csv", "epochs": 5}, target="sold").run().output
    assert len(results()) == 2 and "Removed" not in printed
    sales(2)[[]].assign(other=1).to_csv("new.csv", index=False)
    assert fresh.configure(False, {"apply_to": "new.csv", "epochs": 4}, target="sold").run().exit_code
    assert results() == {"scored.parquet"}
    assert command("withdraw", "customers", 4).exit_code == 0 and not results()
