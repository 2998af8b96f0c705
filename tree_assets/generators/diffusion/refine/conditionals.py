"""Fitting the full conditionals of the Gibbs sweep. One that is no better than the prior's is left out."""

from dataclasses import dataclass, replace

import numpy as np

from tree_assets.core.progress import tracked
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.generators.diffusion.encoding.training_set import TrainingSet
from tree_assets.generators.diffusion.limits import max_rounds
from tree_assets.generators.diffusion.prior.mixture import LogJoint, Mixture
from tree_assets.generators.diffusion.refine.gibbs import (
    CategoricalConditional,
    NumericConditional,
    prior_conditional,
    tempered,
)
from tree_assets.learning.binning import MAX_CATEGORY_BINS, MAX_FEATURES, Binner, screen_features
from tree_assets.learning.boosting import Targets, Trainer, validation_mask
from tree_assets.learning.linear import Design, gaussian, laplace_scale, multinomial

MAX_ROWS, MIN_ROWS = 40_000, 4_000
MAX_COST = 30_000_000  # rows × outputs × features
MIN_ROWS_PER_CATEGORY = 10  # With fewer, a classifier would tie a category to the very rows that had it.
PARAMS = {"max_depth": 5, "max_bin": 128, "reg_lambda": 3, "colsample_bynode": 0.5, "nthread": 1}
MIN_LEAF_ROWS = 10  # of a regression tree
_RESIDUAL_RANKS = np.linspace(0.002, 0.998, 33)
_SCREENING_ROWS = 2_000
_MIN_JUDGED = 20  # validation rows, for a number's conditional to be compared with the prior's
_MAX_TREE_GAIN = 0.3  # nats a row. A linear model that is further behind the prior is given up.

Conditional = CategoricalConditional | NumericConditional


@dataclass(frozen=True)
class _Budget:
    learning_rate: float
    min_total_gain: float  # nats over all rows, that each tree must bring
    evaluate_every: int
    min_advantage: float  # nats a row over the prior, for a number to be drawn again
    max_rounds: int = 400
    max_rows: int = MAX_ROWS


FOR_TARGET, FOR_OTHERS = _Budget(0.1, 0.04, 10, -0.2), _Budget(0.3, 1.0, 3, 0.05)


@dataclass(frozen=True)
class _Data:
    design: Design
    binner: Binner
    latent_bins: np.ndarray
    decoded_bins: np.ndarray
    validation: np.ndarray
    is_continuous: np.ndarray  # (rows, numeric variables): where the score decides the value
    prior: LogJoint | None
    responsibilities: np.ndarray | None
    adjusted: dict[int, list[int]]  # from a categorical variable to the features that are moved to agree with it


