"""Fit one method and sample from it. This runs in the method's own environment, so it imports only pandas at the top.

python -m benchmarks.synthesis_methods METHOD FOLDER TARGET SEED

reads FOLDER/train.parquet, and writes synthetic.parquet and cost.json beside it.
"""

import json
import pickle
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

ARGN_TRAINING_SECONDS = 120
ARF_MAX_CODES = 20


class Method(NamedTuple):
    fit: Callable[[pd.DataFrame], object]
    sample: Callable[[int], pd.DataFrame]
    size: Callable[[], int]  # bytes of the saved model


def ours(folder: Path, target: str, seed: int, **options: Any) -> Method:
    from tree_assets import Synthesizer

    model = Synthesizer(target=target, random_state=seed, n_jobs=1, **options)

    def size() -> int:
        model.save(folder / "model.zip")
        return (folder / "model.zip").stat().st_size

    return Method(model.fit, model.sample, size)


def argn(folder: Path, target: str, seed: int) -> Method:
    from mostlyai.engine import TabularARGN
    from mostlyai.engine._tabular import training

    # Its cap reads the wall clock. Counting CPU time gives it the same training on a busy machine as on an idle one.
    training.time = SimpleNamespace(time=time.process_time)
    model = TabularARGN(max_training_time=ARGN_TRAINING_SECONDS / 60, workspace_dir=folder / "argn", random_state=seed)
    return Method(
        model.fit,
        partial(model.sample, rare_category_replacement_method="sample"),
        lambda: (folder / "argn/ModelStore/model-data/model-weights.pt").stat().st_size,
    )


def arf(folder: Path, target: str, seed: int) -> Method:
    from arfpy.arf import arf as Forest

    np.random.seed(seed)
    fitted = SimpleNamespace()

    def fit(train: pd.DataFrame) -> None:
        # It takes every number for a continuous one, so columns of few values are given to it as categories.
        coded = [name for name in train if train[name].dtype.kind not in "if" or train[name].nunique() <= ARF_MAX_CODES]
        fitted.forest = Forest(train.astype(dict.fromkeys(coded, "category")), verbose=False)
        fitted.forest.forde()

    return Method(fit, lambda rows: fitted.forest.forge(rows), lambda: len(pickle.dumps(fitted.forest)))


OURS = {
    "default": ours,
    "prior-alone": partial(ours, xgboost_params={"n_estimators": 0}),
    "trees-alone": partial(ours, components=0),
    "reference": partial(ours, preset="reference"),
}
PEERS = {"argn": argn, "arf": arf}


def like(train: pd.DataFrame, copy: pd.DataFrame) -> pd.DataFrame:
    """A peer's copy in the source's dtypes, with whole numbers rounded, so that it loses nothing by its types."""
    whole = [name for name in train if train[name].dtype.kind in "if" and (train[name].dropna() % 1 == 0).all()]
    copy = copy.assign(**{name: copy[name].astype(float).round() for name in whole})
    flags = [name for name in train if train[name].dtype.kind == "b"]
    copy = copy.assign(**{name: copy[name].astype(str) == "True" for name in flags})
    return copy[train.columns].astype(train.dtypes)


def main(name: str, folder: Path, target: str, seed: int) -> None:
    train = pd.read_parquet(folder / "train.parquet")
    method = (OURS | PEERS)[name](folder, target, seed)
    start = time.process_time()
    method.fit(train)
    fitted = time.process_time()
    copy = method.sample(len(train))
    cost = {"fit_s": fitted - start, "sample_s": time.process_time() - fitted, "model_mb": method.size() / 1e6}
    if name == "argn" and cost["fit_s"] > ARGN_TRAINING_SECONDS:
        cost["note"] = f"training capped at {ARGN_TRAINING_SECONDS} s"
    (like(train, copy) if name in PEERS else copy).to_parquet(folder / "synthetic.parquet")
    (folder / "cost.json").write_text(json.dumps(cost))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
