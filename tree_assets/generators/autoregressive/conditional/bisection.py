"""The distribution of a number given some features, of any shape: skewed, discrete, or with several modes.

A number's rank is found by repeatedly halving its range. A location-scale model of its normal score says how likely
each half is, and trees correct those odds at each depth. This is a Pólya tree (Lavine, 1992) around a logistic
distribution, whose splits are boosted. No split separates equal values, so a common value is drawn exactly.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.generators.autoregressive.conditional.examples import Examples, with_bins
from tree_assets.generators.autoregressive.conditional.features import Features
from tree_assets.learning.binning import bin_scores
from tree_assets.learning.boosting import Targets
from tree_assets.learning.forest import Forest, constant
from tree_assets.learning.linear import LinearModel, gaussian, laplace_scale
from tree_assets.learning.quantiles import Quantiles, fit_quantiles, winsorize

DEPTH = 7
_MEAN_DEVIATION = 2 * np.log(2)  # of a standard logistic distribution
_MIN_SCALE = 1e-4
_MAX_LOG_ODDS = 12
_EPS = 1e-7  # of a rank
_TINY = 1e-30  # the mass of an empty half
_FAR = 30  # A standard score beyond this has a σ of 1, and its exponential would be a slow, subnormal float.
_MIN_LEAF_ROWS, _MIN_CHILD_WEIGHT = 10, 1
_TRIAL_ROWS = 6_000


@dataclass(frozen=True)
class LocationScale:
    """A logistic distribution of a score. Its mean is a linear model plus trees, and its log scale a linear model."""

    linear: LinearModel
    forest: Forest
    log_scale: LinearModel

    @classmethod
    def fit(cls, scores: np.ndarray, examples: Examples, tree_features: np.ndarray) -> Self:
        """Fit the model to a score for each row. The trees use only `tree_features`."""
        design, features, zeros = examples.design(), examples.features, np.zeros((1, len(scores)))
        linear, forest = design.fit(gaussian(scores), zeros, []), constant([0])
        residuals = scores - linear.predict(features.rows)[0]
        if trainer := examples.trainer(tree_features, _MIN_LEAF_ROWS):
            min_gain = 2 * float(residuals.var()) * examples.min_gain  # from nats to squared error
            forest = trainer.fit(Targets(residuals, None, min_gain), examples.seed)
            residuals -= forest.predict(features.binned, features.cardinalities)[0]
        spread = np.abs(residuals).mean() + _MIN_SCALE
        log_scale = design.fit(laplace_scale(residuals / spread), zeros, [])
        log_scale.intercept[:] += np.log(spread / _MEAN_DEVIATION)
        return cls(linear, forest, log_scale)

    def predict(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """The location and the scale of each row."""
        mean = self.linear.predict(features.rows) + self.forest.predict(features.binned, features.cardinalities)
        return mean[0].astype(float), np.exp(self.log_scale.predict(features.rows)[0].astype(float)) + _MIN_SCALE


@dataclass(frozen=True)
class Bisection:
    """Draws a number within the range that it was fitted to."""

    quantiles: Quantiles
    edges: Array  # (2**DEPTH + 1,): the ranks between the leaves. A node that is not split has an empty lower half.
    base: LocationScale
    forests: list[Forest]  # for each depth, the correction to the log odds of the upper half

    @classmethod
    def fit(cls, values: np.ndarray, examples: Examples) -> Self:
        """Fit the distribution to a number for each row."""
        values = winsorize(values, examples.entities, examples.min_count)
        quantiles = fit_quantiles(values, examples.entities, examples.min_count)
        low, high = quantiles.ranks_of(values)
        ranks = low + (high - low) * stream(examples.seed, "ties").random(len(values))
        scores = ndtri(np.clip(ranks, 0.5 / len(ranks), 1 - 0.5 / len(ranks))).astype(np.float32)
        tree_features, edges = examples.relevant(low + high), _edges(quantiles)
        base = LocationScale.fit(scores, examples, tree_features)
        location, scale = base.predict(examples.features)
        leaves, forests = np.searchsorted(edges[1:-1], (low + high) / 2, side="right"), [base.forest]

        def correction(depth: int, rows: np.ndarray) -> Forest:
            nodes, is_upper = np.divmod(leaves[rows] >> (DEPTH - 1 - depth), 2)
            log_odds, at = _base_odds(_scores(edges), depth, nodes, location[rows], scale[rows])
            trainer = examples[rows].trainer(tree_features, _MIN_CHILD_WEIGHT, _split_bins(nodes, at, log_odds))
            targets = Targets(is_upper, np.array([0 * log_odds, log_odds], np.float32), examples.min_gain)
            return trainer.fit(targets, examples.seed) if trainer else constant([0])

        for depth in range(DEPTH):
            rows = np.flatnonzero(np.less(*_split(edges, depth, leaves >> (DEPTH - depth))[:2]))
            # Where the last trees learned nothing, these are first tried on a sample, which costs far less.
            is_doubtful = not len(forests[-1].trees) and len(rows) > 2 * _TRIAL_ROWS
            trial = correction(depth, rows[:_TRIAL_ROWS]) if is_doubtful else None
            forests.append(trial if trial and not len(trial.trees) else correction(depth, rows))
        return cls(quantiles, edges, base, forests[1:])

    @property
    def highest(self) -> float:
        """The highest number that it can draw."""
        return float(self.quantiles.values[-1])

    def sample(self, features: Features, limits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a number for each row within its `limits`, (2, rows), or as near to them as possible."""
        location, scale = self.base.predict(features)
        min_rank = np.minimum(self.quantiles.ranks_of(limits[0])[0], 1 - 2 * _EPS)
        max_rank = np.maximum(self.quantiles.ranks_of(limits[1])[1], min_rank + 2 * _EPS)
        nodes = np.zeros(len(features), int)
        for depth, forest in enumerate(self._corrections):
            log_odds, at = _base_odds(self._edge_scores, depth, nodes, location, scale)
            if len(forest.trees):
                log_odds += forest.predict(*with_bins(features, _split_bins(nodes, at, log_odds)))[0]
            low, middle, _ = _split(self.edges, depth, nodes)
            is_upper = (rng.random(len(nodes)) * (1 + np.exp(-log_odds)) < 1) & (middle < max_rank - _EPS)
            nodes = 2 * nodes + (is_upper | (middle <= np.maximum(low, min_rank + _EPS)))
        edges = self.edges[:: 1 << (DEPTH - len(self._corrections))]
        ranks = np.array([np.maximum(edges[nodes], min_rank), np.minimum(edges[nodes + 1], max_rank)])
        low, high = (_scores(ranks) - location) / scale
        scores = location + scale * _truncated_logistic(low, high, rng.random(len(nodes)))
        return self.quantiles.value_at(np.clip(ndtr(scores), ranks[0] + _EPS / 2, ranks[1] - _EPS / 2))

    @cached_property
    def _corrections(self) -> list[Forest]:
        """The forests down to the last with trees. Below it, one draw from the base does what the halvings would."""
        return self.forests[
            : max((depth + 1 for depth, forest in enumerate(self.forests) if len(forest.trees)), default=0)
        ]

    @cached_property
    def _edge_scores(self) -> np.ndarray:
        return _scores(self.edges)


