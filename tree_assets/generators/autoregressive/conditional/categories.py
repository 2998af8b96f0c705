"""The conditional of a categorical field: whether it repeats its previous value and, if not, which category it is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tree_assets.generators.autoregressive.conditional.classifier import MAX_CELLS, Classifier
from tree_assets.generators.autoregressive.conditional.examples import Examples
from tree_assets.generators.autoregressive.conditional.features import Features


@dataclass(frozen=True)
class CategoryConditional:
    """Draws a field's codes. `known` holds the row's cells so far and then its context, (columns, rows)."""

    before: int | None  # the column of `known` with the field's earlier code
    repeats: Classifier
    others: Classifier | None  # draws the new code; None if the code never changes

    @classmethod
    def fit(cls, codes: np.ndarray, before: int | None, known: np.ndarray, examples: Examples) -> Self:
        """Fit it to the rows whose category is common enough to keep. The other rows are NaN in `codes`."""
        earlier, is_kept = _earlier(known, before), ~np.isnan(codes)
        codes = codes if is_kept.any() else np.zeros(len(codes))
        rows = np.flatnonzero(~np.isnan(codes))
        repeats = Classifier.fit((codes == earlier)[rows].astype(int), examples[rows], _can_repeat(earlier[rows]))
        rows = rows[(codes != earlier)[rows]]
        if not len(rows):
            return cls(before, repeats, None)
        size = int(codes[rows].max()) + 1
        allowed = np.arange(size)[:, None] != earlier[rows[: MAX_CELLS // len(np.unique(codes[rows]))]]
        return cls(before, repeats, Classifier.fit(codes[rows].astype(int), examples[rows], allowed))

    def sample(self, known: np.ndarray, features: Features, rng: np.random.Generator) -> np.ndarray:
        """Draw a code for each row."""
        codes = _earlier(known, self.before).copy()
        rows = np.flatnonzero(self.repeats.sample(features, rng, _can_repeat(codes)) == 0)
        if self.others and len(rows):
            allowed = np.arange(self.others.classes[-1] + 1)[:, None] != codes[rows]
            codes[rows] = self.others.sample(features[rows], rng, allowed)
        return np.nan_to_num(codes)


def _earlier(known: np.ndarray, before: int | None) -> np.ndarray:
    return np.full(known.shape[1], np.nan) if before is None else known[before]


def _can_repeat(earlier: np.ndarray) -> np.ndarray:
    return np.array([np.ones(len(earlier), bool), ~np.isnan(earlier)])
