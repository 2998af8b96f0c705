"""Detecting target leakage: a feature that all but determines the target."""

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream

_ROWS = 5_000
_SUSPECT = 0.95  # the fraction of the target's variation that one feature explains


def leak_warnings(codes: np.ndarray, y: np.ndarray, has_classes: bool, names: list[str]) -> list[str]:
    """A warning for each leaky feature of `codes` (rows, features).

    With the rows sorted by such a feature, neighbours agree on `y` far better than randomly paired rows do.
    """
    rows = stream(0, "leaks").choice(len(y), min(len(y), _ROWS), replace=False)
    values = y[rows] if has_classes else pd.Series(y[rows]).rank().to_numpy()

    def disagreement(ordered: np.ndarray) -> float:
        steps = np.diff(ordered)
        return float(np.sum(steps != 0 if has_classes else steps**2))

    allowed = (1 - _SUSPECT) * disagreement(values)
    return [
        f"{name!r} all but gives the target away. If it is not known when you predict, list it under `exclude`."
        for name, column in zip(names, codes[rows].T, strict=True)
        if disagreement(values[np.argsort(column, kind="stable")]) < allowed
    ]
