"""Functional dependencies on one categorical variable, such as a city on its postcode. They are looked up."""

import numpy as np
import pandas as pd

from tree_assets.generators.diffusion.encoding.variables import CategoricalVariable, Lookup
from tree_assets.learning.rows import draw_codes
from tree_assets.schema.entities import count_entities

MIN_ROWS_PER_CATEGORY = 4  # With fewer, a variable determines others by chance.
_SCREENING_ROWS = 256


def find_lookups(
    cells: np.ndarray,
    rare: np.ndarray,
    variables: list[CategoricalVariable],
    target: int | None,
    entities: np.ndarray,
    min_count: int,
) -> tuple[list[CategoricalVariable], list[Lookup]]:
    """Split off the fields that a variable determines. `rare` marks the cells whose category is suppressed.

    No table holds a value that fewer than `min_count` of the rows' `entities` have.
    """
    modelled: list[CategoricalVariable] = []
    lookups: dict[int, Lookup] = {}
    for variable in sorted(variables, key=lambda other: (-len(other.values), other.field != target)):
        if variable.field in lookups:
            continue
        modelled.append(variable)
        rows, size = np.flatnonzero(~rare[:, variable.field]), len(variable.values)
        if len(rows) < max(MIN_ROWS_PER_CATEGORY * size, len(cells) // 2):
            continue
        codes = variable.encode(cells)[rows]
        for field in sorted(set(range(cells.shape[1])) - {target, *lookups, *(other.field for other in modelled)}):
            # Nearly every pair fails within a few rows, which keeps wide tables quick.
            if _lookup_table(codes[:_SCREENING_ROWS], cells[rows[:_SCREENING_ROWS], field], size) is None:
                continue
            table = _lookup_table(codes, cells[rows, field], size)
            if table is None or rare[rows, field].any() or not _covers(table, cells[:, field]):
                continue
            # The code of an empty cell may be one person's, though that of a category never is.
            holders = count_entities(
                pd.Index(np.unique(table[~np.isnan(table)])).get_indexer(cells[:, field]), entities
            )
            if holders.min(initial=min_count) >= min_count:
                lookups[field] = Lookup(field, len(modelled) - 1, table)
    return modelled, list(lookups.values())


def replace_rare(
    codes: np.ndarray,
    cells: np.ndarray,
    rare: np.ndarray,
    variables: list[CategoricalVariable],
    lookups: list[Lookup],
    rng: np.random.Generator,
) -> None:
    """In `codes`, replace each rare category by a common one that agrees with the row's lookups."""
    for j, variable in enumerate(variables):
        rows = rare[:, variable.field]
        if rows.any():
            counts = np.bincount(codes[~rows, j], minlength=len(variable.values)) + 1e-9
            dependents = [lookup for lookup in lookups if lookup.determinant == j]
            codes[rows, j] = draw_consistent(counts, dependents, cells[rows], ~rare[rows], rng)


def draw_consistent(
    weights: np.ndarray, lookups: list[Lookup], cells: np.ndarray, observed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each row, draw a code by `weights` among those whose lookups come nearest to its `observed` cells."""
    fields = [lookup.field for lookup in lookups]
    wanted = np.where(observed[:, fields], np.nan_to_num(cells[:, fields], nan=-np.inf), np.inf)
    patterns, pattern_of = np.unique(wanted, axis=0, return_inverse=True)
    codes = np.empty(len(cells), int)
    for number, pattern in enumerate(patterns):
        allowed = np.ones(len(weights), bool)
        for lookup, value in zip(lookups, pattern, strict=True):
            if value != np.inf:
                distances = np.isfinite(lookup.values) if value == -np.inf else np.abs(lookup.values - value)
                distances = np.nan_to_num(distances, nan=np.inf)
                allowed &= distances == distances[allowed].min()
        rows = pattern_of == number
        codes[rows] = draw_codes(weights * allowed, rows.sum(), rng)
    return codes


def _lookup_table(codes: np.ndarray, values: np.ndarray, size: int) -> np.ndarray | None:
    """The value of each code, or None if a code has several."""
    table = np.full(size, np.nan)
    table[codes] = values
    return table if np.array_equal(table[codes], values, equal_nan=True) else None


def _covers(table: np.ndarray, values: np.ndarray) -> bool:
    """Whether the table has nearly all values. One that occurs only with rare categories would vanish from the copy."""
    return bool((np.isin(values, table) | np.isnan(values)).mean() >= 0.98)
