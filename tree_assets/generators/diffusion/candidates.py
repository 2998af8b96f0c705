"""Drawing a candidate row: the reverse process, the Gibbs sweep, decoding and the constraints."""

from typing import NamedTuple

import numpy as np

from tree_assets.calibration import exclusions
from tree_assets.generators.diffusion.model import Model
from tree_assets.generators.diffusion.process.reverse import ReverseProcess
from tree_assets.generators.diffusion.refine.gibbs import sweep_categories, sweep_numbers
from tree_assets.learning.rows import Rows


class Candidates(NamedTuple):
    """Finished rows that are yet to be accepted."""

    cells: np.ndarray
    encoded: Rows  # the same cells, as the discriminator reads them
    log_weights: np.ndarray  # minus infinity for a row that breaks a rule


def propose(process: ReverseProcess, observed: np.ndarray, rng: np.random.Generator) -> Rows:
    """Run the reverse process, and the Gibbs sweep over the numbers, for each row of `observed` cells."""
    model = process.model
    conditions = model.space.encode_observed(observed, model.marginals, rng)
    rows = process.sample(conditions, rng)
    return sweep_numbers(rows, ~np.isnan(conditions.numbers), model.numeric_conditionals, model.binner, rng)


def finish(
    model: Model, latent: Rows, observed: np.ndarray, rng: np.random.Generator, strict: bool = True
) -> Candidates:
    """Decode latent rows, refine their categories, and enforce the constraints. `strict` includes the inferred ones."""
    space, clip, fixed = model.space, model.settings.clip_extremes, model.space.observed_codes(observed)
    decoded = space.decode(latent, observed, clip)
    encoded = space.encode(decoded)
    codes, weights = sweep_categories(latent, encoded, fixed, model.conditionals, model.log_joint, model.binner, rng)
    codes = exclusions.repair(codes, fixed, model.zero_matrix, model.allowed_marginals, rng)
    cells = space.with_codes(decoded, latent, codes, observed, clip)
    cells, is_valid = model.codec.enforce(cells, ~np.isnan(observed), rng, strict)
    return Candidates(cells, space.update(encoded, decoded, cells), np.where(is_valid, weights, -np.inf))
