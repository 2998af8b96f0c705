"""The numbers of children that a parent draws after its columns, because it has too many child tables to model all."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.generators.autoregressive.conditional.bisection import Bisection
from tree_assets.generators.autoregressive.conditional.examples import Examples
from tree_assets.generators.autoregressive.conditional.features import Feature, FeatureEncoder
from tree_assets.relational.context.attributes import Attribute
from tree_assets.relational.source.join_index import JoinIndex

_MAX_ROWS = 20_000


@dataclass(frozen=True)
class FurtherCounts:
    """Draws each count by itself, given the `attributes` of the row. So the cost is the same for each child table."""

    attributes: list[Attribute]
    encoder: FeatureEncoder
    counts: dict[str, Bisection]  # by `count_name`

    @classmethod
    def fit(
        cls,
        joins: JoinIndex,
        table: str,
        rows: np.ndarray,
        attributes: list[Attribute],
        counts: dict[str, np.ndarray],
        seed: int,
    ) -> Self:
        """Fit it to these `rows` of a table. `counts` have a number for every row of the table."""
        rng = np.random.default_rng(seed)
        rows = rng.permutation(rows)[:_MAX_ROWS]
        subjects = rng.permutation(len(rows))[pd.factorize(joins.subjects(table)[rows])[0]]
        features = [Feature(values[rows], size) for values, size, _ in _features(attributes, joins, table)]
        encoder = FeatureEncoder.fit(features, subjects, joins.min_count)
        examples = Examples(encoder.encode(features), subjects, joins.min_count, seed)
        fitted = {name: Bisection.fit(numbers[rows].astype(float), examples) for name, numbers in counts.items()}
        return cls(attributes, encoder, fitted)

    def attach(self, joins: JoinIndex, table: str, rng: np.random.Generator) -> None:
        """Draw the counts for the rows of a copy, and add them to its table."""
        frame, features = joins.frames[table], self.encoder.encode(_features(self.attributes, joins, table))
        limits = np.array([[0], [np.inf]]).repeat(len(frame), axis=1)
        drawn = {name: model.sample(features, limits, rng).round() for name, model in self.counts.items()}
        joins.frames[table] = pd.concat([frame, pd.DataFrame(drawn, frame.index)], axis=1)


def _features(attributes: list[Attribute], joins: JoinIndex, table: str) -> list[Feature]:
    return [attribute.feature(attribute.series(joins, table)) for attribute in attributes]
