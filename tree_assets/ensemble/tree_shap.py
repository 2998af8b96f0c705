"""Exact path-dependent SHAP values of trees (Lundberg et al., 2020), in time linear in a tree's nodes.

Take a leaf of value v. For each player j that its path tests, let oⱼ be 1 if the row passes all those tests, and zⱼ
the product of the fractions of training rows that do. With fⱼ(t) = zⱼ(1 − t) + oⱼt, the leaf gives player i

    v · ∫₀¹ (oᵢ − zᵢ) / fᵢ(t) · ∏ⱼ fⱼ(t) dt.

The integrand is a polynomial, so Gauss-Legendre quadrature is exact. As in Linear TreeSHAP (Yu et al., 2022), the
products are built on the way down the tree, and summed over the leaves on the way up. An edge that tests a player
again takes back what the previous such edge gave.
"""

from functools import cache

import numpy as np

from tree_assets.core.compiled import compiled
from tree_assets.ensemble.kernels import Nodes, side_of

_BLOCK_ROWS = 64


@cache
def quadrature(players: int) -> np.ndarray:
    """(2, points): the Gauss-Legendre points in (0, 1) and their weights, exact for a path of so many players."""
    points, weights = np.polynomial.legendre.leggauss(max((players + 1) // 2, 1))
    return np.array([(points + 1) / 2, weights / 2])


@compiled(error_model="numpy")
def trace_paths(roots: np.ndarray, nodes: Nodes, counts: np.ndarray, players: np.ndarray) -> tuple[np.ndarray, ...]:
    """List the nodes tree by tree, parents first, each with what is known of the edge that leads to it.

    Returns
    -------
    starts : ndarray of shape (trees + 1,)
        Where each tree begins in the list.
    edges : ndarray of shape (nodes, 5)
        The node; its parent, counted from the root; the side taken; the last edge above of the same player, or the
        root; and the number of players on the path.
    fractions : ndarray of shape (nodes, 2)
        Of the training rows: z of the edge's player, and the fraction that reaches the node.
    """
    features, _, children, values = nodes
    starts, size = np.zeros(roots.size + 1, np.int64), 0
    edges, fractions = np.zeros((len(values), 5), np.int64), np.ones((len(values), 2))
    for tree, root in enumerate(roots.ravel()):
        first = edge = size
        edges[first, 0], size = root, size + 1
        while edge < size:
            node = edges[edge, 0]
            if node < len(features):
                last = edge
                while last > first and players[features[edges[first + edges[last, 1], 0]]] != players[features[node]]:
                    last = first + edges[last, 1]
                for side in range(2):
                    child = children[node, side]
                    fraction = counts[child] / (np.float64(counts[children[node, 0]]) + counts[children[node, 1]])
                    edges[size, 0], edges[size, 1], edges[size, 2] = child, edge - first, side
                    edges[size, 3], edges[size, 4] = last - first, edges[edge, 4] + (last == first)
                    fractions[size, 0] = fractions[last, 0] * fraction
                    fractions[size, 1] = fractions[edge, 1] * fraction
                    size += 1
            edge += 1
        starts[tree + 1] = size
    return starts, edges[:size], fractions[:size]


@compiled(error_model="numpy")
def add_shap_values(
    shap: np.ndarray,
    codes: np.ndarray,
    nodes: Nodes,
    players: np.ndarray,
    edges: np.ndarray,
    zeros: np.ndarray,
    rule: np.ndarray,
) -> None:
    """Add one tree's values to `shap` (players, rows). `codes` is (features, rows), and `rule` from `quadrature`."""
    features, goes_right, _, values = nodes
    ones, products = np.ones((len(edges), _BLOCK_ROWS)), np.ones((len(edges), _BLOCK_ROWS))
    sums, contributions = np.empty((len(edges), _BLOCK_ROWS)), np.empty((len(edges), _BLOCK_ROWS))
    for start in range(0, codes.shape[1], _BLOCK_ROWS):
        rows = min(_BLOCK_ROWS, codes.shape[1] - start)
        for edge in range(1, len(edges)):
            split, side, last = edges[edges[edge, 1], 0], edges[edge, 2], edges[edge, 3]
            column = codes[features[split], start : start + rows]
            for row in range(rows):
                ones[edge, row] = ones[last, row] * (side_of(goes_right, split, column[row]) == side)
        contributions[:] = 0
        for point in range(rule.shape[1]):
            _descend(products, sums, ones, edges, zeros, values, rule[0, point])
            _ascend(contributions, sums, ones, edges, zeros, rule[0, point], rule[1, point])
        for edge in range(1, len(edges)):
            player_shap = shap[players[features[edges[edges[edge, 1], 0]]], start : start + rows]
            for row in range(rows):
                player_shap[row] += contributions[edge, row]


@compiled(error_model="numpy")
def _descend(
    products: np.ndarray,
    sums: np.ndarray,
    ones: np.ndarray,
    edges: np.ndarray,
    zeros: np.ndarray,
    values: np.ndarray,
    t: float,
) -> None:
    """Set each node's ∏ fⱼ(t), and start its sum with that times its value."""
    sums[0] = 0
    for edge in range(1, len(edges)):
        parent, last, value = edges[edge, 1], edges[edge, 3], values[edges[edge, 0]]
        before = zeros[last] * (1 - t) + t
        # The ratio of f to the last edge's, for a row that passes both, that passes only the last, and neither.
        both, only_last = (zeros[edge] * (1 - t) + t) / before, zeros[edge] * (1 - t) / before
        neither = zeros[edge] / zeros[last]
        for row in range(_BLOCK_ROWS):
            ratio = neither + ones[last, row] * (only_last - neither) + ones[edge, row] * (both - only_last)
            products[edge, row] = products[parent, row] * ratio
        for row in range(_BLOCK_ROWS):
            sums[edge, row] = products[edge, row] * value


@compiled(error_model="numpy")
def _ascend(
    contributions: np.ndarray,
    sums: np.ndarray,
    ones: np.ndarray,
    edges: np.ndarray,
    zeros: np.ndarray,
    t: float,
    weight: float,
) -> None:
    """Sum over the leaves under each edge, and add the edge's term of the quadrature to `contributions`."""
    for edge in range(len(edges) - 1, 0, -1):
        parent, last = edges[edge, 1], edges[edge, 3]
        before = (1 - zeros[last]) / (zeros[last] * (1 - t) + t)
        both = weight * ((1 - zeros[edge]) / (zeros[edge] * (1 - t) + t) - before)
        only_last = weight * (-1 / (1 - t) - before)
        for row in range(_BLOCK_ROWS):
            factor = ones[last, row] * only_last + ones[edge, row] * (both - only_last)
            contributions[edge, row] += sums[edge, row] * factor
        for row in range(_BLOCK_ROWS):
            sums[parent, row] += sums[edge, row]
