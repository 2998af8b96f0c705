import time
from concurrent.futures import CancelledError

import numpy as np
import pandas as pd
import pytest

from tests.ensemble.support import QUICK, run_graph, simulated, with_dates
from tree_assets import DoubleEnsembleClassifier, DoubleEnsembleRegressor, TreeAssetsError
from tree_assets.core.records import read_record, write_record
from tree_assets.core.workers import Threads
from tree_assets.ensemble import steps
from tree_assets.ensemble.options import Boosting
from tree_assets.ensemble.split import TEST, TRAIN, VALID


def trees(run):
    return [[array.tolist() for array in vars(sub_model.trees).values()] for sub_model in run.sub_models]


def test_no_row_of_a_later_part_changes_a_sub_model():
    frame = with_dates(simulated())
    run = run_graph(frame, time="day", horizon=2)
    later, other = run.splits.parts != TRAIN, with_dates(simulated(seed=1, categories=9))
    other[["a", "y"]] *= 1000
    changed = run_graph(pd.concat([frame[~later], other[later]]), time="day", horizon=2)
    assert trees(changed) == trees(run)
    assert changed.predictor.predict(frame).tolist() == run.predictor.predict(frame).tolist()

    frame.loc[0, "y"] += 1
    assert trees(run_graph(frame, time="day", horizon=2)) != trees(run)


def test_no_excluded_column_changes_a_sub_model():
    frame = simulated()
    assert trees(run_graph(frame.assign(hint=frame["y"]), exclude="hint")) == trees(run_graph(frame))
    with pytest.raises(TreeAssetsError, match=r"'nois' is not a column.*'noise'"):
        run_graph(frame, exclude=["nois"])


def test_one_more_sub_model_leaves_the_others():
    assert trees(run_graph(simulated(), num_models=4))[:3] == trees(run_graph(simulated()))


def test_the_number_of_threads_changes_nothing():
    frame = simulated(60_000, classes=2)
    frame = frame.join(frame[["a", "noise", "sparse"]].shift(1).add_prefix("last_"))
    params = {"bagging_fraction": 0.8, "bagging_freq": 1, "feature_fraction": 0.8}
    serial, parallel = (run_graph(frame, num_models=2, epochs=5, n_jobs=n, lightgbm_params=params) for n in (1, 3))
    assert trees(serial) == trees(parallel)
    assert [member.history for member in serial.sub_models] == [member.history for member in parallel.sub_models]
    assert serial.predictor.predict(frame, 1).tolist() == parallel.predictor.predict(frame, 3).tolist()


@pytest.mark.parametrize(("estimator", "classes"), [(DoubleEnsembleRegressor, 0), (DoubleEnsembleClassifier, 3)])
def test_the_estimator_and_the_steps_agree(estimator, classes):
    frame, options = with_dates(simulated(classes=classes)), {"early_stopping_rounds": 2, "random_state": 7}
    run, X, y = run_graph(frame, **options), frame.drop(columns="y"), frame["y"]
    train, valid = run.splits.rows(TRAIN), run.splits.rows(VALID)
    model = estimator(**QUICK, **options).fit(X.iloc[train], y.iloc[train], eval_set=(X.iloc[valid], y.iloc[valid]))
    assert model.predict(X).tolist() == run.evaluation.predictions["prediction"].tolist()
    assert model.history_ == [sub_model.history for sub_model in run.sub_models]


def test_each_result_survives_the_store(tmp_path):
    run = run_graph(with_dates(simulated(classes=2)), time="day")

    def stored(record):
        (folder := tmp_path / str(id(record))).mkdir()
        write_record(record, folder)
        return read_record(type(record), folder)

    binned, sub_models = stored(run.binned), list(map(stored, run.sub_models[:2]))
    third = steps.fit_sub_model(3, binned, stored(run.weights), stored(run.selection), run.options.boosting)
    predictor = stored(steps.assemble(binned, [*sub_models, third], run.options.hyperparameters))
    options = stored(run.baselines), run.options.splitting, run.options.extras
    again = stored(steps.evaluate(run.frame, run.schema, "y", stored(run.splits), predictor, *options))
    pd.testing.assert_frame_equal(again.predictions, run.evaluation.predictions, check_exact=True)
    assert again.summary == run.evaluation.summary


def test_predictions_have_every_row_with_its_keys_and_part():
    frame = with_dates(simulated(classes=2)).assign(order_id=[f"C-{row:06}" for row in range(600)])
    frame.loc[:4, "y"] = None
    run = run_graph(frame, time="day")
    table = run.evaluation.predictions
    assert list(table) == ["row", "day", "order_id", "split", "y", "prediction", "probability_p", "probability_q"]
    assert table["split"][:6].tolist() == ["unused"] * 5 + ["train"]
    assert table["prediction"].tolist() == np.where(table["probability_q"] > 0.5, "q", "p").tolist()
    assert "order_id" not in run.binned.names

    scored = steps.score_rows(run.predictor, frame.drop(columns="y")[::-1], run.schema, "day", run.options.extras)
    assert list(scored) == ["row", "day", "order_id", "prediction", "probability_p", "probability_q", "unreadable"]
    assert scored["probability_q"].tolist() == table["probability_q"][::-1].tolist()


