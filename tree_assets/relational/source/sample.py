"""The sample that a large database is learned from: whole subjects, and the rows that those refer to.

A tree is a root table and the tables that it owns, however indirectly. Some rows of each root are chosen by lot, and
bring all the rows that they own. The sample joins as the source does, and has no orphan that the source lacks.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.frames import limits
from tree_assets.frames.dtypes import Dtype, unboxed
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.keys import matching_groups, parent_positions, with_variants
from tree_assets.relational.source.stored_joins import Masks, StoredJoins

MIN_ROOTS = 1_000  # of a tree, however many cells those have
MIN_FAMILIES = 50  # of a table that few roots have rows in. With fewer, it would be too small to learn from.
MAX_PUBLIC_CELLS = 1_000_000  # A larger public table is not held whole,
MIN_PUBLIC_ROWS = 50_000  # but so many of its rows are, beside those that the sample refers to.
_SHRINKING = 0.8
_MAX_CUT = 0.05  # of a table's rows, whose key may lead out of the sample unremarked
_OUTLYING = 100  # times the mean number of children


@dataclass(frozen=True)
class Choice:
    masks: Masks
    # A table with too few families in the sample is given more. So only this fraction of the families that its model
    # draws are to be kept.
    family_shares: dict[str, float]
    cut_keys: list[ForeignKey]  # those that often lead out of the sample


def choose_sample(joins: StoredJoins, widths: Mapping[str, int]) -> Choice:
    """Choose the rows, given each table's number of columns. The largest trees get equal numbers of cells."""
    private = [name for name in joins.database.order if name in joins.database.private]
    # The subject's tree comes first, and each other before those that it refers to.
    trees = {root: list[str]() for root in [joins.root(joins.subject), *private[::-1]] if not joins.owner(root)}
    for name in sorted(private, key=lambda name: len(joins.lineage(name))):
        trees[joins.root(name)].append(name)
    cells = {root: max(sum(joins.size(name) * widths[name] for name in tree), 1) for root, tree in trees.items()}
    least = {root: MIN_ROOTS / max(joins.size(root), 1) for root in trees}
    owned = [name for name in private if joins.owner(name)]
    first_roots = {name: _first_roots(joins, name) for name in owned}
    outliers = [found for name in owned if (found := _outliers(joins, name, widths[name]))]
    allowed, fractions = float(limits.DATABASE_SAMPLE_CELLS), dict[str, float]()
    while True:
        if fractions != (fractions := {root: min(max(allowed / cells[root], least[root]), 1) for root in trees}):
            masks = _chosen(joins, trees, fractions, first_roots, outliers)
            held = sum(int(mask.sum()) * widths[name] for name, mask in masks.items())
        is_least = all(fractions[root] <= least[root] for root in trees)
        if is_least or held * _SHRINKING <= limits.DATABASE_SAMPLE_CELLS:
            break
        allowed *= _SHRINKING
    limits.refuse_to_hold(
        held, f"A sample of {MIN_ROOTS:,} whole subjects", "Leave out its longest tables, or empty them."
    )
    shares = {
        name: _family_share(joins, name, masks)
        for name, roots in first_roots.items()
        if (_lots(joins, joins.root(name))[roots] >= fractions[joins.root(name)]).any()
    }
    cut_keys = [key for key in joins.database.foreign_keys if key.parent in masks and _is_cut(joins, key, masks)]
    if cut_keys and sum(cells.values()) <= limits.MAX_CELLS_AT_ONCE:  # What ties its subjects is worth the memory.
        masks, shares, cut_keys = {name: np.ones_like(mask) for name, mask in masks.items()}, {}, []
    for name in joins.database.public:
        is_whole = joins.size(name) * widths[name] <= MAX_PUBLIC_CELLS
        masks[name] = _lots(joins, name) < (1 if is_whole else MIN_PUBLIC_ROWS / joins.size(name))
    return Choice(joins.with_public_ancestors(masks), shares, cut_keys)


def read_sample(joins: StoredJoins, masks: Masks) -> tuple[dict[str, pd.DataFrame], dict[str, np.ndarray]]:
    """Read the masked rows, and give their positions in the source too.

    A key that leads out of the sample, as that to a message's recipient does, is given the nearest parent before its
    own that is in it. Keys mostly grow with time, so that parent is about as old.
    """
    database = joins.database
    frames = {name: joins.rows(name, mask) for name, mask in masks.items()}
    rows = {name: np.flatnonzero(mask) for name, mask in masks.items()}
    pending = [name for name in database.order if name in database.private]
    while pending:
        name, earlier = pending.pop(0), dict[ForeignKey, np.ndarray]()
        before, is_lost = frames[name], np.zeros(len(rows[name]), bool)
        for key in sorted(database.keys_from(name), key=lambda key: key != joins.owner(name)):
            real = joins.parents(key)[rows[name]]
            shared = [column for column in key.columns if any(column in other.columns for other in earlier)]
            earlier[key] = _nearest_parents(key, real, rows[key.parent], frames, shared, earlier)
            is_lost |= (real >= 0) & (earlier[key] < 0)
            joined = {key.parent: frames[key.parent], name: with_variants(database, name, frames[name])}
            is_moved = (earlier[key] >= 0) & (parent_positions(key, joined) != earlier[key])
            frames[name] = _with_parents(frames[name], key, frames[key.parent], earlier[key], is_moved)
        if is_lost.any():
            frames[name], rows[name] = frames[name][~is_lost].reset_index(drop=True), rows[name][~is_lost]
        keys = [key for key in database.keys_to(name) if key.child not in pending]
        pending += {key.child: None for key in keys if not _same(before, frames[name], key.references)}
    return frames, rows


