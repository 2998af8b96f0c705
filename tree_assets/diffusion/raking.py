"""A critic's choices bend the marginals. Raking finds a bonus for each band of each input that bends them back."""

import numpy as np

BANDS = 64  # of an input's bytes
SWEEPS = 12
PULL = 2.0  # rows added to each band, so that a thin one gets no wild bonus


def bands_of(table: np.ndarray, numbers: int) -> np.ndarray:
    """A category has no more than `BANDS` bytes, and a number's are merged."""
    return np.vstack([table[:numbers] // (256 // BANDS), table[numbers:]])


def rake(real: np.ndarray, drawn: np.ndarray, log_odds: np.ndarray, candidates: int) -> np.ndarray:
    """(inputs, bands) to add to the log odds, so that the drawn rows that are kept fill each band as real rows do."""
    bonuses, odds = np.zeros((len(real), BANDS), np.float32), np.exp(log_odds)
    wanted = [np.bincount(own, minlength=BANDS) for own in real]
    for _ in range(SWEEPS):
        odds /= _bar(odds, candidates)
        for bonus, own, counts in zip(bonuses, drawn, wanted, strict=True):
            kept = np.bincount(own, np.minimum(odds, 1), BANDS)
            step = (counts + PULL) / (kept * counts.sum() / kept.sum() + PULL)
            bonus += np.log(step)
            odds *= step[own]
    return bonuses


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
