"""The model of one reference: whether a row has a parent at all, and which."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from tree_assets.core.records import Array
from tree_assets.generators.autoregressive.conditional.classifier import Classifier
from tree_assets.generators.autoregressive.conditional.examples import Examples
from tree_assets.generators.autoregressive.conditional.features import Feature, FeatureEncoder, Features, joined
from tree_assets.generators.families import Families
from tree_assets.relational.context.attributes import MAX_CATEGORIES, Attribute, count_name
from tree_assets.relational.context.discovery import MIN_EXPECTED_VIOLATIONS
from tree_assets.relational.references.eligibility import Eligibility, ParentPools
from tree_assets.relational.references.preference import Pairs, Preference
from tree_assets.relational.references.profiles import popularity, popularity_in_source
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import EMPTY, ORPHAN

# The types of a reference. REPEAT is the parent of the sibling before, or in a key to its own table the row itself.
NONE, ORPHANED, REPEAT, NEAR, ANYWHERE = range(5)
FAILED = -3  # in the place of a parent's position, where none is eligible
_MIN_QUOTA = 20  # children for each parent, on average
_MAX_ROWS = 60_000
_TYPE_ENCODER = FeatureEncoder([], [np.arange(ANYWHERE + 2, dtype=np.uint8)])


@dataclass(frozen=True)
class Reference:
    """Chooses the parents of a foreign key. It holds nothing of a parent that few subjects point to."""

    eligibility: Eligibility
    preference: Preference
    types: Classifier
    popularity: Array | None  # None for a parent that draws the number of its children
    linked_fraction: float  # of the rows, that have a parent
    is_unique: bool  # whether a parent has one child at most
    unique_sets: list[tuple[str, ...]] = field(default_factory=list)  # those that it completes
    is_mutual: bool = False  # whether a row and its parent refer to each other, as spouses do
    has_quotas: bool = False  # whether each parent gets just its share of the `popularity`, as a category does

    @property
    def key(self) -> ForeignKey:
        return self.eligibility.key

    def weights(self, joins: JoinIndex) -> np.ndarray:
        """How many children each parent should get, in proportion."""
        if self.popularity is not None:  # A window of a public table may have more rows than the fit saw.
            return np.pad(self.popularity, (0, max(len(joins.frames[self.key.parent]) - len(self.popularity), 0)))
        counts = joins.frames[self.key.parent].reindex(columns=[count_name(self.key)])  # An unused key has none.
        return np.nan_to_num(counts.iloc[:, 0].to_numpy(float, na_value=0))

    def without_parents(self, rows: int, has_orphans: bool, rng: np.random.Generator) -> np.ndarray:
        """Draw `EMPTY`, `ORPHAN` or `FAILED` for each row, where the parent's table has no rows."""
        frequencies = dict(zip(self.types.classes, np.exp(self.types.forest.offsets), strict=True))
        empty, lost = frequencies.get(NONE, 0), frequencies.get(ORPHANED, 0) * has_orphans
        return np.where(rng.random(rows) * (empty + lost) < lost, ORPHAN, EMPTY if empty else FAILED)

    def pools(self, joins: JoinIndex) -> ParentPools:
        """The eligible parents. In a hierarchy those are the rows before, by their dates or else by their children."""
        eligibility = self.eligibility
        if not eligibility.is_hierarchy:
            return ParentPools(eligibility, joins)
        if by := eligibility.seniority:
            return ParentPools(eligibility, joins, by.column.to_numbers(by.series(joins, self.key.child)))
        # Ties are always broken in the same way, so that a parent that is chosen again cannot close a circle.
        ties = np.random.default_rng(0).random(len(self.weights(joins)))
        return ParentPools(eligibility, joins, ties - self.weights(joins))


