"""A critic's choices bend the marginals. Raking finds a bonus for each band of each input that bends them back."""

import numpy as np

MAX_BANDS = 64  # of a number
ROWS_PER_BAND = 200  # with fewer, the copy would follow the luck of the real rows
SWEEPS = 12
PULL = 2.0  # rows added to each band, so that a thin one gets no wild bonus


def rake(real: np.ndarray, drawn: np.ndarray, numbers: int, log_odds: np.ndarray, candidates: int) -> np.ndarray:
    """(inputs, bytes) to add to the log odds, so that the drawn rows that are kept fill each band as real rows do."""
    bands = np.tile(np.arange(256), (len(real), 1))
    bands[:numbers] = bands[:numbers] * np.clip(real.shape[1] // ROWS_PER_BAND, 2, MAX_BANDS) // 256
    wanted = [np.bincount(band[own], minlength=256) for band, own in zip(bands, real, strict=True)]
    drawn = np.take_along_axis(bands.astype(np.uint8), drawn, axis=1)
    bonuses, odds = np.zeros(bands.shape, np.float32), np.exp(log_odds)
    for _ in range(SWEEPS):
        odds /= _bar(odds, candidates)
        for bonus, own, counts in zip(bonuses, drawn, wanted, strict=True):
            kept = np.bincount(own, np.minimum(odds, 1), 256)
            step = (counts + PULL) / (kept * counts.sum() / kept.sum() + PULL)
            bonus += np.log(step)
            odds *= step[own]
    return np.take_along_axis(bonuses, bands, axis=1)


def chances(log_odds: np.ndarray, candidates: int) -> np.ndarray:
    """Of each drawn row being kept."""
    odds = np.exp(log_odds)
    return np.minimum(odds / _bar(odds, candidates), 1)


def _bar(odds: np.ndarray, candidates: int) -> float:
    """The M for which chances of min(1, odds/M) keep one row in `candidates`."""
    bar = odds.mean() * candidates
    for _ in range(20):
        bar *= np.minimum(odds / bar, 1).mean() * candidates
    return float(bar)
