"""The steps of `walk_forward`."""

from collections.abc import Iterator

from tree_assets.ensemble import steps
from tree_assets.ensemble.options import Binning, Hyperparameters, Splitting, WalkForward
from tree_assets.ensemble.target import choose_loss
from tree_assets.ensemble.walk_forward import FoldPlan, join_predictions, plan_folds, window_splits
from tree_assets.io.write import write_table
from tree_assets.pipeline.ops.source import Validated, schema_of
from tree_assets.pipeline.results import Metadata
from tree_assets.pipeline.task import Task
from tree_assets.quality.scores import ScoresByFold, score_folds


def folds(task: Task, target: str, splitting: Splitting, options: WalkForward) -> FoldPlan:
    frame, schema = task.frame("validated"), schema_of(task)
    plan = plan_folds(frame, schema, target, splitting.loss or choose_loss(frame, schema, target), splitting, options)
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


def joined(task: Task, target: str, splitting: Splitting) -> ScoresByFold:
    frame = task.frame("validated")
    source = task.read("validated", Validated)
    plan = task.read("folds", FoldPlan)
    predictors = (stored() for stored in task.stored("fold_model", steps.Predictor))
    table, arrays = join_predictions(
        frame, source.schema, target, plan, predictors, splitting, source.positions, task.step.n_jobs
    )
    task.keep_rows([table])
    write_table([table], task.output("walk_forward.parquet"))
    scores = score_folds([window.name for window in plan.windows], **arrays)
    task.metadata.figures = {name: value for name, value in scores.overall.metrics.items() if value is not None}
    return scores
