"""Training one sub-model, and the baselines that the ensemble is compared with."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.ensemble.batches import each_batch
from tree_assets.ensemble.binned import Binned
from tree_assets.ensemble.bins import BinnedRows
from tree_assets.ensemble.boosters import Boosted, Training, boost, objective_params
from tree_assets.ensemble.folds import Units, all_rows_fold, make_folds
from tree_assets.ensemble.lightgbm_params import CLASS_WEIGHTS, for_features
from tree_assets.ensemble.options import REFERENCE_EPOCHS, Boosting
from tree_assets.ensemble.permutation import loss_increases, standardized
from tree_assets.ensemble.trees import BoostedTrees

_CURVE_ROWS = 500  # With folds, the training loss is only displayed, so it is measured on a sample.
_BASELINE_ROUNDS, _BASELINE_PATIENCE = 2_000, 50
_TRIAL_PARAMS = {"num_leaves": 12, "learning_rate": 0.2, "lambda_l2": 5}

_ROUNDS, _PATIENCE, _MIN_GAIN = 400, 25, 1e-4
# The learning rate grows with the rounds. A noisy table stops early, while the rate is low. A clean table goes on, and
# would need thousands of rounds at that rate.
_RATES, _RATE_GROWTH, _MAX_RATE = 11, 4, 0.6
# A table of few distinct values has few splits to choose from, so it loses little by fewer and longer steps.
_BINS_PER_FOLD, _MAX_PACE = 600, 5
_SLOW_ROUNDS = 5_000  # the limit if the user sets the learning rate or the patience
_SMALL_TABLE, _MAX_GROWTH = 4_000, 5  # A table with more rows gets larger trees.
_COMMON = {"cat_smooth": 20, "min_data_per_group": 20, "max_cat_to_onehot": 8}
_BAGGED = {"bagging_fraction": 0.8, "bagging_freq": 1}
_RANDOM_SPLITS = {"extra_trees": True}


@dataclass(frozen=True)
class Weights:
    values: Array  # (training rows,)


@dataclass(frozen=True)
class Selection:
    kept: list[int]  # positions among the table's features, in order


@dataclass(frozen=True)
class History:
    """How one sub-model was trained."""

    features: list[str]
    train_loss: list[float]  # after each round
    valid_loss: list[float]  # on the early-stopping rows, or else on the validation rows, if there are any
    row_weights: list[float]  # each distinct weight that reweighting gave
    row_weight_counts: list[int]  # and how many rows have it


@dataclass(frozen=True)
class Member:
    """What the predictor keeps of a sub-model."""

    trees: BoostedTrees
    importances: dict[str, Array]  # "split" and "gain", for each of the table's features
    history: History


@dataclass(frozen=True)
class SubModel(Member):
    """A member during training, with the extra results that reweighting, feature selection and blending need."""

    from_linear: bool
    margins: Array | None  # (training rows, outputs), if they were computed for `history`
    held_out_margins: Array  # (held-out rows, outputs)
    held_out_scores: Array | None  # (features,): permutation importance in standard errors; NaN if it was left out


@dataclass(frozen=True)
class Baselines:
    trees: BoostedTrees  # LightGBM with its defaults, stopped early
    constant: Array  # (outputs,)


def fit_sub_model(
    k: int,
    binned: Binned,
    weights: Weights | None,
    selection: Selection | None,
    options: Boosting,
    n_jobs: int | None = None,
) -> SubModel:
    """Train sub-model k (counted from 1) on the reweighted rows and the selected features.

    Without `weights` all rows count equally, and without `selection` all features are used.
    """
    kept = selection.kept if selection else list(range(len(binned.names)))
    row_weights = weights.values if weights else np.ones(len(binned.train.y))
    training = plan_training(k, binned, kept, options)
    boosted = boost(binned, row_weights / (1 if options.fixed_rounds else row_weights.mean()), training, n_jobs)
    if options.fixed_rounds:
        margins, train_loss = _staged_losses(boosted.mean, binned.train, binned, False, n_jobs)
        held_out, valid_loss = _staged_losses(boosted.mean, binned.valid, binned, False, n_jobs)
        scores = None
    else:
        sample = binned.train.take(stream(0, "curve").permutation(len(row_weights))[:_CURVE_ROWS])
        margins = None
        _, train_loss = _staged_losses(boosted.mean, sample, binned, training.from_linear, n_jobs)
        held_out, valid_loss = _held_out_margins(binned, boosted, training.from_linear), boosted.stopping_loss
        scores = _held_out_scores(binned, boosted, held_out, kept, stream(options.random_state, "shuffle", k), n_jobs)
    distinct, counts = np.unique(row_weights, return_counts=True)
    history = History([binned.names[i] for i in kept], train_loss, valid_loss, distinct.tolist(), counts.tolist())
    return SubModel(boosted.mean, boosted.importances, history, training.from_linear, margins, held_out, scores)


def plan_training(k: int, binned: Binned, kept: list[int], options: Boosting) -> Training:
    """Choose how to train sub-model k: with LightGBM's defaults if the rounds are fixed, or else with the k-th shape.

    The user's parameters override either.
    """
    user_params = for_features(options.lightgbm_params, binned.names, set(binned.encoder.bins.categories), kept)
    params = _base_params(binned, int(stream(options.random_state, "boost", k).integers(2**31)))
    if options.fixed_rounds:
        if options.early_stopping_rounds and not len(binned.valid.y):
            raise TreeAssetsError(
                "`early_stopping_rounds` needs validation rows. Pass `eval_set`, or give `split` some."
            )
        params |= user_params | objective_params(binned.objective)
        return Training(params, kept, options.fixed_rounds, options.early_stopping_rounds)
    plain = Training(params, kept, REFERENCE_EPOCHS, options.early_stopping_rounds)
    user_params = {name: value for name, value in user_params.items() if name not in CLASS_WEIGHTS}
    training = _shaped_training(k, binned, plain, user_params)
    return training if len(binned.held_out.y) else replace(training, rounds=plain.rounds)


def trial_margins(binned: Binned, weights: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Train a quick model with these row weights, and return its held-out margins."""
    training = Training(_base_params(binned, 0) | _TRIAL_PARAMS, list(range(len(binned.names))), 50, patience=5)
    return _held_out_margins(binned, boost(binned, weights, training, n_jobs), from_linear=False)