def fit_conditionals(
    training: TrainingSet, prior: Mixture | None, binner: Binner, seed: int, workers: Workers
) -> tuple[list[NumericConditional], list[CategoricalConditional]]:
    """Fit the conditionals of the numeric and the categorical variables, each in the order of the sweep.

    How the target depends on the rest is what a model trained on the copy needs, so it comes last, and gets more trees.
    """
    sizes = [1] * binner.dimensions + [len(variable.values) for variable in training.space.categoricals]
    largest = min(max(len(training) * training.entities_per_row // MIN_ROWS_PER_CATEGORY, 2), MAX_CATEGORY_BINS)
    features = [i for i, size in enumerate(sizes) if i < binner.dimensions or 1 < size <= largest]
    if len(binner.cardinalities) < 2 or not features:
        return [], []
    outputs = sum(sizes[i] for i in features)
    rows = int(np.clip(MAX_COST // (outputs * min(len(binner.cardinalities), MAX_FEATURES)), MIN_ROWS, MAX_ROWS))
    others = replace(FOR_OTHERS, max_rounds=max_rounds(outputs), max_rows=rows)
    tasks = [(i, FOR_TARGET if i == training.target else others) for i in features]
    # The target takes longest, so it is started first.
    tasks.sort(key=lambda task: task[0] != training.target)
    data = {count: _data(training, count, prior, binner, seed) for count in {budget.max_rows for _, budget in tasks}}
    fitted = list(tracked(workers.map(_fit, tasks, data, seed), len(tasks), "columns"))
    fitted = fitted[1:] + fitted[:1] if training.target in features else fitted
    numeric = [model for model in fitted if isinstance(model, NumericConditional)]
    return numeric, [model for model in fitted if isinstance(model, CategoricalConditional)]


def _data(training: TrainingSet, count: int, prior: Mixture | None, binner: Binner, seed: int) -> _Data:
    rows = training.dequantized(slice(count), stream(seed, "conditionals"))
    log_joint = LogJoint.of(prior) if prior else None
    return _Data(
        Design(rows, training.space.cardinalities, len(np.unique(training.groups[:count])) / len(rows)),
        binner,
        binner.transform(rows),
        binner.transform(training.midranks(count)),
        validation_mask(training.groups[:count]),
        training.space.is_continuous(rows),
        log_joint,
        log_joint.responsibilities(rows) if log_joint else None,
        _adjusted_features(training),
    )


def _adjusted_features(training: TrainingSet) -> dict[int, list[int]]:
    """A date is moved to the month that was drawn. Given the date, the month would ignore all else, so it is hidden."""
    codec, space, adjusted = training.codec, training.space, dict[int, list[int]]()
    parts = {field.column: len(codec.column_fields) + i for i, field in enumerate(codec.auxiliary_fields)}
    for cycle in (constraint for constraint in codec.constraints if constraint.kind == "cycle" and constraint.modelled):
        j, feature = space.determinant_of(parts[cycle.text]), space.feature_of(codec.field_of(cycle.target))
        if j is not None and feature is not None and len(space.fields) > 2:
            adjusted.setdefault(j, []).append(feature)
    return adjusted


def _fit(task: tuple[int, _Budget], by_rows: dict[int, _Data], seed: int) -> Conditional | None:
    feature, budget = task
    data = by_rows[budget.max_rows]
    if feature < data.binner.dimensions:
        return _fit_numeric(feature, data, budget, seed)
    return _fit_categorical(feature - data.binner.dimensions, data, budget, seed)


def _trainer(hidden: list[int], binned: np.ndarray, data: _Data, budget: _Budget, min_child_weight: float) -> Trainer:
    """The first of the `hidden` features is the one to predict."""
    [(_, features)] = screen_features(binned[:, :_SCREENING_ROWS], hidden[:1])
    params = PARAMS | {"learning_rate": budget.learning_rate, "min_child_weight": min_child_weight}
    features = features[~np.isin(features, hidden)]
    return Trainer(binned, data.binner.cardinalities, features, data.validation, params, budget.max_rounds)


def _fit_categorical(j: int, data: _Data, budget: _Budget, seed: int) -> CategoricalConditional | None:
    rows, hidden = data.design.rows, [data.binner.dimensions + j, *data.adjusted.get(j, [])]
    codes, margins = rows.codes[:, j], np.zeros((len(data.binner.bins[j]), len(rows)), np.float32)
    if data.prior and data.responsibilities is not None:
        margins += tempered(
            data.prior.mixture, prior_conditional(data.prior.mixture, data.responsibilities, j, codes), j
        )
    linear = data.design.fit(multinomial(codes), margins, hidden)
    targets = Targets(codes, margins + linear.predict(rows), budget.min_total_gain / len(rows), budget.evaluate_every)
    forest = _trainer(hidden, data.decoded_bins, data, budget, 1).fit_classifier(targets, False, seed)
    return CategoricalConditional(j, forest, linear) if linear.features or len(forest.trees) else None


def _fit_numeric(i: int, data: _Data, budget: _Budget, seed: int) -> NumericConditional | None:
    rows, zeros = data.design.rows, np.zeros((1, len(data.design.rows)))
    judged = np.flatnonzero(data.validation & data.is_continuous[:, i])[:_SCREENING_ROWS]
    if not data.prior or len(judged) < _MIN_JUDGED:
        return None
    to_beat = data.prior.conditional_log_likelihood(rows[judged], i).mean() + budget.min_advantage
    linear = data.design.fit(gaussian(rows.numbers[:, i]), zeros, [i])
    residuals = rows.numbers[:, i] - linear.predict(rows)[0]
    if _laplace_log_likelihood(residuals[judged]) < to_beat - _MAX_TREE_GAIN:
        return None
    min_fall = 2 * float(residuals.var()) * budget.min_total_gain / len(rows)  # from nats to squared error
    trainer = _trainer([i], data.latent_bins, data, budget, MIN_LEAF_ROWS)
    forest = trainer.fit(Targets(residuals, None, min_fall, budget.evaluate_every), seed)
    residuals -= forest.predict(data.latent_bins, data.binner.cardinalities)[0]
    log_scale = data.design.fit(laplace_scale(residuals / (np.abs(residuals).mean() + 1e-9)), zeros, [i])
    log_scales = log_scale.predict(rows)[0]
    standardized = residuals / np.exp(log_scales)
    if _laplace_log_likelihood(standardized[judged]) - log_scales[judged].mean() < to_beat:
        return None
    return NumericConditional(i, forest, linear, log_scale, np.quantile(standardized, _RESIDUAL_RANKS))


def _laplace_log_likelihood(residuals: np.ndarray) -> float:
    """The mean log density of the residuals, under the Laplace distribution that fits them best."""
    return float(-np.log(2 * np.abs(residuals).mean() + 1e-9) - 1)
