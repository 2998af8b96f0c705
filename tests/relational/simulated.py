"""Simulated histories, whose processes are known."""

import numpy as np
import pandas as pd

from tree_assets import Synthesizer

STATES = np.array(["well", "ill", "in hospital"])
TRANSITIONS = np.array([[0.8, 0.2, 0.0], [0.3, 0.5, 0.2], [0.1, 0.4, 0.5]])
QUICK = {"timesteps": 2, "components": 2, "candidates": 1, "xgboost_params": {"n_estimators": 0}, "n_jobs": 1}


def fitted(frame, **options):
    """A model whose first rows are cheap, since the later ones are what is tested."""
    return Synthesizer(**{"entity": "patient_id", "order_by": "day"} | QUICK | options).fit(frame)


def visits(patients=300, seed=0):
    """Visits on weekdays, with a Markov state, an AR(1) level around each patient's own mean, and a running total."""
    rng, rows = np.random.default_rng(seed), []
    for patient in range(patients):
        sex, effect, state, paid = rng.choice(["f", "m"]), rng.normal(0, 1), 0, 0.0
        day, level = np.datetime64("2023-01-02") + rng.integers(200), rng.normal(0, 1)
        for number in range(1, rng.integers(2, 14)):
            day, fee = np.busday_offset(day, rng.integers(1, 30), roll="forward"), round(rng.uniform(10, 90), 2)
            paid = round(paid + fee, 2)
            rows.append((f"P{patient:05}", sex, day, number, STATES[state], round(effect + level, 3), fee, paid))
            state, level = rng.choice(3, p=TRANSITIONS[state]), 0.6 * level + rng.normal(0, 0.8)
    return pd.DataFrame(rows, columns=["patient_id", "sex", "day", "number", "state", "level", "fee", "paid"])


def before(frame, column, lag=1):
    return frame.groupby("patient_id")[column].shift(lag)
