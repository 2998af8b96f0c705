"""Finding pairs of columns in which one never exceeds the other, that are often equal, or that are unique together.

A date may be unique by itself.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.keys import fixed_by_keys
from tree_assets.constraints.discovery.sample import FEW_VALUES, MIN_SUPPORT, Evidence, Sample
from tree_assets.constraints.enforcement.timeline import Timeline
from tree_assets.schema.declared.combination import UniqueSet
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.kinds.times import Date, Datetime
from tree_assets.schema.table import Schema

_MAX_COLUMNS = 120
_MIN_EXPECTED = 10  # A model without the bound would break it in this many rows, and in this fraction of them:
_MIN_RATE = 0.01
_DIRTY = 0.05  # Real rows may break it at this fraction of that rate.
_MIN_TIES = 0.02  # of the rows
_MAX_ROWS, _MAX_KEY_COLUMNS = 50_000, 40
_MIN_REPEATS = 0.02  # A pair is unique only if unrelated columns would repeat in this fraction of the rows.


def bounds(evidence: Evidence) -> Iterator[tuple[str, str, bool]]:
    """Yield (low, high, strict) where `low <= high` in real rows, though not in rows from their Gaussian copula.

    An order of two dates needs less, since one that is broken is a fault however seldom: no real row breaks it, and
    shuffled rows do. A bound that follows from two others is left out.
    """
    for columns in _comparable(evidence.search):
        (search, chance), (test, _) = (_violations(half, columns) for half in (evidence.search, evidence.test))
        table = _matrix(evidence.search, columns)
        ties, overlap = _counts(table, np.equal), _overlap(table)
        holds = np.maximum(search, test) <= np.minimum(_DIRTY * chance, 0.005 * len(evidence.search))
        if isinstance(columns[0], Date | Datetime):
            dates = _matrix(evidence.full, columns)
            shuffled = _counts(dates, np.greater, np.roll(dates, 1, axis=1))
            chance = np.maximum(chance, shuffled * (_counts(dates, np.greater) == 0))
        needed = holds & ~holds.T & overlap & (chance >= max(_MIN_EXPECTED, _MIN_RATE * len(evidence.search)))
        for low, high in np.argwhere(needed & ~(needed @ needed)):
            yield columns[low].name, columns[high].name, not ties[low, high]


def ties(search: Sample) -> Iterator[tuple[str, str]]:
    """Yield the pairs of many-valued columns that are equal far more often than by chance, the most often first."""
    for columns in _comparable(search):
        columns = [column for column in columns if search.cardinality[column.name] > FEW_VALUES]
        if len(columns) > 1:
            table = _matrix(search, columns)
            for cells, column in zip(table, columns, strict=True):
                cells[search.is_point_mass(column.name)] = np.nan
            excess = _counts(table, np.equal) - 4 * _counts(table, np.equal, np.roll(table, 1, axis=1))
            found = np.argwhere(np.triu(excess, 1) >= max(MIN_SUPPORT, _MIN_TIES * len(search)))
            yield from ((columns[i].name, columns[j].name) for i, j in sorted(found, key=lambda at: -excess[*at]))


def unique_date(frame: pd.DataFrame, schema: Schema, min_count: int) -> UniqueSet | None:
    """Find the date that never repeats, though it would often do so by chance. Of several, the earliest wins."""
    found = []
    for column in (c for c in schema.kept if isinstance(c, Date | Datetime) and not schema.is_ignored([c.name])):
        times = column.to_numbers(frame[column.name])
        if len(times) > MIN_SUPPORT and not np.isnan(times).any() and not _repeats(times):
            expected = Timeline.fit(column, times[:, None], min_count)[0].expected_repeats
            if expected >= max(_MIN_EXPECTED, _MIN_REPEATS * len(times)):
                found.append((times.mean() / column.rule_unit, column.name))
    return UniqueSet([schema.column(min(found)[1])]) if found else None


def unique_pair(frame: pd.DataFrame, schema: Schema) -> UniqueSet | None:
    """Find the pair of columns that never repeats, though it would often do so by chance. The least likely wins.

    At most one of its columns is invented.
    """
    columns = [column for column in schema.kept if column.kind in ("id", "number", "category", "date", "datetime")]
    # A trait and a time are unique together only because a subject is, and the copy has new subjects.
    columns = [column for column in columns if not any(column.name in key for key in schema.match_keys)]
    # What a key fixes is unique with another column only because the key is.
    fixed = {name for names in fixed_by_keys(frame, schema).values() for name in names}
    columns = [column for column in columns if isinstance(column, Invented) or column.name not in fixed]
    numbers = {c.name: c.to_numbers(frame[c.name].head(_MAX_ROWS)) for c in columns[: 4 * _MAX_KEY_COLUMNS]}
    codes = {name: pd.factorize(cells)[0] for name, cells in numbers.items() if not np.isnan(cells).any()}
    rows = min(len(frame), _MAX_ROWS)
    sizes = {name: cells.max() + 1 for name, cells in codes.items() if 1 < cells.max() + 1 < 0.9 * rows}
    rng, best, most = np.random.default_rng(0), None, max(2 * _MIN_EXPECTED, _MIN_REPEATS * rows)
    for pair in combinations(sorted(sizes, key=lambda name: -sizes[name])[:_MAX_KEY_COLUMNS], 2):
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


def _comparable(sample: Sample) -> Iterator[list[Measured]]:
    for kinds in (("date", "datetime"), ("duration",), ("number", "decimal")):
        columns = [c for c in sample.measured if c.kind in kinds and sample.cardinality[c.name] > 2]
        if len(columns) > 1:
            yield columns[:_MAX_COLUMNS]


def _matrix(sample: Sample, columns: list[Measured]) -> np.ndarray:
    return np.array([sample.values[column.name] / column.rule_unit for column in columns])


def _counts(table: np.ndarray, compare: np.ufunc, others: np.ndarray | None = None) -> np.ndarray:
    """Count, for each pair of columns, the rows in which the comparison is true."""
    return np.array([np.count_nonzero(compare(cells, table if others is None else others), axis=1) for cells in table])


def _overlap(table: np.ndarray) -> np.ndarray:
    """Tell for each pair whether the first column reaches into the range of the second, apart from their minima."""
    above_minimum = np.where(table > np.nanmin(table, axis=1, keepdims=True), table, np.nan)
    varying = (~np.isnan(above_minimum)).astype(np.float32)
    reaches = np.nanmax(table, axis=1)[:, None] >= np.nanquantile(above_minimum, 0.02, axis=1)
    return reaches & (varying @ varying.T >= MIN_SUPPORT)


def _violations(sample: Sample, columns: list[Measured]) -> tuple[np.ndarray, np.ndarray]:
    """Count the rows in which each column exceeds each other, in the sample and in one from its Gaussian copula."""
    table = _matrix(sample, columns)
    present = np.maximum(np.sum(~np.isnan(table), axis=1, keepdims=True), 1)
    scores = np.nan_to_num([sample.normal_scores(column.name) for column in columns])
    # A random mix of the rows is Gaussian, with their covariance.
    _, sizes, _ = basis = np.linalg.svd(scores, full_matrices=False)
    drawn = (basis[0] * sizes) @ np.random.default_rng(0).standard_normal((len(sizes), table.shape[1]))
    places = drawn.argsort(axis=1).argsort(axis=1) * present // table.shape[1]
    simulated = np.where(np.isnan(table), np.nan, np.take_along_axis(np.sort(table, axis=1), places, axis=1))
    return _counts(table, np.greater), _counts(simulated, np.greater)
