"""A sub-model's trees as flat arrays, read from LightGBM's text format."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array
from tree_assets.core.workers import stop_if_cancelled
from tree_assets.ensemble import kernels
from tree_assets.ensemble.batches import slices
from tree_assets.ensemble.bins import MISSING
from tree_assets.ensemble.kernels import read_only

# The bits of a node's `decision_type` in LightGBM.
_CATEGORICAL, _MISSING_GOES_LEFT, _HAS_MISSING = 0b0001, 0b0010, 0b1100
_ROUNDS_AT_ONCE = 200  # between two chances to stop


@dataclass(frozen=True)
class BoostedTrees:
    """One booster's trees. Nodes are numbered across all of them: first the splits, then the leaves."""

    roots: Array  # uint32 (rounds, outputs)
    features: Array  # uint32 (splits,): positions among the whole table's features
    goes_right: Array  # uint8 (splits, codes / 8): a bit for each code, set if it goes right
    children: Array  # uint32 (splits, 2)
    values: Array  # float64 (nodes,); 0 for a split

    def __post_init__(self) -> None:
        # The kernels trust these arrays, and a saved model may come from a stranger.
        splits, nodes = len(self.features), len(self.values)
        layout = [(array.dtype, array.ndim) for array in (self.roots, *self._nodes)]
        if not (
            layout == [(np.uint32, 2), (np.uint32, 1), (np.uint8, 2), (np.uint32, 2), (np.float64, 1)]
            and self.children.shape == (len(self.goes_right), 2) == (splits, 2)
            and (self.roots < nodes).all()
            and (self.children < nodes).all()
            and (self.children > np.arange(splits)[:, None]).all()
        ):
            raise ValueError("these arrays are not trees")

    @property
    def rounds(self) -> int:
        return len(self.roots)

    @property
    def _nodes(self) -> kernels.Nodes:
        return tuple(map(read_only, (self.features, self.goes_right, self.children, self.values)))

    def matches(self, features: int, code_count: int, outputs: int) -> bool:
        shapes_agree = self.goes_right.shape[1] * 8 == code_count and self.roots.shape[1] == outputs
        return shapes_agree and bool((self.features < features).all())

    def margins(self, codes: np.ndarray) -> np.ndarray:
        margins = np.zeros((len(codes), self.roots.shape[1]))
        self.add_rounds(margins, codes, range(self.rounds))
        return margins

    def add_rounds(self, margins: np.ndarray, codes: np.ndarray, rounds: range) -> None:
        for some in slices(rounds.start, rounds.stop, _ROUNDS_AT_ONCE):
            stop_if_cancelled()
            kernels.add_trees(margins, read_only(codes), read_only(self.roots[some]), self._nodes)

    def add_shuffle_changes(self, changes: np.ndarray, codes: np.ndarray, shuffled: np.ndarray) -> None:
        stop_if_cancelled()
        kernels.add_shuffle_changes(changes, read_only(codes), read_only(shuffled), read_only(self.roots), self._nodes)


def parse_trees(model: str, kept: list[int], code_count: int, outputs: int) -> BoostedTrees:
    """Parse the text dump of a booster that was trained on the codes of the features `kept`."""
    blocks = model.partition("\nend of trees")[0].split("\nTree=")[1:]
    trees = [dict(line.split("=") for line in block.strip().splitlines()[1:]) for block in blocks]
    leaves = np.array([int(tree["num_leaves"]) for tree in trees])
    splits = leaves - 1
    first_split, first_leaf = splits.cumsum() - splits, splits.sum() + leaves.cumsum() - leaves

    def joined(key: str, dtype: type) -> np.ndarray:
        return np.concatenate([_numbers(tree, key, dtype) for tree in trees])

    # LightGBM numbers a tree's splits 0, 1, ... and its leaves -1, -2, ...
    local = np.column_stack([joined("left_child", int), joined("right_child", int)])
    owner = np.repeat(np.arange(len(trees)), splits)[:, None]
    return BoostedTrees(
        roots=np.where(splits > 0, first_split, first_leaf).astype(np.uint32).reshape(-1, outputs),
        features=np.array(kept, np.uint32)[joined("split_feature", int)],
        goes_right=np.concatenate([_decision_bits(tree, code_count) for tree in trees]),
        children=np.where(local >= 0, first_split[owner] + local, first_leaf[owner] + ~local).astype(np.uint32),
        values=np.concatenate([np.zeros(splits.sum()), joined("leaf_value", float)]),
    )


def _decision_bits(tree: dict[str, str], code_count: int) -> np.ndarray:
    """LightGBM's rules for numbers, missing values and categories, applied once to every code."""
    kinds, thresholds = _numbers(tree, "decision_type", int), _numbers(tree, "threshold", float)
    right = np.arange(code_count) > thresholds[:, None]
    right[:, MISSING] = np.where(kinds & _HAS_MISSING, kinds & _MISSING_GOES_LEFT == 0, right[:, MISSING])
    # A categorical node's threshold is the number of a bit set: the categories that go left.
    words, starts = _numbers(tree, "cat_threshold", int).astype("<u4"), _numbers(tree, "cat_boundaries", int)
    for node in np.flatnonzero(kinds & _CATEGORICAL):
        start, stop = starts[int(thresholds[node]) :][:2]
        right[node] = np.unpackbits(words[start:stop].view(np.uint8), count=code_count, bitorder="little") == 0
    return np.packbits(right, axis=1, bitorder="little")


def _numbers(tree: dict[str, str], key: str, dtype: type) -> np.ndarray:
    return np.array(tree.get(key, "").split(), dtype=dtype)
