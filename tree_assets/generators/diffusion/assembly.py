"""The last step of fitting: join the timesteps, and fit the refinements to a pool of rows sampled from the model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tree_assets.calibration.balancing import Quotas, candidates_needed
from tree_assets.calibration.exclusions import excluded_codes
from tree_assets.calibration.model import Calibration, Candidates
from tree_assets.calibration.terms import Sample
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers, one_blas_thread
from tree_assets.generators.diffusion.candidates import finish, propose
from tree_assets.generators.diffusion.encoding.training_set import TrainingSet
from tree_assets.generators.diffusion.limits import rows_at_once
from tree_assets.generators.diffusion.model import Model
from tree_assets.generators.diffusion.prior.fit import Prior
from tree_assets.generators.diffusion.process.reverse import ReverseProcess
from tree_assets.generators.diffusion.refine.conditionals import fit_conditionals
from tree_assets.generators.diffusion.refine.discriminator import fit_discriminator
from tree_assets.generators.diffusion.trees.denoiser import Denoiser
from tree_assets.generators.options import SamplingSettings
from tree_assets.learning.analysed import analysed, are_categorical, without_extremes
from tree_assets.learning.probabilities import one_hot
from tree_assets.learning.rows import Rows, stack

POOL_RATIO = 2  # sampled rows for each real one
MIN_POOL = 8_000
MAX_CALIBRATION_POOL = 24_000  # More would only take memory, since each batch of a copy is balanced anew.
MIN_CANDIDATES = 2  # for each row, so that calibration has rows to swap in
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
        sizes, subjects = training.space.cardinalities, training.entities_per_row * len(training.codes)
        model = replace(
            model,
            numeric_conditionals=numeric,
            conditionals=categorical,
            structural_zeros=excluded_codes(one_hot(training.codes, sizes), sizes, subjects),
        )
    total = max(POOL_RATIO * len(training.cells), MIN_POOL)
    batches = max(-(-total // rows_at_once(len(model.codec.fields))), 2)
    pool = list(workers.map(_propose_batch, range(batches), total // batches, ReverseProcess(model), seed))
    if settings.refine:
        model = replace(model, space=model.space.quantile_mapped(stack(pool)))
    return _with_calibration(model, training, pool, seed, workers) if settings.candidates > 1 else model


def _with_calibration(model: Model, training: TrainingSet, pool: list[Rows], seed: int, workers: Workers) -> Model:
    """Fit the discriminator and the calibration that weight the candidates, and find how many each row needs."""
    parts, encoded = zip(*workers.map(_finish_batch, enumerate(pool), model, seed), strict=True)
    cells, sampled, max_candidates = np.vstack(parts), stack(encoded), model.settings.candidates
    del parts, encoded
    if len(sampled) < MIN_VALID:
        return model
    real, groups = training.midranks(len(training.cells)), training.groups[: len(training.cells)]
    numeric = [index for index, field in enumerate(model.codec.column_fields) if not field.cardinality]
    discriminator, log_odds = fit_discriminator(
        (real, training.cells),
        groups,
        (sampled, cells),
        numeric,
        model.binner,
        max_candidates,
        seed,
        workers,
    )
    cells, log_odds = cells[:MAX_CALIBRATION_POOL], log_odds[:MAX_CALIBRATION_POOL]
    candidates = Candidates(analysed(model.codec, cells), Quotas.one_in(max_candidates, len(cells)), log_odds)
    del cells, sampled, real  # Calibration is the peak of a fit's memory.
    with one_blas_thread():
        calibration = Calibration.fit(_real_sample(training, model.settings.min_category_count), candidates)
        needed = max(candidates_needed(calibration.log_weights(candidates), max_candidates), MIN_CANDIDATES)
    return replace(model, discriminator=discriminator, calibration=calibration, candidates=needed)


def _real_sample(training: TrainingSet, min_count: int) -> Sample:
    """The training rows as the model may give them: with stand-ins for rare categories and for extreme numbers."""
    codec, rows = training.codec, len(training.cells)
    subjects = np.unique(training.groups[:rows], return_inverse=True)[1]
    cells = training.space.with_categories(training.cells, training.codes[:rows], codec.unobserved(rows))
    cells = without_extremes(
        codec, cells, [variable.field for variable in training.space.numerics], subjects, min_count
    )
    cells[:, [unique.field for unique in codec.uniques]] = np.nan  # Their range follows the length of the copy.
    values = analysed(codec, cells)
    return Sample(values, subjects, are_categorical(codec), values.shape[1], min_count)


def _propose_batch(number: int, size: int, process: ReverseProcess, seed: int) -> Rows:
    return propose(process, process.model.codec.unobserved(size), stream(seed, "pool", number))


def _finish_batch(batch: tuple[int, Rows], model: Model, seed: int) -> tuple[np.ndarray, Rows]:
    """Finish a batch, and return the rows that obey the rules, both as cells and re-encoded."""
    number, latent = batch
    candidates = finish(model, latent, model.codec.unobserved(len(latent)), stream(seed, "finish", number))
    is_valid = candidates.log_weights > -np.inf
    return candidates.cells[is_valid], candidates.encoded[is_valid]
