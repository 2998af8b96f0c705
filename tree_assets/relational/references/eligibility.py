"""Which parents a row may have, given the keys and the columns that it has so far."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.sample import NEARLY_ALL
from tree_assets.relational.context.attributes import Attribute
from tree_assets.relational.context.discovery import MIN_EXPECTED_VIOLATIONS
from tree_assets.relational.context.relations import Rule
from tree_assets.relational.source.description import ForeignKey, Path
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import matching_groups
from tree_assets.schema.declared.conditional import values_of

_MAX_STEPS = 3  # of a path to a common ancestor
_MIN_AGREEING, _MIN_LIFT = 0.2, 1.5


@dataclass(frozen=True)
class Scope:
    """Two paths to a common ancestor. A parent is near a row if both lead to the same row, as to the same shop."""

    row_path: Path
    parent_path: Path
    is_strict: bool  # whether a parent is always near


@dataclass(frozen=True)
class Eligibility:
    """The limits on the parent of one foreign key."""

    key: ForeignKey
    shared: list[str]  # the columns of the key that an earlier key has filled
    scope: Scope | None = None
    apart: list[ForeignKey] = field(default_factory=list)  # earlier keys that never have the same parent
    rules: list[Rule] = field(default_factory=list)
    is_hierarchy: bool = False  # whether a key to its own table never leads round in a circle
    seniority: Attribute | None = None  # in a hierarchy, what a parent never has more of. None for fewer children.


class ParentPools:
    """The candidate parents, sorted so that each row's form a slice. A second slice has only those near the row.

    Attributes
    ----------
    parents : ndarray
        Positions in the parent's table: each once for anywhere, and once more for near.
    bounds : ndarray of shape (2, 2, rows)
        For anywhere and for near, where each row's slice starts and stops.
    groups : ndarray of shape (parents,)
        Those with the same number are near the same rows.
    """

    def __init__(self, eligibility: Eligibility, joins: JoinIndex, seniority: np.ndarray | None = None) -> None:
        key, scope, self._eligibility = eligibility.key, eligibility.scope, eligibility
        child, parent = joins.frames[key.child], joins.frames[key.parent]
        referenced = [key.reference(column) for column in eligibility.shared]
        levels = [matching_groups(child[eligibility.shared], parent[referenced])] * 2
        if scope:
            near = joins.follow(key.child, scope.row_path), joins.follow(key.parent, scope.parent_path)
            sides = (pd.DataFrame({"shared": a, "near": b}) for a, b in zip(levels[0], near, strict=True))
            left, right = matching_groups(*sides)
            levels[1] = np.where(near[0] < 0, -1, left), right
        slices = [_slices(left, right, seniority) for left, right in levels]
        self.parents, self.groups = np.r_[slices[0][0], slices[1][0]], levels[1][1]
        self.bounds = np.array([slices[0][1], slices[1][1] + len(parent)])
        self.has_scope = (levels[1][0] >= 0) & bool(scope)
        self.bounds[1][:, ~self.has_scope] = self.bounds[0][:, ~self.has_scope]
        self._places = np.array([np.argsort(slices[0][0]), np.argsort(slices[1][0]) + len(parent)])
        self._apart = [joins.parents(other) for other in eligibility.apart]
        named = {attribute.name: attribute for rule in eligibility.rules for attribute in rule.attributes}.values()
        self._row_values = _values([attribute for attribute in named if attribute.path[:1] != (key,)], joins, key.child)
        self._parent_values = _values(
            [attribute.from_parent() for attribute in named if attribute.path[:1] == (key,)], joins, key.parent
        )

    def propose(
        self, rows: np.ndarray, is_near: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """So many parents for each row, (rows, count), by systematic sampling. Its slice must not be empty."""
        start, stop = self.bounds[is_near.astype(int), :, rows].T
        ends = np.r_[0, np.cumsum(weights[self.parents])]
        quantiles = (np.arange(count) + rng.random((len(rows), 1))) / count
        places = np.searchsorted(ends, ends[start, None] + quantiles * (ends[stop] - ends[start])[:, None], "right") - 1
        return self.parents[np.clip(places, start[:, None], stop[:, None] - 1)]

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        """(2, rows): how many parents each row may have, anywhere and near it."""
        return self.bounds[:, 1, rows] - self.bounds[:, 0, rows]

    def contains(self, rows: np.ndarray, parents: np.ndarray, is_near: bool) -> np.ndarray:
        """Whether each parent is in its row's slice."""
        start, stop = self.bounds[int(is_near)][:, rows]
        places = self._places[(self.has_scope[rows] & is_near).astype(int), parents]
        return (start <= places) & (places < stop)

    def allows(self, rows: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Whether each row would obey the rules with this parent."""
        values = {name: cells[rows] for name, cells in self._row_values.items()}
        values |= {name: cells[parents] for name, cells in self._parent_values.items()}
        broken = [
            *(taken[rows] == parents for taken in self._apart),
            *(relation.rule.violated(values) for relation in self._eligibility.rules),
        ]
        return ~np.any([np.zeros(len(rows), bool), *broken], axis=0)


def find_scope(
    joins: JoinIndex, eligibility: Eligibility, earlier: list[ForeignKey], rng: np.random.Generator
) -> Scope | None:
    """Find the two paths to a common ancestor that best predict a row's parent, beyond the shared columns."""
    key = eligibility.key
    rows = np.flatnonzero(joins.parents(key) >= 0)
    parents, pools = joins.parents(key)[rows], ParentPools(eligibility, joins)
    unrelated = pools.propose(rows, np.zeros(len(rows), bool), joins.counts(key) + 1e-9, 1, rng)[:, 0]
    best, most = None, 0.0
    for row_path in _paths(joins, key.child, earlier):
        ancestors, ancestor = joins.follow(key.child, row_path)[rows], row_path[-1].parent if row_path else key.child
        for parent_path in _paths(joins, key.parent, None):
            is_common = (parent_path[-1].parent if parent_path else key.parent) == ancestor
            if not (is_common and (row_path or parent_path) and (ancestors >= 0).any()):
                continue
            real, by_chance = (
                (joins.follow(key.parent, parent_path)[side] == ancestors)[ancestors >= 0]
                for side in (parents, unrelated)
            )
            expected, lift = np.sum(~by_chance), (real.sum() + 1) / (by_chance.sum() + 1)
            is_strict = bool(expected >= MIN_EXPECTED_VIOLATIONS and np.sum(~real) <= (1 - NEARLY_ALL) * expected)
            is_usual = real.mean() >= _MIN_AGREEING and lift >= _MIN_LIFT and real.sum() >= 2 * MIN_EXPECTED_VIOLATIONS
            if (is_strict or is_usual) and (gain := real.sum() * np.log(lift)) > most:
                best, most = Scope(row_path, parent_path, is_strict), gain
    return best


def find_apart(joins: JoinIndex, key: ForeignKey, earlier: list[ForeignKey]) -> list[ForeignKey]:
    """The earlier keys to the same table that never have the same parent, as an origin and a destination."""
    parents = joins.parents(key)
    return [
        other
        for other in earlier
        if other.parent == key.parent and not ((joins.parents(other) == parents) & (parents >= 0)).any()
    ]


def is_hierarchy(parents: np.ndarray) -> bool:
    """Whether a self-referencing key forms trees. A tree's root has no parent, or refers to itself."""
    ancestors = np.where(parents < 0, np.arange(len(parents)), parents)
    top = ancestors
    for _ in range(len(parents).bit_length()):
        top = top[top]
    return bool(np.sum(ancestors[top] != top) <= (1 - NEARLY_ALL) * len(parents))


def _paths(joins: JoinIndex, table: str, first: list[ForeignKey] | None) -> Iterator[Path]:
    """The short paths from a table whose first key is one of these, or any, and that close no cycle."""

    def early(name: str) -> list[ForeignKey]:
        return [key for key in joins.database.keys_from(name) if not joins.is_deferred(key)]

    yield ()
    paths: list[Path] = [(key,) for key in (early(table) if first is None else first)]
    for path in paths:
        yield path
        paths += [(*path, key) for key in early(path[-1].parent) if len(path) < _MAX_STEPS]


def _slices(
    row_groups: np.ndarray, parent_groups: np.ndarray, seniority: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the parents by group, and give each row's slice, (2, rows). In a hierarchy it stops before the row."""
    order = np.lexsort([parent_groups] if seniority is None else [seniority, parent_groups])
    start, stop = (np.searchsorted(parent_groups[order], row_groups, side) for side in ("left", "right"))
    bounds = np.where(row_groups < 0, np.array([[0], [len(order)]]), [start, stop])
    if seniority is not None:
        bounds[1] = np.clip(np.argsort(order), *bounds)
    return order, bounds


def _values(attributes: list[Attribute], joins: JoinIndex, table: str) -> dict[str, np.ndarray]:
    frame = pd.DataFrame({attribute.name: attribute.series(joins, table) for attribute in attributes})
    return values_of(frame, [attribute.column for attribute in attributes])
