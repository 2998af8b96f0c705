"""One fit on the panel, in a process of its own: ours, plain LightGBM's, or qlib's in its own environment.

python -m benchmarks.ensemble_methods METHOD FOLDER EPOCHS THREADS
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import lightgbm
import numpy as np
import pandas as pd
import psutil

from benchmarks.ensemble_panel import ENSEMBLE, LIGHTGBM

Rows = tuple[pd.DataFrame, pd.Series]
Predict = Callable[[pd.DataFrame], np.ndarray]


def ours(train: Rows, valid: Rows, epochs: int, threads: int) -> Predict:
    from tree_assets import DoubleEnsembleRegressor

    model = DoubleEnsembleRegressor(**ENSEMBLE | {"epochs": epochs}, lightgbm_params=LIGHTGBM, n_jobs=threads)
    return model.fit(*train, eval_set=valid).predict


def floor(train: Rows, valid: Rows, epochs: int, threads: int) -> Predict:
    """One binning, and as many plain boostings as there are sub-models. It does not look at the validation rows."""
    params = LIGHTGBM | {"num_threads": threads, "verbosity": -1}
    binned = lightgbm.Dataset(*train, params=params)
    boosters = [lightgbm.train(params | {"seed": seed}, binned, epochs) for seed in range(ENSEMBLE["num_models"])]
    return boosters[0].predict


def qlib(train: Rows, valid: Rows, epochs: int, threads: int) -> Predict:
    from qlib.contrib.model.double_ensemble import DEnsembleModel

    def dataset(prepared: object) -> SimpleNamespace:
        return SimpleNamespace(prepare=lambda *_, **__: prepared)

    model = DEnsembleModel(**ENSEMBLE | {"epochs": epochs}, **LIGHTGBM, num_threads=threads, verbosity=-1)
    model.fit(dataset([pd.concat({"feature": X, "label": y.to_frame()}, axis=1) for X, y in (train, valid)]))
    return lambda X: model.predict(dataset(X)).to_numpy()


def write_rows(path: Path, X: pd.DataFrame, y: pd.Series) -> None:
    np.save(path, np.ascontiguousarray(pd.concat([X, y], axis=1).T))


def _read_rows(path: Path, count: int | None = None) -> Rows:
    """With no copy on the way, which would count as the fit's memory."""
    columns = np.load(path) if count is None else np.load(path, mmap_mode="r")[:, :count].copy()
    return pd.DataFrame(columns[:-1].T, copy=False).add_prefix("x"), pd.Series(columns[-1], name="y", copy=False)


def main(method: str, folder: Path, epochs: int, threads: int) -> None:
    fit = {"ours": ours, "floor": floor, "qlib": qlib}[method]
    paths = [folder / "train.npy", folder / "valid.npy"]
    fit(*(_read_rows(path, 500) for path in paths), 2, threads)  # imports, and loads what numba has compiled
    idle_mb = psutil.Process().memory_info().rss / 1e6
    train, valid = map(_read_rows, paths)
    cpu, wall = time.process_time(), time.perf_counter()
    predict = fit(train, valid, epochs, threads)
    cost = {"fit_cpu": time.process_time() - cpu, "fit_wall": time.perf_counter() - wall, "idle_mb": idle_mb}
    del train, valid
    np.save(folder / "predicted.npy", predict(_read_rows(folder / "test.npy")[0]))
    (folder / "cost.json").write_text(json.dumps(cost))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
