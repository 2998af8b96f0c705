"""The steps of the diffusion model, in order. The layers above call these."""

import pandas as pd

from tree_assets.core.progress import tracked
from tree_assets.core.workers import Workers
from tree_assets.generators.diffusion.assembly import assemble
from tree_assets.generators.diffusion.encoding.training_set import TrainingSet, encode
from tree_assets.generators.diffusion.imputation import impute
from tree_assets.generators.diffusion.limits import check_size
from tree_assets.generators.diffusion.matching import comparable_rows
from tree_assets.generators.diffusion.model import Model
from tree_assets.generators.diffusion.prior.fit import Prior, fit_prior
from tree_assets.generators.diffusion.process.forward import Corrupted, corrupt
from tree_assets.generators.diffusion.sampling import draw
from tree_assets.generators.diffusion.trees.denoiser import Denoiser
from tree_assets.generators.diffusion.trees.training import fit_denoiser
from tree_assets.generators.options import Settings
from tree_assets.schema.table import Schema


def fit(
    frame: pd.DataFrame,
    schema: Schema,
    target: str | None,
    settings: Settings,
    seed: int,
    workers: Workers,
    threads: int = 1,
) -> Model:
    """Fit a model to valid rows, by the steps that the pipeline runs as assets. XGBoost gets `threads` threads."""
    check_size(len(frame), len(schema.modelled), settings.noise)
    training = encode(frame, schema, target, settings.encoding, seed)
    prior = fit_prior(training, settings.mixture, seed, workers)
    timesteps = range(settings.noise.timesteps)
    fitting = workers.map(_fit_timestep, timesteps, training, prior, settings, seed, threads)
    denoisers = list(tracked(fitting, len(timesteps), "timesteps"))
    return assemble(training, prior, denoisers, settings.sampling, seed, workers)


def _fit_timestep(t: int, training: TrainingSet, prior: Prior, settings: Settings, seed: int, threads: int) -> Denoiser:
    return fit_denoiser(corrupt(t, training, settings.noise, seed), prior, settings.trees, seed, threads)
