"""A mixture of independent columns, fitted by gradient descent to noisy histograms.

Each attribute has a few classes, and each component a probability for each class. An axis groups an attribute's
classes, so a cell of a histogram has the probability  Σₖ wₖ Πₐ P(group of axis a | k).

Many mixtures fit the same histograms. The prior prefers those of high entropy, whose components differ least from
their mean, since others have relations that nothing was measured of.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tree_assets.core.compiled import compiled

MAX_AXES = 3
_STEP = 0.15
_DECAY = 0.9  # of both of Adam's running means
_SPREAD = 0.5  # of the logits at the start
_RIDGE = 0.002  # It only keeps the logits finite.
_ENTROPY = 200.0  # the weight of the prior, in nats of the likelihood
_EVENNESS = 3.0  # how much more the prior asks of the components' weights
Side = tuple[int, int]  # an attribute, and one of its groupings


@dataclass(frozen=True)
class Classes:
    """What the mixture knows of an attribute."""

    shares: np.ndarray  # of the rows, roughly. A class with none stays empty.
    groupings: Sequence[np.ndarray]  # each gives the group of each class
    ranks: np.ndarray  # of each class in an order, or NaN if it has no place in one


class MixtureFit:
    """A fit that can be continued as more histograms arrive."""

    def __init__(self, attributes: Sequence[Classes], total: float, components: int, rng: np.random.Generator) -> None:
        self._total = float(total)
        self._starts = np.cumsum([0, *(len(attribute.shares) for attribute in attributes)])
        self._attribute = np.repeat(np.arange(len(attributes)), np.diff(self._starts))
        self._sums = _indicators(self._attribute)
        blocks = [sparse.vstack(list(map(_indicators, attribute.groupings))) for attribute in attributes]
        self._grouping = sparse.block_diag(blocks, "csr", np.float32)
        self._ungrouping = self._grouping.T.tocsr()
        sizes = {(a, g): groups.max() + 1 for a, c in enumerate(attributes) for g, groups in enumerate(c.groupings)}
        self._features = dict(
            zip(sizes, np.split(np.arange(sum(sizes.values())), np.cumsum([*sizes.values()])), strict=False)
        )
        self._smoothing = sparse.block_diag([_kernel(attribute.ranks) for attribute in attributes], "csr", np.float32)
        shares = np.concatenate([attribute.shares for attribute in attributes])
        self._base = np.where(shares > 0, np.log(np.maximum(shares, 1e-12)), -60).astype(np.float32)[:, None]
        # The last row holds the logits of the components' weights.
        self._logits = rng.normal(0, _SPREAD, (len(shares) + 1, components)).astype(np.float32)
        self._cells = np.empty((0, MAX_AXES), np.int32)
        self._counts, self._precisions = np.empty(0, np.float32), np.empty(0, np.float32)

    def cells(self, sides: Sequence[Side]) -> np.ndarray:
        """The features whose product is each cell of a histogram. The feature -1 is the constant 1."""
        features = [*(self._features[side] for side in sides), *[np.array([-1])] * (MAX_AXES - len(sides))]
        cells = np.empty((*map(len, features), MAX_AXES), np.int32)
        for axis, values in enumerate(np.ix_(*features)):
            cells[..., axis] = values
        return cells.reshape(-1, MAX_AXES)

    def add(self, sides: Sequence[Side], counts: np.ndarray, variances: np.ndarray | float) -> None:
        """Take in a noisy histogram."""
        self._cells = np.vstack([self._cells, self.cells(sides)])
        self._counts = np.append(self._counts, counts).astype(np.float32)
        self._precisions = np.append(self._precisions, np.ones(len(counts)) / variances).astype(np.float32)

    def expected(self, cells: np.ndarray) -> np.ndarray:
        """The count that the mixture gives each of these cells."""
        weights, probabilities = self._parameters()
        return _expected(self._with_constant(probabilities), weights * np.float32(self._total), cells)

    def descend(self, steps: int, annealing: float = 1.0) -> None:
        """Take some steps of Adam on the negative log posterior, with a step size that falls to nothing.

        The prior starts `annealing` times too strong, so that the strongest relations are fitted first.
        """
        mean, square = np.zeros_like(self._logits), np.zeros_like(self._logits)
        for number in range(1, steps + 1):
            rate = _STEP * min(number / 4, 1, 2 * (1 - number / (steps + 1)))
            entropy = _ENTROPY * annealing ** max(1 - 1.3 * number / steps, 0)
            _adam(self._logits, self._gradient(entropy), mean, square, number, rate)

    def result(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The weights of the components, and for each attribute the (classes, components) probabilities."""
        weights, probabilities = self._parameters()
        return weights, np.split(probabilities, self._starts[1:-1])

    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        odds = np.exp(np.clip(self._base + self._smoothing @ self._logits[:-1], -40, 40))
        weights = np.exp(self._logits[-1] - self._logits[-1].max())
        return weights / weights.sum(), odds / (self._sums @ odds)[self._attribute]

    def _with_constant(self, probabilities: np.ndarray) -> np.ndarray:
        return np.vstack([self._grouping @ probabilities, np.ones((1, probabilities.shape[1]), np.float32)])

    def _gradient(self, entropy: float) -> np.ndarray:
        weights, probabilities = self._parameters()
        features, sizes = self._with_constant(probabilities), weights * np.float32(self._total)
        by_feature, by_size = _backward(features, sizes, self._cells, self._counts, self._precisions)
        surprise = np.log(probabilities) - np.log(probabilities @ weights)[:, None]
        by_odds = (self._ungrouping @ by_feature[:-1] + entropy * weights * surprise) * probabilities
        by_size += entropy / self._total * ((probabilities * surprise).sum(axis=0) + _EVENNESS * np.log(weights))
        by_logit = by_odds - probabilities * (self._sums @ by_odds)[self._attribute]
        return np.vstack([self._smoothing @ by_logit, sizes * (by_size - by_size @ weights)])


