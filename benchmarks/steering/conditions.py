"""Sampling with a condition: against a known answer, and against picking rows from an unconditional copy."""

from argparse import Namespace
from collections.abc import Iterator
from statistics import fmean

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score

import tree_assets
from benchmarks import tables
from benchmarks.measure import cpu_timed
from benchmarks.results import Result

MADE_UP = {  # the mean and the spread of y, given a standard normal x
    "straight": lambda x: (0.8 * x, 0.6),
    "curved": lambda x: (0.5 * x**2, 0.5),
    "widening": lambda x: (0.5 * x, np.exp(0.3 * x)),
}
MADE_UP_ROWS = 10_000
DRAWN_ROWS = 4_000
UNCONDITIONAL_ROWS = 50_000
SEGMENTS = 4


def known_answer(name: str, method: str, args: Namespace) -> Iterator[Result]:
    """Errors are in units of the true spread. The target is 0.1 at most."""
    x, noise = np.random.default_rng(0).normal(size=(2, MADE_UP_ROWS))
    mean, spread = MADE_UP[name](x)
    model = tree_assets.Synthesizer(n_jobs=1).fit(pd.DataFrame({"x": x, "y": mean + spread * noise}))
    for given in (-2, 2):
        y, (mean, spread) = model.sample(DRAWN_ROWS, given={"x": given})["y"], MADE_UP[name](given)
        yield {"given x": given, "mean error": (y.mean() - mean) / spread, "spread error": y.std() / spread - 1}


def segment(name: str, method: str, args: Namespace) -> Iterator[Result]:
    """Both kinds of rows are told from all the real ones that meet the condition. The target is a gap of 0.03."""
    table = tables.load(name, args.data)
    real = pd.concat([table.train, table.holdout], ignore_index=True)
    model = tree_assets.Synthesizer(target=table.target, n_jobs=1).fit(table.train)
    copy, copy_seconds = cpu_timed(model.sample, UNCONDITIONAL_ROWS)
    rows = []
    for column, value in _conditions(real):
        steered, seconds = cpu_timed(model.sample, DRAWN_ROWS, given={column: value}, random_state=1)
        meeting, picked = real[real[column] == value], copy[copy[column] == value]
        given_auc, picked_auc = (_detection(meeting, side.head(len(picked))) for side in (steered, picked))
        cost = (seconds / DRAWN_ROWS) / (copy_seconds / UNCONDITIONAL_ROWS)
        figures = {"AUC, given": given_auc, "AUC, picked": picked_auc, "gap": given_auc - picked_auc}
        rows.append({"condition": f"{column} = {value}", **figures, "cost per row": cost})
    yield from rows
    yield {"condition": "mean"} | {key: fmean(row[key] for row in rows) for key in list(rows[0])[1:]}


def _conditions(real: pd.DataFrame) -> list[tuple[str, object]]:
    """The values, one to a column, that come nearest to holding 1% of the rows."""
    gaps = {name: (real[name].value_counts(normalize=True) - 0.01).abs() for name in real}
    nearest = sorted(gaps, key=lambda name: gaps[name].min())[:SEGMENTS]
    return [(name, gaps[name].sort_values().index.tolist()[0]) for name in nearest]


def _detection(real: pd.DataFrame, copy: pd.DataFrame) -> float:
    rows, is_copy = tables.coded(pd.concat([real, copy])), np.repeat([0, 1], [len(real), len(copy)])
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
    model = LGBMClassifier(verbose=-1, n_jobs=1)
    return float(cross_val_score(model, rows, is_copy, cv=folds, scoring="roc_auc").mean())
