"""The rows that discovery reads: some suggest a constraint, others confirm it, and all of them fit its constants."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from tree_assets.constraints.enforcement.base import Limits
from tree_assets.constraints.enforcement.equation import is_multiple
from tree_assets.frames.categorical import factorized
from tree_assets.rules.tree import ZERO, Compare, Expression
from tree_assets.schema.declared.comparison import Comparison
from tree_assets.schema.declared.conditional import Match, values_of
from tree_assets.schema.entities import count_entities, entity_codes, holder_codes
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.numbers import Number
from tree_assets.schema.table import Schema

MIN_SUPPORT = 20  # Fewer rows could obey a constraint by chance.
NEARLY_ALL = 0.98  # A constraint holds if this fraction of the rows obey it. The others are taken to be dirty.
FEW_VALUES = 20  # A number with no more distinct values is as good as a category.
_POWERS = 10.0 ** np.arange(-4, 6)
_POINT_MASS, _HEAPED = 0.03, 0.25
_SEARCH_ROWS, _TEST_ROWS, _FIT_ROWS = 1_500, 2_000, 50_000
_MAX_CELLS = 5_000_000


@dataclass(frozen=True)
class Sample:
    """Some rows of a table, as numbers."""

    columns: dict[str, Column]
    values: dict[str, np.ndarray]
    entities: np.ndarray
    min_count: int  # No constant may rest on fewer entities.
    holders: dict[str, np.ndarray] = field(default_factory=dict)  # as `holder_codes` gives them
    _limits: dict[str, Limits] = field(default_factory=dict)
    _normal_scores: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.entities)

    def __getitem__(self, rows: np.ndarray | slice) -> "Sample":
        values = {name: cells[rows] for name, cells in self.values.items()}
        holders = {name: codes[rows] for name, codes in self.holders.items()}
        return Sample(self.columns, values, self.entities[rows], self.min_count, holders)

    def holders_of(self, name: str) -> np.ndarray:
        """Whom each cell of a column is about."""
        return self.holders.get(name, self.entities)

    def count_holders(self, groups: np.ndarray, rows: np.ndarray, names: Iterable[str]) -> np.ndarray:
        """For each group of the masked rows, the fewest entities or holders that any of these columns is about."""
        return np.min([count_entities(groups, codes[rows]) for codes in self._units(names)], axis=0)

    def _units(self, names: Iterable[str]) -> list[np.ndarray]:
        return [self.entities, *(self.holders[name] for name in names if name in self.holders)]

    @cached_property
    def cardinality(self) -> dict[str, int]:
        """The number of distinct values in each column."""
        return {name: len(pd.unique(cells[~np.isnan(cells)])) for name, cells in self.values.items()}

    @cached_property
    def measured(self) -> list[Measured]:
        """The numbers, dates and durations that vary, and that arithmetic cannot overflow."""
        varying = (column for name, column in self.columns.items() if self.cardinality[name] > 1)
        return [c for c in varying if isinstance(c, Measured) and np.nanmax(np.abs(self.values[c.name])) < 1e50]

    def rule(self, left: Expression, sign: str = "==", right: Expression = ZERO) -> Comparison:
        """Build a comparison between two expressions."""
        return Comparison.of(Compare(left, sign, right), self.columns)

    def evaluate(self, expression: Expression) -> np.ndarray:
        """Evaluate an expression in each row. It is NaN where it is undefined."""
        rule = self.rule(expression)
        numbers = rule.left_side(self.values)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def is_shared(self, rows: np.ndarray, names: Iterable[str] = ()) -> bool:
        """Tell whether the masked rows, and their cells in the named columns, are about enough entities."""
        return all(len(pd.unique(codes[rows])) >= self.min_count for codes in self._units(names))

    def common_values(self, name: str, min_rows: float) -> Iterator[float]:
        """Yield the values that `min_rows` rows and enough entities have, the commonest first."""
        codes, distinct = pd.factorize(self.values[name])
        rows, entities = np.bincount(codes[codes >= 0]), count_entities(codes, self.holders_of(name))
        for code in np.argsort(-rows, kind="stable")[: np.sum(rows >= min_rows)]:
            if entities[code] >= self.min_count:
                yield float(distinct[code])

    def common_categories(self, name: str, cells: pd.Series, min_rows: float, most: int | None = None) -> list[Match]:
        """Test for each of the `most` commonest of a category's `common_values`. Its real `cells` supply their text."""
        column, texts = self.columns[name], factorized(cells)[1]
        by_number = dict(zip(column.to_numbers(pd.Series(texts)), texts, strict=True))
        common = islice(self.common_values(name, min_rows), most)
        return [Match(column, by_number[number]) for number in common if number in by_number]

    @cached_property
    def point_masses(self) -> dict[str, list[float]]:
        """For each measured column, the values that are far more common than the ones next to them."""
        masses: dict[str, list[float]] = {name: [] for name in self.columns}
        for column in self.measured:
            cells = self.values[column.name]
            distinct, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
            beside = np.maximum(np.append(0, counts[:-1]), np.append(counts[1:], 0))
            peaks = distinct[counts >= np.maximum(3 * beside, max(_POINT_MASS * len(self), MIN_SUPPORT / 2))]
            masses[column.name] = [float(peak) for peak in peaks if self.is_shared(cells == peak, [column.name])]
        return masses

    def is_point_mass(self, name: str) -> np.ndarray:
        """Mask the rows in which a column has one of its point masses."""
        return np.isin(self.values[name], self.point_masses[name])

    @cached_property
    def heaps(self) -> dict[str, float]:
        """For each column, the largest power of ten on whose multiples its values heap, or else 0."""
        heaps = dict.fromkeys(self.columns, 0.0)
        for column in self.measured:
            cells = self.values[column.name][~np.isnan(self.values[column.name]) & ~self.is_point_mass(column.name)]
            powers = _POWERS[1.5 * column.step < _POWERS] if isinstance(column, Number) and len(cells) else ()
            heaps[column.name] = max(
                (float(p) for p in powers if is_multiple(cells[:1000], p).mean() > column.step / p + _HEAPED),
                default=0.0,
            )
        return heaps

    def normal_scores(self, name: str) -> np.ndarray:
        """Give the normal score of each cell's rank."""
        if name not in self._normal_scores:
            ranks = pd.Series(self.values[name]).rank().to_numpy()
            self._normal_scores[name] = ndtri(ranks / (np.count_nonzero(~np.isnan(ranks)) + 1))
        return self._normal_scores[name]

    def limits(self, name: str) -> Limits:
        """Give the range of a column. An extreme that few entities share is replaced by an extrapolated one."""
        if name not in self._limits:
            # Amounts have tails, but dates end where the records do, so a repair may move one only a little further.
            values, slack = self.values[name], 0.3 if self.columns[name].kind in ("date", "datetime") else 1.0
            upper = partial(self._upper_limit, self.holders_of(name), slack)
            self._limits[name] = -upper(-values) + 0.0, upper(values)
        return self._limits[name]

    def _upper_limit(self, holders: np.ndarray, slack: float, numbers: np.ndarray) -> float:
        order = np.argsort(-numbers)[: np.count_nonzero(~np.isnan(numbers))]
        highest = numbers[order[np.sort(np.unique(holders[order], return_index=True)[1])]]
        edge, inner = highest[np.minimum([self.min_count - 1, 4 * self.min_count], len(highest) - 1)]
        if edge == highest[0]:
            return float(edge)
        reach = slack * max(edge - inner, (edge - np.median(highest)) / 10)
        return min(roundest(edge + reach, edge + 2 * reach), 0.0 if highest[0] <= 0 else np.inf)


