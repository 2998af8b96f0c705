"""A sub-model's trees as flat arrays, read from LightGBM's text format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array
from tree_assets.core.workers import stop_if_cancelled
from tree_assets.ensemble import kernels, tree_shap
from tree_assets.ensemble.batches import slices
from tree_assets.ensemble.bins import MAX_CATEGORIES, MISSING
from tree_assets.ensemble.kernels import read_only

# The value that LightGBM is given for each code. It keeps a bin for 0 even if that is empty, so the values start at 0.
CELLS = np.r_[np.nan, np.arange(MAX_CATEGORIES)].astype(np.float32)
# The bits of a node's `decision_type` in LightGBM.
_CATEGORICAL, _MISSING_GOES_LEFT, _HAS_MISSING = 0b0001, 0b0010, 0b1100
_ROUNDS_AT_ONCE = 200  # rounds between two checks for cancellation


@dataclass(frozen=True)
class BoostedTrees:
    """The trees of one booster, or of several that are averaged.

    Nodes are numbered across all of them: first the splits, then the leaves.
    """

    roots: Array  # uint32 (rounds, boosters × outputs)
    features: Array  # uint32 (splits,): positions among the whole table's features
    goes_right: Array  # uint8 (splits, codes / 8): a bit for each code, set if it goes right
    children: Array  # uint32 (splits, 2)
    values: Array  # float64 (nodes,); 0 for a split
    counts: Array | None  # uint32 (nodes,): the training rows that reach each. Format 1 kept none

    def __post_init__(self) -> None:
        # The kernels do not check these arrays, and a saved model may come from an untrusted source.
        splits, nodes = len(self.features), len(self.values)
        layout = [(array.dtype, array.ndim) for array in (self.roots, *self._nodes)]
        if not (
            layout == [(np.uint32, 2), (np.uint32, 1), (np.uint8, 2), (np.uint32, 2), (np.float64, 1)]
            and self.children.shape == (len(self.goes_right), 2) == (splits, 2)
            and (self.roots < nodes).all()
            and (self.children < nodes).all()
            and (self.children > np.arange(splits)[:, None]).all()
            and np.bincount(np.r_[self.roots.ravel(), self.children.ravel()]).max(initial=0) <= 1
            and (self.counts is None or (self.counts.dtype, self.counts.shape) == (np.uint32, (nodes,)))
        ):
            raise ValueError("these arrays are not trees")

    @property
    def rounds(self) -> int:
        return len(self.roots)

    @property
    def _nodes(self) -> kernels.Nodes:
        return tuple(map(read_only, (self.features, self.goes_right, self.children, self.values)))

    def matches(self, features: int, code_count: int, outputs: int) -> bool:
        shapes_agree = self.goes_right.shape[1] * 8 == code_count and self.roots.shape[1] % outputs == 0
        return shapes_agree and bool((self.features < features).all())

    def margins(self, codes: np.ndarray, outputs: int) -> np.ndarray:
        margins = np.zeros((len(codes), outputs))
        self.add_rounds(margins, codes, range(self.rounds))
        return margins

    def add_rounds(self, margins: np.ndarray, codes: np.ndarray, rounds: range) -> None:
        for batch in slices(rounds.start, rounds.stop, _ROUNDS_AT_ONCE):
            stop_if_cancelled()
            kernels.add_trees(margins, read_only(codes), read_only(self.roots[batch]), self._nodes)

    def add_shuffle_changes(self, changes: np.ndarray, codes: np.ndarray, shuffled: np.ndarray) -> None:
        stop_if_cancelled()
        kernels.add_shuffle_changes(changes, read_only(codes), read_only(shuffled), read_only(self.roots), self._nodes)

    def shap_values(self, codes: np.ndarray, players: np.ndarray, outputs: int) -> np.ndarray:
        """(outputs, players + 1, rows): each player's SHAP value, then the mean margin of the training rows.

        `players` (features,) numbers the group that each feature belongs to.
        """
        assert self.counts is not None
        shap = np.zeros((outputs, players.max() + 2, len(codes)))
        nodes, by_feature = self._nodes, read_only(codes.T)
        starts, edges, fractions = tree_shap.trace_paths(read_only(self.roots), nodes, read_only(self.counts), players)
        zeros, reached = np.ascontiguousarray(fractions.T)
        means = np.add.reduceat(reached * self.values[edges[:, 0]], starts[:-1])
        shap[:, -1] = means.reshape(-1, outputs).sum(axis=0)[:, None]
        for tree, max_players in enumerate(np.maximum.reduceat(edges[:, 4], starts[:-1]).tolist()):
            stop_if_cancelled()
            tree_edges, rule = slice(starts[tree], starts[tree + 1]), tree_shap.quadrature(max_players)
            tree_shap.add_shap_values(
                shap[tree % outputs], by_feature, nodes, players, edges[tree_edges], zeros[tree_edges], rule
            )
        return shap


def mean_of(boosters: Sequence[BoostedTrees]) -> BoostedTrees:
    """The trees that predict the mean of these boosters' margins. A booster that ended early gets empty trees."""
    if len(boosters) == 1:
        return boosters[0]
    rounds, outputs = max(trees.rounds for trees in boosters), boosters[0].roots.shape[1]
    total_splits, first_split, first_leaf = sum(len(trees.features) for trees in boosters), 0, 0
    roots, children, values, split_counts, leaf_counts = [], [], [np.zeros(total_splits)], [], []
    for trees in boosters:
        assert trees.counts is not None
        tree_splits, empty = len(trees.features), (rounds - trees.rounds) * outputs
        leaves = len(trees.values) - tree_splits + empty
        split_ids, leaf_ids = first_split + np.arange(tree_splits), total_splits + first_leaf + np.arange(leaves)
        node_ids = np.r_[split_ids, leaf_ids].astype(np.uint32)
        roots.append(np.r_[node_ids[trees.roots.ravel()], node_ids[len(trees.values) :]].reshape(rounds, outputs))
        children.append(node_ids[trees.children])
        values += [trees.values[tree_splits:] / len(boosters), np.zeros(empty)]
        split_counts.append(trees.counts[:tree_splits])
        leaf_counts += [trees.counts[tree_splits:], np.ones(empty, np.uint32)]
        first_split, first_leaf = first_split + tree_splits, first_leaf + leaves
    return BoostedTrees(
        roots=np.hstack(roots),
        features=np.concatenate([trees.features for trees in boosters]),
        goes_right=np.concatenate([trees.goes_right for trees in boosters]),
        children=np.concatenate(children),
        values=np.concatenate(values),
        counts=np.concatenate(split_counts + leaf_counts),
    )