def _lots(joins: StoredJoins, name: str) -> np.ndarray:
    return stream(0, "sample", name).random(joins.size(name), np.float32)


def _first_roots(joins: StoredJoins, name: str) -> np.ndarray:
    """The positions of the roots with the lowest lots, among those that own any row of a table."""
    has_rows = np.ones(joins.size(name), bool)
    for key in joins.lineage(name):
        has_rows = joins.referred_to(key, has_rows)
    roots = np.flatnonzero(has_rows)
    return roots[np.argsort(_lots(joins, joins.root(name))[roots], kind="stable")[:MIN_FAMILIES]]


def _outliers(joins: StoredJoins, name: str, width: int) -> tuple[str, np.ndarray] | None:
    """The owners whose children alone would fill the sample, as a shop's walk-in customer's do, and their table."""
    key = joins.owner(name)
    assert key
    counts = joins.counts(key)
    usual = counts.sum() / max(np.count_nonzero(counts), 1)
    rows = np.flatnonzero(counts > max(limits.DATABASE_SAMPLE_CELLS / width, _OUTLYING * usual))
    return (key.parent, rows) if len(rows) else None


def _chosen(
    joins: StoredJoins,
    trees: Mapping[str, list[str]],
    fractions: Mapping[str, float],
    first_roots: Mapping[str, np.ndarray],
    outliers: list[tuple[str, np.ndarray]],
) -> Masks:
    """Mask the rows of each tree in turn. A row that an earlier tree refers to is taken with its whole root."""
    masks = {name: np.zeros(joins.size(name), bool) for name in joins.database.private}
    for name, roots in first_roots.items():
        masks[joins.root(name)][roots] = True
    done = set[str]()
    for root, tree in trees.items():
        for key in (key for key in map(joins.owner, reversed(tree)) if key and masks[key.child].any()):
            masks[key.parent] |= joins.referred_to(key, masks[key.child])
        for name in tree:
            is_chosen = _lots(joins, name) < fractions[root]
            if owner := joins.owner(name):
                parents = joins.parents(owner)
                is_chosen = np.where(parents < 0, is_chosen, np.append(masks[owner.parent], [False] * 2)[parents])
            masks[name] |= is_chosen
            for rows in (rows for table, rows in outliers if table == name):
                masks[name][rows] = False
        done.update(tree)
        for key in (key for name in tree for key in joins.database.keys_from(name)):
            if key.parent in masks.keys() - done:
                masks[key.parent] |= joins.referred_to(key, masks[key.child])
    return masks


def _is_cut(joins: StoredJoins, key: ForeignKey, masks: Masks) -> bool:
    parents = joins.parents(key)[masks[key.child]]
    return bool(np.sum(~masks[key.parent][parents[parents >= 0]]) > _MAX_CUT * len(parents))


def _family_share(joins: StoredJoins, name: str, masks: Masks) -> float:
    key = joins.owner(name)
    assert key
    has_children = joins.counts(key) > 0
    return min(float(has_children.mean() / max(has_children[masks[key.parent]].mean(), 1e-9)), 1.0)


def _nearest_parents(
    key: ForeignKey,
    real: np.ndarray,
    sampled: np.ndarray,
    frames: Mapping[str, pd.DataFrame],
    shared: list[str],
    earlier: Mapping[ForeignKey, np.ndarray],
) -> np.ndarray:
    """Each row's parent among the `sampled`, given the `real` one, that agrees in the `shared` columns, or -1."""
    of_rows, of_parents = matching_groups(
        frames[key.child][shared], frames[key.parent][list(map(key.reference, shared))]
    )
    order = np.lexsort([sampled, of_parents])
    known = (of_parents[order] << 32) + sampled[order]
    first, last = np.searchsorted(known, of_rows << 32), np.searchsorted(known, (of_rows + 1) << 32) - 1
    places = np.searchsorted(known, (of_rows << 32) + real, "right") - 1
    has_parent, order = (real >= 0) & (first <= last), np.append(order, -1)
    is_outside = np.append(known, -1)[places] != (of_rows << 32) + real
    places = np.clip(places, first, last)
    # No row is to become its own parent, or the recipient of what it sent.
    taken = [parents for other, parents in earlier.items() if other.parent == key.parent]
    for parents in taken + [np.arange(len(real))] * (key.child == key.parent):
        step = np.where((places == first) & (key.child != key.parent), 1, -1)
        places = np.clip(places + step * (is_outside & (order[places] == parents)), first, last)
    return np.where(has_parent, order[places], -1)


def _with_parents(
    frame: pd.DataFrame, key: ForeignKey, parent: pd.DataFrame, parents: np.ndarray, is_moved: np.ndarray
) -> pd.DataFrame:
    """The rows, with the keys of these `parents` in those that are masked."""
    for column, reference in zip(key.source_columns, key.references, strict=False) if is_moved.any() else ():
        cells = unboxed(frame[column])
        moved = unboxed(parent[reference]).iloc[parents[is_moved]].astype(cells.dtype).set_axis(cells.index[is_moved])
        cells = pd.concat([cells[~is_moved], moved]).sort_index()
        frame = frame.assign(**{column: Dtype.of(frame[column]).restore(cells)})
    return frame


def _same(before: pd.DataFrame, after: pd.DataFrame, columns: tuple[str, ...]) -> bool:
    return before is after or before[list(columns)].equals(after[list(columns)])
