import io
import json
import zipfile

import numpy as np
import pytest

from tests.ensemble.support import QUICK, run_graph, simulated
from tree_assets import DoubleEnsembleClassifier, DoubleEnsembleRegressor, TreeAssetsError
from tree_assets.ensemble import steps
from tree_assets.ensemble.options import PredictorOptions
from tree_assets.ensemble.steps import save_predictor
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import infer_schema


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "predictor.zip"
    save_predictor(path, run_graph(simulated(classes=3)).predictor)
    return unzipped(path)


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(("estimator", "classes"), [(DoubleEnsembleRegressor, 0), (DoubleEnsembleClassifier, 3)])
def test_a_loaded_model_is_the_saved_one(estimator, classes, tmp_path):
    X = simulated(classes=classes)
    y = X.pop("y")
    model = estimator(**QUICK, lightgbm_params={"eta": 0.3}).fit(X, y)
    model.save(tmp_path / "model.zip")
    loaded = estimator.load(tmp_path / "model.zip")
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    assert loaded.feature_importance().equals(model.feature_importance())
    assert loaded.fit(X, y).history_ == model.history_
    assert {name.rpartition(".")[2] for name in unzipped(tmp_path / "model.zip")} == {"json", "npy"}


@pytest.mark.parametrize("columns", [None, {"count": {"kind": "category"}, "noise": {"kind": "drop"}}])
def test_a_loaded_model_keeps_its_columns(columns, tmp_path):
    X = simulated()
    y = X.pop("y")
    model = DoubleEnsembleRegressor(**QUICK, columns=columns).fit(X, y)
    model.save(tmp_path / "model.zip")
    loaded = DoubleEnsembleRegressor.load(tmp_path / "model.zip")
    assert loaded.get_params() == model.get_params() | {"n_jobs": None}
    assert loaded.fit(X, y).history_ == model.history_


def test_no_rare_category_or_extreme_value_is_saved(tmp_path):
    frame = simulated(200).astype({"shop": "str"})
    frame.loc[:3, "shop"] = "hermitage"
    frame["wealth"] = np.r_[1e6 + np.arange(4), -1e6 - np.arange(4), frame["a"][8:]]
    save_predictor(tmp_path / "predictor.zip", run_graph(frame).predictor)
    saved = unzipped(tmp_path / "predictor.zip")
    assert not any(b"hermitage" in content for content in saved.values())
    assert b"s1" in saved["record.json"]

    numbers = []
    json.loads(saved["record.json"], parse_float=lambda text: numbers.append(float(text)))
    for name in (name for name in saved if name.endswith(".npy")):
        numbers += np.load(io.BytesIO(saved[name])).ravel().tolist()
    assert np.abs(np.array(numbers)[np.isfinite(numbers)]).max() < 1e5


def test_nor_are_those_that_one_person_has_many_times(tmp_path):
    frame = simulated(600, classes=2).assign(patient=np.arange(600) // 20).astype({"y": "str"})
    frame["wealth"] = np.r_[1e6 + np.arange(20), frame["a"][20:]]
    frame.loc[:19, "y"] = "leprosy"
    schema = infer_schema(frame, TableOptions.parse({"entity": "patient"}), "y")
    options = PredictorOptions.parse(QUICK)
    binned = steps.bin_table(
        frame, schema, "y", steps.split_rows(frame, schema, "y", options.splitting), options.binning
    )
    edges = binned.encoder.bins.edges
    assert edges[np.isfinite(edges)].max() < 1e5 and "leprosy" not in binned.objective.classes


def test_a_damaged_or_foreign_file_is_refused(files, tmp_path):
    path = zipped(tmp_path / "model.zip", files)
    with pytest.raises(TreeAssetsError, match="holds a DoubleEnsembleClassifier"):
        DoubleEnsembleRegressor.load(path)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(TreeAssetsError, match="damaged"):
        DoubleEnsembleClassifier.load(path)


def trees(record):
    return record["members"][1]["trees"]


def bins(record):
    return record["encoder"]["bins"]


@pytest.mark.parametrize(
    ("find", "change"),
    [
        (lambda record: trees(record)["roots"], lambda array: array + 10**6),
        (lambda record: trees(record)["roots"], lambda array: array[:, :2]),
        (lambda record: trees(record)["features"], lambda array: array + 5),
        (lambda record: trees(record)["features"], lambda array: -array.astype(int)),
        (lambda record: trees(record)["features"], lambda array: array[:-1]),
        (lambda record: trees(record)["children"], lambda array: array + 10**6),
        (lambda record: trees(record)["children"], np.zeros_like),
        (lambda record: trees(record)["children"], lambda array: array.astype(">u4")),
        (lambda record: trees(record)["goes_right"], lambda array: array[:, :1]),
        (lambda record: trees(record)["values"], lambda array: array[:-1]),
        (lambda record: bins(record)["edges"], lambda array: array[:, :9]),
        (lambda record: bins(record)["edges"], lambda array: array[:2]),
        (lambda record: bins(record)["missing_codes"], lambda array: array.astype(int) + 5000),
        (lambda record: bins(record)["categories"]["2"], lambda _: np.arange(1000.0)),
        (lambda record: bins(record)["categories"]["2"], lambda array: array[::-1]),
        (lambda record: record["members"][0]["importances"]["gain"], lambda array: array[:1]),
    ],
)
def test_arrays_that_would_lead_a_kernel_astray_are_refused(files, tmp_path, find, change):
    place, altered = find(record := json.loads(files["record.json"])), io.BytesIO()
    name, start, shape = place if isinstance(place, list) else (place, 0, None)
    stored = np.load(io.BytesIO(files[name]))
    np.save(altered, change(stored if shape is None else stored[start : start + np.prod(shape)].reshape(shape)))
    text = json.dumps(record).replace(json.dumps(place), '"altered.npy"')
    files, name = files | {"record.json": text.encode()}, "altered.npy"
    with pytest.raises(TreeAssetsError, match="damaged"):
        DoubleEnsembleClassifier.load(zipped(tmp_path / "model.zip", files | {name: altered.getvalue()}))
