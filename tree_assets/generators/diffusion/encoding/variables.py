"""How one field is modelled: as a normal score with a value type, as a categorical variable, or by a lookup."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from tree_assets.core.records import Array
from tree_assets.generators.diffusion.encoding.value_types import ValueType, type_codes
from tree_assets.learning.quantiles import Quantiles, fit_quantiles, interpolate, normal_scores, winsorize

_MIN_CALIBRATION_ROWS = 50
_MIN_TAIL_ROWS = 2
_SCORE_GRID = np.linspace(-5, 5, 101)


@dataclass(frozen=True)
class QuantileMap:
    """Maps the scores of one value type to its values, by matching their quantiles."""

    quantiles: Quantiles
    scores: Array  # increasing
    ranks: Array  # the fraction of this type's cells below each score

    @classmethod
    def fit(cls, quantiles: Quantiles, scores: np.ndarray) -> "QuantileMap":
        """The map under which `scores` take the distribution `quantiles`."""
        ranks = ndtr(_SCORE_GRID)
        is_seen = np.minimum(ranks, 1 - ranks) > _MIN_TAIL_ROWS / len(scores)
        if not is_seen.any():
            return cls(quantiles, _SCORE_GRID, ranks)
        # Where the scores are too few to give their quantiles, they are taken to have a standard normal's tails.
        shifts = np.quantile(scores, ranks[is_seen]) - _SCORE_GRID[is_seen]
        return cls(quantiles, _SCORE_GRID + np.interp(_SCORE_GRID, _SCORE_GRID[is_seen], shifts), ranks)

    def value_at(self, scores: np.ndarray, clip: bool) -> np.ndarray:
        """The value of each score. If `clip`, it is within the range of the quantiles."""
        ranks = interpolate(scores, self.scores, self.ranks)
        return self.quantiles.value_at(ranks) if clip else self.quantiles.unbounded_value_at(ranks)


@dataclass(frozen=True)
class NumericVariable:
    """A field that is modelled by the normal score of its rank, and by its value type if it has several."""

    field: int
    quantiles: Quantiles
    min_rank: float  # At 0 the lowest value would get an outlying score, and a component would form around it.
    types: list[ValueType]
    maps: list[QuantileMap | None]  # for each type; None where the type alone gives the value
    is_ordinal: bool = False  # whether it has only a few values, which are the steps of its quantiles

    def rank_intervals(self, values: np.ndarray) -> np.ndarray:
        """(2, rows): the lowest and highest rank of each value, which differ where values are tied."""
        return np.clip(self.quantiles.ranks_of(values), self.min_rank, 1 - self.min_rank)

    def decode(self, scores: np.ndarray, codes: np.ndarray, cells: np.ndarray, clip: bool) -> np.ndarray:
        """The values of these scores and type codes. `cells` holds the earlier fields, which a value may equal."""
        values = np.empty(len(scores))
        lowest, highest = self.quantiles.values[[0, -1]]
        for code, (value_type, quantile_map) in enumerate(zip(self.types, self.maps, strict=True)):
            rows = codes == code
            values[rows] = (
                quantile_map.value_at(scores[rows], clip)
                if quantile_map
                else self.quantiles.value_at(ndtr(scores[rows]))
            )
            if value_type.kind == "multiple":
                rows &= ~value_type.matches(values, cells)  # A common value that is nearly a multiple stays as it is.
                values[rows] = np.round(values[rows] / value_type.value) * value_type.value
            elif value_type.kind == "equal":
                other = cells[rows, value_type.other]
                values[rows] = np.where((lowest <= other) & (other <= highest), other, values[rows])
            elif value_type.kind != "continuous":
                values[rows] = value_type.value if value_type.kind == "point_mass" else np.nan
        return values

    def quantile_mapped(self, scores: np.ndarray, codes: np.ndarray) -> "NumericVariable":
        """The variable with each map refitted, so that these sampled scores decode to the true marginal."""
        counts = np.bincount(codes, minlength=len(self.maps))
        maps = [
            QuantileMap.fit(quantile_map.quantiles, scores[codes == code])
            if quantile_map and count >= _MIN_CALIBRATION_ROWS
            else quantile_map
            for code, (quantile_map, count) in enumerate(zip(self.maps, counts, strict=True))
        ]
        return replace(self, maps=maps)


@dataclass(frozen=True)
class CategoricalVariable:
    """A field that is modelled as a category, though it may be a number with few values."""

    field: int
    values: Array  # the cell of each code, increasing, with NaN last

    def encode(self, cells: np.ndarray) -> np.ndarray:
        """The code of the nearest value, for each row of `cells`."""
        values, present = cells[:, self.field], self.values[~np.isnan(self.values)]
        codes = np.searchsorted((present[1:] + present[:-1]) / 2, values)
        return np.where(np.isnan(values), len(self.values) - 1, codes)


@dataclass(frozen=True)
class Lookup:
    """A field that is a function of a categorical variable, so that it needs no model."""

    field: int
    determinant: int  # the index of that variable
    values: Array  # the cell for each of its codes


def fit_numeric(
    cells: np.ndarray,
    winsorized: np.ndarray,
    entities: np.ndarray,
    field: int,
    types: list[ValueType],
    min_count: int,
    rng: np.random.Generator,
) -> NumericVariable:
    """Fit a field's quantiles to its `winsorized` values, as a whole and for each value type."""
    present = ~np.isnan(winsorized)
    quantiles = fit_quantiles(winsorized[present], entities[present], min_count)
    codes = type_codes(types, cells[:, field], cells)
    scores = dequantize(quantiles.ranks_of(np.nan_to_num(winsorized)), rng)
    maps: list[QuantileMap | None] = [None] * len(types)
    for code, value_type in enumerate(types):
        rows = codes == code
        # The quantiles of a type that few entities have would reveal their values, so the whole field's are used.
        if value_type.kind in ("multiple", "continuous") and len(np.unique(entities[rows])) >= min_count:
            values = winsorize(cells[rows, field], entities[rows], min_count)
            maps[code] = QuantileMap.fit(fit_quantiles(values, entities[rows], min_count), scores[rows])
    return NumericVariable(field, quantiles, 0.5 / int(present.sum()), types, maps)


def dequantize(intervals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The normal score of a rank drawn uniformly from each interval, which spreads tied values out."""
    low, high = intervals
    return normal_scores(low + (high - low) * rng.random(low.shape, np.float32))


def midrank_scores(intervals: np.ndarray) -> np.ndarray:
    """The normal score of the middle of each rank interval. A missing value gets the lowest score of all."""
    return normal_scores(np.nan_to_num(intervals.mean(axis=0)))
