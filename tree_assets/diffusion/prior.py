"""The prior: a small mixture that does the smooth part of denoising, in closed form."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion.em import auto_components, fit_mixture
from tree_assets.diffusion.encoded import Encoded
from tree_assets.diffusion.mixture import Mixture, pooled
from tree_assets.diffusion.options import MixtureSettings
from tree_assets.diffusion.space import Ranked

PARTS = 2  # mixtures from different starts, whose mean is smoother than any one


@dataclass(frozen=True)
class Prior:
    mixture: Mixture | None


def fit_prior(encoded: Encoded, settings: MixtureSettings, seed: int, workers: Workers) -> Prior:
    ranked = encoded.ranked
    if settings.components == "auto":
        sizes = [auto_components(*ranked.low.shape)] * PARTS
    else:
        sizes = [min(settings.components, len(ranked))] if settings.components else []
    parts = list(workers.map(_fit_part, enumerate(sizes), ranked, encoded.shares, seed))
    return Prior(pooled(parts) if parts else None)


def _fit_part(part: tuple[int, int], ranked: Ranked, shares: list[np.ndarray], seed: int) -> Mixture:
    number, components = part
    return fit_mixture(ranked, shares, components, stream(seed, "prior", number))