def fit_baselines(binned: Binned, units: Units | None, seed: int, n_jobs: int | None = None) -> Baselines:
    """Fit the baselines: one LightGBM model, with its rounds chosen by cross-validation, and the best constant."""
    train = binned.train
    folds = [fold for fold in make_folds(train.y, units, len(binned.valid.y), seed) if len(fold.held_out)]
    binned, all_features = replace(binned, folds=[*folds, all_rows_fold(len(train.y))]), list(range(len(binned.names)))
    training = Training(_base_params(binned, seed), all_features, _BASELINE_ROUNDS, _BASELINE_PATIENCE)
    boosted = boost(binned, np.ones(len(train.y)), training, n_jobs)
    return Baselines(boosted.mean, binned.objective.constant(train.y, train.weights))


def start_margins(binned: Binned, codes: np.ndarray, from_linear: bool) -> np.ndarray:
    """The rows' margins before a sub-model's first round."""
    outputs = binned.objective.outputs
    return binned.mean_linear.margins(codes, outputs) if from_linear else np.zeros((len(codes), outputs))


def mean_margins(binned: Binned, sub_models: list[SubModel]) -> np.ndarray:
    """The training rows' margins under the plain mean of the sub-models."""

    def margins(sub_model: SubModel) -> np.ndarray:
        if sub_model.margins is not None:
            return sub_model.margins
        codes, outputs = binned.train.codes, binned.objective.outputs
        return start_margins(binned, codes, sub_model.from_linear) + sub_model.trees.margins(codes, outputs)

    return sum(map(margins, sub_models), np.zeros(())) / len(sub_models)


