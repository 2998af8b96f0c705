"""Assigning each row a tuple of values that no other row has. The tuple depends only on the row's position."""

from dataclasses import dataclass
from typing import Annotated, Self, cast

import numpy as np
import pandas as pd
import pydantic

from tree_assets.constraints.enforcement.timeline import Timeline
from tree_assets.constraints.enforcement.unique import UniqueConstraint
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.fake.shuffle import hashed_integers, shuffled
from tree_assets.frames.categorical import row_hashes
from tree_assets.schema.declared.combination import UniqueSet
from tree_assets.schema.entities import count_entities
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column, MeasuredColumn
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.kinds.times import Date, Datetime

_NEARLY_ALL = 0.9
_RESOLUTION = 1 << 20


@dataclass(frozen=True)
class Tuples:
    """The tuples of cells that enough entities have in some fields, sorted, and how many rows have each."""

    cells: Array  # The shape is (tuples, fields).
    counts: Array

    @classmethod
    def fit(cls, cells: np.ndarray, entities: np.ndarray, min_count: int) -> Self | None:
        """Give None unless they cover nearly all the rows."""
        tuples, groups, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        common = count_entities(groups, entities) >= min_count
        return cls(tuples[common], counts[common]) if counts[common].sum() >= _NEARLY_ALL * len(cells) else None


