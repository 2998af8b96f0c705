"""Exclusion constraints: no two rows agree in some columns, among those that meet a condition or overlap in time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Literal, cast

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.predicates import TIMES, Predicates
from tree_assets.constraints.discovery.sample import FEW_VALUES, Sample
from tree_assets.frames.categorical import NO_KEY, factorized, key_hashes
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.schema.declared.conditional import Conditional, conjunction, meets, values_of
from tree_assets.schema.declared.rules import rule_key
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column, MeasuredColumn
from tree_assets.schema.table import Schema

Calendars = MutableMapping[int, tuple[list[float], list[float]]]  # for each group, its periods' sorted starts and ends

_MIN_EXPECTED = 12  # In each half of the subjects, chance would break a found one in so many rows.
_MAX_ROWS, _MAX_TIMES, _MAX_GROUPINGS, _MAX_CONDITIONS = 10_000, 6, 12, 24
_MIN_CORRELATION = 0.9


@dataclass(frozen=True)
class Exclusion:
    """No two rows that meet the clauses of `where` agree in the columns `by`, if they overlap in their `period`.

    As in PostgreSQL, a period includes its start, and an empty start or end is no limit.
    """

    table: str
    by: list[str]
    where: list[Conditional] = field(default_factory=list)
    period: list[MeasuredColumn] = field(default_factory=list)  # the start and the end, or none
    is_inclusive: bool = False  # whether a period includes its end
    followers: list[MeasuredColumn] = field(default_factory=list)  # the other times that move with the period
    declared: bool = False
    kind: Literal["exclusion"] = "exclusion"

    @property
    def text(self) -> str:
        prefix, where = f"{self.table}." * bool(self.table), conjunction(self.where)
        during = f" during [{', '.join(column.name for column in self.period)}]" * bool(self.period)
        return f"unique [{', '.join(prefix + name for name in self.by)}]{during}" + f" where {where}" * bool(where)

    @property
    def names(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys([*self.by, *(column.name for column in (*self._tested, *self.period))]))

    def violated(self, joins: JoinIndex) -> np.ndarray:
        """Mask the rows of `table` that clash with an earlier one."""
        return self.clashes(joins.frames[self.table])

    def groups(self, frame: pd.DataFrame) -> np.ndarray:
        """Hash each row's group. One that cannot clash, since it fails the condition or has an empty cell, has none."""
        hashes = key_hashes(frame, self.by) if self.by else np.ones(len(frame), np.uint64)
        return np.where(meets(self.where, values_of(frame, self._tested), len(frame)), hashes, NO_KEY)

    def clashes(self, frame: pd.DataFrame) -> np.ndarray:
        """Mask the rows that clash with an earlier one."""
        return _clashes(self.groups(frame), *self._bounds(frame))

    def separated(self, frame: pd.DataFrame, taken: Calendars) -> pd.DataFrame:
        """Move each period, with its length, to the first gap in `taken` at or after its start, and add it there."""
        groups, (starts, ends) = self.groups(frame), self._bounds(frame)
        rows, delays = np.lexsort([starts, np.isinf(ends)]), np.zeros(len(frame))
        rows = rows[(groups[rows] != NO_KEY) & np.isfinite(starts[rows]) & (starts[rows] < ends[rows])]
        for row, group, start, end in zip(
            *(part.tolist() for part in (rows, groups[rows], starts[rows], ends[rows])), strict=True
        ):
            firsts, lasts = taken.setdefault(group, ([], []))
            free, place = start, bisect_right(lasts, start)
            while place < len(firsts) and firsts[place] < end + (free - start):
                free, place = lasts[place], place + 1
            if free < np.inf:
                delays[row], place = free - start, bisect_left(firsts, free)
                firsts.insert(place, free)
                lasts.insert(place, end + delays[row])
        if not delays.any():
            return frame
        moved = {
            column.name: column.from_numbers(
                column.rounded(column.to_numbers(frame[column.name]) + delays * column.rule_unit / self._unit)
            ).set_axis(frame.index)
            for column in (*self.period, *self.followers)
        }
        return frame.assign(**moved)

    @property
    def _tested(self) -> list[Column]:
        return [column for clause in self.where for column in clause.columns]

    @property
    def _unit(self) -> float:
        return max(column.rule_unit for column in self.period)

    def _bounds(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's start, and the first moment after its end, (2, rows). Without a period, all rows overlap."""
        if not self.period:
            return np.array([np.zeros(len(frame)), np.ones(len(frame))])
        start, end = (c.to_numbers(frame[c.name]) * (self._unit / c.rule_unit) for c in self.period)
        last = (self.period[1].step or 1e-6) * self._unit / self.period[1].rule_unit * self.is_inclusive
        return np.array([np.nan_to_num(start, nan=-np.inf), np.nan_to_num(end + last, nan=np.inf)])


def with_followers(rule: Exclusion, frame: pd.DataFrame, free: list[Column]) -> Exclusion:
    """Give the constraint the times among the `free` columns that go closely with the start of its period."""
    if not rule.period or rule.period[0].kind not in TIMES:
        return rule
    start = pd.Series(rule.period[0].to_numbers(frame[rule.period[0].name]))
    times = (cast(MeasuredColumn, column) for column in free if column.kind in TIMES and column.name not in rule.names)
    with np.errstate(all="ignore"):
        close = [
            c for c in times if start.corr(pd.Series(c.to_numbers(frame[c.name])), min_periods=3) > _MIN_CORRELATION
        ]
    return replace(rule, followers=close)


def find_exclusions(
    table: str, frame: pd.DataFrame, schema: Schema, keys: list[list[str]], subjects: np.ndarray, min_count: int
) -> Iterator[Exclusion]:
    """Find the periods that never overlap within a group, and the foreign `keys` that are unique under a condition.

    Parameters
    ----------
    table : str
    frame : DataFrame
        The rows to learn from.
    schema : Schema
        The columns that are drawn freely for each row.
    keys : list of list of str
        The columns of each foreign key.
    subjects : ndarray of shape (rows,)
    min_count : int
    """
    rng, times = np.random.default_rng(0), [column for column in schema.measured if column.kind in TIMES][:_MAX_TIMES]
    head = frame.iloc[(rows := np.sort(rng.permutation(len(frame))[:_MAX_ROWS]))]
    periods = [list(pair) for pair in permutations(times, 2) if _is_period(head, *pair)]
    if not (periods or keys):
        return
    values, halves = values_of(head, schema.kept), pd.factorize(subjects[rows])[0] % 2
    sample = Sample({column.name: column for column in schema.kept}, values, subjects[rows], min_count)
    predicates = Predicates(sample, head, schema.names, np.arange(len(head)), None, rng)
    tests = predicates.values_of(
        [column for column in schema.kept if sample.cardinality[column.name] <= FEW_VALUES or column in times]
    )
    tests = sorted([*tests, *map(predicates.negated, tests)], key=lambda test: -test.is_true.sum())[
        : 2 * _MAX_CONDITIONS
    ]
    named = [
        [name]
        for name in schema.of_kind("id", "category", "label", "number")
        if len(factorized(head[name])[1]) < len(head) / 2
    ]
    searches = [(by, period) for period in periods for by in [*keys, *named][:_MAX_GROUPINGS]]
    for by, period in (*searches, *((by, []) for by in keys)):
        plain = Exclusion(table, by, period=period)  # type: ignore[arg-type]
        groups, bounds, shuffle = plain.groups(head), plain._bounds(head), rng.permutation(len(head))
        if not period and not _clashes(groups, *bounds).any():
            continue
        for test in [None, *tests] if period else tests:
            is_met = (groups != NO_KEY) & (test.is_true if test else True)
            if _clashes(groups[is_met], *bounds[:, is_met]).any():
                continue
            by_chance = _clashes(groups[shuffle][is_met], *bounds[:, is_met])
            rule = replace(plain, where=[Conditional([], test.predicate)] if test else [])
            is_confirmed = np.bincount(halves[is_met][by_chance], minlength=2).min() >= _MIN_EXPECTED
            if (
                is_confirmed
                and not schema.is_ignored([*rule.names, rule_key(rule.text)])
                and not rule.clashes(frame).any()
            ):
                is_inclusive = (
                    bool(period)
                    and period[1].kind == "date"
                    and not replace(rule, is_inclusive=True).clashes(frame).any()
                )
                yield with_followers(replace(rule, is_inclusive=is_inclusive), frame, schema.kept)
                break


def not_yet_kept(
    found: Iterable[Exclusion], declared: Sequence[object], siblings: list[str], order_by: list[str]
) -> list[Exclusion]:
    """The `found` constraints that are not `declared`, and that drawing each family in order does not keep.

    A family's rows share the columns `siblings`.
    """
    known = [(rule.by, rule.period) for rule in declared if isinstance(rule, Exclusion)]

    def is_sequential(rule: Exclusion) -> bool:
        return rule.by == siblings and (not rule.period or [rule.period[0].name] == order_by[:1])

    return [rule for rule in found if (rule.by, rule.period) not in known and not is_sequential(rule)]


def _is_period(frame: pd.DataFrame, start: Measured, end: Measured) -> bool:
    first, last = (column.to_numbers(frame[column.name]) / column.rule_unit for column in (start, end))
    return not (np.isnan(first).any() or (first > last).any()) and np.mean(first < last) > 0.5


def _clashes(groups: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    rows = np.lexsort([starts, groups])
    rows = rows[(groups[rows] != NO_KEY) & (starts[rows] < ends[rows])]
    is_later, is_clash = np.r_[False, groups[rows[1:]] == groups[rows[:-1]]][: len(rows)], np.zeros(len(groups), bool)
    # Ranks, which an offset keeps apart for each group, let one running maximum serve all groups.
    ranks = np.unique(np.r_[starts[rows], ends[rows]], return_inverse=True)[1].reshape(2, -1)
    ranks += np.cumsum(~is_later) * (2 * len(rows))
    is_clash[rows[1:]] = ranks[0, 1:] < np.maximum.accumulate(ranks[1])[:-1]
    return is_clash
