"""Every attack on one copy, run alike on members, which the model was fitted on, and on held-out non-members."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.histories import has_histories
from tree_assets.quality.measures import Attacks
from tree_assets.quality.privacy.embedding import Embedding
from tree_assets.quality.privacy.exact_matches import ValueLookup, in_common_category
from tree_assets.quality.privacy.membership import ClosestRecords
from tree_assets.quality.privacy.moments import leanings
from tree_assets.quality.privacy.risks import inferred, linked, singled_out
from tree_assets.quality.privacy.trials import Trial, Trials, estimate
from tree_assets.quality.privacy.whole_histories import ClosestHistories
from tree_assets.quality.subsampling import Reservoir, one_per_entity, places_within, sample_size
from tree_assets.relational.source.join_index import MIN_SUBJECTS
from tree_assets.schema.entities import entity_codes
from tree_assets.schema.table import Schema

MIN_TARGETS = 5  # of each side; with fewer, even a perfect attack could be chance
MAX_TARGETS = 2000  # a fixed number keeps the search linear in the copy's rows
MAX_RISK_TARGETS = 1000  # linkability and inference search once more for each set of columns
MAX_SECRETS = 8  # the columns to infer, where the user names none
_MOMENTS_FULL_SIZE = 1000  # Right answers alone make a copy of fewer subjects lean further towards them.

Comparable = Callable[[pd.DataFrame], pd.DataFrame]  # picks the real rows that are steered as a copy is


def can_attack(sides: Sequence[pd.DataFrame], schema: Schema) -> bool:
    """Whether there is a modelled column, and the members and the non-members each have enough entities."""
    return bool(schema.modelled) and all(entity_codes(side, schema).max(initial=0) + 1 >= MIN_TARGETS for side in sides)


def attacked_rows(real: pd.DataFrame, schema: Schema, comparable: Comparable | None) -> pd.DataFrame:
    """The real rows to attack, with their index. For a steered copy they are those like it, unless they are too few."""
    alike = comparable(real) if comparable else real
    return alike if alike is real or entity_codes(alike, schema).max(initial=0) + 1 >= MIN_SUBJECTS else real


def secret_columns(schema: Schema, seed: int, target: str | None = None, sensitive: Sequence[str] = ()) -> list[str]:
    """The columns to infer. One that is invented or dropped says nothing of the real one, so it is left out."""
    names = [column.name for column in schema.modelled]
    if sensitive:
        return [name for name in names if name in sensitive]
    shuffled = [names[index] for index in stream(seed, "secrets").permutation(len(names))]
    return sorted(shuffled, key=lambda name: name != target)[:MAX_SECRETS]


class Attacker:
    """Reads the copy in batches, and attacks one row of each entity, so that the trials are independent.

    Membership is attacked by whole histories too, if the copy has them. With one seed, each entity's row is the same
    whichever are held out, so that the trials of several fits can be paired.

    Parameters
    ----------
    rows : DataFrame
        Real rows.
    held_out : ndarray of shape (rows,)
        The mask of the non-members.
    secrets : sequence of str
        The modelled columns to infer.
    """

    def __init__(
        self,
        rows: pd.DataFrame,
        held_out: np.ndarray,
        schema: Schema,
        secrets: Sequence[str],
        min_count: int,
        seed: int,
    ) -> None:
        self._secrets, self.rng, size = secrets, stream(seed, "attacks"), sample_size(schema)
        entities = entity_codes(rows, schema)
        chosen = one_per_entity(entities, self.rng)
        chosen = chosen[places_within(~held_out[chosen]) < size]
        real = rows.iloc[chosen].reset_index(drop=True)
        self._subjects, self._is_member = entities[chosen], ~held_out[chosen]
        self._position = places_within(self._is_member)
        # The rows are shuffled, so where the encoder must drop one of two equally common categories it favours no side.
        self._encoder = OrdinalEncoder.fit(schema, real, min_count)
        self._real = self._encoder.transform(real)
        self._embed = Embedding(self._real, self._encoder.categorical)
        self._closest = ClosestRecords(self._real[self._position < MAX_TARGETS], self._embed)
        self._lookups = {
            column.name: ValueLookup(real, column, in_common_category(rows, column, entities, min_count)[chosen])
            for column in schema.modelled
        }
        self._sample = Reservoir(size, len(schema.modelled), self.rng)
        self._histories = None
        if has_histories(schema):
            kept = np.isin(entities, self._subjects[self._position < MAX_TARGETS])
            self._histories = ClosestHistories(
                rows[kept], entities[kept], ~held_out[kept], schema, self._encoder, self.rng
            )

    @property
    def rows(self) -> int:
        """The rows of the copy that it has read."""
        return self._sample.seen

    def add(self, batch: pd.DataFrame) -> None:
        """Read a batch of the copy."""
        for lookup in self._lookups.values():
            lookup.add(batch)
        rows = self._encoder.transform(batch)
        self._closest.add(rows)
        self._sample.add(rows)
        if self._histories:
            self._histories.add(batch)

    def merge(self, other: "Attacker") -> None:
        """Take in what another has read in other batches."""
        for name, lookup in self._lookups.items():
            lookup.found |= other._lookups[name].found
        self._closest.merge(other._closest)
        self._sample.merge(other._sample)
        if self._histories and other._histories:
            self._histories.merge(other._histories)

    def result(self) -> Attacks:
        """The result of each attack on this copy alone."""
        return {name: [estimate([trial]) for trial in trials] for name, trials in self.trials().items()}

    def trials(self) -> Trials:
        """The trials of each attack that the table has enough columns for."""
        everyone, lookups, copy = (self._subjects, self._is_member), self._lookups, self._sample.rows
        if self._sample.seen > len(copy):
            # A sample of a long copy would seldom hold a target's own row, if the copy has it.
            copy = np.vstack([copy, self._closest.rows])
        searched = self._position < MAX_TARGETS
        distances = self._closest.squared_distances
        moments = Trial.of_distances(*everyone, -leanings(self._real, self._sample.rows, self._embed))
        trials = {
            "membership": [Trial.of_distances(self._subjects[searched], self._is_member[searched], distances)],
            "moments": [replace(moments, full_size=_MOMENTS_FULL_SIZE)],
            "exact_values": [Trial(*everyone, lookup.found, [name], len(lookups)) for name, lookup in lookups.items()],
        }
        if self._histories:
            both = (*trials["membership"], self._histories.trial())
            trials["membership"] = [replace(trial, tests=len(both)) for trial in both]
        isolated = singled_out(self._real, copy, self._encoder.categorical, self.rng)
        chosen = self._position < MAX_RISK_TARGETS
        targets, who = self._real[chosen], (self._subjects[chosen], self._is_member[chosen])
        trials["singling_out"] = [Trial(*who, isolated[chosen])]
        if len(names := self._encoder.names) > 1:
            trials["linkability"] = [Trial(*who, linked(targets, copy, self._embed, self.rng))]
            guessed = inferred(targets, copy, self._embed, list(map(names.index, self._secrets)))
            trials["inference"] = [
                Trial(*who, right, [name], len(self._secrets))
                for name, right in zip(self._secrets, guessed, strict=True)
            ]
        return trials
