"""Which parents a row may have, given the keys and the columns that it has so far."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.sample import NEARLY_ALL
from tree_assets.frames.linkage import combine_codes
from tree_assets.relational.context.attributes import Attribute, joined_values
from tree_assets.relational.context.discovery import MIN_EXPECTED_VIOLATIONS, holds
from tree_assets.relational.context.relations import Agreement, Rule
from tree_assets.relational.context.routes import Route, routes_to
from tree_assets.relational.source.description import ForeignKey, Path
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import matching_groups

_MIN_AGREEING, _MIN_LIFT = 0.2, 1.5
_MAX_ROUTES = 4  # of a scope


@dataclass(frozen=True)
class Scope:
    """The parents that are near a row: those which a route reaches, such as the products of its shop."""

    row_path: Path  # These two, `bridge_path` and `link_path` are those of the first route.
    parent_path: Path
    is_strict: bool  # whether a parent is always near
    bridge_path: Path = ()
    other_routes: list[Route] = field(default_factory=list)
    link_path: Path = ()

    @classmethod
    def of(cls, routes: list[Route], is_strict: bool) -> Self:
        """The scope of these routes."""
        first, *others = routes
        return cls(first.row_path, first.parent_path, is_strict, first.bridge_path, others, first.link_path)

    @property
    def routes(self) -> list[Route]:
        return [Route(self.row_path, self.parent_path, self.bridge_path, self.link_path), *self.other_routes]

    def agreement(self, key: ForeignKey) -> Agreement:
        """The relation that holds if it is strict."""
        second = (key, *self.parent_path)
        return Agreement(
            key.child,
            self.row_path,
            second,
            bridge_path=self.bridge_path,
            other_routes=self.other_routes,
            link_path=self.link_path,
        )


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
    outer_scope: Scope | None = None  # a strict one, around a `scope` that is not
    alike: list[str] = field(default_factory=list)  # the columns in which a row equals its parent in the same table

    @property
    def strict_scopes(self) -> list[Scope]:
        return [scope for scope in (self.scope, self.outer_scope) if scope and scope.is_strict]


class _Slices:
    """Parents in the order of their groups and `ranks`, and for each row the slice of its group.

    A row of group -1 may have any parent. With `is_hierarchy`, a row's slice stops before its own rank.
    """

    def __init__(self, groups: np.ndarray, members: pd.DataFrame, ranks: np.ndarray, is_hierarchy: bool) -> None:
        if (groups < 0).any():
            members = pd.concat(
                [members[members["group"] >= 0], pd.DataFrame({"group": -1, "parent": np.arange(len(ranks))})]
            )
        parents, self._ranks, self._firsts = members["parent"].to_numpy(int), ranks, groups * len(ranks)
        keys = members["group"].to_numpy(int) * len(ranks) + ranks[parents]
        order = np.argsort(keys)
        self.parents, self._keys = parents[order], np.append(keys[order], np.iinfo(np.int64).max)
        self.bounds = np.searchsorted(
            self._keys, [self._firsts, self._firsts + (ranks if is_hierarchy else len(ranks))]
        )

    def contains(self, rows: np.ndarray, parents: np.ndarray) -> np.ndarray:
        wanted = self._firsts[rows] + self._ranks[parents]
        places = np.searchsorted(self._keys, wanted)
        return (self._keys[places] == wanted) & (places < self.bounds[1, rows])


class ParentPools:
    """The candidate parents, sorted so that each row's form a slice. A second slice has only those near the row.

    Attributes
    ----------
    parents : ndarray
        Positions in the parent's table: first those for anywhere, and then those for near.
    bounds : ndarray of shape (2, 2, rows)
        For anywhere and for near, where each row's slice starts and stops.
    groups : ndarray of shape (parents,)
        Those with the same number are near the same rows.
    """

    def __init__(self, eligibility: Eligibility, joins: JoinIndex, seniority: np.ndarray | None = None) -> None:
        key, scope, self._eligibility = eligibility.key, eligibility.scope, eligibility
        child, parent = joins.frames[key.child], joins.frames[key.parent]
        referenced = [*map(key.reference, eligibility.shared), *eligibility.alike]
        of_rows, self.groups = matching_groups(child[[*eligibility.shared, *eligibility.alike]], parent[referenced])
        ranks = np.arange(len(parent)) if seniority is None else np.argsort(np.argsort(seniority, kind="stable"))
        self._levels: list[_Slices] = []
        for level in (eligibility.outer_scope, scope or eligibility.outer_scope):
            groups, members, is_placed = _members(level, joins, key, of_rows, self.groups)
            self._levels.append(_Slices(groups, members, ranks, seniority is not None))
        anywhere, near = self._levels
        self.parents, self.has_scope = np.r_[anywhere.parents, near.parents], is_placed & bool(scope)
        self.bounds = np.array(
            [anywhere.bounds, np.where(self.has_scope, near.bounds + len(anywhere.parents), anywhere.bounds)]
        )
        if scope and not (scope.bridge_path or scope.other_routes):
            self.groups = combine_codes([self.groups, joins.follow(key.parent, scope.parent_path)])
        self._apart = [joins.parents(other) for other in eligibility.apart]
        named = {attribute.name: attribute for rule in eligibility.rules for attribute in rule.attributes}.values()
        self._row_values = joined_values(
            [attribute for attribute in named if attribute.path[:1] != (key,)], joins, key.child
        )
        self._parent_values = joined_values(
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
        anywhere, near = self._levels
        return np.where(self.has_scope[rows] & is_near, near.contains(rows, parents), anywhere.contains(rows, parents))

    def relax(self) -> bool:
        """Give up the found rules that hold under a condition, rather than lose rows. Tell whether there were any."""
        rules = self._eligibility.rules
        kept = [relation for relation in rules if relation.declared or not relation.rule.conditions]
        self._eligibility = replace(self._eligibility, rules=kept)
        return len(kept) < len(rules)

    def allows(self, rows: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Whether each row would obey the rules with this parent."""
        values = {name: cells[rows] for name, cells in self._row_values.items()}
        values |= {name: cells[parents] for name, cells in self._parent_values.items()}
        broken = [
            *([~self._levels[0].contains(rows, parents)] if self._eligibility.outer_scope else ()),
            *(taken[rows] == parents for taken in self._apart),
            *(relation.rule.violated(values) for relation in self._eligibility.rules),
        ]
        return ~np.any([np.zeros(len(rows), bool), *broken], axis=0)


