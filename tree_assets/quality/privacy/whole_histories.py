"""Membership inference on whole histories. A history can give its entity away though none of its rows does."""

import numpy as np
import pandas as pd

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.histories import Histories
from tree_assets.quality.privacy.embedding import Embedding
from tree_assets.quality.privacy.membership import ClosestRecords
from tree_assets.quality.privacy.trials import Trial
from tree_assets.schema.entities import entity_codes
from tree_assets.schema.table import Schema


class ClosestHistories:
    """For each of some real histories, the distance to the closest in the copy, by their summaries.

    Parameters
    ----------
    real : DataFrame
        The rows of those histories.
    subjects, is_member : ndarray of shape (rows,)
        Whom each row is about, and whether the model was fitted on it.
    """

    def __init__(
        self,
        real: pd.DataFrame,
        subjects: np.ndarray,
        is_member: np.ndarray,
        schema: Schema,
        encoder: OrdinalEncoder,
        rng: np.random.Generator,
    ) -> None:
        self._schema, self._encoder, self._rng = schema, encoder, rng
        first_rows = np.unique(entity_codes(real, schema), return_index=True)[1]
        self._subjects, self._is_member = subjects[first_rows], is_member[first_rows]
        targets, categorical = Histories.of(real, schema, encoder, rng, None).summaries(encoder.categorical)
        self._closest = ClosestRecords(targets, Embedding(targets, categorical))

    def add(self, batch: pd.DataFrame) -> None:
        """Search a batch of whole histories."""
        histories = Histories.of(batch, self._schema, self._encoder, self._rng, None)
        self._closest.add(histories.summaries(self._encoder.categorical)[0])

    def merge(self, other: "ClosestHistories") -> None:
        """Take in what another has found in other batches."""
        self._closest.merge(other._closest)

    def trial(self) -> Trial:
        """How close each real history is to the copy."""
        return Trial.of_distances(self._subjects, self._is_member, self._closest.squared_distances)
