"""Every attack on one copy, run alike on members, which the model was fitted on, and on held-out non-members."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import rate_difference
from tree_assets.quality.histories import has_histories
from tree_assets.quality.measures import Attacks
from tree_assets.quality.privacy.embedding import Embedding
from tree_assets.quality.privacy.exact_matches import ValueLookup
from tree_assets.quality.privacy.membership import ClosestRecords, membership_auc
from tree_assets.quality.privacy.risks import inferred, linked, singled_out
from tree_assets.quality.privacy.whole_histories import ClosestHistories
from tree_assets.quality.subsampling import Reservoir, one_per_entity, sample_size
from tree_assets.tables.entities import entity_codes
from tree_assets.tables.schema import Schema

MIN_TARGETS = 5  # of each side; with fewer, even a perfect attack could be chance
MAX_TARGETS = 2000  # a fixed number keeps the search linear in the copy's rows
MAX_RISK_TARGETS = 1000  # linkability and inference search once more for each set of columns


def can_attack(sides: Sequence[pd.DataFrame], schema: Schema) -> bool:
    """Whether there is a modelled column, and the members and the non-members each have enough entities."""
    return bool(schema.modelled) and all(entity_codes(side, schema).max(initial=0) + 1 >= MIN_TARGETS for side in sides)


class Attacker:
    """Reads the copy in batches, and attacks one row of each entity, so that the trials are independent.

    Membership is attacked by whole histories too, if the copy has them.

    Parameters
    ----------
    members, nonmembers : DataFrame
        Real rows, for which `can_attack` holds.
    secrets : sequence of str
        The modelled columns to infer.
    """

    def __init__(
        self,
        members: pd.DataFrame,
        nonmembers: pd.DataFrame,
        schema: Schema,
        secrets: Sequence[str],
        min_count: int,
        seed: int,
    ) -> None:
        self._secrets, self._rng, size = secrets, stream(seed, "attacks"), sample_size(schema)
        sides = [one_per_entity(side, schema, size, self._rng) for side in (members, nonmembers)]
        real = pd.concat(sides, ignore_index=True)
        self._is_member = np.arange(len(real)) < len(sides[0])
        self._position = np.concatenate([np.arange(len(side)) for side in sides])
        # Shuffled, so that where the encoder must drop one of two equally common categories it favours neither side.
        self._encoder = OrdinalEncoder.fit(schema, real.sample(frac=1, random_state=self._rng), min_count)
        self._real = self._encoder.transform(real)
        self._embed = Embedding(self._real, self._encoder.categorical)
        self._closest = ClosestRecords(self._real[self._position < MAX_TARGETS], self._embed)
        self._lookups = {column.name: ValueLookup(real, column) for column in schema.modelled}
        self._sample = Reservoir(size, len(schema.modelled), self._rng)
        self._histories = (
            ClosestHistories(members, nonmembers, schema, self._encoder, MAX_TARGETS, self._rng)
            if has_histories(schema)
            else None
        )

    def add(self, batch: pd.DataFrame) -> None:
        """Read a batch of the copy."""
        for lookup in self._lookups.values():
            lookup.add(batch)
        rows = self._encoder.transform(batch)
        self._closest.add(rows)
        self._sample.add(rows)
        if self._histories:
            self._histories.add(batch)

    def result(self) -> Attacks:
        """The result of each attack that the table has enough columns for."""
        is_member, lookups, copy = self._is_member, self._lookups, self._sample.rows
        if self._sample.seen > len(copy):
            # A sample of a long copy would seldom hold a target's own row, if the copy has it.
            copy = np.vstack([copy, self._closest.rows])
        attacks = {
            "membership": [membership_auc(self._closest.squared_distances, is_member[self._position < MAX_TARGETS])],
            "exact_values": [
                rate_difference(one.found, is_member, [name], len(lookups)) for name, one in lookups.items()
            ],
        }
        if self._histories:
            both = (*attacks["membership"], self._histories.result())
            attacks["membership"] = [replace(own, tests=len(both)) for own in both]
        isolated = singled_out(self._real, copy, self._encoder.categorical, self._rng)
        chosen = self._position < MAX_RISK_TARGETS
        targets, is_member = self._real[chosen], is_member[chosen]
        attacks["singling_out"] = [rate_difference(isolated[chosen], is_member)]
        if len(names := self._encoder.names) > 1:
            attacks["linkability"] = [rate_difference(linked(targets, copy, self._embed, self._rng), is_member)]
            guessed = inferred(targets, copy, self._embed, list(map(names.index, self._secrets)))
            attacks["inference"] = [
                rate_difference(right, is_member, [name], len(self._secrets))
                for name, right in zip(self._secrets, guessed, strict=True)
            ]
        return attacks
