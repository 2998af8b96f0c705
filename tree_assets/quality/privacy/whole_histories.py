"""Membership inference on whole histories. A history can give its entity away though none of its rows does."""

import numpy as np
import pandas as pd

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import Estimate
from tree_assets.quality.histories import Histories
from tree_assets.quality.privacy.embedding import Embedding
from tree_assets.quality.privacy.membership import ClosestRecords, membership_auc
from tree_assets.tables.schema import Schema


class ClosestHistories:
    """For up to `most` real histories of each side, the distance to the closest in the copy, by their summaries."""

    def __init__(
        self,
        members: pd.DataFrame,
        nonmembers: pd.DataFrame,
        schema: Schema,
        encoder: OrdinalEncoder,
        most: int,
        rng: np.random.Generator,
    ) -> None:
        self._schema, self._encoder, self._rng = schema, encoder, rng
        inside, outside = (Histories.of(side, schema, encoder, rng, most) for side in (members, nonmembers))
        targets, categorical = (inside + outside).summaries(encoder.categorical)
        self._is_member = np.arange(len(targets)) < len(inside)
        self._closest = ClosestRecords(targets, Embedding(targets, categorical))

    def add(self, batch: pd.DataFrame) -> None:
        """Search a batch of whole histories."""
        histories = Histories.of(batch, self._schema, self._encoder, self._rng, None)
        self._closest.add(histories.summaries(self._encoder.categorical)[0])

    def result(self) -> Estimate:
        """The probability that a member's history is closer to the copy than a non-member's is."""
        return membership_auc(self._closest.squared_distances, self._is_member)
