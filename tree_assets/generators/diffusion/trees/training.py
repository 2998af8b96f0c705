"""Training one timestep's denoiser: for each variable, trees that are boosted from the prior's posterior."""

from dataclasses import replace
from typing import Any

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.generators.diffusion.limits import max_rounds, width_factor
from tree_assets.generators.diffusion.prior.fit import Prior
from tree_assets.generators.diffusion.prior.mixture import chunks
from tree_assets.generators.diffusion.prior.posterior import Posterior
from tree_assets.generators.diffusion.process.forward import Corrupted
from tree_assets.generators.diffusion.process.schedule import Timestep
from tree_assets.generators.diffusion.trees.denoiser import Bundle, Denoiser, x0_without_prior
from tree_assets.generators.options import TreeSettings
from tree_assets.learning.binning import MAX_CATEGORY_BINS, ZERO_BIN, Binner, screen_features
from tree_assets.learning.boosting import Targets, Trainer, validation_mask
from tree_assets.learning.forest import Forest, concatenate, constant
from tree_assets.learning.probabilities import one_hot
from tree_assets.learning.rows import Rows

MIN_GAIN = 2e-4  # the gain that each tree must bring, in nats per row
MIN_TOTAL_GAIN = 1.0  # nats over all training rows, since on a small table sampling error would exceed MIN_GAIN
PARAMS = {"max_bin": 64, "learning_rate": 0.3}
TIMESTEP_COST = 200  # in trees: the sampling cost of a timestep that is not skipped
SCREENING_ROWS, SCREENING_BINS = 12_000, 16
DEEP_FROM = 5_000  # training rows from which the trees are one level deeper
MIN_CHILD_WEIGHT, REG_LAMBDA = 5, 20  # in training rows, each of which has several noisy copies


def fit_denoiser(corrupted: Corrupted, prior: Prior, settings: TreeSettings, seed: int, threads: int = 1) -> Denoiser:
    """Fit the trees of one timestep: one bundle, or one for each class of the class column."""
    t, j = corrupted.timestep, corrupted.class_column
    if settings.xgboost_params.get("n_estimators") == 0:
        return Denoiser(t, settings.objective, [])
    posterior = Posterior(prior.mixture, t) if prior.mixture else None
    classes: list[Any] = [slice(None)]
    if j is not None:
        classes = [np.flatnonzero(corrupted.clean.codes[:, j] == code) for code in range(len(t.replacements[j]))]
    bundles = [
        _fit_bundle(corrupted, rows, posterior, settings, threads, stream(seed, "denoise", t.index, number))
        for number, rows in enumerate(classes)
    ]
    return Denoiser(t, settings.objective, bundles)


def _fit_bundle(
    corrupted: Corrupted,
    rows: Any,
    posterior: Posterior | None,
    settings: TreeSettings,
    threads: int,
    rng: np.random.Generator,
) -> Bundle:
    # A class that the subsample missed borrows the rows of all classes.
    rows = rows if len(corrupted.groups[rows]) else slice(None)
    t, noisy, clean, groups = corrupted.timestep, corrupted.noisy[rows], corrupted.clean[rows], corrupted.groups[rows]
    dimensions, sizes = clean.numbers.shape[1], [len(replacement) for replacement in t.replacements]
    # With a prior, the trees learn only value types. The Gibbs sweep corrects categorical columns far more cheaply.
    first = corrupted.first_type if posterior else 0
    categoricals = [j for j in range(first, len(sizes)) if sizes[j] > 1 and j != corrupted.class_column]
    binner, distinct = Binner.of(dimensions, corrupted.marginals), len(np.unique(groups))
    min_gain = max(MIN_GAIN, MIN_TOTAL_GAIN / distinct) * width_factor(dimensions + len(sizes))
    no_trees = Bundle(constant(np.zeros(dimensions)), [])
    if posterior and settings.xgboost_params.get("n_estimators") is None:
        gain = _expected_gain(noisy[:SCREENING_ROWS], clean[:SCREENING_ROWS], t, posterior, categoricals, binner)
        if gain < min_gain * TIMESTEP_COST / 2:  # Half leaves room for the interactions that only trees can find.
            return no_trees
    if posterior:
        means, margins = _posterior_margins(posterior, noisy, categoricals)
    else:
        means = x0_without_prior(noisy.numbers, t, settings.objective)
        margins = {j: np.broadcast_to(np.float32(0), (sizes[j], len(noisy))) for j in categoricals}
    binned = _dropout(binner.transform(noisy), dimensions, settings, rng)
    params = _default_params(len(groups), distinct) if settings.tuned else {}
    params |= settings.xgboost_params | {"nthread": threads}
    rounds = max_rounds(dimensions + sum(sizes[j] for j in categoricals))

    forests = dict.fromkeys([*range(dimensions), *(dimensions + j for j in categoricals)], constant([]))
    surplus = 0.0
    for block, features in screen_features(binner.transform(clean[:2000]), list(forests)):
        trainer = Trainer(binned, binner.cardinalities, features, validation_mask(groups), params, rounds)
        for i in block:
            j, seed = i - dimensions, int(rng.integers(2**31))
            if j < 0:
                residuals = clean.numbers[:, i] - means[:, i]
                forests[i] = _fit_regressor(trainer, residuals, t, settings, min_gain, not posterior, seed)
            else:
                # Of the codes drawn at a late timestep, only a fraction survives to the end.
                targets = Targets(clean.codes[:, j], margins[j], min_gain * (t.index + 1))
                forests[i] = trainer.fit_classifier(targets, not posterior, seed)
        surplus += trainer.surplus
    if posterior and surplus < TIMESTEP_COST:
        return no_trees
    if posterior:  # A variable without trees is left to the prior, which saves computing its probabilities.
        categoricals = [j for j in categoricals if len(forests[dimensions + j].trees)]
    outputs = [*range(dimensions), *(dimensions + j for j in categoricals)]
    return Bundle(concatenate([forests[i] for i in outputs]), categoricals)