def with_scopes(
    joins: JoinIndex, eligibility: Eligibility, earlier: list[ForeignKey], rng: np.random.Generator
) -> Eligibility:
    """Add the routes that best predict a row's parent beyond the shared columns, and the best that always reach it."""
    key, parents = eligibility.key, joins.parents(eligibility.key)
    rows, unrelated, pools = np.flatnonzero(parents >= 0), parents.copy(), ParentPools(eligibility, joins)
    rows = rows[pools.sizes(rows)[0] > 0]
    unrelated[rows] = pools.propose(rows, np.zeros(len(rows), bool), joins.counts(key) + 1e-9, 1, rng)[:, 0]
    masks = {
        route: np.array(
            [
                (joins.follow(key.child, route.row_path) >= 0) & (parents >= 0),
                *(route.reaches(joins, key, side) for side in (parents, unrelated)),
            ]
        )
        for route in routes_to(joins, key, earlier)
    }

    def judged(routes: list[Route]) -> tuple[float, Scope | None]:
        applies, real, by_chance = np.any([masks[route] for route in routes], axis=0).sum(axis=1)
        lift, is_strict = (real + 1) / (by_chance + 1), holds(np.array(applies - real), np.array(applies - by_chance))
        is_usual = real >= max(_MIN_AGREEING * applies, 2 * MIN_EXPECTED_VIOLATIONS) and lift >= _MIN_LIFT
        is_plain = len(routes) == 1 and not routes[0].bridge_path
        # A bridge must be clearly better, since one that only repeats a key would make two tables wait for each other.
        lift /= 1 if is_plain else _MIN_LIFT
        return real * np.log(lift), Scope.of(routes, is_strict) if is_strict or (is_usual and is_plain) else None

    choices = [[route] for route in masks]
    partial = [
        route for route in masks if not route.bridge_path and not ((found := judged([route])[1]) and found.is_strict)
    ]
    union, is_reached = list[Route](), np.zeros((3, len(parents)), bool)
    while partial and len(union) < _MAX_ROUTES:  # Each new route reaches the most of the parents left, beyond chance.
        gains = {route: np.subtract(*(masks[route] & ~is_reached)[1:].sum(axis=1)) for route in partial}
        if gains[route := max(gains, key=gains.__getitem__)] < MIN_EXPECTED_VIOLATIONS:
            break
        union, is_reached = [*union, route], is_reached | masks[route]
        choices.append(union)
    ranked = sorted(map(judged, choices), key=lambda pair: -pair[0])
    scopes = [scope for gain, scope in ranked if scope and gain > 0]
    best, strict = next(iter(scopes), None), next((scope for scope in scopes if scope.is_strict), None)
    return replace(eligibility, scope=best, outer_scope=None if strict is best else strict)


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


def _members(
    scope: Scope | None, joins: JoinIndex, key: ForeignKey, of_rows: np.ndarray, of_parents: np.ndarray
) -> tuple[np.ndarray, pd.DataFrame, np.ndarray]:
    """Split the groups of the rows and the parents by a scope.

    Give each row's group, the parents of each group, and the mask of the rows that the scope applies to.
    """
    members = pd.DataFrame({"group": of_parents, "parent": np.arange(len(of_parents))})
    # A bridge that is drawn after the rows, or not at all, limits nothing.
    routes = [(route, route.pairs(joins, key)) for route in (scope.routes if scope else ())]
    routes = [(route, pairs) for route, pairs in routes if len(pairs) or not route.bridge_path]
    if not routes:
        return of_rows, members, np.zeros(len(of_rows), bool)
    ancestors = [joins.follow(key.child, route.row_path) for route, _ in routes]
    is_placed, first = np.max(ancestors, axis=0) >= 0, max(of_rows.max(initial=0), of_parents.max(initial=0)) + 1
    groups = first + combine_codes([of_rows, *ancestors])
    leaders, parts = np.unique(groups, return_index=True)[1], [members]
    for (_, pairs), found in zip(routes, ancestors, strict=True):
        sides = pd.DataFrame({"group": groups[leaders], "ancestor": found[leaders], "shared": of_rows[leaders]})
        parts.append(sides.merge(pairs.assign(shared=of_parents[pairs["parent"]]))[["group", "parent"]])
    return np.where(is_placed, groups, of_rows), pd.concat(parts).drop_duplicates(), is_placed
