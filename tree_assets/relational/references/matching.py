"""Choosing a parent for each row, by importance resampling among those that have room for one more child."""

from collections.abc import Sequence

import numpy as np

from tree_assets.core.workers import stop_if_cancelled
from tree_assets.frames.linkage import ranks_within
from tree_assets.generators.families import Families
from tree_assets.generators.uniqueness import are_free, claim, frame_hashes
from tree_assets.relational.references.model import (
    ANYWHERE,
    FAILED,
    NEAR,
    NONE,
    ORPHANED,
    REPEAT,
    Reference,
    allowed_types,
    type_features,
)
from tree_assets.relational.references.preference import MAX_CANDIDATES, Pairs
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import EMPTY, ORPHAN

_ROWS_AT_ONCE = 8_192
_ATTEMPTS, _ATTEMPTS_WITHIN_ROOM = 12, 6
_SPARE = 1e-4  # the weight of a parent that has no room, or no popularity


class Matching:
    """The state of drawing one reference for the rows of some families.

    Parameters
    ----------
    reference : Reference
    joins : JoinIndex
        The copy so far.
    families : Families
    used : sequence of set
        For each of the reference's unique sets, the hashes that rows have.
    rng : Generator
    """

    def __init__(
        self,
        reference: Reference,
        joins: JoinIndex,
        families: Families,
        used: Sequence[set[int]],
        rng: np.random.Generator,
    ) -> None:
        self._reference, self._families, self._used, self._rng = reference, families, used, rng
        key, self._weights = reference.key, reference.weights(joins)
        child, parent = joins.frames[key.child], joins.frames[key.parent]
        self._pools, self._is_self = reference.pools(joins), key.child == key.parent
        self._pairs = Pairs(reference.preference, joins, families, self._pools, self._weights)
        self._room = self._rooms(len(families.rows) * reference.linked_fraction)
        self._is_full = np.zeros(len(parent), bool)
        referenced = parent[list(key.references)].set_axis(key.columns, axis="columns")
        self._hashes = [
            (
                frame_hashes(child, (name for name in columns if name not in key.columns), rng),
                frame_hashes(referenced, (name for name in columns if name in key.columns), rng),
            )
            for columns in reference.unique_sets
        ]
        self.parents = np.full(len(child), EMPTY)

    def draw(self, has_orphans: bool, must_keep: bool) -> np.ndarray:
        """The position of each row's parent, or `EMPTY`, `ORPHAN` or `FAILED`.

        With `must_keep`, a row that has no eligible parent takes one that breaks the rules.
        """
        families, types = self._families, np.full(len(self._families.rows), np.nan)
        for block in families.blocks():
            rank = families.ranks[block[0][0]]
            everything = self._rng.permutation(np.concatenate(block))
            for places in np.array_split(everything, -(-len(everything) // _ROWS_AT_ONCE)):
                stop_if_cancelled()
                rows, before = families.rows[places], families.starts[families.numbers[places]] + rank - 1
                previous = rows if self._is_self else self.parents[families.rows[before]] if rank else 0 * rows + EMPTY
                types[places] = self._draw_types(rows, previous, types[before] if rank else types[places], has_orphans)
                self._draw_parents(rows, previous, types[places])
        scope = self._reference.eligibility.scope
        if (
            scope
            and not scope.is_strict
            and not self._reference.is_mutual
            and len(rows := np.flatnonzero(self.parents == FAILED))
        ):
            self._match(rows, 0 * rows + EMPTY, np.zeros(len(rows), bool), obeys_rules=True)  # None is left near them.
        if (
            self._pools.relax()
            and not self._reference.is_mutual
            and len(rows := np.flatnonzero(self.parents == FAILED))
        ):
            self._match(rows, 0 * rows + EMPTY, np.full(len(rows), bool(scope and scope.is_strict)), obeys_rules=True)
        self.parents[(self.parents == ORPHAN) & (not has_orphans)] = FAILED
        if NONE in self._reference.types.classes:
            self.parents[self.parents == FAILED] = EMPTY
        if must_keep and len(rows := np.flatnonzero(self.parents == FAILED)):
            self._match(rows, 0 * rows + EMPTY, np.zeros(len(rows), bool), obeys_rules=False)
        return self.parents

    def _rooms(self, wanted: float) -> np.ndarray | None:
        """The children that each parent drew or has a quota of, scaled to the rows that there are."""
        if self._reference.popularity is not None and not self._reference.has_quotas:
            return None
        # The rooms add up to the rows, so that all are filled. A parent that drew a child keeps one if it can.
        least = (self._weights >= 1) * (wanted >= np.sum(self._weights >= 1))
        rest = self._weights - least + _SPARE * (self._weights > 0)
        ends = np.cumsum(rest * (wanted - least.sum()) / max(rest.sum(), _SPARE))
        return least + np.diff(np.floor(np.r_[0, ends] + self._rng.random()))

    def _draw_types(self, rows: np.ndarray, previous: np.ndarray, before: np.ndarray, has_orphans: bool) -> np.ndarray:
        allowed, scope = allowed_types(self._pools, rows, previous), self._reference.eligibility.scope
        allowed[ORPHANED] = has_orphans
        is_strict = bool(scope and scope.is_strict)
        allowed[ANYWHERE] &= ~(self._pools.has_scope[rows] & is_strict)
        if not self._is_self and len(at := np.flatnonzero(allowed[REPEAT])):
            is_eligible = self._pools.contains(rows[at], previous[at], is_strict) & self._pools.allows(
                rows[at], previous[at]
            )
            allowed[REPEAT, at] = is_eligible & are_free(self._used, self._hashes_of(rows[at], previous[at]), len(at))
        types = self._reference.types.sample(type_features(self._pairs, rows, before), self._rng, allowed)
        # Where the model knows no type that is allowed, the row takes any parent that it may have.
        fallback = np.where(self._pools.has_scope[rows] & is_strict, NEAR, ANYWHERE)
        return np.where(allowed[types, np.arange(len(rows))], types, fallback)

    def _draw_parents(self, rows: np.ndarray, previous: np.ndarray, types: np.ndarray) -> None:
        self.parents[rows] = np.select([types == NONE, types == ORPHANED], [EMPTY, ORPHAN], FAILED)
        self._assign(rows[types == REPEAT], previous[types == REPEAT])
        if self._reference.is_mutual:
            self._pair_off(rows[types >= NEAR], types[types >= NEAR] == NEAR)
        elif len(at := np.flatnonzero(self.parents[rows] == FAILED)):
            self._match(rows[at], previous[at], types[at] != ANYWHERE, obeys_rules=True)

    def _pair_off(self, rows: np.ndarray, is_near: np.ndarray) -> None:
        """Make couples of the rows that are near each other."""
        groups = np.where(is_near, self._pools.groups[rows], -1)
        rows, groups = rows[np.argsort(groups, kind="stable")], np.sort(groups)
        is_second = ranks_within(groups) % 2 == 1
        first, second = rows[np.flatnonzero(is_second) - 1], rows[is_second]
        self._assign(np.r_[first, second], np.r_[second, first])

    def _match(self, rows: np.ndarray, previous: np.ndarray, is_near: np.ndarray, obeys_rules: bool) -> None:
        """Propose parents for each row, and accept one by its weight. Those that collide try again."""
        pools, pending = self._pools, np.flatnonzero(np.choose(is_near, self._pools.sizes(rows)) > 0)
        for attempt in range(_ATTEMPTS):
            if not len(pending):
                break
            count = min(self._reference.preference.candidates * 2**attempt, MAX_CANDIDATES)
            weights = (self._weights if self._room is None else np.maximum(self._room, 0)) + _SPARE
            weights = weights if attempt < _ATTEMPTS - 3 else np.ones(len(weights))
            proposed = pools.propose(
                rows[pending], is_near[pending], weights * np.where(self._is_full, 1e-9, 1), count, self._rng
            )
            pair = rows[pending].repeat(count), proposed.ravel()
            is_eligible = are_free(self._used, self._hashes_of(*pair), proposed.size) & (
                pools.allows(*pair) | (not obeys_rules)
            )
            is_eligible &= (pair[0] != pair[1]) | (not self._is_self)
            scores = self._pairs.log_odds(rows[pending], previous[pending], proposed) + self._rng.gumbel(
                size=proposed.shape
            )
            scores[~is_eligible.reshape(proposed.shape)] = -np.inf
            best = proposed[np.arange(len(pending)), scores.argmax(axis=1)]
            at = np.flatnonzero(scores.max(axis=1) > -np.inf)
            if self._room is not None and attempt < _ATTEMPTS_WITHIN_ROOM:
                room, queue = self._room[best[at]], ranks_within(best[at])
                at = at[(queue < room) | ((room <= 0) & ((queue == 0) | (not self._reference.is_unique)))]
            self._assign(rows[pending[at]], best[at])
            pending = pending[self.parents[rows[pending]] == FAILED]

    def _assign(self, rows: np.ndarray, parents: np.ndarray) -> None:
        """Give the rows these parents, but for those that would then repeat a unique set."""
        is_free = claim(self._used, self._hashes_of(rows, parents), len(rows))
        self.parents[rows[is_free]] = parents[is_free]
        self._is_full[parents[is_free]] = self._reference.is_unique
        if self._room is not None:
            np.subtract.at(self._room, parents[is_free], 1)

    def _hashes_of(self, rows: np.ndarray, parents: np.ndarray) -> list[np.ndarray]:
        return [of_rows[rows] + of_parents[parents] for of_rows, of_parents in self._hashes]