@dataclass(frozen=True)
class Evidence:
    """A table's rows, split by entity into `search` rows and `test` rows. `full` has the rows of both."""

    search: Sample
    test: Sample
    full: Sample

    @classmethod
    def of(cls, frame: pd.DataFrame, schema: Schema, columns: list[Column], min_count: int) -> Self:
        """Sample the rows of `frame`, the same ones every time."""
        rng = np.random.default_rng(0)
        rows = rng.permutation(len(frame))[: min(_FIT_ROWS, max(_MAX_CELLS // max(len(columns), 1), 2 * _TEST_ROWS))]
        frame, entities = frame.iloc[rows], pd.factorize(entity_codes(frame, schema)[rows])[0]
        named = {column.name: column for column in columns}
        full = Sample(named, values_of(frame, columns), entities, min_count, holder_codes(frame, named))
        # Entities are numbered in the order of the shuffled rows, so odd and even ones are two random halves.
        search, test = np.flatnonzero(entities % 2 == 0), np.flatnonzero(entities % 2 == 1)
        return cls(full[search[:_SEARCH_ROWS]], full[test[:_TEST_ROWS]], full)


def roundest(low: float, high: float, near: float | None = None) -> float:
    """Give a number from `low` to `high` with the fewest significant digits, near `near` or else the middle."""
    if low <= 0 <= high:
        return 0.0
    near, size = (low + high) / 2 if near is None else near, np.floor(np.log10(max(abs(low), abs(high))))
    for unit in 10.0 ** np.arange(size, size - 15, -1):
        multiples = (float(f"{(np.round(near / unit) + step) * unit:.15g}") for step in (0, -1, 1))
        if within := [multiple for multiple in multiples if low <= multiple <= high]:
            return within[0]
    return float(near)
