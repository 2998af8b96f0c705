"""The latent space that the diffusion works in, and the maps between it and a table's cells."""

from dataclasses import dataclass, replace

import numpy as np

from tree_assets.generators.diffusion.encoding.lookups import draw_consistent
from tree_assets.generators.diffusion.encoding.value_types import type_codes
from tree_assets.generators.diffusion.encoding.variables import (
    CategoricalVariable,
    Lookup,
    NumericVariable,
    dequantize,
    midrank_scores,
)
from tree_assets.learning.rows import UNOBSERVED, Rows


@dataclass(frozen=True)
class LatentSpace:
    """How each field is modelled.

    A latent row has a score for each of `numerics`. Its codes are those of `categoricals`, and then the value type of
    each numeric variable that has several.
    """

    numerics: list[NumericVariable]
    categoricals: list[CategoricalVariable]
    lookups: list[Lookup]

    @property
    def type_indices(self) -> dict[int, int]:
        """From the index of a numeric variable to the index of its value type among the codes."""
        mixed = [i for i, variable in enumerate(self.numerics) if len(variable.types) > 1]
        return {i: len(self.categoricals) + n for n, i in enumerate(mixed)}

    @property
    def cardinalities(self) -> list[int]:
        """How many values each code can take."""
        return [len(variable.values) for variable in self.categoricals] + [
            len(self.numerics[i].types) for i in self.type_indices
        ]

    @property
    def fields(self) -> list[int]:
        """The field of each numeric variable, and then of each categorical one."""
        return [variable.field for variable in self.numerics] + [variable.field for variable in self.categoricals]

    def index_of(self, field: int | None) -> int | None:
        """The index of a field among the codes, or None if it is not a categorical variable."""
        return next((j for j, variable in enumerate(self.categoricals) if variable.field == field), None)

    def determinant_of(self, field: int) -> int | None:
        """The index of the code that is a field, or that it is looked up from. None for a numeric variable."""
        return next((j for j, variable in self._coded if variable.field == field), None)

    def feature_of(self, field: int | None) -> int | None:
        """The index of a field among the numbers and then the codes, or None if it is looked up."""
        return self.fields.index(field) if field in self.fields else None

    def marginal_of(self, field: int, marginals: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
        """The distinct cells of a field and their probabilities, or None for a number of many values."""
        for j, variable in self._coded:
            if variable.field == field:
                cells, merged = np.unique(variable.values, return_inverse=True)
                return cells, np.bincount(merged, marginals[j])
        for number in self.numerics:
            if number.field == field and number.is_ordinal:
                low, high = number.quantiles.ranks_of(cells := np.unique(number.quantiles.values))
                return cells, high - low
        return None

    def missing_codes(self, missing_cells: list[int | None]) -> dict[int, int]:
        """From the index of each code that can mean a missing cell, and something else, to the value that does."""
        is_missing = {
            j: np.isnan(variable.values) | (variable.values == missing_cells[variable.field])
            for j, variable in enumerate(self.categoricals)
            if variable.field < len(missing_cells)
        }
        for i, j in self.type_indices.items():
            if self.numerics[i].field < len(missing_cells):
                is_missing[j] = np.array([value_type.kind == "missing" for value_type in self.numerics[i].types])
        return {j: int(mask.argmax()) for j, mask in is_missing.items() if mask.any() and not mask.all()}

    def is_continuous(self, rows: Rows) -> np.ndarray:
        """(rows, numeric variables): whether a cell's value follows from its score, and not from its type alone."""
        has_map = [np.array([quantile_map is not None for quantile_map in variable.maps]) for variable in self.numerics]
        return (
            np.array([by_type[self._types(rows, i)] for i, by_type in enumerate(has_map)], bool)
            .reshape(-1, len(rows))
            .T
        )

    def snapped(self, cells: np.ndarray) -> np.ndarray:
        """The cells with each categorical variable moved to the nearest of its values."""
        snapped = cells.copy()
        for variable in self.categoricals:
            snapped[:, variable.field] = variable.values[variable.encode(cells)]
        return snapped

    def rank_intervals(self, values: np.ndarray) -> np.ndarray:
        """From cells to the lowest and highest rank of each numeric variable, (2, rows, variables)."""
        intervals = np.empty((2, len(self.numerics), len(values)), np.float32).mT
        for i, variable in enumerate(self.numerics):
            intervals[:, :, i] = variable.rank_intervals(values[:, variable.field])
        return intervals

    def codes(self, cells: np.ndarray) -> np.ndarray:
        """From cells to the codes of their categories and value types."""
        codes = np.empty((len(cells), len(self.cardinalities)), np.int32, order="F")
        for j, variable in enumerate(self.categoricals):
            codes[:, j] = variable.encode(cells)
        for i, j in self.type_indices.items():
            codes[:, j] = type_codes(self.numerics[i].types, cells[:, self.numerics[i].field], cells)
        return codes

    def encode(self, cells: np.ndarray) -> Rows:
        """Complete rows, with one score for each value."""
        return Rows(midrank_scores(self.rank_intervals(cells)), self.codes(cells))

    def update(self, rows: Rows, before: np.ndarray, cells: np.ndarray) -> Rows:
        """`encode(cells)`, given the encoding `rows` of earlier cells. Only the numbers that differ are ranked."""
        numbers = rows.numbers.copy("F")
        for i, variable in enumerate(self.numerics):
            changed = np.flatnonzero(cells[:, variable.field] != before[:, variable.field])
            numbers[changed, i] = midrank_scores(variable.rank_intervals(cells[changed, variable.field]))
        return Rows(numbers, self.codes(cells))

    def encode_observed(self, observed: np.ndarray, marginals: list[np.ndarray], rng: np.random.Generator) -> Rows:
        """The scores and codes that conditions fix. `observed` holds cells, with NaN for those to be drawn."""
        is_observed = ~np.isnan(observed)
        if not is_observed.any():
            numbers = np.full((len(observed), len(self.numerics)), np.nan, np.float32)
            return Rows(numbers, np.full((len(observed), len(marginals)), UNOBSERVED, np.int32))
        numbers, codes = dequantize(self.rank_intervals(observed), rng), self.codes(observed)
        for i, j in self.type_indices.items():
            # Whether a cell equals another cell is unknown while that other cell is unobserved.
            is_open = [
                ~is_observed[:, value_type.other] & (codes[:, j] > code)
                for code, value_type in enumerate(self.numerics[i].types)
                if value_type.kind == "equal"
            ]
            codes[~is_observed[:, self.numerics[i].field] | np.any(is_open, axis=0), j] = UNOBSERVED
        for j, variable in enumerate(self.categoricals):
            codes[~is_observed[:, variable.field], j] = UNOBSERVED
            lookups = [lookup for lookup in self.lookups if lookup.determinant == j]
            implied = ~is_observed[:, variable.field] & is_observed[:, [lookup.field for lookup in lookups]].any(axis=1)
            if implied.any():
                codes[implied, j] = draw_consistent(marginals[j], lookups, observed[implied], is_observed[implied], rng)
        return Rows(numbers, codes)

    def observed_codes(self, observed: np.ndarray) -> np.ndarray:
        """(rows, codes): whether an observed cell depends on each code, which must then not be drawn again."""
        is_observed, fixed = ~np.isnan(observed), np.zeros((len(observed), len(self.cardinalities)), bool)
        for j, variable in self._coded:
            fixed[:, j] |= is_observed[:, variable.field]
        for i, j in self.type_indices.items():
            fixed[:, j] = is_observed[:, self.numerics[i].field]
        return fixed

    def decode(self, rows: Rows, observed: np.ndarray, clip: bool) -> np.ndarray:
        """From latent rows to cells. Those of `observed` that are not NaN are kept as they are."""
        cells = self.with_categories(observed, rows.codes, observed)
        for i, variable in enumerate(self.numerics):
            values = variable.decode(rows.numbers[:, i], self._types(rows, i), cells, clip)
            np.copyto(cells[:, variable.field], values, where=np.isnan(observed[:, variable.field]))
        return cells

    def with_codes(
        self, cells: np.ndarray, rows: Rows, codes: np.ndarray, observed: np.ndarray, clip: bool
    ) -> np.ndarray:
        """Decode `rows` with other codes, given the `cells` that they decode to. Most numbers stay as they are."""
        cells = self.with_categories(cells, codes, observed)
        for i, variable in enumerate(self.numerics):
            types = self._types(Rows(rows.numbers, codes), i)
            follows_another = np.array([value_type.kind == "equal" for value_type in variable.types])[types]
            is_stale = ((types != self._types(rows, i)) | follows_another) & np.isnan(observed[:, variable.field])
            if is_stale.any():
                values = variable.decode(rows.numbers[:, i], np.where(is_stale, types, -1), cells, clip)
                np.copyto(cells[:, variable.field], values, where=is_stale)
        return cells

    def with_categories(self, cells: np.ndarray, codes: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """A copy of the cells, in which each field that a code decides has that code's value, unless it is observed."""
        cells = np.array(cells, order="F")
        for j, variable in self._coded:
            np.copyto(
                cells[:, variable.field], variable.values[codes[:, j]], where=np.isnan(observed[:, variable.field])
            )
        return cells

    def quantile_mapped(self, sampled: Rows) -> "LatentSpace":
        """The space in which rows like `sampled` decode to the true marginals."""
        numerics = [
            variable.quantile_mapped(sampled.numbers[:, i], self._types(sampled, i))
            for i, variable in enumerate(self.numerics)
        ]
        return replace(self, numerics=numerics)

    @property
    def _coded(self) -> list[tuple[int, CategoricalVariable | Lookup]]:
        """Each field that a code determines, with the index of that code."""
        return [*enumerate(self.categoricals), *((variable.determinant, variable) for variable in self.lookups)]

    def _types(self, rows: Rows, variable: int) -> np.ndarray:
        j = self.type_indices.get(variable)
        return np.zeros(len(rows), int) if j is None else rows.codes[:, j]
