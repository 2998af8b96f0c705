"""Fitting a table again, until the attacks on its copies decide."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.diffusion.options import Settings
from tree_assets.pipeline.ops.checks import comparable_to_copy, train_and_holdout
from tree_assets.pipeline.ops.source import learned_schema, stand_ins_of
from tree_assets.pipeline.ops.synthesis import given_rows
from tree_assets.pipeline.task import Task
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.measures import Quality
from tree_assets.quality.privacy.attacks import secret_columns
from tree_assets.quality.privacy.cross_fitting import cross_fit_table, needs_fit, refit_rows
from tree_assets.synthesis import steps


def quality(
    task: Task,
    target: str | None,
    sensitive: list[str],
    settings: Settings,
    holdout: float,
    rows: int | None,
    given: Any,
    balance: Any,
    thresholds: Thresholds,
    seed: int,
) -> Quality:
    """The measures of the copy, with the attacks pooled over as many fits as they need."""
    measured = task.read("measured", Quality)
    task.metadata.figures = measured.headline
    if not needs_fit(measured.attacks, thresholds):
        return measured
    schema, given = learned_schema(task), given_rows(task, given)
    balance = stand_ins_of(task).in_conditions(balance)
    real = pd.concat(train_and_holdout(task), ignore_index=True)
    size = rows if isinstance(given, pd.DataFrame) else refit_rows(measured.rows, len(real))

    def refit(members: pd.DataFrame, fit: int) -> Iterable[pd.DataFrame] | None:
        task.progress(f"refit {fit}, since one fit could not decide")
        try:
            models = steps.fit(members, schema, target, settings, seed + fit, task.workers)
            return list(steps.draw(*models, seed + fit, task.workers, rows=size, given=given, balance=balance))
        except TreeAssetsError as error:  # The other folds may still decide.
            task.metadata.notes = [f"A refit was left out: {error}"]
            return None

    attacks = cross_fit_table(
        measured.attacks,
        real,
        np.arange(len(real)) >= measured.train_rows,
        task.batches("synthetic"),
        refit,
        schema,
        thresholds,
        fraction=holdout,
        secrets=secret_columns(schema, seed, target, sensitive),
        min_count=measured.min_category_count,
        seed=seed,
        comparable=comparable_to_copy(task, given, balance, seed),
    )
    measured = replace(measured, attacks=attacks)
    task.metadata.figures = measured.headline
    return measured
