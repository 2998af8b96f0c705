"""Fitting the prior, with its size and its shrinkage chosen by cross-validation.

Each fold's mixture is fitted to the rows of the other folds. All of them double their components together, for as long
as that improves the held-out score. The prior is the first fold's mixture. That of a large table, which is in no
danger of remembering its rows, is then fitted further to all of them.
"""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.generators.diffusion.encoding.training_set import TrainingSet
from tree_assets.generators.diffusion.prior.em import Shrinkage, Statistics, e_step, split
from tree_assets.generators.diffusion.prior.mixture import Mixture
from tree_assets.generators.diffusion.prior.selection import CrossValidation
from tree_assets.generators.options import MixtureSettings

FOLDS = 5
MAX_ROWS, MAX_VALIDATION_ROWS = 40_000, 1_500
ROWS_IN_ALL_FOLDS = 10_000  # A large table is validated on two folds, and a small one on all of them.
MAX_COMPONENTS = 96
MAX_COST = 100_000  # components × dimensions², which is the cost of one row at each timestep
ITERATIONS = 5
LARGE_ROWS, FINAL_ROUNDS = 8_000, 3


@dataclass(frozen=True)
class Prior:
    """The result of the step. With `components: 0` there is no mixture."""

    mixture: Mixture | None


def fit_prior(training: TrainingSet, settings: MixtureSettings, seed: int, workers: Workers) -> Prior:
    """Fit the mixture prior to the training rows."""
    if not settings.components:
        return Prior(None)
    is_auto, rng = settings.components == "auto", stream(seed, "prior")
    folds = [_fold(training.groups, k) for k in range(np.clip(ROWS_IN_ALL_FOLDS // len(training), 2, FOLDS))]
    validation = CrossValidation(
        [training.dequantized(train[:MAX_VALIDATION_ROWS], rng) for train, _ in folds],
        [training.dequantized(held_out, rng) for _, held_out in folds],
        len(training) * training.entities_per_row,
    )

    def refitted(mixtures: list[Mixture | None], components: int, shrinkage: Shrinkage) -> _Candidate:
        tasks = [(k, train, mixture) for k, ((train, _), mixture) in enumerate(zip(folds, mixtures, strict=True))]
        statistics = list(workers.map(_run_em, tasks, training, components, shrinkage, seed))
        shrinkage = validation.tune(statistics, shrinkage)
        fitted = [fold_statistics.m_step(shrinkage) for fold_statistics in statistics]
        return _Candidate(validation.score(fitted), list(fitted), components, shrinkage)

    largest = _max_components(len(folds[0][0]), training.missing.shape[1], settings)
    best = last = refitted([None] * len(folds), 1, Shrinkage(np.full(len(training.marginals), 8.0)))
    while last.components < min(largest, 4 * best.components):
        last = refitted(last.mixtures, min(2 * last.components, largest), last.shrinkage)
        best = last if last.score > best.score or not is_auto else best
    best = refitted(best.mixtures, best.components, best.shrinkage)
    mixture, is_large = best.mixtures[0], validation.independent_rows >= LARGE_ROWS
    for turn in range(FINAL_ROUNDS * is_large):
        task = FOLDS + turn, np.arange(min(len(training), MAX_ROWS)), mixture
        mixture = _run_em(task, training, best.components, best.shrinkage, seed).m_step(best.shrinkage)
    return Prior(mixture)


@dataclass(frozen=True)
class _Candidate:
    score: float
    mixtures: list[Mixture | None]
    components: int
    shrinkage: Shrinkage


def _run_em(
    task: tuple[int, np.ndarray, Mixture | None],
    training: TrainingSet,
    components: int,
    shrinkage: Shrinkage,
    seed: int,
) -> Statistics:
    """Split a fold's mixture until it has `components` components, and run EM from there."""
    fold, train, start = task
    rng = stream(seed, "prior", fold, components, len(start or ()))
    # Fresh scores for the tied values keep the components from fitting the noise of one draw.
    rows = training.dequantized(train, rng)
    responsibilities = e_step(start, rows) if start else np.ones((len(rows), 1), np.float32)
    if responsibilities.shape[1] < components:
        responsibilities = split(rows, responsibilities, components, rng)
    statistics = Statistics.of(rows, responsibilities, training.marginals)
    for _ in range(ITERATIONS if components > 1 else 0):
        statistics = Statistics.of(rows, e_step(statistics.m_step(shrinkage.dense), rows), training.marginals)
    return statistics


def _fold(groups: np.ndarray, fold: int) -> tuple[np.ndarray, np.ndarray]:
    """The training rows and the held-out rows of a fold. Those of one group stay together."""
    folds = max(FOLDS, min(len(groups) // MAX_VALIDATION_ROWS, int(groups.max()) // 100))
    is_held_out = groups % folds == fold
    return np.flatnonzero(~is_held_out)[:MAX_ROWS], np.flatnonzero(is_held_out)[:MAX_VALIDATION_ROWS]


def _max_components(rows: int, dimensions: int, settings: MixtureSettings) -> int:
    if settings.components != "auto":
        return min(settings.components, rows)
    return max(min(MAX_COMPONENTS, MAX_COST // max(dimensions, 1) ** 2, rows // 10), 1)
