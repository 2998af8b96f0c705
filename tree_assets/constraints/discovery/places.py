"""Finding the pairs of coordinates whose points gather in a few places, such as towns."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.cluster.vq import kmeans, vq
from sklearn.cluster import kmeans_plusplus

from tree_assets.constraints.discovery.description_length import code_length, entropy
from tree_assets.constraints.discovery.sample import MIN_SUPPORT, Evidence, Sample
from tree_assets.constraints.enforcement.places import Offset, Places
from tree_assets.frames.naming import has_word
from tree_assets.schema.declared.comparison import precision
from tree_assets.schema.entities import count_entities
from tree_assets.schema.kinds.numbers import Number

_COUNTS = (4, 8, 16, 32, 64)
_MAX_PAIRS = 4
_MIN_BITS = 1.0  # Places must save this many bits in each row, beyond what the coordinates' correlation does.
_NAMES = "lat latitude lon long longitude lng"


def coordinates(evidence: Evidence) -> Iterator[tuple[Places, Offset, Offset]]:
    """Cluster each pair of neighbouring columns that could be degrees, and yield the clusters that save enough bits."""
    full = evidence.full
    degrees = [c for c in full.measured if isinstance(c, Number) and (c.decimals is None or c.decimals > 1)]
    degrees = [c for c in degrees if np.nanmax(np.abs(full.values[c.name])) <= 360 and not full.point_masses[c.name]]
    pairs = sorted(pairwise(degrees), key=lambda pair: -sum(has_word(column.name, _NAMES) for column in pair))
    for pair in pairs[:_MAX_PAIRS]:
        search, test = (
            half[~np.isnan(sum(half.values[c.name] for c in pair))] for half in (evidence.search, evidence.test)
        )
        counts = [count for count in _COUNTS if count * MIN_SUPPORT <= min(len(search), len(test))]
        fits = [places for count in counts if (places := _cluster(search, pair, count))]
        gains = [_gain(places, test) for places in fits]
        if fits and max(gains) >= _MIN_BITS * len(test):
            places = fits[int(np.argmax(gains))]
            first, second = (Offset(places=places, axis=i, limits=full.limits(c.name)) for i, c in enumerate(pair))
            yield places, first, second


def _cluster(sample: Sample, axes: tuple[Number, Number], count: int) -> Places | None:
    """Run k-means, and keep the clusters that enough entities are in."""
    points = np.column_stack([sample.values[column.name] for column in axes])
    if len(np.unique(points, axis=0)) < 2 * count:
        return None
    first_centres = kmeans_plusplus(points, count, random_state=0)[0]
    groups = vq(points, kmeans(points, first_centres, thresh=1e-3 * points.std())[0])[0]
    members = [
        points[groups == group] for group in np.flatnonzero(count_entities(groups, sample.entities) >= sample.min_count)
    ]
    spreads = np.array([cluster.std(axis=0) for cluster in members])
    if len(members) < 2 or not (typical := np.median(spreads, axis=0)).all():
        return None
    return Places(
        axes=[*axes], centres=np.array([cluster.mean(axis=0) for cluster in members]), spreads=spreads + typical / 4
    )


def _gain(places: Places, test: Sample) -> float:
    groups = places.measure(test.values)
    correlation = np.corrcoef([test.normal_scores(name) for name in places.names])[0, 1]
    gain = len(test) * np.log2(max(1 - correlation**2, 1e-9)) / 2 - entropy(np.bincount(groups.astype(int)))
    for axis, column in enumerate(places.axes):
        cells, (centres, spreads) = test.values[column.name], places.of(groups, axis)
        steps = precision(column, cells)
        gain += code_length(cells, steps) - code_length((cells - centres) / spreads, steps / spreads)
    return float(gain)