def _indicators(groups: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))


def _kernel(ranks: np.ndarray) -> sparse.csr_array:
    """A symmetric matrix that makes neighbouring classes move together, since most relations are smooth."""
    width = max(np.isfinite(ranks).sum() / 8, 0.5)
    near = np.nan_to_num(np.exp(-0.5 * (np.subtract.outer(ranks, ranks) / width) ** 2))
    kernel = np.eye(len(ranks)) + np.where(near > 0.1, near, 0)
    norms = np.sqrt(np.linalg.norm(kernel, axis=1))
    return sparse.csr_array(kernel / np.outer(norms, norms))


@compiled(fastmath=True)
def _expected(features: np.ndarray, sizes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    counts = np.empty(len(cells), np.float32)
    for cell in range(len(cells)):
        a, b, c = features[cells[cell, 0]], features[cells[cell, 1]], features[cells[cell, 2]]
        count = np.float32(0)
        for k in range(len(sizes)):
            count += sizes[k] * a[k] * b[k] * c[k]
        counts[cell] = count
    return counts


@compiled(fastmath=True)
def _backward(
    features: np.ndarray, sizes: np.ndarray, cells: np.ndarray, counts: np.ndarray, precisions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient of the weighted squared error, by the features and by the sizes of the components."""
    errors = (_expected(features, sizes, cells) - counts) * precisions
    by_feature, by_size = np.zeros_like(features), np.zeros_like(sizes)
    for cell in range(len(cells)):
        for axis in range(3):
            into = by_feature[cells[cell, axis]]
            b, c = features[cells[cell, axis - 1]], features[cells[cell, axis - 2]]
            for k in range(len(sizes)):
                into[k] += errors[cell] * b[k] * c[k]
    # Each cell has three factors, so this sum counts it three times.
    for feature in range(len(features)):
        for k in range(len(sizes)):
            by_size[k] += by_feature[feature, k] * features[feature, k] / 3
            by_feature[feature, k] *= sizes[k]
    return by_feature, by_size


@compiled(fastmath=True)
def _adam(
    logits: np.ndarray, gradient: np.ndarray, mean: np.ndarray, square: np.ndarray, step: int, rate: float
) -> None:
    first, second = np.float32(rate / (1 - _DECAY**step)), np.float32(1 / (1 - _DECAY**step))
    for row in range(logits.shape[0]):
        for k in range(logits.shape[1]):
            slope = gradient[row, k] + np.float32(_RIDGE) * logits[row, k]
            mean[row, k] += np.float32(1 - _DECAY) * (slope - mean[row, k])
            square[row, k] += np.float32(1 - _DECAY) * (slope * slope - square[row, k])
            logits[row, k] -= first * mean[row, k] / (np.sqrt(second * square[row, k]) + np.float32(1e-6))
