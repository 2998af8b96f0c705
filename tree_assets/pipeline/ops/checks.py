"""Measuring the source and the copy."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.diffusion.options import Settings
from tree_assets.pipeline.ops.source import schema_of
from tree_assets.pipeline.results import Metadata
from tree_assets.pipeline.task import Task
from tree_assets.quality import drift
from tree_assets.quality.checks.copy import check_copy
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.measures import Quality


@dataclass(frozen=True)
class Folds:
    """For each refit, the mask of the training rows that it held out."""

    masks: list[Array]


def profile(task: Task) -> drift.Profile:
    """Summarize the source, for the drift checks of later runs."""
    return replace(drift.profile(task.sample("validated"), schema_of(task)), rows=task.rows_of("validated"))


def refits(task: Task, target: str | None, settings: Settings, rows: int | None, steered: bool, seed: int) -> Folds:
    """Cross-fit a small table: fit it again with each fold held out, and keep each fit's copy as a batch of rows."""
    from tree_assets.quality.privacy.cross_fitting import MAX_CELLS, MAX_COPY_ROWS, folds, split
    from tree_assets.synthesis import steps

    schema, copies = schema_of(task), []
    if steered or task.rows_of("validated") * len(schema.names) > MAX_CELLS:
        return Folds([])
    train, holdout = _train_and_holdout(task)
    masks = folds(train, holdout, schema, seed)
    rows = min(rows or task.rows_of("validated"), MAX_COPY_ROWS)
    try:
        for number, fold in enumerate(masks, 1):
            task.progress(f"refit {number} of {len(masks)}")
            models = steps.fit(split(train, holdout, fold)[0], schema, target, settings, seed + number, task.workers)
            copies.append(pd.concat(steps.draw(*models, seed + number, task.workers, rows=rows), ignore_index=True))
    except TreeAssetsError as error:  # the copy itself could be made, so the run goes on with wider intervals
        task.metadata.notes = [f"The table was not cross-fitted: {error}"]
        return Folds([])
    task.keep_rows(copies)
    task.metadata = Metadata()  # the asset is not about these rows, so it does not show their count
    return Folds(masks)


def quality(
    task: Task, target: str | None, sensitive: list[str], min_category_count: int, given: Any, balance: Any, seed: int
) -> Quality:
    """Measure the copy."""
    from tree_assets.diffusion.steps import Model, TrainingSet
    from tree_assets.pipeline.ops.synthesis import given_rows, transitions_of
    from tree_assets.quality.assess import assess
    from tree_assets.quality.privacy.cross_fitting import Refit
    from tree_assets.synthesis.steps import comparable_rows

    given, comparable = given_rows(task, given), None
    if given is not None or balance is not None:
        model = task.read("model", Model)
        comparable = partial(
            comparable_rows, schema=schema_of(task), model=model, given=given, balance=balance, seed=seed
        )
    codec = (transitions_of(task) or task.read("encoded", TrainingSet)).codec
    measured = assess(
        *_train_and_holdout(task),
        task.batches("synthetic"),
        schema_of(task),
        invariants=codec.invariants,
        approximations=codec.approximations,
        target=target,
        sensitive=sensitive,
        min_category_count=min_category_count,
        seed=seed,
        comparable=comparable,
        refits=list(map(Refit, task.read("refits", Folds).masks, task.batches("refits"))),
    )
    if task.is_sampled("validated"):
        measured = replace(
            measured, real_identities={name: _real_cells(task, name) for name in measured.real_identities}
        )
    task.metadata.figures = measured.headline
    return measured


def _real_cells(task: Task, name: str) -> int:
    """Count the cells of an invented column that hold a value of any row of the source, in the sample or not."""
    from tree_assets.quality.privacy.exact_matches import IdentityMatches

    matches = IdentityMatches(task.batches("validated", [name]), [name])
    for batch in task.batches("synthetic", [name]):
        matches.add(batch)
    return matches.found[name]


def approved(task: Task, thresholds: Thresholds) -> None:
    """Apply the thresholds. A verdict that blocks keeps every later step from reading this one."""
    copy = task.metadata_of("synthetic")
    task.metadata.rows, task.metadata.dtypes = copy.rows, copy.dtypes
    task.metadata.verdicts = check_copy(task.read("quality", Quality), thresholds)


def _train_and_holdout(task: Task) -> tuple[pd.DataFrame, pd.DataFrame]:
    from tree_assets.pipeline.ops.synthesis import Holdout

    frame, parts = task.sample("validated"), task.read("holdout", Holdout)
    return frame.iloc[parts.train], frame.iloc[parts.holdout]
