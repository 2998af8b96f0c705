"""Discriminator rejection sampling (Azadi et al., 2019): a classifier's odds say which candidate rows to accept."""

from dataclasses import dataclass, replace

import numpy as np

from tree_assets.core.records import Array
from tree_assets.core.workers import Workers
from tree_assets.diffusion.refine.raking import acceptance_probabilities, rake
from tree_assets.diffusion.rows import Rows
from tree_assets.diffusion.trees.binning import Binner
from tree_assets.diffusion.trees.boosting import Targets, Trainer, validation_mask
from tree_assets.diffusion.trees.forest import Forest, concatenate

PARAMS = {
    "grow_policy": "lossguide",
    "max_depth": 0,
    "max_leaves": 64,
    "learning_rate": 0.15,
    "min_child_weight": 10,
    "reg_lambda": 10,
    "nthread": 1,
}
MAX_FEATURES_PER_TREE = 24  # so that a wide table takes no longer
MIN_GAIN = 1e-5  # nats a row, that each tree must bring
MIN_TOTAL_GAIN = 0.1  # nats over all real rows
EVALUATE_EVERY = 25  # Its gains come slowly, and would be lost in the noise of fewer rounds.
MAX_TOTAL_VARIATION = 0.03  # that the accepted rows may keep, for want of more candidates
STAGES = (250, 100)  # the most rounds of each


@dataclass(frozen=True)
class Discriminator:
    """An estimate of the density ratio of real rows to sampled ones."""

    forest: Forest  # its outputs add up to the log odds
    raking_offsets: Array  # (features, bins)
    candidates: float | None = None  # for each accepted row; None for as many as the options allow

    def log_odds(self, rows: Rows, binner: Binner) -> np.ndarray:
        """The log odds that each row is real, with the raking offsets added."""
        binned = binner.transform(rows)
        return _margins(self.forest, binned) + np.take_along_axis(self.raking_offsets, binned, axis=1).sum(axis=0)


def fit_discriminator(
    real: Rows, groups: np.ndarray, sampled: Rows, binner: Binner, candidates: int, seed: int, workers: Workers
) -> Discriminator | None:
    """Fit the discriminator, or return None if it cannot tell `real` from `sampled`.

    With at most so many `candidates` for each row, the accepted rows still differ from real ones, so a second stage
    learns what the first left. Each stage is cross-fitted on halves of the sampled rows, so that a row's odds come from
    trees that never saw it.
    """
    binned = binner.transform(real), binner.transform(sampled)
    forests, log_odds = [], np.zeros(len(sampled))
    needed: float = candidates
    for stage, rounds in enumerate(STAGES):
        accepted = acceptance_probabilities(log_odds, needed)
        halves = list(workers.map(_fit_half, range(2), *binned, groups, accepted, rounds, seed + 2 * stage))
        if not any(len(forest.trees) for forest in halves):
            break
        forests += halves
        for half, forest in enumerate(halves):
            log_odds[1 - half :: 2] += _margins(forest, binned[1][:, 1 - half :: 2])
        needed = _candidates_needed(log_odds, candidates)
    if not forests:
        return None
    whole = concatenate(forests)
    offsets = rake(*binned, len(np.unique(groups)), binner.dimensions, log_odds, needed)
    return Discriminator(replace(whole, leaves=whole.leaves / 2), offsets, needed)


def _candidates_needed(log_odds: np.ndarray, most: int) -> float:
    """The fewest candidates for each row with which the accepted rows come close to the distribution of the odds."""
    wanted = np.exp(log_odds) / np.exp(log_odds).sum()
    for candidates in np.arange(1.5, most, 0.5):
        accepted = acceptance_probabilities(log_odds, candidates)
        if np.abs(accepted / accepted.sum() - wanted).sum() / 2 < MAX_TOTAL_VARIATION:
            return float(candidates)
    return most


def _fit_half(
    half: int, real: np.ndarray, sampled: np.ndarray, groups: np.ndarray, accepted: np.ndarray, rounds: int, seed: int
) -> Forest:
    binned, count, accepted = np.hstack([real, sampled[:, half::2]]), real.shape[1], accepted[half::2]
    features, rows = (np.arange(size) for size in binned.shape)
    params = PARAMS | {"colsample_bytree": min(MAX_FEATURES_PER_TREE / len(binned), 0.8 if len(binned) > 5 else 1)}
    trainer = Trainer(
        binned, _ordinal(binned), features, validation_mask(np.r_[groups, rows[count:]] + half), params, rounds
    )
    labels, margins = (rows < count).astype(np.int32), np.zeros((2, len(rows)), np.float32)
    weights = np.r_[np.ones(count), accepted * count / accepted.sum()]
    targets = Targets(labels, margins, max(MIN_GAIN, MIN_TOTAL_GAIN / len(np.unique(groups))), EVALUATE_EVERY, weights)
    return trainer.fit(targets, seed + half)


def _margins(forest: Forest, binned: np.ndarray) -> np.ndarray:
    return forest.predict(binned, _ordinal(binned)).sum(axis=0)


def _ordinal(binned: np.ndarray) -> list[int]:
    """Cardinalities that make every feature ordered. Splits on any subset of categories would fit noise."""
    return [0] * len(binned)
