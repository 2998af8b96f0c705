"""How much likelier a row is to have one parent than its popularity says.

Trees learn to tell each row's real parent from others that are proposed by popularity. Their odds are the ratio of the
two distributions (noise-contrastive estimation: Gutmann and Hyvärinen, 2010), and so the weight of a proposal.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.predicates import TIMES
from tree_assets.generators.autoregressive.conditional.examples import MAX_ROUNDS, PARAMS
from tree_assets.generators.autoregressive.conditional.features import Feature, FeatureEncoder
from tree_assets.generators.families import Families
from tree_assets.learning.boosting import Targets, Trainer, validation_mask
from tree_assets.learning.forest import Forest, constant
from tree_assets.relational.context.attributes import Attribute
from tree_assets.relational.context.totals import in_rule_units
from tree_assets.relational.references.eligibility import ParentPools
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.schema.kinds.base import Measured

MAX_CANDIDATES = 32
_MAX_ROWS, _NEGATIVES = 20_000, 4
_MIN_ROWS = 20  # on each side of the validation split
_MAX_RANKED, _MAX_PAIRS = 3, 8
_MIN_GAIN, _MIN_TOTAL_GAIN = 2e-4, 1.0  # nats a pair and in all, that each tree must bring


@dataclass(frozen=True)
class Preference:
    """Weighs the parents that are proposed for a row."""

    key: ForeignKey
    row_attributes: list[Attribute]  # those that are known when the parent is chosen
    parent_attributes: list[Attribute]  # with paths that start at the parent's table
    row_encoder: FeatureEncoder
    parent_encoder: FeatureEncoder
    is_fixed: bool  # whether the parents are public or tiny
    forest: Forest
    candidates: int = 1  # to propose for each row

    @classmethod
    def flat(
        cls, joins: JoinIndex, key: ForeignKey, of_row: list[Attribute], of_parent: list[Attribute], families: Families
    ) -> Self:
        """The preference that weighs all parents alike, with its encoders fitted."""
        subjects, parents = (pd.factorize(joins.subjects(name))[0] for name in (key.child, key.parent))
        features = _to_learn(_row_features(joins, key, of_row, families), of_row, joins, key.child, families.rows)
        parent_features = _to_learn(_parent_features(joins, key, of_parent), of_parent, joins, key.parent, slice(None))
        encoder = FeatureEncoder.fit(features, subjects[families.rows], joins.min_count)
        least = 1 if joins.database.tables[key.parent].public else joins.min_count
        return cls(
            key,
            of_row,
            of_parent,
            encoder,
            FeatureEncoder.fit(parent_features, parents, least),
            joins.is_fixed(key.parent),
            constant([0]),
        )

    def fitted(self, pairs: "Pairs", examples: np.ndarray, weights: np.ndarray, seed: int) -> Self:
        """Fit the trees.

        `examples`, (5, rows), holds each row's position, its subject, the parent of the sibling before it, its parent,
        and whether that parent is near it.
        """
        rows, subjects, previous, parents, is_near = examples[:, :_MAX_ROWS]
        is_valid, rng = validation_mask(subjects), np.random.default_rng(seed)
        if min(is_valid.sum(), (~is_valid).sum()) < _MIN_ROWS:
            return self
        proposed = np.column_stack([parents, pairs.pools.propose(rows, is_near, weights, _NEGATIVES, rng)])
        binned, labels = pairs.binned(rows, previous, proposed), np.tile(np.arange(1 + _NEGATIVES) == 0, len(rows))
        read, params = np.flatnonzero(np.ptp(binned, axis=1)), PARAMS | {"min_child_weight": 3}
        if not len(read):
            return self
        trainer = Trainer(binned, pairs.cardinalities, read, is_valid.repeat(1 + _NEGATIVES), params, MAX_ROUNDS)
        margins = np.log([[_NEGATIVES], [1]], dtype=np.float32).repeat(len(labels), axis=1)
        forest = trainer.fit(Targets(labels.astype(int), margins, max(_MIN_GAIN, _MIN_TOTAL_GAIN / len(labels))), seed)
        # The bias of resampling is about the χ² divergence over the number of proposals.
        odds = np.exp(forest.predict(binned, pairs.cardinalities)[0].reshape(proposed.shape))
        divergence = odds[:, 0].mean() / odds[:, 1:].mean() ** 2 * odds[:, 1:].mean() - 1
        return replace(self, forest=forest, candidates=int(np.clip(np.ceil(12 * divergence), 1, MAX_CANDIDATES)))


class Pairs:
    """The features of any row beside any parent."""

    def __init__(
        self, preference: Preference, joins: JoinIndex, families: Families, pools: ParentPools, weights: np.ndarray
    ):
        key, self.pools, self._forest = preference.key, pools, preference.forest
        of_rows = _row_features(joins, key, preference.row_attributes, families)
        of_parents = _parent_features(joins, key, preference.parent_attributes)
        self.of_rows = preference.row_encoder.encode(of_rows)
        self._of_parents = preference.parent_encoder.encode(of_parents)
        self._rank, self._left = of_rows[0].values, of_rows[1].values
        is_usual = weights * len(weights) >= weights.sum() / 20 if preference.is_fixed else weights > -np.inf
        numbers = pd.DataFrame(dict(enumerate(feature.values for feature in of_parents if not feature.cardinality)))[
            is_usual
        ]
        grouped = numbers.iloc[:, : 1 + _MAX_RANKED].groupby(pools.groups[is_usual])
        ranks, sizes = (
            part.reindex(range(len(weights))) for part in (grouped.rank("first"), grouped.transform("count"))
        )
        self._ranks, self._above = ranks.to_numpy(np.float32).T, (sizes - ranks).to_numpy(np.float32).T
        pairs = product(preference.row_attributes, preference.parent_attributes)
        self._compared = [
            (
                in_rule_units(of_row, of_row.series(joins, key.child)),
                in_rule_units(of_parent, of_parent.series(joins, key.parent)),
                isinstance(of_row.column, Measured),
            )
            for of_row, of_parent in [pair for pair in pairs if _are_comparable(*pair)][:_MAX_PAIRS]
        ]
        self._is_category = np.array(self._of_parents.cardinalities) > 0
        derived = 1 + self._is_category.sum() + 3 * len(self._ranks) + len(self._compared)
        self.cardinalities = [*self.of_rows.cardinalities, *self._of_parents.cardinalities * 2, *[0] * derived]

    def binned(self, rows: np.ndarray, previous: np.ndarray, proposed: np.ndarray) -> np.ndarray:
        """The bins, (features, pairs), of each row with its `proposed` parents, (rows, count).

        `previous` is the parent of the sibling before each row, or negative.
        """
        rows, previous, parents = rows.repeat(proposed.shape[1]), previous.repeat(proposed.shape[1]), proposed.ravel()
        has_previous, previous = previous >= 0, np.maximum(previous, 0)
        of_parents = self._of_parents.binned.take(parents, axis=1)
        before = self._of_parents.binned.take(previous, axis=1) * has_previous
        ranks = self._ranks.take(parents, axis=1)
        differences = [
            *np.where(has_previous, ranks - self._ranks.take(previous, axis=1), np.nan),
            *(ranks - self._rank[rows]),
            *(self._above.take(parents, axis=1) - self._left[rows]),
            *(
                a[rows] - b[parents] if is_measured else np.abs(np.sign(a[rows] - b[parents]))
                for a, b, is_measured in self._compared
            ),
        ]
        alike = np.vstack([parents == previous, (of_parents == before)[self._is_category]]) & has_previous
        return np.vstack(
            [self.of_rows.binned.take(rows, axis=1), of_parents, before, alike, *map(_signed_bins, differences)]
        )

    def log_odds(self, rows: np.ndarray, previous: np.ndarray, proposed: np.ndarray) -> np.ndarray:
        """The log weight of each proposed parent, (rows, count)."""
        if not len(self._forest.trees) or proposed.shape[1] == 1:
            return np.zeros(proposed.shape)
        return self._forest.predict(self.binned(rows, previous, proposed), self.cardinalities)[0].reshape(
            proposed.shape
        )


def _row_features(joins: JoinIndex, key: ForeignKey, attributes: list[Attribute], families: Families) -> list[Feature]:
    """For each row: how many siblings are before it, how many are after it, and its attributes."""
    before, after = np.zeros((2, len(joins.frames[key.child])), np.float32)
    before[families.rows] = families.ranks
    after[families.rows] = families.lengths[families.numbers] - families.ranks - 1
    return [
        Feature(before),
        Feature(after),
        *(attribute.feature(attribute.series(joins, key.child)) for attribute in attributes),
    ]


def _parent_features(joins: JoinIndex, key: ForeignKey, attributes: list[Attribute]) -> list[Feature]:
    """For each parent: its position if it is public, and its attributes."""
    is_kept = joins.database.tables[key.parent].public
    positions = np.arange(len(joins.frames[key.parent])) * float(is_kept)
    return [
        Feature(positions if is_kept else positions * np.nan),
        *(attribute.feature(attribute.series(joins, key.parent)) for attribute in attributes),
    ]


def _to_learn(
    features: list[Feature], attributes: list[Attribute], joins: JoinIndex, table: str, rows: np.ndarray | slice
) -> list[Feature]:
    """Some rows of a table's features, with their holders. The last features are those of the attributes."""
    holders = [None] * (len(features) - len(attributes)) + [attribute.holders(joins, table) for attribute in attributes]
    return [
        Feature(feature.values[rows], feature.cardinality, None if codes is None else codes[rows])
        for feature, codes in zip(features, holders, strict=True)
    ]


def _are_comparable(first: Attribute, second: Attribute) -> bool:
    kinds = {first.column.kind, second.column.kind}
    is_namesake = (
        first.source == second.source and len({isinstance(side.column, Measured) for side in (first, second)}) == 1
    )
    return not (first.is_derived or second.is_derived) and (kinds.issubset(TIMES) or is_namesake)


def _signed_bins(differences: np.ndarray) -> np.ndarray:
    """Bins on a log scale to either side of 0, in which small whole numbers are apart. NaN has a bin of its own."""
    sizes = np.minimum(np.ceil(9 * np.log2(1 + np.abs(differences))), 127)
    return np.nan_to_num(128 + np.copysign(sizes, differences)).astype(np.uint8)
