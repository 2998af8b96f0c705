"""Rows that form trees, and the figures that applications store of each row's place in its tree."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from tree_assets.frames.linkage import ranks_within


class Forest:
    """Some trees, given by the position of each row's parent, which is negative for a root.

    A row that no root leads to, since its parents go round in a circle, is taken for a root.
    """

    def __init__(self, parents: np.ndarray) -> None:
        size = len(parents) + 1  # Row 0 of the graph stands above the roots.
        graph = csr_matrix((np.ones(size - 1), (parents.clip(-1) + 1, np.arange(1, size))), (size, size))
        self.depths = np.nan_to_num(dijkstra(graph, indices=0)[1:] - 1, posinf=0).astype(int)
        self.parents = np.where(self.depths > 0, parents, -1)

    @classmethod
    def with_levels(cls, levels: list[int], order: np.ndarray, rng: np.random.Generator) -> "Forest":
        """Random trees with the share of rows at each depth that `levels` has. The roots come first in `order`."""
        sizes = np.maximum(np.array(levels) * len(order) // sum(levels), 1)
        parts, parents = np.split(order, np.cumsum(sizes)[:-1]), np.full(len(order), -1)
        for above, below in pairwise(parts):
            parents[below] = rng.choice(above, len(below))
        return cls(parents)

    @cached_property
    def children(self) -> np.ndarray:
        """The number of each row's children."""
        return np.bincount(self.parents[self.parents >= 0], minlength=len(self.parents))

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each row's place among its siblings, from 0. The roots are siblings."""
        return ranks_within(self.parents)

    @cached_property
    def trees(self) -> np.ndarray:
        """The rank of each row's root."""
        trees = self.ranks.copy()
        for rows in self.downwards():
            trees[rows] = trees[self.parents[rows]]
        return trees

    def bounds(self, is_by_tree: bool) -> tuple[np.ndarray, np.ndarray]:
        """The left and right numbers of nested sets, from 0. With `is_by_tree` each tree starts again."""
        widths = np.full(len(self.parents), 2)
        for rows in reversed(list(self.downwards())):
            np.add.at(widths, self.parents[rows], widths[rows])
        lefts = pd.Series(widths).groupby(self.parents).cumsum().to_numpy() - widths
        lefts[(self.parents < 0) & is_by_tree] = 0
        for rows in self.downwards():
            lefts[rows] += lefts[self.parents[rows]] + 1
        return lefts, lefts + widths - 1

    def downwards(self) -> Iterator[np.ndarray]:
        """The rows of each depth below the roots."""
        order = np.argsort(self.depths, kind="stable")
        return iter(np.split(order, np.flatnonzero(np.diff(self.depths[order])) + 1)[1:])


def parents_in_nested_sets(lefts: np.ndarray, rights: np.ndarray, trees: np.ndarray) -> np.ndarray:
    """The position of the narrowest row of the same tree whose bounds enclose each row's, or -1."""
    parents, around = np.full(len(lefts), -1), list[int]()
    for row in np.lexsort([lefts, trees]).tolist():
        while around and (trees[around[-1]] != trees[row] or rights[around[-1]] < rights[row]):
            around.pop()
        parents[row] = around[-1] if around else -1
        around.append(row)
    return parents
