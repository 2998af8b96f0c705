"""The last step of fitting: join the timesteps, and fit the refinements to a pool of rows drawn from them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion.candidates import finish, propose
from tree_assets.diffusion.encoding.training_set import TrainingSet
from tree_assets.diffusion.limits import rows_at_once
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.options import SamplingSettings
from tree_assets.diffusion.prior.fit import Prior
from tree_assets.diffusion.process.reverse import ReverseProcess
from tree_assets.diffusion.refine.conditionals import fit_conditionals
from tree_assets.diffusion.refine.discriminator import fit_discriminator
from tree_assets.diffusion.refine.structural_zeros import find_structural_zeros
from tree_assets.diffusion.rows import Rows, stack
from tree_assets.diffusion.trees.denoiser import Denoiser

MAX_ROWS = 40_000
POOL_RATIO = 2  # sampled rows for each real one
MIN_POOL = 6_000
MIN_VALID = 100  # rows of the pool that obey the rules, for the discriminator to have anything to learn


def assemble(
    training: TrainingSet,
    prior: Prior,
    denoisers: Sequence[Denoiser],
    settings: SamplingSettings,
    seed: int,
    workers: Workers,
) -> Model:
    """Build the model from its prior and denoisers, and fit the refinements that `settings` asks for."""
    parts = training.codec, training.space, training.marginals, training.class_column
    model = Model(*parts, prior.mixture, list(denoisers), settings)
    if not settings.refine and settings.candidates == 1:
        return model
    if settings.refine:
        numeric, categorical = fit_conditionals(training, prior.mixture, model.binner, seed, workers)
        model = replace(
            model,
            numeric_conditionals=numeric,
            conditionals=categorical,
            structural_zeros=find_structural_zeros(training.codes, training.space.cardinalities, training.independence),
        )
    total = max(POOL_RATIO * min(len(training), MAX_ROWS), MIN_POOL)
    batches = max(-(-total // rows_at_once(len(model.codec.fields))), 2)
    pool = list(workers.map(_propose_batch, range(batches), total // batches, ReverseProcess(model), seed))
    if settings.refine:
        model = replace(model, space=model.space.calibrated(stack(pool)))
    if settings.candidates == 1:
        return model
    sampled = stack(list(workers.map(_finish_batch, enumerate(pool), model, seed)))
    if len(sampled) < MIN_VALID:
        return model
    real = training.midranks(MAX_ROWS)
    return replace(
        model,
        discriminator=fit_discriminator(
            real, training.groups[:MAX_ROWS], sampled, model.binner, settings.candidates, seed, workers
        ),
    )


def _propose_batch(number: int, size: int, process: ReverseProcess, seed: int) -> Rows:
    return propose(process, process.model.codec.unobserved(size), stream(seed, "pool", number))


def _finish_batch(batch: tuple[int, Rows], model: Model, seed: int) -> Rows:
    """The rows that obey the rules, as the discriminator will read them."""
    number, latent = batch
    candidates = finish(model, latent, model.codec.unobserved(len(latent)), stream(seed, "finish", number))
    return candidates.encoded[candidates.log_weights > -np.inf]
