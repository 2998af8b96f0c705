"""Measuring the source and the copy."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from tree_assets.pipeline.ops.source import learned_rows, learned_schema, schema_of, stand_ins_of
from tree_assets.pipeline.task import Task
from tree_assets.quality import drift
from tree_assets.quality.checks.copy import check_copy
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.measures import Quality


def profile(task: Task) -> drift.Profile:
    """Summarize the source, for the drift checks of later runs."""
    return replace(drift.profile(task.sample("validated"), schema_of(task)), rows=task.rows_of("validated"))


def measured(
    task: Task, target: str | None, sensitive: list[str], min_category_count: int, given: Any, balance: Any, seed: int
) -> Quality:
    """Measure the copy by itself, before any cross-fitting."""
    from tree_assets.diffusion.steps import TrainingSet
    from tree_assets.pipeline.ops.synthesis import given_rows, transitions_of
    from tree_assets.quality.assess import assess

    codec = (transitions_of(task) or task.read("encoded", TrainingSet)).codec
    return assess(
        *train_and_holdout(task),
        task.batches("synthetic"),
        learned_schema(task),
        invariants=codec.invariants,
        approximations=codec.approximations,
        target=target,
        sensitive=sensitive,
        min_category_count=min_category_count,
        seed=seed,
        comparable=comparable_to_copy(task, given_rows(task, given), stand_ins_of(task).in_conditions(balance), seed),
    )


def comparable_to_copy(task: Task, given: Any, balance: Any, seed: int) -> Callable[..., pd.DataFrame] | None:
    """For a steered copy, the function that picks the real rows that are steered alike."""
    from tree_assets.diffusion.steps import Model
    from tree_assets.synthesis.steps import comparable_rows

    if given is None and balance is None:
        return None
    model = task.read("model", Model)
    return partial(comparable_rows, schema=schema_of(task), model=model, given=given, balance=balance, seed=seed)


def approved(task: Task, thresholds: Thresholds) -> None:
    """Apply the thresholds. A verdict that blocks keeps every later step from reading this one."""
    copy = task.metadata_of("synthetic")
    task.metadata.rows, task.metadata.dtypes = copy.rows, copy.dtypes
    task.metadata.verdicts = check_copy(task.read("quality", Quality), thresholds)


def train_and_holdout(task: Task) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The real rows that the model was fitted on, and those that it was not."""
    from tree_assets.pipeline.ops.synthesis import Holdout

    frame, parts = learned_rows(task), task.read("holdout", Holdout)
    return frame.iloc[parts.train], frame.iloc[parts.holdout]