def parse_trees(model: str, kept: list[int], code_count: int, outputs: int) -> BoostedTrees:
    """Parse the text dump of a booster that was trained on the codes of the features `kept`."""
    model = model.partition("\nend of trees")[0]
    leaves = _field(model, "num_leaves", int)
    splits = leaves - 1
    first_split, first_leaf = splits.cumsum() - splits, splits.sum() + leaves.cumsum() - leaves
    # LightGBM numbers a tree's splits 0, 1, ... and its leaves -1, -2, ...
    local = np.column_stack([_field(model, "left_child", int), _field(model, "right_child", int)])
    owner = np.repeat(np.arange(len(leaves)), splits)[:, None]
    counts = np.r_[_field(model, "internal_count", int), _field(model, "leaf_count", int)]
    return BoostedTrees(
        roots=np.where(splits > 0, first_split, first_leaf).astype(np.uint32).reshape(-1, outputs),
        features=np.array(kept, np.uint32)[_field(model, "split_feature", int)],
        goes_right=_decision_bits(model, code_count),
        children=np.where(local >= 0, first_split[owner] + local, first_leaf[owner] + ~local).astype(np.uint32),
        values=np.r_[np.zeros(splits.sum()), _field(model, "leaf_value", float)],
        counts=np.maximum(counts, 1).astype(np.uint32),
    )


def _decision_bits(model: str, code_count: int) -> np.ndarray:
    """LightGBM's rules for numbers, missing values and categories, applied once to every code."""
    kinds, codes = _field(model, "decision_type", int), np.arange(code_count)
    above = np.packbits(codes >= np.arange(code_count + 1)[:, None], axis=1, bitorder="little")
    right = above[np.searchsorted(codes - 1, _field(model, "threshold", float), "right")]
    with_missing = (kinds & _HAS_MISSING) > 0
    right[with_missing, 0] &= 0xFF ^ (1 << MISSING)
    right[with_missing & (kinds & _MISSING_GOES_LEFT == 0), 0] |= 1 << MISSING
    # Each categorical node has a bit set of some 32-bit words: the categories that go left.
    lengths = np.diff(_field(model, "cat_boundaries", int))
    left = np.zeros((np.count_nonzero(lengths > 0), code_count // 32), "<u4")
    left[np.arange(left.shape[1]) < lengths[lengths > 0, None]] = _field(model, "cat_threshold", int)
    by_code = np.pad(np.unpackbits(left.view(np.uint8), axis=1, bitorder="little")[:, :-1], ((0, 0), (1, 0)))
    right[(kinds & _CATEGORICAL) > 0] = ~np.packbits(by_code, axis=1, bitorder="little")
    return right


def _field(model: str, key: str, dtype: type) -> np.ndarray:
    """The numbers under this key in all the trees, joined."""
    return np.fromstring(" ".join(re.findall(f"\n{key}=(.+)", model)), dtype, sep=" ")