def _scores(ranks: np.ndarray) -> np.ndarray:
    return ndtri(np.clip(ranks, 1e-15, 1 - 1e-15))


def _truncated_logistic(low: np.ndarray, high: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """The standard logistic distribution between two bounds, at these quantiles. It is exact far out in a tail."""
    # A range is mirrored into the lower tail, where floats resolve small probabilities.
    sign = np.where(low + high > 0, -1, 1)
    far, near = np.minimum(sign * low, sign * high), np.maximum(sign * low, sign * high)
    # So far out, the tail is exponential, and has the same shape at any distance.
    shift = np.minimum(near + _FAR, 0)
    first, last = expit(far - shift), expit(near - shift)
    return sign * (shift + logit(first + (last - first) * np.where(sign > 0, uniform, 1 - uniform)))


def _split(edges: np.ndarray, depth: int, nodes: np.ndarray) -> np.ndarray:
    """Where each node at this depth starts, is split and ends, as (3, nodes)."""
    ends = edges[:: 1 << (DEPTH - 1 - depth)]
    return np.array([ends[:-1:2], ends[1::2], ends[2::2]]).take(nodes, axis=1)


def _edges(quantiles: Quantiles) -> np.ndarray:
    """Split each node at its middle rank or, if that is within a run of equal values, at the run's nearer end."""
    edges = np.array([0.0, 1.0])
    for _ in range(DEPTH):
        low, high = edges[:-1], edges[1:]
        ends = quantiles.ranks_of(quantiles.value_at((low + high) / 2))
        distances = np.where((low + _EPS < ends) & (ends < high - _EPS), np.abs(ends - (low + high) / 2), np.inf)
        middles = np.where(distances.min(axis=0) < np.inf, np.choose(distances.argmin(axis=0), ends), low)
        edges = np.append(np.column_stack([low, middles]), 1.0)
    return edges


def _base_odds(
    edge_scores: np.ndarray, depth: int, nodes: np.ndarray, location: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log odds of each node's upper half under the logistic distribution, and the split's standard score."""
    low, middle, high = (_split(edge_scores, depth, nodes) - location) / scale
    # The mass between a and b is σ(b)·σ(-a)·(1 - exp(a - b)). In this form the ratio of two is exact far out in a tail.
    ratio = _mass_factor(high - middle, high) / _mass_factor(middle - low, low)
    log_odds = np.log(ratio) + (np.minimum(high, 0) + np.maximum(low, 0) - middle).astype(np.float32)
    return np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS), middle.astype(np.float32)


def _mass_factor(width: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Half of σ(|end|)·(1 - exp(-width)). NumPy vectorizes `exp` and `tanh` of 32-bit floats, but not `expm1`."""
    half = np.tanh(width.astype(np.float32) / 2)
    return (_TINY + half / (1 + half)) / (1 + np.exp(-np.minimum(np.abs(end, dtype=np.float32), _FAR)))


def _split_bins(nodes: np.ndarray, at: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """What the trees read of each row's split, besides its features."""
    return np.array([nodes, bin_scores(at / 3), bin_scores(log_odds / 2)], np.uint8)