def _expected_gain(
    noisy: Rows, clean: Rows, t: Timestep, posterior: Posterior, categoricals: list[int], binner: Binner
) -> float:
    """Estimate without training what trees would gain over the prior, in the units of their `min_gain`.

    This is a score test. It adds up the squared mean residual in each bin of each feature, less what chance gives.
    """
    means, margins = _posterior_margins(posterior, noisy, categoricals)
    parts = [(clean.numbers - means).T * (t.signal / t.noise)]
    for j, log_probabilities in margins.items():
        probabilities = np.exp(log_probabilities)
        variances = (probabilities * (1 - probabilities)).mean(axis=1, keepdims=True)
        is_drawn = clean.codes[:, j] == np.arange(len(probabilities))[:, None]
        parts.append((is_drawn - probabilities) / np.sqrt(2 * (t.index + 1) * variances + 1e-9))
    residuals, binned = np.ascontiguousarray(np.vstack(parts).T), binner.transform(noisy)
    binned[: binner.dimensions] //= 256 // SCREENING_BINS
    bins = one_hot(binned.T, [MAX_CATEGORY_BINS] * len(binned)).T
    excess = ((bins @ residuals) ** 2).sum(axis=1) - bins @ (residuals**2).sum(axis=1)
    return float((excess / (bins.sum(axis=1) + 1)).sum()) / len(noisy)


def _default_params(rows: int, distinct: int) -> dict[str, Any]:
    """Parameters under which the noisy copies of a row count as one row, so that no small table is memorized."""
    copies, depth = rows / distinct, 5 if distinct >= DEEP_FROM else 4
    return PARAMS | {
        "max_depth": depth,
        "min_child_weight": MIN_CHILD_WEIGHT * copies,
        "reg_lambda": REG_LAMBDA * copies,
    }


def _posterior_margins(
    posterior: Posterior, noisy: Rows, categoricals: list[int]
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The posterior's mean of the numbers, and its log-probabilities (categories, rows) of each of `categoricals`."""
    means, probabilities = [], []
    for rows in chunks(len(noisy), 2 * len(posterior.prior)):
        responsibilities = posterior.responsibilities(noisy[rows])
        means.append(posterior.mean(noisy[rows], responsibilities))
        probabilities.append([posterior.probabilities(noisy[rows], responsibilities, j) for j in categoricals])
    margins = (np.log(np.hstack(parts) + np.float32(1e-12)) for parts in zip(*probabilities, strict=True))
    return np.vstack(means), dict(zip(categoricals, margins, strict=True))


def _fit_regressor(
    trainer: Trainer,
    residuals: np.ndarray,
    t: Timestep,
    settings: TreeSettings,
    min_gain: float,
    intercept: bool,
    seed: int,
) -> Forest:
    """Fit trees to the residuals of x_0. The residuals of v are the same, divided by −√(1 − ᾱ)."""
    scale = -t.noise if settings.objective == "v" else 1.0
    offset = float(residuals.mean()) if intercept else 0.0
    min_gain *= (t.noise / t.signal / scale) ** 2  # A squared error is weighted by the signal-to-noise ratio.
    forest = trainer.fit(Targets((residuals - offset) / scale, min_gain=min_gain), seed)
    return replace(forest, offsets=np.array([offset], np.float32), leaves=forest.leaves * np.float32(scale))


def _dropout(binned: np.ndarray, dimensions: int, settings: TreeSettings, rng: np.random.Generator) -> np.ndarray:
    """Replace a random fraction of the numeric features by the dropout token."""
    if not settings.dropout:
        return binned
    if settings.dropout_token == "missing":
        binned = binned.astype(np.float32)
    for feature in binned[:dimensions]:
        dropped = np.flatnonzero(rng.random(len(feature)) < settings.dropout)
        tokens = {"mean": ZERO_BIN, "missing": np.nan, "random": rng.choice(feature, len(dropped))}
        feature[dropped] = tokens[settings.dropout_token]
    return binned
