"""The last step of fitting: join the timesteps, and fit the refinements to a pool of rows sampled from the model."""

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
from tree_assets.diffusion.refine.raking import candidates_needed
from tree_assets.diffusion.refine.structural_zeros import find_structural_zeros
from tree_assets.diffusion.refine.tilting import fit_tilt
from tree_assets.diffusion.rows import Rows, stack
from tree_assets.diffusion.trees.denoiser import Denoiser

POOL_RATIO = 2  # sampled rows for each real one
MIN_POOL = 8_000
MIN_TILTED_CANDIDATES = 2
TILT_BATCHES = 3
MIN_VALID = 100  # rows of the pool that must obey the rules before a discriminator is trained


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
            target_conditional=next((fitted for fitted in numeric if fitted.variable == training.target), None),
            structural_zeros=find_structural_zeros(
                training.codes, training.space.cardinalities, training.entities_per_row
            ),
        )
    total = max(POOL_RATIO * len(training.cells), MIN_POOL)
    batches = max(-(-total // rows_at_once(len(model.codec.fields))), 2)
    pool = list(workers.map(_propose_batch, range(batches), total // batches, ReverseProcess(model), seed))
    if settings.refine:
        model = replace(model, space=model.space.calibrated(stack(pool)))
    return _with_rejection(model, training, pool, seed, workers) if settings.candidates > 1 else model


def _with_rejection(model: Model, training: TrainingSet, pool: list[Rows], seed: int, workers: Workers) -> Model:
    """Fit the discriminator and the tilt that weight the candidates, and find how many candidates each row needs."""
    cells, encoded = zip(*workers.map(_finish_batch, enumerate(pool), model, seed), strict=True)
    sampled, max_candidates = stack(encoded), model.settings.candidates
    if len(sampled) < MIN_VALID:
        return model
    real, groups = training.midranks(len(training.cells)), training.groups[: len(training.cells)]
    numeric = [index for index, field in enumerate(model.codec.column_fields) if not field.cardinality]
    discriminator, log_odds = fit_discriminator(
        (real, training.cells),
        groups,
        (sampled, np.vstack(cells)),
        numeric,
        model.binner,
        max_candidates,
        seed,
        workers,
    )
    candidates, tilt = candidates_needed(log_odds, max_candidates) if discriminator else 1, None
    if training.target is not None:
        real = real[: rows_at_once(len(model.codec.fields)) * TILT_BATCHES]
        real_cells = training.space.decode(real, model.codec.unobserved(len(real)), clip=True)
        is_categorical = [field.cardinality > 0 for field in model.codec.column_fields]
        target = model.space.fields[training.target]
        sampled_cells = np.vstack(cells[:TILT_BATCHES])
        weighing = log_odds[: len(sampled_cells)], max(candidates, MIN_TILTED_CANDIDATES), training.entities_per_row
        tilt = fit_tilt(real_cells, sampled_cells, is_categorical, target, *weighing)
    candidates = max(candidates, MIN_TILTED_CANDIDATES) if tilt else candidates
    return replace(model, discriminator=discriminator, tilt=tilt, candidates=candidates)


def _propose_batch(number: int, size: int, process: ReverseProcess, seed: int) -> Rows:
    return propose(process, process.model.codec.unobserved(size), stream(seed, "pool", number))


def _finish_batch(batch: tuple[int, Rows], model: Model, seed: int) -> tuple[np.ndarray, Rows]:
    """Finish a batch, and return the rows that obey the rules, both as cells and re-encoded."""
    number, latent = batch
    candidates = finish(model, latent, model.codec.unobserved(len(latent)), stream(seed, "finish", number))
    is_valid = candidates.log_weights > -np.inf
    return candidates.cells[is_valid], candidates.encoded[is_valid]