def fit_reference(
    joins: JoinIndex,
    eligibility: Eligibility,
    families: Families,
    attributes: tuple[list[Attribute], list[Attribute]],
    unique_sets: list[tuple[str, ...]],
    seed: int,
) -> Reference:
    """Fit a reference to the rows of these families. `attributes` are the row's, and the parent's from its table."""
    key, rng = eligibility.key, np.random.default_rng(seed)
    rows, all_parents, size = families.rows, joins.parents(key), len(joins.frames[key.parent])
    parents, subjects = all_parents[rows], pd.factorize(joins.subjects(key.child)[rows])[0]
    subjects = rng.permutation(len(rows))[subjects]
    preference = Preference.flat(joins, key, *attributes, families)
    # Quotas would leave the last rows no choice where their parents are limited in other ways too.
    is_free = not (eligibility.shared or eligibility.scope or unique_sets)
    has_quotas = is_free and size <= MAX_CATEGORIES and len(rows) >= _MIN_QUOTA * size
    weights = None
    if joins.is_fixed(key.parent) and joins.size(key.child) > len(all_parents):
        learned = np.sum(parents >= 0) / max(np.sum(all_parents >= 0), 1) * len(all_parents) / joins.size(key.child)
        weights = popularity_in_source(parents, subjects, joins.counts(key) * learned, joins.min_count)
    elif joins.is_fixed(key.parent):
        weights = popularity(parents, subjects, size, joins.min_count, has_quotas)
    proposal = (joins.counts(key) if weights is None else weights) + 1e-9
    # Which rows come before another is known only in the copy, so here any row may be a parent.
    pairs = Pairs(preference, joins, families, ParentPools(eligibility, joins), proposal)
    previous = rows if key.child == key.parent else np.where(families.ranks > 0, np.roll(parents, 1), EMPTY)
    types = _types(eligibility, pairs.pools, rows, parents, previous, proposal, rng)
    chosen, before = rng.permutation(len(rows))[:_MAX_ROWS], np.where(families.ranks > 0, np.roll(types, 1), np.nan)
    examples = Examples(type_features(pairs, rows[chosen], before[chosen]), subjects[chosen], joins.min_count, seed)
    allowed = allowed_types(pairs.pools, rows[chosen], previous[chosen])
    allowed[types[chosen], np.arange(len(chosen))] = True
    classifier = Classifier.fit(types[chosen], examples, allowed)
    chosen = chosen[(types[chosen] >= NEAR) & (np.choose(types[chosen] == NEAR, pairs.pools.sizes(rows[chosen])) > 1)]
    preference = preference.fitted(
        pairs, np.array([rows, subjects, previous, parents, types == NEAR])[:, chosen], proposal, seed
    )
    is_unique = any(set(columns) <= set(key.columns) for columns in unique_sets)
    reference = Reference(
        eligibility, preference, classifier, weights, float(np.mean(parents >= 0)), is_unique, unique_sets
    )
    return replace(reference, has_quotas=has_quotas, is_mutual=key.child == key.parent and _is_mutual(all_parents))


def type_features(pairs: Pairs, rows: np.ndarray, before: np.ndarray) -> Features:
    """What a row's type is drawn from: its attributes, and the type of the sibling before it."""
    return joined([pairs.of_rows[rows], _TYPE_ENCODER.encode([Feature(before, ANYWHERE + 1)])])


def allowed_types(pools: ParentPools, rows: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """(types, rows): whether there is a parent for each type."""
    always, (anywhere, near) = np.ones(len(rows), bool), pools.sizes(rows) > 0
    return np.array([always, always, previous >= 0, near & pools.has_scope[rows], anywhere])


def _types(
    eligibility: Eligibility,
    pools: ParentPools,
    rows: np.ndarray,
    parents: np.ndarray,
    previous: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    types = np.select([parents == EMPTY, parents == ORPHAN], [NONE, ORPHANED], ANYWHERE)
    places = np.flatnonzero(parents >= 0)
    rows, parents, previous = rows[places], parents[places], previous[places]
    is_strict = bool(eligibility.scope and eligibility.scope.is_strict)
    is_near = pools.has_scope[rows] & (is_strict | pools.contains(rows, parents, is_near=True))
    types[places[is_near]] = NEAR
    by_chance = np.sum(pools.propose(rows, is_near & (pools.sizes(rows)[1] > 0), weights, 1, rng)[:, 0] == previous)
    if (
        eligibility.key.child == eligibility.key.parent
        or np.sum(parents == previous) > 1.5 * by_chance + MIN_EXPECTED_VIOLATIONS
    ):
        types[places[parents == previous]] = REPEAT
    return types


def _is_mutual(parents: np.ndarray) -> bool:
    rows = np.flatnonzero((parents >= 0) & (parents != np.arange(len(parents))))
    return len(rows) >= MIN_EXPECTED_VIOLATIONS and bool(np.mean(parents[parents[rows]] == rows) > 0.9)
