"""Raking (Deming and Stephan, 1940): offsets to the log odds, so that rejection sampling keeps the real marginals."""

import numpy as np

MAX_BINS = 64  # of a number
MIN_ENTITIES_PER_BIN = 200  # With fewer, the copy would follow the sampling error of the real rows.
ITERATIONS = 12
MAX_TOTAL_VARIATION = 0.03  # that the accepted rows may keep, for want of more candidates
PSEUDO_COUNT = 2.0  # It keeps the offset of a nearly empty bin small.


def rake(
    real: np.ndarray, sampled: np.ndarray, entities: int, dimensions: int, log_odds: np.ndarray, candidates: float
) -> np.ndarray:
    """Fit offsets, (features, bins), by iterative proportional fitting of the accepted rows to the real ones.

    `real` and `sampled` are binned, (features, rows), and their first `dimensions` features are numbers. The real
    rows are those of so many `entities`.
    """
    coarse = np.tile(np.arange(256), (len(real), 1))
    coarse[:dimensions] = coarse[:dimensions] * np.clip(entities // MIN_ENTITIES_PER_BIN, 2, MAX_BINS) // 256
    targets = [np.bincount(bins[own], minlength=256) for bins, own in zip(coarse, real, strict=True)]
    sampled = np.take_along_axis(coarse.astype(np.uint8), sampled, axis=1)
    offsets, odds = np.zeros(coarse.shape, np.float32), np.exp(log_odds)
    for _ in range(ITERATIONS):
        odds /= _envelope(odds, candidates)
        for offset, own, target in zip(offsets, sampled, targets, strict=True):
            accepted = np.bincount(own, np.minimum(odds, 1), 256)
            factor = (target + PSEUDO_COUNT) / (accepted * target.sum() / accepted.sum() + PSEUDO_COUNT)
            offset += np.log(factor)
            odds *= factor[own]
    return np.take_along_axis(offsets, coarse, axis=1)


def acceptance_probabilities(log_odds: np.ndarray, candidates: float) -> np.ndarray:
    """min(1, odds/M) for each row, where M is such that one row in `candidates` is accepted."""
    odds = np.exp(log_odds)
    return np.minimum(odds / _envelope(odds, candidates), 1)


def candidates_needed(log_odds: np.ndarray, most: int) -> float:
    """The fewest candidates for each row with which the accepted rows come close to the distribution of the odds."""
    wanted = np.exp(log_odds) / np.exp(log_odds).sum()
    for candidates in np.arange(1.5, most, 0.5):
        accepted = acceptance_probabilities(log_odds, candidates)
        if np.abs(accepted / accepted.sum() - wanted).sum() / 2 < MAX_TOTAL_VARIATION:
            return float(candidates)
    return most


def _envelope(odds: np.ndarray, candidates: float) -> float:
    """That constant M, by fixed-point iteration."""
    envelope = odds.mean() * candidates
    for _ in range(20):
        envelope *= np.minimum(odds / envelope, 1).mean() * candidates
    return float(envelope)
