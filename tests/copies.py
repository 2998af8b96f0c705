"""Quick synthesizers, for tests of what holds however well the model is trained."""

from tree_assets import Synthesizer

QUICK = {"timesteps": 3, "noise_samples_per_row": 2, "candidates": 1, "xgboost_params": {"n_estimators": 3}}


def fitted(frame, **options):
    return Synthesizer(**QUICK | {"n_jobs": 1} | options).fit(frame)


def copy_of(frame, rows=None, **options):
    return fitted(frame, **options).sample(rows)
