"""The real tables on which the predictor meets its peers. The defaults were chosen on `TUNING` alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import tables

TEST_FRACTION = 0.3
NOISE_COLUMNS, NOISY_LABELS = 50, 0.2
_MAX_CLASSES = 10

# Each is "package/item" in Rdatasets or a public table. Its target comes first, then columns that restate it.
TUNING = {
    "modeldata/concrete": "compressive_strength",
    "mosaicData/SaratogaHouses": "price",
    "modeldata/ames": "Sale_Price",
    "ISLR/Wage": "wage logwage",
    "AER/NMES1988": "visits",
    "Ecdat/Computers": "price",
    "mlmRev/bdf": "langPOST pupilNR",
    "modeldata/cells": "class case",
    "AER/HMDA": "deny",
    "openintro/email": "spam time",
    "modeldata/credit_data": "Status",
    "modeldata/mlc_churn": "churn",
    "magic": "class",
    "carData/BEPS": "vote",
    "modeldata/hpc_data": "class",
}
KEPT_ASIDE = {
    "plm/RiceFarms": "goutput noutput id",
    "wooldridge/gpa2": "colgpa",
    "Ecdat/Wages": "lwage",
    "crch/RainIbk": "rain",
    "modeldata/stackoverflow": "Salary",
    "ggplot2/txhousing": "median volume",
    "modeldata/deliveries": "time_to_delivery",
    "ISLR/OJ": "Purchase",
    "modeldata/attrition": "Attrition",
    "DAAG/dengue": "NoYes",
    "DAAG/spam7": "yesno",
    "ISLR/Caravan": "Purchase",
    "shoppers": "Revenue",
    "Ecdat/Fishing": "mode price catch",
    "carData/Chile": "vote",
}
SETS = {"tuning": TUNING, "kept-aside": KEPT_ASIDE}


@dataclass(frozen=True)
class Problem:
    X: pd.DataFrame
    y: np.ndarray  # numbers, or the positions of classes
    X_test: pd.DataFrame
    y_test: np.ndarray
    has_classes: bool


def load(name: str, data: Path, noisy: bool = False) -> Problem:
    """A table split at random. A noisy one has more columns of noise, and some wrong labels in its training rows."""
    target, *others = (TUNING | KEPT_ASIDE)[name].split()
    rows = tables.all_rows(name, data).dropna(subset=target).sample(frac=1, random_state=0).reset_index(drop=True)
    X, has_classes = rows.drop(columns=[target, *others]), rows[target].nunique() <= _MAX_CLASSES
    X = X.astype({column: "str" for column in X if X[column].dtype.kind not in "if"})
    y = pd.factorize(rows[target], sort=True)[0] if has_classes else rows[target].to_numpy(float)
    cut, rng = round(len(X) * (1 - TEST_FRACTION)), np.random.default_rng(0)
    known = y[:cut]
    if noisy:
        X = X.join(pd.DataFrame(rng.standard_normal((len(X), NOISE_COLUMNS))).add_prefix("noise_"))
        wrong = (known + rng.integers(1, y.max() + 1, cut)) % (y.max() + 1) if has_classes else rng.permutation(known)
        known = np.where(rng.random(cut) < NOISY_LABELS, wrong, known)
    return Problem(X[:cut], known, X[cut:], y[cut:], has_classes)