def test_a_source_column_with_one_of_our_names_is_kept():
    frame = with_dates(simulated()).rename(columns={"day": "split"})
    table = run_graph(frame, time="split").evaluation.predictions
    assert list(table) == ["row", "source_split", "split", "y", "prediction"]


def test_a_length_of_time_is_predicted_as_one():
    frame = simulated()
    table = run_graph(frame.assign(y=pd.to_timedelta((10 + frame["y"]).round(), "h"))).evaluation.predictions
    assert (table["prediction"] - table["y"]).abs().mean() < pd.Timedelta(hours=1)


@pytest.mark.parametrize("split", [[0.7, 0.1, 0.2], [0.8, 0, 0.2]])
def test_the_baselines_are_lightgbm_stopped_early_and_a_constant(split):
    run = run_graph(simulated(), epochs=1, num_models=1, split=split)
    rows, y = run.evaluation.test_rows, run.frame["y"]
    np.testing.assert_allclose(rows["y"], y.iloc[run.splits.rows(TEST)])
    np.testing.assert_allclose(rows["constant"], y.iloc[run.splits.rows(TRAIN)].mean())
    plain = run_graph(simulated(), epochs=run.baselines.trees.rounds, num_models=1, split=split)
    assert (
        15 < run.baselines.trees.rounds < 200
        and rows["baseline"].tolist() == plain.evaluation.test_rows["ensemble"].tolist()
    )


def test_refit_learns_from_all_rows_for_the_rounds_that_stopping_found():
    frame = with_dates(simulated())
    frame.loc[480:, "y"] += 10
    run = run_graph(frame, time="day", epochs=200, early_stopping_rounds=3)
    refitted = steps.refit(frame, run.schema, "y", run.splits, run.predictor, run.options.binning)
    rounds = [member.trees.rounds for member in refitted.members]
    assert rounds == [sub_model.trees.rounds for sub_model in run.sub_models] and max(rounds) < 200
    assert refitted.predict(frame[480:]).mean() > run.predictor.predict(frame[480:]).mean() + 8
    widths = [np.diff(model.predict_interval(frame[:420], 0.8)).mean() for model in (refitted, run.predictor)]
    assert widths[0] == pytest.approx(widths[1], rel=0.2)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("rows", [200, 3000])
def test_a_feature_that_gives_the_target_away_is_named(classes, rows):
    frame = simulated(rows, classes)
    hint = frame["y"].str.upper() if classes else np.exp(frame["y"] + frame["noise"] / 20)
    (warning,) = run_graph(frame.assign(hint=hint), num_models=1).predictor.warnings
    assert warning.startswith("'hint' all but gives the target away")


def test_being_empty_can_give_the_target_away():
    frame = simulated(classes=2)
    run = run_graph(frame.assign(refund=frame["noise"].where(frame["y"] == "p")), num_models=1)
    assert "'refund'" in run.binned.warnings[0]


@pytest.mark.parametrize(("usual", "learnt"), [(2, ["p", "q"]), (1, ["odd", "p"])])
def test_a_class_of_two_rows_is_learnt_only_if_there_is_no_other_choice(usual, learnt):
    frame = simulated(classes=usual)
    frame.loc[:1, "y"] = "odd"
    run = run_graph(frame)
    assert run.predictor.objective.classes == learnt
    assert run.evaluation.predictions["prediction"].notna().all()
    assert "odd" not in str(run.evaluation.summary)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame[["y"]], "No column is left"),
        (lambda frame: frame.assign(y=frame["y"] * 1e60), "a larger unit"),
        (lambda frame: frame.assign(y="same"), "only one class"),
        (lambda frame: frame.assign(y=np.nan), "No row with a value of 'y'"),
    ],
)
def test_a_table_that_cannot_be_learnt_says_why(change, message):
    with pytest.raises(TreeAssetsError, match=message):
        run_graph(change(simulated()))


def test_a_sub_model_stops_when_the_work_is_cancelled():
    binned, ended = run_graph(simulated(), num_models=1).binned, []

    def work(interrupts):
        if interrupts:
            time.sleep(0.1)
            raise KeyboardInterrupt
        with pytest.raises(CancelledError):
            steps.fit_sub_model(1, binned, None, None, Boosting(epochs=100_000))
        ended.append(True)

    with pytest.raises(KeyboardInterrupt):
        list(Threads(2).map(work, [True, False]))
    deadline = time.monotonic() + 20
    while not ended and time.monotonic() < deadline:
        time.sleep(0.02)
    assert ended
