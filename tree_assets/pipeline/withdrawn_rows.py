"""Recognising a withdrawn copy by its rows, in any format or order, and among more or fewer of them.

`clean` drops a version's rows, so a sample of their hashes is kept for good, in `versions/rows/`.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from tree_assets.config.project import Project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.columns import Batches
from tree_assets.frames.dtypes import unboxed
from tree_assets.pipeline.stored_copy import StoredCopy
from tree_assets.pipeline.versions import COPY, Version, Versions, read_json, write_json
from tree_assets.store import Entry, Store

SAMPLE_SIZE, WITHDRAWN_SAMPLE_SIZE = 1_024, 200_000  # distinct rows of each table
_MAX_HASH = 2**64 - 1
_SIGNIFICANCE = 1e-6


class TableSample(BaseModel):
    """A table's rows whose hash is at most `limit`. Two tables that share a row both sample it, or neither does."""

    model_config = ConfigDict(extra="forbid")

    columns: list[str]
    limit: int
    counts: dict[int, int]  # of the rows with each hash


class CopySample(BaseModel):
    model_config = ConfigDict(extra="forbid")

    digests: dict[str, int]  # of all rows of each table, in any order
    tables: dict[str, TableSample]


@dataclass(frozen=True)
class Overlap:
    """How many of the smaller table's rows the larger one has."""

    rows: int
    shared: int
    chance: float  # that it has an unrelated row: the share of its rows that repeat, as Good and Turing estimate it

    @property
    def is_most(self) -> bool:
        """Whether it has at least half of the rows that it would not have by chance."""
        return self.shared >= self.rows * (1 + self.chance) / 2

    @property
    def is_beyond_chance(self) -> bool:
        from scipy.stats import binom

        return self.is_most and binom.sf(self.shared - 1, self.rows, self.chance) < _SIGNIFICANCE


def keep_sample(store: Store, version: Version, size: int | None = None) -> CopySample | None:
    """The sample of a version's copy, taken now if there is none or a `size` is given. None if its rows are lost."""
    if not (key := version.entries.get("synthetic")):
        return None
    with suppress(TreeAssetsError):  # A damaged one is an error only if it cannot be taken again.
        if not size and (sample := read_json(_path(store, key), CopySample)):
            return sample
    entry = store.find(key)
    return sample_of(store, entry, size) if entry else read_json(_path(store, key), CopySample)


def sample_of(store: Store, copy: Entry, size: int | None = None) -> CopySample:
    """The sample of a stored copy. It is taken and kept if it is missing or damaged, or if a `size` is given."""
    with suppress(TreeAssetsError):
        if not size and (sample := read_json(_path(store, copy.key), CopySample)):
            return sample
    tables = StoredCopy(copy).tables
    sample = CopySample(
        digests={name: _digest(batches()) for name, batches in tables.items()},
        tables={name: _sample(batches, size or SAMPLE_SIZE) for name, batches in tables.items()},
    )
    write_json(_path(store, copy.key), sample)
    return sample


def withdrawal_of_rows(store: Store, copy: Entry, seed: int | None, public: Collection[str] = ()) -> int | None:
    """The number of a withdrawn version whose rows this copy has: all of them, or most of a private table's.

    A copy that is drawn with another seed shares rows only by chance, so that is always a way past a withdrawal.
    Versions of a database share the tables that did not change. So a table that a standing version has too counts
    only if no other table tells this copy from the withdrawn one.
    """
    versions = list(Versions(store))
    for version in (version for version in versions if version.withdrawn):
        if not (withdrawn := keep_sample(store, version)):
            continue
        if withdrawn.digests == (digests := sample_of(store, copy).digests):
            return version.number
        if len({seed, version.assets[COPY].seed} - {None}) > 1:
            continue
        overlaps = {
            name: _overlap(withdrawn.tables[name], batches)
            for name, batches in StoredCopy(copy).tables.items()
            if name in withdrawn.tables and name not in public
        }
        recurring = {(name, digests[name]) for name, overlap in overlaps.items() if overlap.is_beyond_chance}
        if recurring and not all(overlap.is_most for overlap in overlaps.values()):
            standing = filter(None, (keep_sample(store, other) for other in versions if not other.withdrawn))
            recurring = recurring.difference(*(sample.digests.items() for sample in standing))
        if recurring:
            return version.number
    return None


def public_tables(project: Project, name: str) -> list[str]:
    """The tables that every copy of a database has alike."""
    tables = project.databases[name].tables if name in project.databases else {}
    return [table for table, options in tables.items() if getattr(options, "public", False)]


def _path(store: Store, key: str) -> Path:
    return store.home / "versions" / "rows" / f"{key}.json"


def _hashes(batch: pd.DataFrame, columns: Iterable[str]) -> np.ndarray:
    """A hash of each row, which depends on neither the order of the columns nor the width of their numbers."""
    hashes = np.zeros(len(batch), np.uint64)
    for name in sorted(columns):
        values = unboxed(batch[name])
        if values.dtype.kind in "biuf":
            cells = pd.util.hash_array(values.to_numpy(float, na_value=np.nan))
        else:  # Each distinct value is written as text once, since that is slow for dates and decimals.
            codes, distinct = pd.factorize(values, use_na_sentinel=False)
            texts = pd.Series(distinct).astype("str").to_numpy(object, na_value="\0")
            cells = pd.util.hash_array(texts, categorize=False)[codes]
        hashes = pd.util.hash_array(hashes + cells)
    return hashes


def _digest(batches: Iterable[pd.DataFrame]) -> int:
    return sum(int(_hashes(batch, batch.columns).sum()) for batch in batches if len(batch)) % 2**64


def _sample(batches: Batches, size: int) -> TableSample:
    first = next(batches(), pd.DataFrame())
    columns = [name for name in first if not _numbers_the_rows(unboxed(first[name]))]
    counts = _counts(batches, columns, _MAX_HASH, size)
    return TableSample(columns=columns, limit=max(counts) if len(counts) == size else _MAX_HASH, counts=counts)


def _numbers_the_rows(values: pd.Series) -> bool:
    """Whether a column is a serial number, which unrelated copies share and which would hide chance repeats."""
    return values.is_unique and (values.dtype.kind in "iu" or values.is_monotonic_increasing)


def _counts(batches: Batches, columns: list[str], limit: int, size: int | None = None) -> dict[int, int]:
    """How many rows have each hash up to the limit, for at most the `size` smallest."""
    counts = pd.Series([], pd.Index([], np.uint64), np.int64)
    for batch in filter(len, batches()):
        hashes = _hashes(batch, columns)
        more = pd.Series(hashes[hashes <= np.uint64(limit)]).value_counts()
        counts = pd.concat([counts, more]).groupby(level=0).sum().iloc[:size]
    return counts.to_dict()


def _overlap(sample: TableSample, batches: Batches) -> Overlap:
    if not set(sample.columns) <= set(next(batches(), pd.DataFrame())):
        return Overlap(rows=1, shared=0, chance=0)
    both = sample.counts, _counts(batches, sample.columns, sample.limit)
    smaller, larger = sorted(both, key=lambda counts: sum(counts.values()))
    return Overlap(
        rows=sum(smaller.values()),
        shared=sum(count for row, count in smaller.items() if row in larger),
        chance=(sum(count for count in larger.values() if count > 1) + 1) / (sum(larger.values()) + 2),
    )
