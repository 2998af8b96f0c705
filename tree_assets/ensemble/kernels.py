"""The compiled loops: binning, tree traversal, and traversal with one feature permuted.

Which way a row turns cannot be predicted, so no inner loop branches on it. All rows of a block take one step together,
and a list of the rows still walking is packed by always writing an entry and counting it only if it stays.

The kernels share no state and release the GIL. They check no bounds: `BoostedTrees` and `Bins` do so when made.
"""

import numpy as np

from tree_assets.core.compiled import compiled

Nodes = tuple[np.ndarray, ...]  # of `BoostedTrees`: features, goes_right, children and values

BLOCK_ROWS = 512  # so that the rows and one tree stay in the processor's cache


def read_only(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba would compile anew for each mix of arrays in memory and arrays mapped from the store."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@compiled()
def count_edges_below(matrix: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each cell, how many of its column's 255 sorted edges lie below it."""
    counts = np.empty(matrix.shape, np.uint8)
    for start in range(0, len(matrix), BLOCK_ROWS):
        for column in range(matrix.shape[1]):
            for row in range(start, min(start + BLOCK_ROWS, len(matrix))):
                value, below = matrix[row, column], 0
                for power in range(7, -1, -1):
                    below += (edges[column, np.uint64(below + (1 << power) - 1)] < value) << power
                counts[row, column] = below
    return counts


@compiled()
def side_of(goes_right: np.ndarray, node: int, code: int) -> np.uint8:
    return np.uint8((goes_right[node, np.uint32(code >> 3)] >> (code & 7)) & 1)


@compiled()
def add_trees(margins: np.ndarray, codes: np.ndarray, roots: np.ndarray, nodes: Nodes) -> None:
    """Add the leaves of the trees at `roots` (rounds, boosters × outputs) to `margins` (rows, outputs)."""
    features, goes_right, children, values = nodes
    splits = len(features)
    walking, at = np.empty(BLOCK_ROWS, np.uint32), np.empty(BLOCK_ROWS, np.uint32)
    for start in range(0, len(codes), BLOCK_ROWS):
        block = codes[start : start + BLOCK_ROWS]
        for tree, root in enumerate(roots.ravel()):
            for row in range(len(block)):
                walking[row], at[row] = row, root
            left = len(block) if root < splits else 0
            while left:
                count, left = left, 0
                for entry in range(count):
                    walker = walking[entry]
                    node = at[walker]
                    node = children[node, side_of(goes_right, node, block[walker, features[node]])]
                    at[walker], walking[np.uint32(left)] = node, walker
                    left += node < splits
            output = tree % margins.shape[1]
            for row in range(len(block)):
                margins[start + row, output] += values[at[row]]


@compiled()
def add_shuffle_changes(
    changes: np.ndarray, codes: np.ndarray, shuffled: np.ndarray, roots: np.ndarray, nodes: Nodes
) -> None:
    """Add to `changes` (features, rows, outputs) how far a margin moves when one feature is taken from `shuffled`.

    A row leaves its path at the first node where that feature's shuffled value turns the other way. So it is walked
    once, noting each such fork, and then each fork is followed to its leaf.
    """
    features, goes_right, children, values = nodes
    rows, splits = len(codes), len(features)
    walking, at = np.empty(rows, np.uint32), np.empty(rows, np.uint32)
    forked_in = np.full(codes.shape, -1, np.int32)  # the last tree in which this row forked on this feature
    forks = np.empty((codes.size + 1, 3), np.uint32)  # row, feature, node
    following = np.empty(codes.size + 1, np.uint32)
    for tree, root in enumerate(roots.ravel()):
        for row in range(rows):
            walking[row], at[row] = row, root
        left, found = rows if root < splits else 0, 0
        while left:
            count, left = left, 0
            for entry in range(count):
                walker = walking[entry]
                node = at[walker]
                feature = features[node]
                own = side_of(goes_right, node, codes[walker, feature])
                other = side_of(goes_right, node, shuffled[walker, feature])
                last = forked_in[walker, feature]
                is_fork = (own != other) & (last != tree)
                forked_in[walker, feature] = last + is_fork * (tree - last)
                fork = np.uint32(found)
                forks[fork, 0], forks[fork, 1], forks[fork, 2] = walker, feature, children[node, other]
                found += is_fork
                node = children[node, own]
                at[walker], walking[np.uint32(left)] = node, walker
                left += node < splits
        _follow(forks[:found], following, codes, shuffled, nodes)
        output = tree % changes.shape[2]
        for entry in range(found):
            walker = forks[entry, 0]
            changes[forks[entry, 1], walker, output] += values[forks[entry, 2]] - values[at[walker]]


@compiled()
def _follow(forks: np.ndarray, following: np.ndarray, codes: np.ndarray, shuffled: np.ndarray, nodes: Nodes) -> None:
    """Move each fork's node down to a leaf."""
    features, goes_right, children, _ = nodes
    splits, left = len(features), 0
    for entry in range(len(forks)):
        following[np.uint32(left)] = entry
        left += forks[entry, 2] < splits
    while left:
        count, left = left, 0
        for entry in range(count):
            fork = following[entry]
            walker, node = forks[fork, 0], forks[fork, 2]
            feature = features[node]
            own, other = np.int64(codes[walker, feature]), np.int64(shuffled[walker, feature])
            node = children[node, side_of(goes_right, node, own + (feature == forks[fork, 1]) * (other - own))]
            forks[fork, 2], following[np.uint32(left)] = node, fork
            left += node < splits
