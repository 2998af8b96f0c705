"""How one field is modelled: as a number with its form, as a category, or looked up from another field."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from tree_assets.core.records import Array
from tree_assets.diffusion.forms import Form, form_codes
from tree_assets.diffusion.quantiles import Quantiles, fit_quantiles

RANK_MARGIN = 1e-5  # keeps a normal score finite
PILE_RANKS = 0.2  # a larger pile would squeeze all other values into one tail
_GRID = ndtr(np.linspace(-3.5, 3.5, 71))


@dataclass(frozen=True)
class Shape:
    """The values of one form, and the scores that lead to them."""

    quantiles: Quantiles
    scores: Array  # rising
    ranks: Array  # the share of this form's cells below each score

    def value_at(self, scores: np.ndarray) -> np.ndarray:
        return self.quantiles.value_at(np.interp(scores, self.scores, self.ranks))


@dataclass(frozen=True)
class Number:
    """A normal score, and a category for its form if it has several."""

    field: int
    scale: Quantiles
    edge: float  # the rank of the lowest value. At 0, its score would be far out, and a component would form around it.
    forms: list[Form]
    shapes: list[Shape | None]  # None for a form that settles the value by itself
    kind: Literal["number"] = "number"

    def encode(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cell's lowest rank, highest rank and form."""
        values = cells[:, self.field]
        low, high = self.ranks_of(values)
        return low, high, form_codes(self.forms, values, cells)

    def ranks_of(self, values: np.ndarray) -> np.ndarray:
        return np.clip(self.scale.ranks_of(values), self.edge, 1 - self.edge)

    def decode(self, scores: np.ndarray, codes: np.ndarray, cells: np.ndarray, clip: bool) -> np.ndarray:
        values = np.empty(len(scores))
        lowest, highest = self.scale.values[[0, -1]]
        for code, (form, shape) in enumerate(zip(self.forms, self.shapes, strict=True)):
            rows = codes == code
            values[rows] = shape.value_at(scores[rows]) if shape else self.scale.value_at(ndtr(scores[rows]))
            if form.kind == "round":
                values[rows] = np.round(values[rows] / form.value) * form.value
            elif form.kind == "equal":
                twin = cells[rows, form.other]
                values[rows] = np.where((lowest <= twin) & (twin <= highest), twin, values[rows])
            elif form.kind != "free":
                values[rows] = form.value if form.kind == "pile" else np.nan
            elif shape and not clip:
                values[rows] += _overshoot(shape, scores[rows])
        return values

    def aligned_to(self, scores: np.ndarray, codes: np.ndarray) -> "Number":
        """The same number, with each form's map bent so that these scores give the form's true distribution."""
        shapes = [_aligned(shape, scores[codes == code]) if shape else None for code, shape in enumerate(self.shapes)]
        return replace(self, shapes=shapes)


@dataclass(frozen=True)
class Category:
    field: int
    values: Array  # the cell that each code stands for, rising, with NaN last
    kind: Literal["category"] = "category"

    def encode(self, cells: np.ndarray) -> np.ndarray:
        """The code of the nearest value."""
        values, present = cells[:, self.field], self.values[~np.isnan(self.values)]
        codes = np.searchsorted((present[1:] + present[:-1]) / 2, values)
        return np.where(np.isnan(values), len(self.values) - 1, codes)


@dataclass(frozen=True)
class Lookup:
    """A field that a category determines, so that it needs no model."""

    field: int
    category: int  # the place of that category among the modelled ones
    values: Array  # the cell for each of its codes
    kind: Literal["lookup"] = "lookup"


def fit_number(
    cells: np.ndarray, tamed: np.ndarray, field: int, forms: list[Form], min_count: int, rng: np.random.Generator
) -> Number:
    present = tamed[~np.isnan(tamed)]
    has_pile = any(form.kind == "pile" for form in forms)
    scale = fit_quantiles(present, min_count, PILE_RANKS if has_pile else 1.0)
    codes = form_codes(forms, cells[:, field], cells)
    scores = draw_scores(*scale.ranks_of(np.nan_to_num(tamed)), rng)
    shapes = [
        _shape(fit_quantiles(tamed[codes == code], min_count), scores[codes == code])
        if form.kind in ("round", "free") and np.any(codes == code)
        else None
        for code, form in enumerate(forms)
    ]
    return Number(field, scale, 0.5 / len(present), forms, shapes)


def draw_scores(low: np.ndarray, high: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Normal scores for cells with these ranks. Tied cells spread over their ranks, or they would form a spike."""
    return scores_of(low + (high - low) * rng.random(low.shape, np.float32))


def scores_of(ranks: np.ndarray) -> np.ndarray:
    return ndtri(np.clip(ranks, RANK_MARGIN, 1 - RANK_MARGIN)).astype(np.float32)


def _shape(quantiles: Quantiles, scores: np.ndarray) -> Shape:
    ranks = _GRID[np.minimum(_GRID, 1 - _GRID) > 2 / len(scores)]
    inner = np.quantile(scores, ranks) if len(ranks) else np.array([])
    # Past the scores seen, the ranks run out slowly, so that no cells pile up on the extremes.
    ends = (inner[0] - 1.5, inner[-1] + 1.5) if len(ranks) else (-4, 4)
    return Shape(quantiles, np.r_[ends[0], inner, ends[1]], np.r_[0, ranks, 1])


def _aligned(shape: Shape, scores: np.ndarray) -> Shape:
    return _shape(shape.quantiles, scores) if len(scores) >= 50 else shape


def _overshoot(shape: Shape, scores: np.ndarray) -> np.ndarray:
    """How far a tail runs on, at the pace of the column's last tenth, for a score among the outermost."""
    low, lower, upper, high = shape.quantiles.value_at(np.array([0, 0.1, 0.9, 1]))
    below, above = np.minimum(scores - shape.scores[1], 0), np.maximum(scores - shape.scores[-2], 0)
    return 2 * (below * (lower - low) + above * (high - upper))
