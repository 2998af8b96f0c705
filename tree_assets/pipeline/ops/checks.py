"""Measuring the source and the copy."""

from functools import partial
from typing import Any

from tree_assets.pipeline.ops.source import schema_of
from tree_assets.pipeline.task import Task
from tree_assets.quality import drift
from tree_assets.quality.checks.copy import check_copy
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.measures import Quality


def profile(task: Task) -> drift.Profile:
    return drift.profile(task.frame("validated"), schema_of(task))


def quality(task: Task, target: str | None, min_category_count: int, given: Any, balance: Any, seed: int) -> Quality:
    from tree_assets.diffusion.steps import Model, comparable_rows
    from tree_assets.pipeline.ops.synthesis import Holdout, given_rows
    from tree_assets.quality.assess import assess

    given, comparable = given_rows(task, given), None
    if given is not None or balance is not None:
        model = task.read("model", Model)
        comparable = partial(comparable_rows, model=model, given=given, balance=balance, seed=seed)
    frame, parts = task.frame("validated"), task.read("holdout", Holdout)
    train, holdout = frame.iloc[parts.train], frame.iloc[parts.holdout]
    del frame
    measured = assess(
        train,
        holdout,
        task.batches("synthetic"),
        schema_of(task),
        target=target,
        min_category_count=min_category_count,
        seed=seed,
        comparable=comparable,
    )
    task.metadata.figures = measured.headline
    return measured


def approved(task: Task, thresholds: Thresholds) -> None:
    copy = task.metadata_of("synthetic")
    task.metadata.rows, task.metadata.dtypes = copy.rows, copy.dtypes
    task.metadata.verdicts = check_copy(task.read("quality", Quality), thresholds)
