"""Membership inference on whole subjects. Their rows in several tables can give them away though none does alone."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.privacy.attacks import MAX_TARGETS
from tree_assets.quality.privacy.embedding import Embedding
from tree_assets.quality.privacy.membership import ClosestRecords
from tree_assets.quality.privacy.trials import Trial
from tree_assets.quality.subsampling import places_within
from tree_assets.relational.source.join_index import JoinIndex


def subject_tables(real: JoinIndex) -> list[str]:
    """The subject's table, and the private tables whose rows belong to it."""
    return [name for name in real.database.private if real.root(name) == real.subject]


class ClosestSubjects:
    """For some real subjects of each side, the distance to the closest in the copy, by a summary of all their rows.

    Parameters
    ----------
    held_out : ndarray of shape (subjects,)
        The mask of the non-members.
    """

    def __init__(
        self, real: JoinIndex, held_out: np.ndarray, encoders: Mapping[str, OrdinalEncoder], seed: int
    ) -> None:
        self._subject = real.subject
        self._encoders = {name: encoders[name] for name in subject_tables(real)}
        order = stream(seed, "subjects").permutation(len(held_out))
        order = order[~pd.Series(real.subjects(real.subject)[order]).duplicated().to_numpy()]  # A subject may repeat.
        self._subjects = order[places_within(~held_out[order]) < MAX_TARGETS]
        summaries, categorical = self._summaries(real)
        targets, self._is_member = summaries[self._subjects], ~held_out[self._subjects]
        self._closest = ClosestRecords(targets, Embedding(targets, categorical))

    def add(self, batch: JoinIndex) -> None:
        """Search a batch of whole subjects."""
        self._closest.add(self._summaries(batch)[0])

    def trial(self) -> Trial:
        """How close each real subject is to the copy."""
        return Trial.of_distances(self._subjects, self._is_member, self._closest.squared_distances)

    def _summaries(self, joins: JoinIndex) -> tuple[np.ndarray, list[bool]]:
        """A row for each subject, and which of its columns are categorical.

        It has the subject's own columns and, of each table below, the count of rows, the mean and range of each
        number, and the rarest value of each category and how many occur.
        """
        root = self._encoders[self._subject]
        parts, categorical = [root.transform(joins.frames[self._subject])], root.categorical
        subjects = pd.RangeIndex(len(parts[0]))
        for name, encoder in self._encoders.items():
            if name != self._subject:
                groups = pd.DataFrame(encoder.transform(joins.frames[name])).groupby(joins.root_rows(name))
                mask = np.array(encoder.categorical, bool)
                categories, numbers = (groups[np.flatnonzero(side).tolist()] for side in (mask, ~mask))
                found = [categories.max(), categories.nunique(), numbers.mean(), numbers.min(), numbers.max()]
                table = pd.concat([*found, groups.size()], axis=1).reindex(subjects).to_numpy(float)
                parts.append(table)
                categorical += [column < mask.sum() for column in range(table.shape[1])]
        return np.hstack(parts), categorical
