"""What reads every row of a table's copy. The batches are read apart, here or on a cluster, and then merged."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain, islice
from typing import cast

import numpy as np
import pandas as pd

from tree_assets.constraints.validate import Violations
from tree_assets.core.workers import Workers
from tree_assets.frames.linkage import link_rows
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.privacy.attacks import Attacker
from tree_assets.quality.privacy.exact_matches import RowMatches
from tree_assets.quality.subsampling import Reservoir
from tree_assets.schema.table import Schema


@dataclass(frozen=True)
class Readers:
    """The readers of one copy. The last column of the `sample` tells which of its encoded rows are one entity's."""

    schema: Schema
    encoder: OrdinalEncoder
    violations: Violations
    matches: RowMatches
    attacker: Attacker | None
    sample: Reservoir
    rng: np.random.Generator  # that of the sample

    def read(self, copy: Iterable[pd.DataFrame], workers: Workers) -> None:
        """Read all the batches. The first is read here, since most copies have no other."""
        batches, blank = iter(copy), self._copy()
        self._add(next(batches), 0)
        first = self.sample.seen
        for rng, own in zip(blank._rngs, self._rngs, strict=True):
            rng.bit_generator.state = own.bit_generator.state

        def numbered(start: int) -> Iterator[tuple[pd.DataFrame, int]]:
            for batch in batches:
                yield batch, start
                start += len(batch)

        if second := list(islice(later := numbered(first), 1)):
            for other in workers.map(Readers._read_apart, chain(second, later), blank, first):
                self._merge(other)
            self._skip(self.sample.seen - first)

    @property
    def _rngs(self) -> list[np.random.Generator]:
        return [self.rng, self.attacker.rng] if self.attacker else [self.rng]

    def _skip(self, rows: int) -> None:
        """Pass over the random numbers by which so many rows are sampled, so that batches change no sample."""
        for generator in (cast(np.random.PCG64, rng.bit_generator) for rng in self._rngs):
            generator.state = generator.state | {"state": generator.advance(rows).state["state"]}

    def _copy(self) -> "Readers":
        return deepcopy(self, {id(part): part for part in (self.schema, self.encoder, *self.schema.columns)})

    def _add(self, batch: pd.DataFrame, start: int) -> None:
        self.violations.add(batch)
        self.matches.add(batch)
        if self.attacker:
            self.attacker.add(batch)
        is_keyed = self.schema.entity and set(self.schema.entity) <= set(self.schema.names)
        owners = link_rows(batch, self.schema.entity, []) if is_keyed else np.arange(len(batch))
        self.sample.add(np.column_stack([self.encoder.transform(batch), start + owners]))

    @staticmethod
    def _read_apart(numbered: tuple[pd.DataFrame, int], blank: "Readers", first: int) -> "Readers":
        readers, (batch, start) = blank._copy(), numbered
        readers._skip(start - first)
        readers._add(batch, start)
        return readers

    def _merge(self, other: "Readers") -> None:
        self.violations.merge(other.violations)
        self.matches.merge(other.matches)
        self.sample.merge(other.sample)
        if self.attacker and other.attacker:
            self.attacker.merge(other.attacker)
