"""Filling cells that were hidden at random. Each method learns from the table with its holes, and nothing else."""

import warnings
from argparse import Namespace
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

import tree_assets
from benchmarks import peers, tables
from benchmarks.measure import cpu_timed
from benchmarks.results import Result

IMPUTERS = {"mean": SimpleImputer, "knn": KNNImputer, "iterative": IterativeImputer}
METHODS = ["ours", "miceforest", *IMPUTERS]
ROWS = 4_000
HIDDEN = 0.2
DRAWS = 19  # a twentieth value falls between the least and the greatest of them 90% of the time
DRAWN_ROWS = 500


def run(name: str, method: str, args: Namespace) -> Iterator[Result]:
    truth = tables.coded(tables.load(name, args.data).train.sample(ROWS, random_state=0, ignore_index=True))
    hidden = pd.DataFrame(np.random.default_rng(0).random(truth.shape) < HIDDEN, columns=truth.columns)
    holed, coverage = truth.mask(hidden), {}
    if method == "ours":
        model, fit_seconds = cpu_timed(tree_assets.Synthesizer(n_jobs=1).fit, holed)
        filled, seconds = cpu_timed(model.impute, holed, point=True)
        seconds += fit_seconds
        coverage = _coverage(truth[:DRAWN_ROWS], hidden[:DRAWN_ROWS], model.impute(holed[:DRAWN_ROWS], draws=DRAWS))
    elif method == "miceforest":
        filled, seconds = peers.transform("benchmarks.steering.peer_methods", method, holed, args.environments)
    else:
        filled, seconds = cpu_timed(_by_scikit_learn, method, holed)
    yield _errors(truth, hidden, filled) | {"CPU s": seconds} | coverage


def _by_scikit_learn(method: str, holed: pd.DataFrame) -> pd.DataFrame:
    """Numbers are standardized. A category is one-hot, and gets the level with the highest imputed value."""
    numbers, categories = holed.select_dtypes("number"), holed.select_dtypes("category")
    parts = {
        name: pd.get_dummies(column, dtype=float).mask(column.isna(), axis=0) for name, column in categories.items()
    }
    matrix = pd.concat({"": (numbers - numbers.mean()) / numbers.std()} | parts, axis=1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        values = IMPUTERS[method](keep_empty_features=True).fit_transform(matrix.to_numpy())
    filled = pd.DataFrame(values, columns=matrix.columns)
    return (filled[""] * numbers.std() + numbers.mean()).assign(**{name: filled[name].idxmax(axis=1) for name in parts})


def _errors(truth: pd.DataFrame, hidden: pd.DataFrame, filled: pd.DataFrame) -> Result:
    """Means over the columns. A number's error is in units of its standard deviation."""
    numbers, names = truth.select_dtypes("number"), truth.select_dtypes("category").columns
    misses = ((filled[numbers.columns].astype(float) - numbers) / numbers.std()).where(hidden[numbers.columns])
    wrong = (filled[names].astype(str) != truth[names].astype(str)).astype(float).where(hidden[names])
    return {
        "RMSE": float(((misses**2).mean() ** 0.5).mean()),
        "MAE": float(misses.abs().mean().mean()),
        "wrong levels": float(wrong.mean().mean()),
    }


def _coverage(truth: pd.DataFrame, hidden: pd.DataFrame, draws: list[pd.DataFrame]) -> Result:
    """An interval that ends on a pile of zeros covers the whole pile, so ties are also broken at random."""
    names = truth.select_dtypes("number").columns
    values = np.array([table[names].to_numpy(float)[hidden[names].to_numpy()] for table in (truth, *draws)])
    below, tied = (values[1:] < values[0]).sum(0), (values[1:] == values[0]).sum(0)
    rank = below + np.random.default_rng(0).integers(tied + 1)
    return {
        "coverage": float(((below + tied > 0) & (below < DRAWS)).mean()),
        "coverage, ties broken": float(((rank > 0) & (rank < DRAWS)).mean()),
    }
