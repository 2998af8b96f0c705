"""The end of fitting: put the levels together, then fit the redraws, the critic and the maps that put marginals right."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion import redraw as redrawing
from tree_assets.diffusion.boosting import Lesson, Teacher, is_checked
from tree_assets.diffusion.denoise import MAX_CLASSES, teach_category
from tree_assets.diffusion.denoiser import Denoiser
from tree_assets.diffusion.encoded import Encoded
from tree_assets.diffusion.forest import Forest, placed
from tree_assets.diffusion.inputs import related_inputs
from tree_assets.diffusion.mixture import Evidence, Mixture
from tree_assets.diffusion.model import Model, Redraw
from tree_assets.diffusion.options import SamplingSettings
from tree_assets.diffusion.prior import Prior
from tree_assets.diffusion.reverse import Reverse
from tree_assets.diffusion.rows import Rows, stack
from tree_assets.diffusion.sample import Partial, as_the_critic_sees, cells_of, draw_rows

MAX_ROWS = 40_000
POOL_BATCH = 8192
POOL = 2.0
REDRAW = "all"
REDRAW_PRICE = 5e-5
REDRAW_PARAMS = {"max_depth": 5, "max_bin": 128, "learning_rate": 0.2, "min_child_weight": 3, "reg_lambda": 10}
CRITIC_PARAMS = {
    "max_depth": 6,
    "max_bin": 256,
    "learning_rate": 0.15,
    "min_child_weight": 10,
    "reg_lambda": 10,
    "colsample_bynode": 0.6,
}
CRITIC_PRICE = 1e-5


def assemble(
    encoded: Encoded,
    prior: Prior,
    denoisers: Sequence[Denoiser],
    settings: SamplingSettings,
    seed: int,
    workers: Workers,
) -> Model:
    model = Model(
        encoded.codec, encoded.space, encoded.shares, encoded.held, prior.mixture, list(denoisers), [], None, settings
    )
    if settings.refine:
        model = replace(model, redraws=fit_redraws(encoded, prior.mixture, seed, workers))
    return finish(model, encoded, seed, workers)


def finish(model, encoded, seed, workers):
    settings = model.settings
    if not settings.refine and settings.candidates == 1:
        return model
    batches = 2 * -(-int(POOL * min(len(encoded.ranked), MAX_ROWS)) // (2 * POOL_BATCH))
    pool = stack(list(workers.map(_pool_batch, range(batches), Reverse(model), seed)))
    if settings.refine:
        model = replace(model, space=model.space.aligned_to(pool, np.ones(len(pool))))
    if settings.candidates == 1:
        return model
    cells, obeys = cells_of(model, pool, Partial.blank(len(pool), model), stream(seed, "pool"))
    pool, fake = pool[obeys], as_the_critic_sees(model, cells[obeys])
    ranked, holes = encoded.ranked[:MAX_ROWS], encoded.holes[:MAX_ROWS]
    real = model.inputs.bytes_of(ranked.with_scores(np.full(holes.shape, np.nan), holes).middle())
    sizes = model.inputs.sizes
    critics = list(workers.map(_fit_critic, range(2), real, fake, sizes, seed))
    odds = np.empty(len(pool))
    for half, critic in enumerate(critics):
        odds[1 - half :: 2] = np.exp(critic.predict(fake[:, 1 - half :: 2], sizes)[0])
    critic = placed(critics)
    model = replace(model, critic=replace(critic, leaves=critic.leaves / 2))
    if settings.refine:
        model = replace(model, space=model.space.aligned_to(pool, _chances(odds, settings.candidates)))
    return model


def _chances(odds, candidates):
    bar = odds.mean() * candidates
    for _ in range(30):
        bar *= np.minimum(odds / bar, 1).mean() * candidates
    return np.minimum(odds / bar, 1)


def _pool_batch(number: int, reverse: Reverse, seed: int) -> Rows:
    return draw_rows(reverse, Partial.blank(POOL_BATCH, reverse.model), stream(seed, "pool", number))


def _fit_critic(half: int, real: np.ndarray, fake: np.ndarray, sizes: list[int], seed: int) -> Forest:
    fake = fake[:, half::2]
    table = np.hstack([real, fake])
    labels = (np.arange(table.shape[1]) < real.shape[1]).astype(np.int32)
    margins = np.zeros((2, len(labels)), np.float32)
    margins[1] = np.log(real.shape[1] / fake.shape[1])
    teacher = Teacher(
        table, sizes, np.arange(len(table)), is_checked(np.arange(len(labels)) + half), CRITIC_PARAMS | {"nthread": 1}
    )
    return teacher.teach(Lesson(labels, margins, CRITIC_PRICE), seed + half)


def fit_redraws(encoded: Encoded, prior: Mixture | None, seed: int, workers: Workers) -> list[Redraw]:
    target = encoded.space.place_of(encoded.target)
    categories = [j for j, own in enumerate(encoded.shares) if 1 < len(own) <= MAX_CLASSES and j != target]
    if REDRAW == "cats":
        categories = [j for j in categories if j < len(encoded.space.categories)]
    categories = (categories if REDRAW in ("all", "cats") else []) + (
        [target] if target is not None and REDRAW != "none" else []
    )
    rows = encoded.ranked[:MAX_ROWS].draw(stream(seed, "redraw"))
    found = workers.map(_fit_redraw, categories, rows, encoded.inputs, prior, seed)
    return [step for step in found if len(step.forest.trees)]


def _fit_redraw(j, rows, inputs, prior, seed) -> Redraw:
    table, i = inputs.bytes_of(rows), inputs.numbers + j
    [(_, read)] = related_inputs(table[:, :2000], [i])
    if prior:
        logs = Evidence.of(prior).logs(rows.numbers, rows.codes) - np.log(prior.shares[j].T)[rows.codes[:, j]]
        start = redrawing.log_shares(prior, logs, j) * redrawing.TRUST
    else:
        start = np.zeros((len(inputs.levels[j]), len(rows)), np.float32)
    teacher = Teacher(
        table, inputs.sizes, read[read != i], is_checked(np.arange(len(rows))), REDRAW_PARAMS | {"nthread": 1}
    )
    return Redraw(j, teach_category(teacher, rows.codes[:, j], start, REDRAW_PRICE, bool(prior), seed))
