"""The compiled loops: binning, tree traversal, and traversal with one feature permuted.

Branches on a row's direction are unpredictable, so the inner loops are branchless. All rows of a block descend one
level together. The list of active rows is compacted by writing every entry, and counting it only if it stays active.

The kernels share no state and release the GIL. They check no bounds: `BoostedTrees` and `Bins` do so when made.
"""

import numpy as np

from tree_assets.core.compiled import compiled

Nodes = tuple[np.ndarray, ...]  # of `BoostedTrees`: features, goes_right, children and values

BLOCK_ROWS = 512  # This many rows and one tree fit in the processor's cache.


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
    active, current_nodes = np.empty(BLOCK_ROWS, np.uint32), np.empty(BLOCK_ROWS, np.uint32)
    for start in range(0, len(codes), BLOCK_ROWS):
        block = codes[start : start + BLOCK_ROWS]
        for tree, root in enumerate(roots.ravel()):
            for row in range(len(block)):
                active[row], current_nodes[row] = row, root
            remaining = len(block) if root < splits else 0
            while remaining:
                count, remaining = remaining, 0
                for entry in range(count):
                    active_row = active[entry]
                    node = current_nodes[active_row]
                    node = children[node, side_of(goes_right, node, block[active_row, features[node]])]
                    current_nodes[active_row], active[np.uint32(remaining)] = node, active_row
                    remaining += node < splits
            output = tree % margins.shape[1]
            for row in range(len(block)):
                margins[start + row, output] += values[current_nodes[row]]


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
    active, current_nodes = np.empty(rows, np.uint32), np.empty(rows, np.uint32)
    forked_in = np.full(codes.shape, -1, np.int32)  # the last tree in which this row forked on this feature
    forks = np.empty((codes.size + 1, 3), np.uint32)  # row, feature, node
    active_forks = np.empty(codes.size + 1, np.uint32)
    for tree, root in enumerate(roots.ravel()):
        for row in range(rows):
            active[row], current_nodes[row] = row, root
        remaining, found = rows if root < splits else 0, 0
        while remaining:
            count, remaining = remaining, 0
            for entry in range(count):
                active_row = active[entry]
                node = current_nodes[active_row]
                feature = features[node]
                side = side_of(goes_right, node, codes[active_row, feature])
                shuffled_side = side_of(goes_right, node, shuffled[active_row, feature])
                last = forked_in[active_row, feature]
                is_fork = (side != shuffled_side) & (last != tree)
                forked_in[active_row, feature] = last + is_fork * (tree - last)
                fork = np.uint32(found)
                forks[fork, 0], forks[fork, 1], forks[fork, 2] = active_row, feature, children[node, shuffled_side]
                found += is_fork
                node = children[node, side]
                current_nodes[active_row], active[np.uint32(remaining)] = node, active_row
                remaining += node < splits
        _follow(forks[:found], active_forks, codes, shuffled, nodes)
        output = tree % changes.shape[2]
        for entry in range(found):
            active_row = forks[entry, 0]
            changes[forks[entry, 1], active_row, output] += values[forks[entry, 2]] - values[current_nodes[active_row]]


@compiled()
def _follow(forks: np.ndarray, active_forks: np.ndarray, codes: np.ndarray, shuffled: np.ndarray, nodes: Nodes) -> None:
    """Move each fork's node down to a leaf."""
    features, goes_right, children, _ = nodes
    splits, remaining = len(features), 0
    for entry in range(len(forks)):
        active_forks[np.uint32(remaining)] = entry
        remaining += forks[entry, 2] < splits
    while remaining:
        count, remaining = remaining, 0
        for entry in range(count):
            fork = active_forks[entry]
            row, node = forks[fork, 0], forks[fork, 2]
            feature = features[node]
            code, shuffled_code = np.int64(codes[row, feature]), np.int64(shuffled[row, feature])
            code += (feature == forks[fork, 1]) * (shuffled_code - code)
            node = children[node, side_of(goes_right, node, code)]
            forks[fork, 2], active_forks[np.uint32(remaining)] = node, fork
            remaining += node < splits
