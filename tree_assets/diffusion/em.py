"""Fitting a mixture, by EM from a k-means++ start."""

from dataclasses import replace

import numpy as np

from tree_assets.core.workers import stop_if_cancelled
from tree_assets.diffusion.conditional import Conditional
from tree_assets.diffusion.mixture import Evidence, Mixture, normalised, one_hot, scatters
from tree_assets.diffusion.rows import Rows
from tree_assets.diffusion.space import Ranked

ROUNDS = 24
MAX_ROWS = 40_000
MAX_COMPONENTS = 96
ROWS_PER_NUMBER = 10  # in each component, or it would remember the rows of a small table
WORK = 120_000  # components × numbers², which a row costs at every level
PULL = 4.0  # rows' worth of the typical covariance in each component, so that none closes in on a few rows
SHARE_PULL = 1.0
RIDGE = 1e-4


def auto_components(rows: int, width: int) -> int:
    well_filled = max(rows // (ROWS_PER_NUMBER * (width + 1)), 2)
    return max(min(int(rows**0.5 / 2), well_filled, MAX_COMPONENTS, WORK // max(width, 1) ** 2), 1)


def with_holes_filled(ranked: Ranked, shares: list[np.ndarray], rng: np.random.Generator) -> Ranked:
    """Give each missing number a score that suits its row. A random one would blur every tie between columns."""
    holes = np.isnan(ranked.low)
    if not holes.any():
        return ranked
    rows = Ranked(np.nan_to_num(ranked.low, nan=0), np.nan_to_num(ranked.high, nan=1), ranked.codes).draw(rng)
    some = rng.permutation(len(rows))[: MAX_ROWS // 2]
    sample, belongs = rows[some], np.ones((len(some), 1), np.float32)
    for turn in range(ROUNDS + 8):
        stop_if_cancelled()
        if turn == 8:  # until now one normal, so that the components do not form around the random scores
            belongs = _first_guess(sample, auto_components(*sample.numbers.shape), rng)
        conditional = Conditional(_maximise(sample, belongs, shares))
        belongs, _, numbers = conditional.draw(sample, ~holes[some], rng)
        sample = replace(sample, numbers=numbers)
    parts = (slice(start, start + MAX_ROWS) for start in range(0, len(rows), MAX_ROWS))
    return ranked.with_scores(np.vstack([conditional.draw(rows[part], ~holes[part], rng)[2] for part in parts]), holes)


def fit_mixture(ranked: Ranked, shares: list[np.ndarray], components: int, rng: np.random.Generator) -> Mixture:
    ranked = ranked[rng.permutation(len(ranked))[:MAX_ROWS]]
    rows = ranked.draw(rng)
    mixture = _maximise(rows, _first_guess(rows, components, rng), shares)
    for turn in range(ROUNDS):
        stop_if_cancelled()
        if turn % 3 == 0:  # or the components would fit the luck of the tied cells' scores
            rows = ranked.draw(rng)
        mixture = _maximise(rows, normalised(Evidence.of(mixture).logs(rows.numbers, rows.codes)), shares)
    return mixture


def _first_guess(rows: Rows, components: int, rng: np.random.Generator) -> np.ndarray:
    numbers, codes = rows.numbers.T.copy(), rows.codes.T.copy()

    def distances(row: int) -> np.ndarray:
        return ((numbers - numbers[:, [row]]) ** 2).sum(0) / 2 + (codes != codes[:, [row]]).sum(0)

    nearest, gaps = np.zeros(len(rows), int), distances(int(rng.integers(len(rows))))
    for component in range(1, components):
        bounds = np.cumsum(gaps)
        new = distances(int(np.searchsorted(bounds[:-1], rng.random() * bounds[-1])))
        nearest[new < gaps] = component
        gaps = np.minimum(gaps, new)
    return np.eye(components, dtype=np.float32)[nearest]


def _maximise(rows: Rows, belongs: np.ndarray, shares: list[np.ndarray]) -> Mixture:
    sizes = belongs.sum(0, dtype=float) + 1e-3
    means = (belongs.T @ rows.numbers) / sizes[:, None]
    spreads = scatters(rows.numbers, belongs) - sizes[:, None, None] * means[:, :, None] * means[:, None, :]
    typical = spreads.sum(0) / sizes.sum()
    covariances = (spreads + PULL * typical) / (sizes + PULL)[:, None, None] + RIDGE * np.eye(means.shape[1])
    levels = [len(own) for own in shares]
    counts = np.split((one_hot(rows.codes, levels).T @ belongs).T, np.cumsum(levels, dtype=int), axis=1)
    smoothed = [
        (count + SHARE_PULL * own) / (sizes + SHARE_PULL)[:, None] for count, own in zip(counts, shares, strict=False)
    ]
    return Mixture(sizes / sizes.sum(), means, covariances, [own.astype(np.float32) for own in smoothed])
