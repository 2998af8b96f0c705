"""The assets that lead to the predictions."""

from collections.abc import Mapping

from tree_assets.config.table import Predict, RowsFile
from tree_assets.pipeline.graph.source import reading
from tree_assets.pipeline.steps import Asset, Step
from tree_assets.quality.checks.thresholds import Thresholds


def prediction_assets(target: str, options: Predict, thresholds: Thresholds) -> list[Asset]:
    splitting = {"target": target, "splitting": options.splitting}
    binning = {"target": target, "binning": options.binning}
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
    refit = {"refit": binning if options.refit else None, "group": options.group}
    evaluating = splitting | {"extras": options.extras}
    scoring = {"horizon": options.horizon, "seed": options.random_state}
    compared = ("validated", "splits", "ensemble", "published")
    predictions = Asset(
        "predictions",
        "prediction",
        "A prediction for each source row, beside plain LightGBM and a constant. An asset downstream receives them.",
        (
            _step(options, "ensemble", fitted, {"hyperparameters": options.hyperparameters}),
            _step(options, "baselines", ("splits", "binned"), {"seed": options.random_state}),
            _step(options, "predictions", ("validated", "splits", "ensemble", "baselines"), evaluating),
            _step(options, "scores", ("predictions",), scoring),
            _step(options, "predictor", ("validated", "splits", "ensemble"), refit),
        ),
        checks="predictions",
        thresholds=thresholds,
        rows="predictions",
        comparison=_step(options, "comparison", compared, scoring | {"thresholds": thresholds}),
    )
    scored = [_scored(options, options.apply_to, thresholds)] if options.apply_to else []
    return [*assets, predictions, *scored, *(_walk_forward(target, options) if options.walk_forward else ())]


def reported_steps(options: Predict) -> list[str]:
    """Name the steps that the report on a predictor reads."""
    return ["predictions", "scores", *["walk_forward"] * bool(options.walk_forward)]


def _round(k: int, options: Predict) -> list[Asset]:
    boosting = {"k": k, "boosting": options.boosting}
    if k == 1:
        first = _step(options, "sub_model_1", ("binned",), boosting)
        return [_asset(first, "A LightGBM model of every row and feature.")]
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


def _scored(options: Predict, file: RowsFile, thresholds: Thresholds) -> Asset:
    scoring = {"time": options.time, "extras": options.extras, "refit": options.refit, "thresholds": thresholds}
    reads = ("validated", "splits", "predictor")
    step = Step("scored", "prediction.scored", reads, scoring | reading(file), files=file.path, n_jobs=options.n_jobs)
    description = "`scored.parquet`: predictions for the rows of `apply_to`. New rows there retrain nothing."
    return Asset("scored", "prediction", description, (step,), checks="scored", rows="scored")


def _walk_forward(target: str, options: Predict) -> list[Asset]:
    common = {"target": target, "splitting": options.splitting}
    training = common | {"binning": options.binning, "hyperparameters": options.hyperparameters}
    plan = Step("folds", "walk_forward.folds", ("validated",), common | {"options": options.walk_forward})
    reads = ("validated", "folds")
    model = Step("fold_model", "walk_forward.fold_model", reads, training, partitions="folds", n_jobs=options.n_jobs)
    joining = common | {"interval": options.interval}
    joined = Step("walk_forward", "walk_forward.joined", (*reads, "fold_model"), joining, n_jobs=options.n_jobs)
    description = (
        "`walk_forward.parquet`: each fold's predictions by its own ensemble. It trains any fold that lacks one."
    )
    return [
        _asset(plan, "The dates that each fold of `walk_forward` trains on, and those that it predicts."),
        _asset(
            model, "An ensemble for each fold, named by the first date that it predicts. New dates retrain no other."
        ),
        # The job leaves the partitioned asset out, so this one must name `folds` to run after it.
        Asset(
            "walk_forward",
            "prediction",
            description,
            (joined,),
            checks="walk_forward",
            rows="walk_forward",
            shows=("folds",),
        ),
    ]


def _step(options: Predict, name: str, reads: tuple[str, ...], arguments: Mapping[str, object]) -> Step:
    return Step(name, f"prediction.{name.rstrip('_0123456789')}", reads, arguments, n_jobs=options.n_jobs)


def _asset(step: Step, description: str) -> Asset:
    return Asset(step.name, "prediction", description, (step,))


def _sub_models(count: int) -> list[str]:
    return [f"sub_model_{k}" for k in range(1, count + 1)]
