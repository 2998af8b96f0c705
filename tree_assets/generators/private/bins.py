"""Choosing bins, and groups of them, from noisy counts."""

from collections.abc import Iterable

import numpy as np

from tree_assets.generators.private.questions import EMPTY

GROUP_LIMITS = (40, 12, 6, 3)
_CLEAR = 2.5  # A count of so many standard deviations is taken to be more than noise.
_PARTS = 24


def with_atoms(edges: np.ndarray, atoms: Iterable[float]) -> np.ndarray:
    """The edges, with a bin of its own for each of these values that lies among them."""
    inside = np.array([atom for atom in atoms if edges[0] <= atom < edges[-1]])
    return np.unique(np.concatenate([edges, inside, inside + 1]))


def doubling_edges(low: float, high: float, decimals: int) -> np.ndarray:
    """Edges at 0 and at the powers of 2, in steps, for values from `low` to `high`. They suit any scale."""
    powers = 2.0 ** np.arange(max(round(3.3 * decimals) - 14, 0), max(round(3.3 * decimals), 0) + 52)
    edges = np.concatenate([-powers[::-1], [0, 1], powers])
    low, high = max(low, edges[0]), min(high, edges[-1])
    edges = np.unique(np.clip(edges, low, high + 1))
    return split(np.unique(np.r_[low, edges, high + 1]), np.full(1, max(12 // len(edges), 1)))


def split(edges: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Cut each bin into so many `parts` of equal width, as far as whole steps allow."""
    counts = np.broadcast_to(parts, len(edges) - 1)
    pieces = [np.linspace(edges[j], edges[j + 1], int(count) + 1) for j, count in enumerate(counts)]
    return np.unique(np.round(np.concatenate(pieces)))


def occupied(deviations: np.ndarray, sure: float) -> tuple[int, int]:
    """The first and last bin that hold rows: those whose counts are `sure`, and the likely ones next to them."""
    first, last = np.flatnonzero(deviations >= min(sure, deviations.max()))[[0, -1]]
    while first > 0 and deviations[first - 1] > 1.5:
        first -= 1
    while last < len(deviations) - 1 and deviations[last + 1] > 1.5:
        last += 1
    return int(first), int(last)


def widened(deviations: np.ndarray, first: int, last: int, total: float) -> tuple[int, int]:
    """Add the likeliest run of bins at either end, while those from `first` to `last` clearly fall short of `total`."""
    while total - deviations[first : last + 1].sum() > (last - first + 2) ** 0.5:
        sides = deviations[:first][::-1], deviations[last + 1 :]
        scores = [np.r_[0, np.cumsum(side) / np.sqrt(np.arange(len(side)) + 1)] for side in sides]
        if max(scores[0].max(), scores[1].max()) < _CLEAR:
            break
        if scores[0].max() > scores[1].max():
            first -= int(scores[0].argmax())
        else:
            last += int(scores[1].argmax())
    return first, last


def refined(edges: np.ndarray, counts: np.ndarray, least: float) -> np.ndarray:
    """Cut the bins into parts of about equal count, but of no less than `least`."""
    wanted = max(np.maximum(counts, 0).sum() / _PARTS, least)
    return split(edges, np.maximum(np.round(counts / wanted), 1))


def merged(counts: np.ndarray, scale: float, atoms: np.ndarray) -> np.ndarray:
    """The first bin of each run that is to be one bin. Outwards from the middle, a run ends once its count is clear."""
    is_clear = (counts > _CLEAR * scale) | atoms
    mass = np.cumsum(np.where(is_clear, np.maximum(counts, 1e-9), 0))
    middle, starts = int(np.searchsorted(mass, mass[-1] / 2)), {0}
    for direction, side in ((1, range(middle, len(counts))), (-1, range(middle - 1, -1, -1))):
        total, length = 0.0, 0
        for j in side:
            total, length = total + counts[j], length + 1
            if is_clear[j] or total > _CLEAR * scale * length**0.5:
                starts |= {j, j + 1} if is_clear[j] else {j + (direction > 0)}
                total, length = 0.0, 0
    return np.array(sorted(starts - {len(counts)}))


def on_simplex(counts: np.ndarray, total: float) -> np.ndarray:
    """The nearest counts that are not negative and add up to `total`."""
    ordered = np.sort(counts)[::-1]
    return np.maximum(counts - ((np.cumsum(ordered) - total) / np.arange(1, len(counts) + 1)).max(), 0)


def groupings(shares: np.ndarray, is_ordered: bool, least: float) -> list[list[int]]:
    """Ever coarser groupings of the bins. The two smallest groups merge, or in an order the two smallest neighbours.

    Even the finest has no group with a share under `least`, unless it has only two.
    """
    members = [[j] for j in range(len(shares)) if j != EMPTY]
    if not is_ordered:
        members.sort(key=lambda group: -shares[group[0]])
        members[2 * GROUP_LIMITS[0] :] = filter(None, [[j for (j,) in members[2 * GROUP_LIMITS[0] :]]])
    apart = [[EMPTY]] if shares[EMPTY] else []
    members[0] += [] if apart else [EMPTY]
    found: list[list[int]] = []
    for limit in GROUP_LIMITS:
        while len(members) > 1:
            if not is_ordered:
                members.sort(key=lambda group: -shares[group].sum())
            masses = np.array([shares[group].sum() for group in members])
            sums, is_small = masses[1:] + masses[:-1], masses < (least if len(members) > 2 else 1e-12)
            if not is_small.any() and len(members) <= limit:
                break
            pair = int(np.argmin(np.where(is_small[1:] | is_small[:-1] | ~is_small.any(), sums, np.inf)))
            members[pair : pair + 2] = [members[pair] + members[pair + 1]]
        groups = np.zeros(len(shares), int)
        for number, group in enumerate(apart + members):
            groups[group] = number
        found.append(groups.tolist())
    return found
