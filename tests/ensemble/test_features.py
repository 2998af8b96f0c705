"""Reading cells at prediction time, and text as features. All rows are simulated."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from tests.ensemble.support import run_graph
from tree_assets import DoubleEnsembleClassifier, DoubleEnsembleRegressor, TreeAssetsError
from tree_assets.ensemble import steps

ONE = {"num_models": 1, "epochs": 15}


def patients(rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(20, 95, rows), "smokes": rng.random(rows) < 0.4})
    X["ward"] = rng.choice(["1", "2", "East"], rows)
    X["seen"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, rows), "D")
    return X, X["age"] / 20 + X["smokes"] + X["ward"].map({"1": 0, "2": 1, "East": 2}) + rng.normal(size=rows)


def tickets(rows=500, seed=0):
    rng = np.random.default_rng(seed)
    filler, is_urgent = (
        ["the", "a", "my", "order", "parcel", "was", "is", "very", "quite", "today", "again", "please", "thanks", "it"],
        rng.random(rows) < 0.5,
    )
    cues = np.where(is_urgent, rng.choice(["refund", "refunded", "broken"], rows), rng.choice(["lovely", "fine"], rows))
    texts = [" ".join(rng.permutation([cue, *rng.choice(filler, 9)])) for cue in cues]
    return pd.DataFrame({"message": texts}), is_urgent ^ (rng.random(rows) < 0.1)


@pytest.fixture(scope="module")
def model():
    return DoubleEnsembleRegressor(**ONE).fit(*patients())


def test_a_cell_means_the_same_however_it_is_spelt(model):
    X = patients()[0]
    spelt = X.astype("str").assign(smokes=X["smokes"].map({True: "Yes", False: "0"}))
    spelt["ward"] = X["ward"].map({"1": "1.0", "2": "02", "East": " east"})
    assert model.predict(spelt).tolist() == model.predict(X).tolist()
    worded = DoubleEnsembleRegressor(**ONE).fit(
        X.assign(smokes=X["smokes"].map({True: "Y", False: "N"})), patients()[1]
    )
    assert worded.predict(X).tolist() == model.predict(X).tolist()
    assert model.predict(X.assign(age="n/a")).tolist() == model.predict(X.assign(age=np.nan)).tolist()


@pytest.mark.parametrize(("name", "cell"), [("age", "85+"), ("age", "1,5"), ("seen", "3rd May"), ("smokes", "a bit")])
def test_a_cell_that_cannot_be_read_is_an_error(model, name, cell):
    X = patients(5)[0].astype({name: "str"})
    X.loc[3, name] = cell
    with pytest.raises(TreeAssetsError, match=f"'{name}' needs a .* 1 of its cells, such as .* in row 4"):
        model.predict(X)


def test_but_a_word_that_training_read_as_empty_stays_so_and_a_rare_one_is_not_kept():
    X, y = patients()
    X["age"] = X["age"].astype("str").mask(X.index < 10, "refused").mask(X.index == 10, "ask Zebedee")
    model = DoubleEnsembleRegressor(**ONE).fit(X, y)
    assert model.predict(X[:10]).tolist() == model.predict(X[:10].assign(age=None)).tolist()
    with pytest.warns(UserWarning, match="count as empty"):
        model.predict(X)
    with pytest.raises(TreeAssetsError, match="85"):
        model.predict(X.assign(age="85+"))
    assert "Zebedee" not in repr(model.predictor_.encoder)


def test_scored_rows_name_their_unreadable_columns():
    X, y = patients()
    run = run_graph(X.assign(y=y), **ONE)
    new = X[5:8].assign(age=["85+", "40", "old"], smokes=["yes", "no", "?!"])
    marks = steps.score_rows(run.predictor, new, run.schema, None, run.options.extras)["unreadable"]
    assert marks.fillna("").tolist() == ["age", "", "age, smokes"]


def test_free_text_predicts_and_the_saved_model_keeps_no_rare_word(tmp_path):
    (X, y), (X_test, y_test) = tickets(), tickets(seed=1)
    X.loc[:3, "message"] += " Zyxwick 555-0142"
    DoubleEnsembleClassifier(num_models=1).fit(X, y).save(tmp_path / "model.zip")
    model = DoubleEnsembleClassifier.load(tmp_path / "model.zip")
    assert model.score(X_test, y_test) > 0.85
    assert model.predict(pd.DataFrame({"message": ["Refunds!", "lovelyy", None]}))[:2].tolist() == [True, False]
    assert list(model.explain(X_test[:2])) == ["message", "baseline"]
    record = zipfile.ZipFile(tmp_path / "model.zip").read("record.json").decode().lower()
    assert '"refund"' in record and "zyx" not in record and '"0142"' not in record


def test_nor_a_word_of_one_entity_and_text_that_says_nothing_is_no_feature():
    X, y = tickets(400)
    frame = X.assign(y=y, customer_id=np.arange(400) // 20, remark=tickets(400, seed=2)[0]["message"])
    frame.loc[:19, "message"] += " zyxwick"
    features = run_graph(frame, **ONE).predictor.encoder.features
    assert features.columns == ["message"] and "zyx" not in repr(features)


def test_a_rare_label_borrows_from_those_that_are_spelt_like_it():
    rng = np.random.default_rng(0)
    roles = rng.choice(["nurse", "driver", "surgeon"], 900)
    places = ["".join(rng.choice(list("bcdfgh"), 5)) * (rng.random() < 0.7) for _ in roles]
    X = pd.DataFrame({"job": [f"{role} {place}".strip() for role, place in zip(roles, places, strict=True)]})
    y = pd.Series(roles).map({"nurse": 0, "driver": -2, "surgeon": 3}) + rng.normal(size=900)
    assert DoubleEnsembleRegressor(num_models=1).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.75
