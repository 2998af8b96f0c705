"""The assets that lead to the predictions."""

from collections.abc import Mapping

from tree_assets.config.table import Predict, RowsFile, Table
from tree_assets.pipeline.graph.source import reading
from tree_assets.pipeline.steps import Asset, Step


def prediction_assets(table: Table, options: Predict) -> list[Asset]:
    splitting = {"target": table.target, "splitting": options.splitting}
    binning = {"target": table.target, "binning": options.binning}
    assets = [
        _asset(
            _step(options, "splits", ("validated",), splitting),
            "Which rows train the model, which stop it early, and which test it.",
        ),
        _asset(
            _step(options, "binned", ("validated", "splits"), binning),
            "The features of the training and validation rows, binned once for every sub-model.",
        ),
    ]
    for k in range(1, options.num_models + 1):
        assets += _round(k, options)
    fitted = ("binned", *_sub_models(options.num_models))
    refit = {"refit": binning if options.refit else None}
    predictions = Asset(
        "predictions",
        "prediction",
        "A prediction for each source row, judged beside a plain LightGBM model. An asset downstream receives them.",
        (
            _step(options, "ensemble", fitted, {"hyperparameters": options.hyperparameters}),
            _step(options, "predictions", ("validated", "splits", "ensemble"), splitting),
            _step(options, "scores", ("predictions",), {"horizon": options.horizon, "seed": options.random_state}),
            _step(options, "predictor", ("validated", "ensemble"), refit),
        ),
        checks="predictions",
        rows="predictions",
    )
    return [*assets, predictions, *([_scored(options, options.apply_to)] if options.apply_to else ())]


def _round(k: int, options: Predict) -> list[Asset]:
    boosting = {"k": k, "boosting": options.boosting}
    if k == 1:
        first = _step(options, "sub_model_1", ("binned",), boosting)
        return [_asset(first, "A plain LightGBM model of every row and feature. It is also the baseline.")]
    so_far = ("binned", *_sub_models(k - 1))
    return [
        _asset(
            _step(options, f"weights_{k}", so_far, {"reweighting": options.reweighting}),
            f"Each row's weight for sub-model {k}, by how its loss moved in training.",
        ),
        _asset(
            _step(options, f"features_{k}", so_far, {"selection": options.selection}),
            f"The features of sub-model {k}, drawn by how much shuffling each one hurts.",
        ),
        _asset(
            _step(options, f"sub_model_{k}", ("binned", f"weights_{k}", f"features_{k}"), boosting),
            "A LightGBM model of the reweighted rows and the chosen features.",
        ),
    ]


def _scored(options: Predict, file: RowsFile) -> Asset:
    own = {"time": options.time, **reading(file)}
    step = Step("scored", "prediction.scored", ("validated", "predictor"), own, files=file.path, n_jobs=options.n_jobs)
    description = "`scored.parquet`: predictions for the rows of `apply_to`. New rows there retrain nothing."
    return Asset("scored", "prediction", description, (step,), rows="scored")


def _step(options: Predict, name: str, reads: tuple[str, ...], own: Mapping[str, object]) -> Step:
    return Step(name, f"prediction.{name.rstrip('_0123456789')}", reads, own, n_jobs=options.n_jobs)


def _asset(step: Step, description: str) -> Asset:
    return Asset(step.name, "prediction", description, (step,))


def _sub_models(count: int) -> list[str]:
    return [f"sub_model_{k}" for k in range(1, count + 1)]
