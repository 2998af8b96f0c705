"""Fitting the prior: the average of a few mixtures from different starts, which is smoother than any one."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion.encoding.training_set import TrainingSet
from tree_assets.diffusion.options import MixtureSettings
from tree_assets.diffusion.prior.em import MAX_ROWS, auto_components, fit_mixture
from tree_assets.diffusion.prior.mixture import Mixture, average

RESTARTS = 2


@dataclass(frozen=True)
class Prior:
    """The result of the step. With `components: 0` there is no mixture."""

    mixture: Mixture | None


def fit_prior(training: TrainingSet, settings: MixtureSettings, seed: int, workers: Workers) -> Prior:
    """Fit the mixture prior to the training rows."""
    if settings.components == "auto":
        sizes = [auto_components(*training.missing.shape)] * RESTARTS
    else:
        sizes = [min(settings.components, len(training))] if settings.components else []
    mixtures = list(workers.map(_fit_restart, enumerate(sizes), training, seed))
    return Prior(average(mixtures) if mixtures else None)


def _fit_restart(restart: tuple[int, int], training: TrainingSet, seed: int) -> Mixture:
    number, components = restart
    rng = stream(seed, "prior", number)
    rows: np.ndarray = rng.permutation(len(training))[:MAX_ROWS]
    return fit_mixture(lambda: training.dequantized(rows, rng), training.marginals, components, rng)
