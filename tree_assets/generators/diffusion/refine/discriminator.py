"""Discriminator rejection sampling (Azadi et al., 2019): a classifier's odds say which candidate rows to accept."""

from dataclasses import dataclass, replace

import numpy as np

from tree_assets.calibration.balancing import Quotas, candidates_needed
from tree_assets.core.records import Array
from tree_assets.core.workers import Workers
from tree_assets.generators.diffusion.refine.contrasts import Contrasts
from tree_assets.learning.binning import Binner
from tree_assets.learning.boosting import Targets, Trainer, validation_mask
from tree_assets.learning.forest import Forest, concatenate
from tree_assets.learning.rows import Rows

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
MIN_TOTAL_GAIN = 0.3  # nats over all real rows
EVALUATE_EVERY = 25  # Its gains come slowly, and would be lost in the noise of fewer rounds.
# The most rounds of each stage, and whether it reads the contrasts. They can show more than a few candidates could
# mend, so the last stage spends those on the columns themselves.
STAGES = ((100, True), (250, False))


@dataclass(frozen=True)
class Discriminator:
    """An estimate of the density ratio of real rows to sampled ones."""

    forest: Forest  # its outputs add up to the log odds
    contrasts: Contrasts | None = None  # the features before those of the rows
    raking_offsets: Array | None = None  # (features, bins), which formats 1 and 2 have in place of a calibration

    def log_odds(self, rows: Rows, cells: np.ndarray, binner: Binner) -> np.ndarray:
        """The log odds that each row is real."""
        binned, offsets = _features(rows, cells, binner, self.contrasts), self.raking_offsets
        return _margins(self.forest, binned) + (0 if offsets is None else np.take_along_axis(offsets, binned, 1).sum(0))


def fit_discriminator(
    real: tuple[Rows, np.ndarray],
    groups: np.ndarray,
    sampled: tuple[Rows, np.ndarray],
    numeric_fields: list[int],
    binner: Binner,
    candidates: int,
    seed: int,
    workers: Workers,
) -> tuple[Discriminator | None, np.ndarray]:
    """Fit the discriminator, which is None if it cannot tell `real` from `sampled`. Return it with the latter's odds.

    Both are given as latent rows and as cells. Contrasts are chosen among the `numeric_fields` of the cells.

    With so few `candidates` for each row, the accepted rows still differ from real ones, so a second stage learns what
    the first left. Each stage is cross-fitted on halves of the sampled rows, so that a row's odds come from trees that
    never saw it.
    """
    contrasts = Contrasts.fit(real[1], sampled[1], numeric_fields)
    binned = _features(*real, binner, contrasts), _features(*sampled, binner, contrasts)
    forests, log_odds, first = [], np.zeros(len(sampled[0])), len(contrasts.pairs)
    for stage, (rounds, with_contrasts) in enumerate(STAGES):
        features = np.arange(0 if with_contrasts else first, len(binned[0]))
        accepted = Quotas.one_in(candidates, len(log_odds)).probabilities(log_odds)
        halves = list(workers.map(_fit_half, range(2), *binned, features, groups, accepted, rounds, seed + 2 * stage))
        if not any(len(forest.trees) for forest in halves):
            break
        forests += halves
        for half, forest in enumerate(halves):
            log_odds[1 - half :: 2] += _margins(forest, binned[1][:, 1 - half :: 2])
        if candidates_needed(log_odds, candidates) < candidates:  # They leave nothing for another stage.
            break
    if not forests:
        return None, log_odds
    whole = concatenate(forests)
    return Discriminator(replace(whole, leaves=whole.leaves / 2), contrasts), log_odds


def _features(rows: Rows, cells: np.ndarray, binner: Binner, contrasts: Contrasts | None) -> np.ndarray:
    return np.vstack([contrasts.bins(cells), binner.transform(rows)]) if contrasts else binner.transform(rows)


def _fit_half(
    half: int,
    real: np.ndarray,
    sampled: np.ndarray,
    features: np.ndarray,
    groups: np.ndarray,
    accepted: np.ndarray,
    rounds: int,
    seed: int,
) -> Forest:
    binned, count, accepted = np.hstack([real, sampled[:, half::2]]), real.shape[1], accepted[half::2]
    rows = np.arange(binned.shape[1])
    params = PARAMS | {"colsample_bytree": min(MAX_FEATURES_PER_TREE / len(features), 0.8 if len(features) > 5 else 1)}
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
