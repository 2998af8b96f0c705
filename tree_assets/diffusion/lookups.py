"""Fields that a category determines, such as a city by its postcode. They are looked up, not modelled."""

import numpy as np

from tree_assets.diffusion.rows import draw_codes
from tree_assets.diffusion.variables import Category, Lookup

ROWS_PER_LEVEL = 4  # with fewer, a category determines others by chance
_FIRST_LOOK = 256


def find_lookups(
    cells: np.ndarray, rare: np.ndarray, categories: list[Category], target: int | None
) -> tuple[list[Category], list[Lookup]]:
    """The categories that are still to be modelled, and what they determine."""
    modelled: list[Category] = []
    lookups: dict[int, Lookup] = {}
    for category in sorted(categories, key=lambda c: (-len(c.values), c.field != target)):
        if category.field in lookups:
            continue
        modelled.append(category)
        rows = np.flatnonzero(~rare[:, category.field])
        if len(rows) < max(ROWS_PER_LEVEL * len(category.values), len(cells) // 2):
            continue
        codes = category.encode(cells)[rows]
        settled = {target, *lookups, *(c.field for c in modelled)}
        for field in sorted(set(range(cells.shape[1])) - settled):
            # Nearly every pair fails within a few rows, which keeps wide tables quick.
            if _table(codes[:_FIRST_LOOK], cells[rows[:_FIRST_LOOK], field], len(category.values)) is None:
                continue
            table = _table(codes, cells[rows, field], len(category.values))
            if table is not None and not rare[rows, field].any() and _covers(table, cells[:, field]):
                lookups[field] = Lookup(field, len(modelled) - 1, table)
    return modelled, list(lookups.values())


def fill_rare(
    codes: np.ndarray,
    cells: np.ndarray,
    rare: np.ndarray,
    categories: list[Category],
    lookups: list[Lookup],
    rng: np.random.Generator,
) -> None:
    """Put a common level in the place of each rare one, and one that agrees with what the category determines."""
    for j, category in enumerate(categories):
        rows = rare[:, category.field]
        if rows.any():
            shares = np.bincount(codes[~rows, j], minlength=len(category.values)) + 1e-9
            own = [lookup for lookup in lookups if lookup.category == j]
            codes[rows, j] = draw_agreeing(shares, own, cells[rows], ~rare[rows], rng)


def draw_agreeing(
    shares: np.ndarray, lookups: list[Lookup], cells: np.ndarray, known: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each row, a code by its share, among those that come nearest to the row's known looked-up cells."""
    fields = [lookup.field for lookup in lookups]
    wanted = np.where(known[:, fields], np.nan_to_num(cells[:, fields], nan=-np.inf), np.inf)
    patterns, pattern_of = np.unique(wanted, axis=0, return_inverse=True)
    codes = np.empty(len(cells), int)
    for number, pattern in enumerate(patterns):
        allowed = np.ones(len(shares), bool)
        for lookup, value in zip(lookups, pattern, strict=True):
            if value != np.inf:
                gaps = np.isfinite(lookup.values) if value == -np.inf else np.abs(lookup.values - value)
                gaps = np.nan_to_num(gaps, nan=np.inf)
                allowed &= gaps == gaps[allowed].min()
        rows = pattern_of == number
        codes[rows] = draw_codes(shares * allowed, rows.sum(), rng)
    return codes


def _table(codes: np.ndarray, values: np.ndarray, size: int) -> np.ndarray | None:
    table = np.full(size, np.nan)
    table[codes] = values
    return table if np.array_equal(table[codes], values, equal_nan=True) else None


def _covers(table: np.ndarray, values: np.ndarray) -> bool:
    """A value that stands only beside rare levels would vanish from the copy."""
    return bool((np.isin(values, table) | np.isnan(values)).mean() >= 0.98)
