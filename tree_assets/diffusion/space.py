"""The space that the diffusion works in, and the way there and back from a table's cells."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from tree_assets.core.records import Array
from tree_assets.diffusion.forms import find_forms
from tree_assets.diffusion.lookups import fill_rare, find_lookups
from tree_assets.diffusion.options import EncodingSettings
from tree_assets.diffusion.quantiles import without_extremes
from tree_assets.diffusion.rows import Rows
from tree_assets.diffusion.variables import Category, Lookup, Number, draw_scores, fit_number, scores_of

FEW_VALUES = 20  # a number with no more is modelled as a category
ROWS_STUDIED = 50_000


@dataclass(frozen=True)
class Ranked:
    """Rows whose numbers are still spans of ranks, from which every copy draws its own scores."""

    low: Array  # (rows, numbers), NaN for a missing cell
    high: Array
    codes: Array

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Ranked":
        return Ranked(self.low[rows], self.high[rows], self.codes[rows])

    def draw(self, rng: np.random.Generator) -> Rows:
        return Rows(draw_scores(self.low, self.high, rng), self.codes)

    def middle(self) -> Rows:
        """One score for each value, and the lowest of all for a missing one."""
        return Rows(scores_of(np.nan_to_num((self.low + self.high) / 2)), self.codes)

    def with_scores(self, scores: np.ndarray, where: np.ndarray) -> "Ranked":
        ranks = ndtr(scores)
        return Ranked(np.where(where, ranks, self.low), np.where(where, ranks, self.high), self.codes)


@dataclass(frozen=True)
class Space:
    """The codes are the categories', and then the forms of each number that has several."""

    numbers: list[Number]
    categories: list[Category]
    lookups: list[Lookup]

    @property
    def form_places(self) -> dict[int, int]:
        """From the place of a number to the place of its form among the codes."""
        with_forms = [i for i, number in enumerate(self.numbers) if len(number.forms) > 1]
        return {i: len(self.categories) + n for n, i in enumerate(with_forms)}

    @property
    def sizes(self) -> list[int]:
        return [len(c.values) for c in self.categories] + [len(self.numbers[i].forms) for i in self.form_places]

    def place_of(self, field: int | None) -> int | None:
        """Where a field stands among the codes, if it is a category."""
        return next((j for j, category in enumerate(self.categories) if category.field == field), None)

    def known_codes(self, known: np.ndarray) -> np.ndarray:
        """From the known cells to the codes that they tie down."""
        tied = np.zeros((len(known), len(self.sizes)), bool)
        for j, own in self._coded:
            tied[:, j] |= known[:, own.field]
        for i, j in self.form_places.items():
            tied[:, j] = known[:, self.numbers[i].field]
        return tied

    def levels_of(self, field: int, shares: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
        """The distinct cells of a field that has only a few, and their shares."""
        for j, own in self._coded:
            if own.field == field:
                cells, merged = np.unique(own.values, return_inverse=True)
                return cells, np.bincount(merged, shares[j])
        return None

    def missing_codes(self, missing_cells: list[int | None]) -> dict[int, int]:
        """From the place of each category or form to its code for a missing cell, if it has that and another."""
        flags = {
            j: np.isnan(own.values) | (own.values == missing_cells[own.field]) for j, own in enumerate(self.categories)
        }
        for i, j in self.form_places.items():
            flags[j] = np.array([form.kind == "missing" for form in self.numbers[i].forms])
        return {j: int(own.argmax()) for j, own in flags.items() if own.any() and not own.all()}

    def snapped(self, cells: np.ndarray) -> np.ndarray:
        """Each number that has only a few values, at the nearest of them."""
        snapped = cells.copy()
        for category in self.categories:
            snapped[:, category.field] = category.values[category.encode(cells)]
        return snapped

    def encode(self, cells: np.ndarray) -> Ranked:
        low, high = np.empty((2, len(cells), len(self.numbers)), np.float32)
        codes, places = np.empty((len(cells), len(self.sizes)), np.int32), self.form_places
        for j, category in enumerate(self.categories):
            codes[:, j] = category.encode(cells)
        for i, number in enumerate(self.numbers):
            low[:, i], high[:, i], forms = number.encode(cells)
            if i in places:
                codes[:, places[i]] = forms
        return Ranked(low, high, codes)

    def decode(self, rows: Rows, given: np.ndarray, known: np.ndarray, clip: bool) -> np.ndarray:
        """The cells of these rows. Those that are `known` are taken from `given`."""
        cells = np.array(given, order="F")
        for j, own in self._coded:
            np.copyto(cells[:, own.field], own.values[rows.codes[:, j]], where=~known[:, own.field])
        for i, number in enumerate(self.numbers):
            values = number.decode(rows.numbers[:, i], self._forms(rows, i), cells, clip)
            np.copyto(cells[:, number.field], values, where=~known[:, number.field])
        return cells

    def aligned_to(self, rows: Rows) -> "Space":
        aligned = [n.aligned_to(rows.numbers[:, i], self._forms(rows, i)) for i, n in enumerate(self.numbers)]
        return replace(self, numbers=aligned)

    @property
    def _coded(self) -> list[tuple[int, Category | Lookup]]:
        """Each field that a code settles, with the place of that code."""
        return [*enumerate(self.categories), *((own.category, own) for own in self.lookups)]

    def _forms(self, rows: Rows, number: int) -> np.ndarray:
        place = self.form_places.get(number)
        return np.zeros(len(rows), int) if place is None else rows.codes[:, place]


def fit_space(
    cells: np.ndarray, levels: list[int], target: int | None, settings: EncodingSettings, rng: np.random.Generator
) -> tuple[Space, Ranked]:
    """`levels` is 0 for a number field. The `target` field is always modelled, never looked up."""
    min_count = settings.min_category_count
    categories = [
        Category(field, values)
        for field, count in enumerate(levels)
        if (values := _category_values(cells[:, field], count, settings, field == target)) is not None
    ]
    rare = np.isnan(cells) & (np.array(levels) > 0)
    lookups: list[Lookup] = []
    if settings.structure:
        categories, lookups = find_lookups(cells, rare, categories, target)
    taken = {own.field for own in categories} | {own.field for own in lookups}
    fields = [field for field in range(len(levels)) if field not in taken]
    studied = cells[rng.permutation(len(cells))[:ROWS_STUDIED]]
    numbers, tamed = [], [without_extremes(cells[:, field], min_count) for field in fields]
    for place, field in enumerate(fields):
        forms = find_forms(studied, field, fields[:place], np.isnan(cells[:, field]).any(), settings)
        numbers.append(fit_number(cells, tamed[place], field, forms, min_count, rng))
    space = Space(numbers, categories, lookups)
    ranked = space.encode(cells)
    for i, number in enumerate(numbers):
        ranked.low[:, i], ranked.high[:, i] = number.ranks_of(tamed[i])
    fill_rare(ranked.codes, cells, rare, categories, lookups, rng)
    return space, ranked


def _category_values(values: np.ndarray, levels: int, settings: EncodingSettings, is_target: bool) -> np.ndarray | None:
    """The values of a field that is to be modelled as a category."""
    present = values[~np.isnan(values)]
    distinct, counts = np.unique(present, return_counts=True)
    missing = [np.nan] if len(present) < len(values) and not levels else []
    if levels:
        return distinct if len(distinct) else np.zeros(1)
    common = counts >= max(settings.min_category_count, 2)
    few = common.sum() <= (FEW_VALUES if settings.structure else 2) and counts[common].sum() >= 0.97 * len(present)
    return np.r_[distinct[common], missing] if few else None