@dataclass(frozen=True)
class UniqueSetConstraint:
    """Splits the rows of a copy into groups by all but one of the columns, and assigns distinct values of that one.

    The groups are those of an invented `key`, or else the common tuples of the other fields, or else all rows are one.
    """

    rule: UniqueSet
    declared: bool
    key: str | None
    group_fields: list[int]
    groups: Tuples | None
    field: int
    values: Annotated[Tuples | UniqueConstraint | Timeline, pydantic.Field(union_mode="left_to_right")]
    numbered: MeasuredColumn | None = None  # the column of `field`, if it holds numbers or times

    @classmethod
    def fit(
        cls, rule: UniqueSet, declared: bool, fields: dict[str, int], frame: pd.DataFrame, cells: np.ndarray,
        entities: np.ndarray, min_count: int,
    ) -> Self:  # fmt: skip
        """`cells` has a column for each of `fields`, which are the rule's modelled columns."""
        keys = [column.name for column in rule.columns if isinstance(column, Invented)]
        if len(keys) > 1 or not fields:
            raise TreeAssetsError(
                f"The rule `{rule.text}` has several invented columns, or none that is modelled. "
                "Give one of them `unique: true` or `kind: category`."
            )
        complete = ~np.isnan(cells).any(axis=1)
        frame, cells, entities = frame[complete], cells[complete], entities[complete]
        *others, last = np.argsort([len(pd.unique(column)) for column in cells.T], kind="stable")
        name, indices = list(fields)[last], list(fields.values())
        column = next(column for column in rule.columns if column.name == name)
        if not declared and len(rule.columns) == 1 and isinstance(column, Date | Datetime):
            return cls(rule, declared, None, [], None, indices[last], Timeline.fit(column, cells, min_count)[0])
        groups = Tuples.fit(cells[:, others], entities, min_count) if others and not keys else None
        values = _fit_values(column, indices[last], cells[:, last], frame[keys], entities, min_count)
        key, numbered = (
            keys[0] if keys else None,
            cast(MeasuredColumn, column) if isinstance(column, Measured) else None,
        )
        return cls(rule, declared, key, [indices[i] for i in others], groups, indices[last], values, numbered)

    @property
    def capacity(self) -> float:
        """The most rows that it has room for. Only a declared set that ends in a category has a limit."""
        return self._room * (len(self.groups.counts) if self.groups else 1)

    @property
    def _room(self) -> float:
        """The most rows of one group."""
        is_limited = self.declared and not (self.key or self.numbered)
        return len(self.values.counts) if is_limited and isinstance(self.values, Tuples) else np.inf

    def assign(self, cells: np.ndarray, rows: np.ndarray, total_rows: int, seed: int) -> None:
        """Fill its fields of `cells`, which are these `rows` of a copy, unless the user gave cells that conflict."""
        is_given = ~np.isnan(cells[:, [*self.group_fields, self.field]]).all(axis=0)
        if isinstance(self.values, Timeline):  # Whatever is given may call for some dates, as a season does.
            is_given |= ~np.isnan(cells).all()
        if is_given[-1] or (is_given.any() and not self.declared):
            return
        groups, positions, sizes = self._places(rows, total_rows, seed, not is_given.any())
        values = self.values_in(groups, positions, sizes, seed)
        if self.declared and np.isnan(values).any():
            raise TreeAssetsError(
                f"The key or rule `{self.rule.text}` has no room for {total_rows:,} rows, since its columns have too "
                "few values that may be copied. Ask for fewer rows, list a column's `values`, or give one `kind: id`."
            )
        cells[:, self.field] = values
        if self.groups and not is_given.any():
            cells[:, self.group_fields] = self.groups.cells[groups]

    def refuse_repeats(self, observed: np.ndarray) -> None:
        """Raise if the assigned column is given, unless the given cells differ from row to row."""
        cells = observed[:, [*self.group_fields, self.field]]
        if self.declared and not np.isnan(cells[:, -1]).all():
            cells = cells[:, ~np.isnan(cells).any(axis=0)]
            if np.isnan(observed[:, self.field]).any() or len(np.unique(row_hashes(cells))) < len(cells):
                raise TreeAssetsError(f"The given values may break `{self.rule.text}`. Give each row its own, or none.")

    def _places(self, rows: np.ndarray, total_rows: int, seed: int, grouped: bool) -> tuple[np.ndarray, ...]:
        """Give each row's group, its position in the group, and the group's size."""
        for column in self.rule.columns:
            if isinstance(column, Invented):
                return column.repeats.places(rows, total_rows, seed)
        counts = np.cumsum(self.groups.counts if self.groups and grouped else [1])
        ends, ranks = counts * total_rows // counts[-1], shuffled(rows, total_rows, seed, "unique", self.field)
        if grouped and total_rows <= self.capacity < np.inf:  # The rows that a group has no room for go to others.
            sizes = np.minimum(np.diff(ends, prepend=0), int(self._room))
            ends = np.cumsum(sizes) + np.minimum(np.cumsum(int(self._room) - sizes), total_rows - sizes.sum())
        groups, starts = np.searchsorted(ends, ranks, "right"), np.append(0, ends)
        return groups, ranks - starts[groups], np.diff(starts)[groups]

    def values_in(self, groups: np.ndarray, positions: np.ndarray, sizes: np.ndarray, seed: int) -> np.ndarray:
        """Give the value at each position of a group, or NaN where it is too large for the values that there are."""
        if isinstance(self.values, Timeline):
            ranks = positions + hashed_integers(positions, _RESOLUTION, seed, "unique") / _RESOLUTION
            return self.values.times(self.values.spread(ranks, int(sizes.max(initial=1))))[:, 0]
        # A systematic sample of each group's quantiles, with one step added for each row before, never repeats.
        ranks = (positions + hashed_integers(groups, _RESOLUTION, seed, "unique", self.field) / _RESOLUTION) / sizes
        if isinstance(self.values, UniqueConstraint):
            return self.values.within_groups(ranks, positions, sizes)
        counts, room = np.cumsum(self.values.counts), len(self.values.counts)
        wanted = np.interp(ranks * counts[-1], np.append(0, counts), np.linspace(0, 1, room + 1))
        places = positions + np.minimum(wanted * np.maximum(room - sizes + 1, 0), np.maximum(room - sizes, 0))
        places, common = places.astype(int), self.values.cells[:, 0]
        return np.where(places < room, common.take(places, mode="clip"), self._beyond(common, places - room + 1))

    def _beyond(self, common: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The numbers so many usual steps past the `common` ones, where a declared set needs them. Otherwise NaN.

        The last episodes of the longest season are too rare to keep, and still need numbers.
        """
        if not (self.declared and self.numbered):
            return np.full(len(steps), np.nan)
        gaps = np.diff(common) if len(common) > 1 else np.ones(1)
        step = max(np.quantile(gaps, 0.5, method="higher"), self.numbered.step)
        values = self.numbered.rounded(common[-1] + steps * step)
        return np.where(self.numbered.within_limits(values), values, np.nan)


def _fit_values(
    column: Column, field: int, cells: np.ndarray, keys: pd.DataFrame, entities: np.ndarray, min_count: int
) -> Tuples | UniqueConstraint:
    if isinstance(column, Measured) and len(keys.columns):
        spans = pd.Series(cells).groupby(pd.factorize(keys.iloc[:, 0])[0]).agg(["min", "max", "size"])
        first = float(spans["min"].mode()[0])
        if (
            np.mean(spans["max"] == first + (spans["size"] - 1) * column.step) >= _NEARLY_ALL
            and len(spans) >= min_count
        ):
            return UniqueConstraint(field, column, [first, first])  # It counts the key's rows, as line numbers do.
    common = Tuples.fit(cells[:, None], entities, min_count if isinstance(column, Measured) else 1)
    if common and not (isinstance(column, Measured) and len(keys.columns)):
        return common
    assert isinstance(column, Measured)
    is_first = ~pd.DataFrame({"entity": entities, "value": cells}).duplicated().to_numpy()
    return UniqueConstraint.fit(field, column, cells[is_first])
