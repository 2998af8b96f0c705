"""AutoGluon's default fit in its own environment, on each problem in a folder.

python -m benchmarks.ensemble_autogluon FOLDER
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd


def fit(folder: Path, seconds: float, has_classes: bool) -> float:
    """Write the predictions for the test rows, and return the CPU seconds of the fit."""
    from autogluon.tabular import TabularPredictor

    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    kind = "regression" if not has_classes else "binary" if train["target"].nunique() == 2 else "multiclass"
    with tempfile.TemporaryDirectory() as models:
        start, metric = time.process_time(), "log_loss" if has_classes else "rmse"
        model = TabularPredictor("target", kind, metric, path=models, verbosity=0)
        model.fit(train, time_limit=seconds, num_cpus=1)
        spent = time.process_time() - start
        np.save(folder / "predicted.npy", (model.predict_proba if has_classes else model.predict)(test).to_numpy())
    return spent


def main(root: Path) -> None:
    # Its limit is by the clock. This clock counts CPU time, so that a busy machine takes none of that away.
    epoch = time.time()
    time.time = lambda: epoch + time.process_time()
    for number, folder in enumerate(sorted(root.iterdir())):
        problem = json.loads((folder / "problem.json").read_text())
        if not number:
            fit(folder, 6, problem["has_classes"])  # This pays for the imports.
        (folder / "seconds").write_text(str(fit(folder, **problem)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
