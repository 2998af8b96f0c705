"""Censored values among numbers: a lab's `<0.8`, or an age of `90+`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.tables.io.spelling.numbers import parse_numbers

_SIGN = r"^(?:[<>]=?|[≤≥]) ?|\+$"
_MIN_ROWS = 5  # a rarer one is a stray word, and counts as empty


@dataclass(frozen=True)
class Censored:
    """A text that stands for all numbers beyond a limit. It is modelled as one number, just beyond that limit."""

    text: str
    number: float
    side: int  # -1 or 1 if the source has no number below or above it, else 0

    def covers(self, numbers: np.ndarray) -> np.ndarray:
        """Whether each number is to be written as this text."""
        return np.isclose(numbers, self.number, rtol=1e-9, atol=0) | (self.side * (numbers - self.number) > 0)


def without_signs(texts: pd.Series) -> pd.Series:
    """The texts, with each censored value as its limit."""
    return texts.str.replace(_SIGN, "", regex=True)


def fit_censored(texts: pd.Series, format: str | None, numbers: np.ndarray, resolution: float) -> list[Censored]:
    """The censored values that recur among `texts`, whose other values are `numbers`."""
    counts = texts[texts.str.contains(_SIGN)].value_counts()
    common = pd.Series(counts.index[counts >= _MIN_ROWS], dtype="str").sort_values()
    found = {}
    for text, limit in zip(common, parse_numbers(without_signs(common), format), strict=True):
        if np.isfinite(limit):
            side = -1 if text[0] in "<≤" else 1
            found[text] = (limit + side * (resolution or 1e-6 * (abs(limit) or 1)) / 4, side)
    every = np.append(numbers, [number for number, _ in found.values()])
    return [
        Censored(text, float(x), 0 if (side * (every - x) > 0).any() else side) for text, (x, side) in found.items()
    ]
