"""The steps of `walk_forward`."""

from collections.abc import Iterator

from tree_assets.ensemble import steps
from tree_assets.ensemble.options import ROBUST_LOSSES, Binning, Hyperparameters, Splitting, WalkForward
from tree_assets.ensemble.target import choose_loss
from tree_assets.ensemble.walk_forward import FoldPlan, join_predictions, plan_folds, window_splits
from tree_assets.io.write import write_table
from tree_assets.pipeline.ops.source import Validated, schema_of
from tree_assets.pipeline.results import Metadata
from tree_assets.pipeline.task import Task
from tree_assets.quality.checks.predictions import check_last_value
from tree_assets.quality.scores import ScoresByFold, score_folds, score_predictions


def folds(task: Task, target: str, splitting: Splitting, options: WalkForward) -> FoldPlan:
    frame, schema = task.frame("validated"), schema_of(task)
    plan = plan_folds(frame, schema, target, choose_loss(frame, schema, target, splitting), splitting, options)
    task.metadata.partitions = {window.name: window.digest for window in plan.windows}
    task.metadata.figures = {"folds": len(plan.windows)}
    return plan


def fold_model(
    task: Task,
    numbers: list[int],
    target: str,
    splitting: Splitting,
    binning: Binning,
    hyperparameters: Hyperparameters,
) -> Iterator[steps.Predictor]:
    frame, schema, plan = task.frame("validated"), schema_of(task), task.read("folds", FoldPlan)
    needs_valid = bool(hyperparameters.fixed_rounds and hyperparameters.early_stopping_rounds)
    for number in numbers:
        splits = window_splits(frame, schema, target, plan, plan.windows[number], splitting, needs_valid)
        binned = steps.bin_table(frame, schema, target, splits, binning, task.step.n_jobs)
        task.metadata = Metadata(figures={"train_rows": len(binned.train.y)})
        yield steps.fit_predictor(binned, hyperparameters, task.step.n_jobs)


def joined(task: Task, target: str, splitting: Splitting, interval: float | None) -> ScoresByFold:
    frame = task.frame("validated")
    source = task.read("validated", Validated)
    plan = task.read("folds", FoldPlan)
    predictors = (stored() for stored in task.stored("fold_model", steps.Predictor))
    found = join_predictions(
        frame, source.schema, target, plan, predictors, splitting, source.positions, interval, task.step.n_jobs
    )
    task.keep_rows([found.table])
    write_table([found.table], task.output("walk_forward.parquet"))
    arrays, quantile = found.arrays, splitting.quantile if plan.loss == "quantile" else None
    scores = score_folds([window.name for window in plan.windows], **arrays, quantile=quantile)
    task.metadata.figures = {name: value for name, value in scores.overall.metrics.items() if value is not None}
    loss = None
    if found.last_value and len(arrays["y"]):
        y, predicted, naive, dates = (arrays[name] for name in ("y", "predicted", "last_value", "dates"))
        robust, horizon = plan.loss in ROBUST_LOSSES, splitting.horizon
        judged = score_predictions(y, predicted, naive, naive, dates, horizon=horizon, robust=robust, quantile=quantile)
        loss = judged.against_constant  # The last value took the constant's place.
    task.metadata.verdicts = [check_last_value(loss, found.last_value, "walk_forward_last_value")]
    return scores
