"""The end of fitting: join the levels, and fit what corrects their rows: redraws, the critic and the marginal maps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion import exclusions
from tree_assets.diffusion.critic import fit_critic
from tree_assets.diffusion.denoiser import Denoiser
from tree_assets.diffusion.encoded import Encoded
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.options import SamplingSettings
from tree_assets.diffusion.prior import Prior
from tree_assets.diffusion.redraw import fit_redraws
from tree_assets.diffusion.reverse import Reverse
from tree_assets.diffusion.rows import Rows, stack
from tree_assets.diffusion.sample import Partial, cells_of, draw_rows

MAX_ROWS = 40_000
POOL = 2  # rows drawn for each real one, from which the critic and the maps learn
MIN_POOL = 10_000
POOL_BATCHES = 8
MIN_OBEYING = 100  # of the pool, for there to be anything to learn


def assemble(
    encoded: Encoded,
    prior: Prior,
    denoisers: Sequence[Denoiser],
    settings: SamplingSettings,
    seed: int,
    workers: Workers,
) -> Model:
    model = Model(
        codec=encoded.codec,
        space=encoded.space,
        shares=encoded.shares,
        held=encoded.held,
        prior=prior.mixture,
        denoisers=list(denoisers),
        redraws=fit_redraws(encoded, prior.mixture, seed, workers) if settings.refine else [],
        exclusions=exclusions.NONE,
        critic=None,
        settings=settings,
    )
    if not settings.refine and settings.candidates == 1:
        return model
    pool = _pool(model, min(len(encoded.ranked), MAX_ROWS), seed, workers)
    if settings.refine:
        model = replace(model, exclusions=exclusions.find_exclusions(encoded.ranked.codes, encoded.shares))
        model = replace(model, space=model.space.aligned_to(stack(pool)))
    return _with_critic(model, encoded, pool, seed, workers) if settings.candidates > 1 else model


def _pool(model: Model, real_rows: int, seed: int, workers: Workers) -> list[Rows]:
    size = max(POOL * real_rows, MIN_POOL) // POOL_BATCHES
    return list(workers.map(_pool_batch, range(POOL_BATCHES), size, Reverse(model), seed))


def _pool_batch(number: int, size: int, reverse: Reverse, seed: int) -> Rows:
    return draw_rows(reverse, Partial.blank(size, reverse.model), stream(seed, "pool", number))


def _with_critic(model: Model, encoded: Encoded, pool: list[Rows], seed: int, workers: Workers) -> Model:
    drawn = stack(list(workers.map(_finished, enumerate(pool), model, seed)))
    if len(drawn) < MIN_OBEYING:
        return model
    real = encoded.finished(MAX_ROWS)
    return replace(model, critic=fit_critic(real, drawn, model.inputs, model.settings.candidates, seed, workers))


def _finished(batch: tuple[int, Rows], model: Model, seed: int) -> Rows:
    """The rows that obey the rules, as the critic will meet them."""
    number, rows = batch
    cells, weights = cells_of(model, rows, Partial.blank(len(rows), model), stream(seed, "finish", number))
    return model.space.encode(cells[weights > -np.inf]).middle()