def _base_params(binned: Binned, seed: int) -> dict[str, Any]:
    # LightGBM's 20 rows to a leaf would leave a small table without a single split.
    small_leaves = {"min_data_in_leaf": int(np.clip(len(binned.train.y) // 10, 1, 20))}
    return small_leaves | objective_params(binned.objective) | {"seed": seed}


def _held_out_margins(binned: Binned, boosted: Boosted, from_linear: bool) -> np.ndarray:
    margins = binned.held_out_margins([*boosted.folds, boosted.mean])
    return margins + binned.held_out_margins([*binned.linear, binned.mean_linear]) if from_linear else margins


def _held_out_scores(
    binned: Binned, boosted: Boosted, margins: np.ndarray, kept: list[int], rng: np.random.Generator, n_jobs: int | None
) -> np.ndarray:
    sums, count = np.zeros((2, len(binned.names))), len(margins)
    for trees, part in zip([*boosted.folds, boosted.mean], binned.held_out_parts, strict=True):
        rows = binned.held_out.take(part)
        sums += loss_increases([trees], rows, margins[part], binned.objective, rng.permutation(len(rows.y)), n_jobs)
    scores = np.full(len(binned.names), np.nan)
    scores[kept] = standardized(sums / max(count, 1), 1e-300)[kept] * np.sqrt(count)
    return scores


def _staged_losses(
    trees: BoostedTrees, rows: BinnedRows, binned: Binned, from_linear: bool, n_jobs: int | None
) -> tuple[np.ndarray, list[float]]:
    """The rows' margins (rows, outputs), and their weighted mean loss after each round."""
    margins = start_margins(binned, rows.codes, from_linear)

    def total_losses(batch: slice) -> np.ndarray:
        totals = np.empty(trees.rounds)
        for done in range(trees.rounds):
            trees.add_rounds(margins[batch], rows.codes[batch], range(done, done + 1))
            totals[done] = (binned.objective.losses(rows.y[batch], margins[batch]) * rows.weights[batch]).sum()
        return totals

    totals = each_batch(total_losses, len(rows.y), n_jobs)
    return margins, (np.sum(totals, axis=0) / rows.weights.sum()).tolist() if totals else []


@dataclass(frozen=True)
class _Shape:
    """The tree size, regularization and sampling of a sub-model whose rounds are found on held-out rows."""

    leaves: int
    learning_rate: float
    min_data_in_leaf: int
    lambda_l2: float
    max_bin: int
    extra_params: dict[str, Any] = field(default_factory=dict)
    from_linear: bool = False


# The shapes make different errors, so their blend beats each of them. They are ordered so that any prefix is a good
# set, for a lower `num_models`.
_SHAPES = (
    _Shape(20, 0.08, 3, 6, 128, _RANDOM_SPLITS),
    _Shape(24, 0.06, 5, 3, 64, _BAGGED | {"feature_fraction_bynode": 0.3}),
    _Shape(12, 0.05, 20, 10, 255, _BAGGED | {"feature_fraction_bynode": 0.3}, from_linear=True),
    _Shape(10, 0.1, 2, 10, 255, _RANDOM_SPLITS),
    _Shape(4, 0.06, 10, 3, 64, _BAGGED | {"feature_fraction": 0.6}, from_linear=True),
    _Shape(12, 0.06, 5, 3, 64, _BAGGED | _RANDOM_SPLITS, from_linear=True),
)


def _shaped_training(k: int, binned: Binned, base: Training, user_params: dict[str, Any]) -> Training:
    """How to train sub-model k. The user's parameters override those of the shape."""
    shape, rows = _SHAPES[(k - 1) % len(_SHAPES)], len(binned.train.y)
    params = base.params | _COMMON | shape.extra_params
    params |= {
        "num_leaves": round(shape.leaves * np.clip((rows / _SMALL_TABLE) ** 0.35, 1, _MAX_GROWTH)),
        "min_data_in_leaf": min(shape.min_data_in_leaf, base.params["min_data_in_leaf"]),
        "learning_rate": shape.learning_rate,
        "lambda_l2": shape.lambda_l2,
    }
    if user_params.get("data_sample_strategy") == "goss" or rows < 10:  # LightGBM cannot use bagging then.
        params = {name: value for name, value in params.items() if name not in _BAGGED}
    from_linear, max_bin = shape.from_linear and bool(binned.linear), user_params.get("max_bin", shape.max_bin)
    slow = Training(params | user_params, base.kept, _SLOW_ROUNDS, base.patience or _PATIENCE, _MIN_GAIN)
    slow = replace(slow, max_bin=max_bin, from_linear=from_linear)
    if "learning_rate" in user_params:
        return slow
    pace = np.clip(np.sqrt(_BINS_PER_FOLD * len(binned.folds) / binned.encoder.bins.sizes.sum().clip(1)), 1, _MAX_PACE)
    rounds, first_rate = round(_ROUNDS / pace), float(shape.learning_rate * np.sqrt(pace))
    last_rate = min(shape.learning_rate * _RATE_GROWTH * pace, _MAX_RATE)
    starts, rates = np.linspace(0, rounds / 2, _RATES).round().astype(int), np.geomspace(first_rate, last_rate, _RATES)
    return replace(
        slow,
        params=slow.params | {"learning_rate": first_rate},
        rounds=_SLOW_ROUNDS if base.patience else rounds,
        patience=base.patience or round(_PATIENCE / np.sqrt(pace)),
        learning_rates=dict(zip(starts[1:].tolist(), rates[1:].tolist(), strict=True)),
    )
