"""Finding the pairs of columns that are unique together, though neither is alone."""

from itertools import combinations

import numpy as np
import pandas as pd

from tree_assets.tables.constraints.combination import UniqueSet
from tree_assets.tables.kinds.invented import Invented
from tree_assets.tables.schema import Schema

_MAX_ROWS, _MAX_COLUMNS = 50_000, 40
_MIN_EXPECTED, _MIN_RATE = 10, 0.02  # Unrelated columns would repeat so many pairs, in each half, and this fraction.


def unique_pair(frame: pd.DataFrame, schema: Schema) -> UniqueSet | None:
    """Give the pair that never repeats where chance would most have it repeat, if there is one.

    At most one of its columns is invented.
    """
    columns = [column for column in schema.kept if column.kind in ("id", "number", "category", "date", "datetime")]
    # A trait and a time are unique together only because a subject is, and the copy has new subjects.
    columns = [column for column in columns if not any(column.name in key for key in schema.match_keys)]
    numbers = {c.name: c.to_numbers(frame[c.name].head(_MAX_ROWS)) for c in columns[: 4 * _MAX_COLUMNS]}
    codes = {name: pd.factorize(cells)[0] for name, cells in numbers.items() if not np.isnan(cells).any()}
    rows = min(len(frame), _MAX_ROWS)
    sizes = {name: cells.max() + 1 for name, cells in codes.items() if 1 < cells.max() + 1 < 0.9 * rows}
    rng, best, most = np.random.default_rng(0), None, max(2 * _MIN_EXPECTED, _MIN_RATE * rows)
    for pair in combinations(sorted(sizes, key=lambda name: -sizes[name])[:_MAX_COLUMNS], 2):
        first, second = codes[pair[0]] * sizes[pair[1]], codes[pair[1]]
        rule = UniqueSet([column for column in columns if column.name in pair])
        if sizes[pair[0]] * sizes[pair[1]] < rows or all(isinstance(column, Invented) for column in rule.columns):
            continue
        # Nearly every pair fails within the first rows. The rest of the table confirms those that do not.
        if not any(_repeats(first[:count] + second[:count]) for count in (500, rows)):
            expected = _repeats(first + rng.permutation(second))
            if expected > most and not schema.is_ignored(pair) and not rule.broken(frame).any():
                best, most = rule, expected
    return best


def _repeats(codes: np.ndarray) -> int:
    return len(codes) - len(pd.unique(codes))
