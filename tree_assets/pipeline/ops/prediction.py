"""The predictor's steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import read_record, write_record
from tree_assets.ensemble import steps
from tree_assets.ensemble.options import (
    ROBUST_LOSSES,
    Binning,
    Boosting,
    Extras,
    Hyperparameters,
    Reweighting,
    Selecting,
    Splitting,
)
from tree_assets.ensemble.seen import SeenRows, on_unseen_rows
from tree_assets.ensemble.split import TEST, TRAIN
from tree_assets.io.write import write_table
from tree_assets.pipeline.ops.source import Validated, read_like_source, schema_of
from tree_assets.pipeline.task import Task
from tree_assets.quality.checks.predictions import (
    check_against_published,
    check_coverage,
    check_last_value,
    check_predictions,
)
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import inapplicable, skipped
from tree_assets.quality.scores import Scores, score_predictions

_SEEN = "seen"  # the folder, in the predictor's entry, of the rows that it learnt from

Completing = Callable[[pd.DataFrame], pd.DataFrame]  # It adds the features that a predictor reads from related rows.


def splits(task: Task, target: str, splitting: Splitting) -> steps.Splits:
    parts = steps.split_rows(task.frame("validated"), schema_of(task), target, splitting)
    task.metadata.figures = {f"{part}_rows": rows for part, rows in parts.counts.items()}
    task.metadata.notes = parts.warnings
    return parts


def binned(task: Task, target: str, binning: Binning) -> steps.Binned:
    parts = task.read("splits", steps.Splits)
    table = steps.bin_table(task.frame("validated"), schema_of(task), target, parts, binning, task.step.n_jobs)
    task.metadata.figures = {"features": len(table.names), "folds": len(table.folds)}
    task.metadata.notes = [*table.notes, *table.warnings]
    return table


def sub_model(task: Task, k: int, boosting: Boosting) -> steps.SubModel:
    weighted = task.read(f"weights_{k}", steps.Weights) if k > 1 else None
    selected = task.read(f"features_{k}", steps.Selection) if k > 1 else None
    model = steps.fit_sub_model(k, task.read("binned", steps.Binned), weighted, selected, boosting, task.step.n_jobs)
    losses = {"train_loss": model.history.train_loss, "valid_loss": model.history.valid_loss}
    task.metadata.figures = {name: loss[-1] for name, loss in losses.items() if loss}
    task.metadata.figures["rounds"] = len(model.history.train_loss)
    return model


def weights(task: Task, reweighting: Reweighting) -> steps.Weights:
    weighted = steps.reweight(*_so_far(task), reweighting, task.step.n_jobs)
    task.metadata.rows = len(weighted.values)
    task.metadata.figures = {"least": float(weighted.values.min()), "greatest": float(weighted.values.max())}
    return weighted


def features(task: Task, selection: Selecting) -> steps.Selection:
    selected = steps.select_features(*_so_far(task), selection, task.step.n_jobs)
    task.metadata.figures = {"features": len(selected.kept)}
    return selected


def ensemble(task: Task, hyperparameters: Hyperparameters) -> steps.Predictor:
    return steps.assemble(*_so_far(task), hyperparameters, task.step.n_jobs)


def baselines(task: Task, seed: int) -> steps.Baselines:
    units = task.read("splits", steps.Splits).training_units
    return steps.fit_baselines(task.read("binned", steps.Binned), units, seed, task.step.n_jobs)


def _so_far(task: Task) -> tuple[steps.Binned, list[steps.SubModel]]:
    _, *sub_models = task.step.reads
    return task.read("binned", steps.Binned), [task.read(name, steps.SubModel) for name in sub_models]


def predictions(task: Task, target: str, splitting: Splitting, extras: Extras) -> steps.Evaluation:
    frame, source = task.frame("validated"), task.read("validated", Validated)
    parts, model = task.read("splits", steps.Splits), task.read("ensemble", steps.Predictor)
    plain = task.read("baselines", steps.Baselines)
    evaluation = steps.evaluate(
        frame, source.schema, target, parts, model, plain, splitting, extras, task.step.n_jobs, source.positions
    )
    if interval := evaluation.summary.get("interval"):
        task.metadata.figures["coverage"] = interval["coverage"]
    task.keep_rows([evaluation.predictions])
    write_table([evaluation.predictions], task.output("predictions.parquet"))
    return replace(evaluation, predictions=evaluation.predictions.head(0))  # the rows are stored once


def scores(task: Task, horizon: int, seed: int) -> Scores:
    evaluation = task.read("predictions", steps.Evaluation)
    losses = {name: evaluation.summary[name] for name in ("quantile", "power")}
    losses["robust"] = evaluation.summary["loss"] in ROBUST_LOSSES
    scored = score_predictions(**{**evaluation.test_rows, **losses}, horizon=horizon, seed=seed)
    if (last := scored.against_last_value) and last.baseline is not None:
        task.metadata.figures[f"{last.name}_unchanged"] = last.baseline
    for metric in scored.metrics:
        figures = {"": metric.ensemble, "_baseline": metric.baseline, "_constant": metric.constant}
        figures |= {"_difference_low": metric.low, "_difference_high": metric.high}
        task.metadata.figures |= {metric.name + end: value for end, value in figures.items() if value is not None}
    task.metadata.verdicts = [
        *check_predictions(scored),
        check_last_value(scored.against_last_value, evaluation.summary.get("last_value")),
        check_coverage(evaluation.summary.get("interval"), scored.rows),
    ]
    return scored


def predictor(task: Task, refit: dict[str, Any] | None, group: str | None) -> steps.Predictor:
    """The model that is delivered. `refit` holds the target and the binning, if it is to be trained on every row."""
    model, parts = task.read("ensemble", steps.Predictor), task.read("splits", steps.Splits)
    frame, schema = task.frame("validated"), schema_of(task)
    if refit:
        model = steps.refit(frame, schema, refit["target"], parts, model, refit["binning"], task.step.n_jobs)
    steps.save_predictor(task.output("predictor.zip"), model)
    is_grouped = len(parts.units) and parts.horizon is None
    columns = ([group] if group else schema.entity) if is_grouped else model.encoder.features.columns
    (task.folder / _SEEN).mkdir()
    write_record(SeenRows.of(frame if refit else frame[parts.parts < TEST], list(columns)), task.folder / _SEEN)
    return model


def comparison(
    task: Task, horizon: int, seed: int, thresholds: Thresholds, completed: Completing = pd.DataFrame
) -> None:
    """Compare the ensemble with the published predictor, on the test rows that neither saw."""
    new, old = task.read("ensemble", steps.Predictor), task.read("published", steps.Predictor)
    if new.objective.target != old.objective.target:
        reason = f"the predictor that this one replaces is for {old.objective.target!r}, so there is nothing to compare"
        task.metadata.verdicts = [inapplicable("published_model", reason)]
        return
    seen, parts = read_record(SeenRows, task.inputs["published"][0].folder / _SEEN), task.read("splits", steps.Splits)
    try:
        rows = on_unseen_rows(completed(task.frame("validated")), schema_of(task), parts, new, old, seen)
    except TreeAssetsError:
        rows = "the published predictor cannot read the source as it is now"
    if isinstance(rows, str):
        task.metadata.verdicts = [skipped("published_model", rows)]
        return
    robust, quantile = parts.loss in ROBUST_LOSSES, new.objective.quantile if parts.loss == "quantile" else None
    losses: dict[str, Any] = {"robust": robust, "quantile": quantile}
    scored = score_predictions(**{**rows, **losses}, constant=rows["baseline"], horizon=horizon, seed=seed)
    task.metadata.verdicts = [check_against_published(scored.against_constant, scored.rows, thresholds)]


def scored(
    task: Task,
    time: str | None,
    extras: Extras,
    refit: bool,
    thresholds: Thresholds,
    completed: Completing = pd.DataFrame,
    **reading: Any,
) -> None:
    from tree_assets.quality.new_rows import check_new_rows

    model, rows, schema = task.read("predictor", steps.Predictor), read_like_source(task, **reading), schema_of(task)
    whole = completed(rows)
    table = steps.score_rows(model, whole, schema, time, extras, task.step.n_jobs)
    task.keep_rows([table])
    write_table([table], task.output("scored.parquet"))
    source = task.frame("validated")
    training = source if refit else source.iloc[task.read("splits", steps.Splits).rows(TRAIN)]
    derived = set(whole.columns[rows.shape[1] :])  # The checks are about the file's own cells.
    features = [name for name in model.columns if name not in {time, *derived, *schema.of_kind("text")}]
    task.metadata.verdicts = check_new_rows(rows, training, schema, model.objective.target, features, thresholds)
