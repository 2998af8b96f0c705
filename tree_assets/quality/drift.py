"""How the source has changed since the last good run."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.core.errors import listed
from tree_assets.core.seeds import stream
from tree_assets.frames.categorical import text_hashes
from tree_assets.quality.checks.decide import check_distances
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, at_most, inapplicable
from tree_assets.quality.estimates import Estimate, kolmogorov_moments, total_variation
from tree_assets.quality.hashes import EMPTY
from tree_assets.quality.subsampling import subsample
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.table import Schema

MAX_ROWS = 20_000
QUANTILES = 200
BUCKETS = 251  # categories are counted by their hash, so that a profile's size is fixed


@dataclass(frozen=True)
class ColumnProfile:
    """A column's kind and distribution, in a fixed size."""

    kind: str
    quantiles: list[float]  # of a number, in which a missing cell counts as infinite
    counts: list[int]  # of any other kind: the empty cells, then those in each bucket


@dataclass(frozen=True)
class Profile:
    """A summary of one version of the source. Its quantiles are real values, so it belongs in the store."""

    rows: int
    columns: dict[str, ColumnProfile]


@dataclass(frozen=True)
class Profiles:
    """A summary of each table of a database."""

    tables: dict[str, Profile]


def profile(frame: pd.DataFrame, schema: Schema) -> Profile:
    """Summarize the source, from a sample of its rows."""
    rows = subsample(frame, MAX_ROWS, stream(0, "profile"))
    return Profile(len(frame), {column.name: _profile(column, rows) for column in schema.columns})


def check_drift(now: Profile, before: Profile | None, thresholds: Thresholds) -> list[Verdict]:
    """The verdicts on the source's columns, row count and distributions."""
    if before is None:
        reason = "there is no earlier version of the source to compare with"
        return [inapplicable(name, reason) for name in ("column_drift", "row_drift", "shape_drift")]
    change = abs(now.rows - before.rows) / max(now.rows, before.rows, 1)
    rows = f"It had {before.rows:,} rows, and has {now.rows:,}."
    return [
        _columns(now.columns, before.columns),
        at_most("row_drift", change, thresholds.max_row_drift, rows, "max_row_drift" in thresholds.model_fields_set),
        check_distances("shape_drift", distances(now, before), thresholds),
    ]


def _profile(column: Column, rows: pd.DataFrame) -> ColumnProfile:
    if column.kind == "drop":
        return ColumnProfile(column.kind, [], [])
    series = rows[column.name]
    if isinstance(column, Measured):
        ordered = np.sort(np.nan_to_num(column.to_numbers(series), nan=np.inf))
        positions = (np.arange(QUANTILES) + 0.5) / QUANTILES * len(ordered)
        return ColumnProfile(column.kind, ordered[positions.astype(int)].tolist(), [])
    if isinstance(column, Invented):  # its values are expected to be new
        return ColumnProfile(column.kind, [], [int(series.isna().sum()), int(series.count())])
    hashes = text_hashes(series)
    buckets = np.where(hashes == EMPTY, 0, 1 + hashes % BUCKETS).astype(int)
    return ColumnProfile(column.kind, [], np.bincount(buckets, minlength=BUCKETS + 1).tolist())


def _columns(now: dict[str, ColumnProfile], before: dict[str, ColumnProfile]) -> Verdict:
    changes = {
        "New": [name for name in now if name not in before],
        "Gone": [name for name in before if name not in now],
        "Of another kind": [name for name in now if name in before and now[name].kind != before[name].kind],
    }
    summary = " ".join(f"{change}: {listed(names)}." for change, names in changes.items() if names)
    return at_most("column_drift", sum(map(len, changes.values())), 0, summary or "No column has changed.")


def distances(now: Profile, before: Profile) -> list[Estimate]:
    """How far apart the two distributions of each column are."""
    rows, tests = [min(side.rows, MAX_ROWS) for side in (now, before)], len(now.columns)
    errors = []
    for name, new in now.columns.items():
        if not (old := before.columns.get(name)) or old.kind != new.kind:
            continue
        if new.quantiles:
            distance = _ks_distance(new.quantiles, old.quantiles)
            error, bias = kolmogorov_moments(*rows)
            errors.append(Estimate(distance, error, [name], bias, tests))
        elif new.counts:
            distance, error, bias = map(float, total_variation(np.array(new.counts), np.array(old.counts)))
            errors.append(Estimate(distance, error, [name], bias, tests))
    return errors


def _ks_distance(left: list[float], right: list[float]) -> float:
    """The Kolmogorov-Smirnov distance between two lists of quantiles."""
    below_left, below_right = (np.searchsorted(side, left + right, "right") for side in (left, right))
    return float(np.abs(below_left - below_right).max() / QUANTILES)
