"""The critic: trees that tell real rows from drawn ones, so that the likelier of several candidates can be kept."""

from dataclasses import dataclass, replace

import numpy as np

from tree_assets.core.records import Array
from tree_assets.core.workers import Workers
from tree_assets.diffusion.boosting import Lesson, Teacher, is_checked
from tree_assets.diffusion.forest import Forest, placed
from tree_assets.diffusion.inputs import Inputs
from tree_assets.diffusion.raking import chances, rake
from tree_assets.diffusion.rows import Rows

PARAMS = {
    "grow_policy": "lossguide",
    "max_depth": 0,
    "max_leaves": 64,
    "learning_rate": 0.15,
    "min_child_weight": 10,
    "reg_lambda": 10,
    "nthread": 1,
}
INPUTS_PER_TREE = 24  # at most, so that a wide table takes no longer
PRICE = 1e-5
LEAST_GAIN = 0.1  # as for the denoisers
STRIDE = 25  # its gains come slowly, and would be lost in the noise of a shorter one
STAGES = (250, 100)  # the most rounds of each


@dataclass(frozen=True)
class Critic:
    forest: Forest  # its outputs add up to the log odds that a row is real
    bonuses: Array  # from raking

    def log_odds(self, rows: Rows, inputs: Inputs) -> np.ndarray:
        table = inputs.bytes_of(rows)
        return _sums(self.forest, table) + np.take_along_axis(self.bonuses, table, axis=1).sum(axis=0)


def fit_critic(real: Rows, drawn: Rows, inputs: Inputs, candidates: int, seed: int, workers: Workers) -> Critic | None:
    """With few candidates, the rows that are kept still differ from real ones. Each stage learns what the last left.

    A stage is the mean of two forests, each of half the drawn rows, so that a row has odds from one that never saw it.
    """
    tables = inputs.bytes_of(real), inputs.bytes_of(drawn)
    forests, log_odds = [], np.zeros(len(drawn))
    for stage, rounds in enumerate(STAGES):
        halves = list(
            workers.map(_fit_half, range(2), *tables, chances(log_odds, candidates), rounds, seed + 2 * stage)
        )
        if not any(len(forest.trees) for forest in halves):
            break
        forests += halves
        for half, forest in enumerate(halves):
            log_odds[1 - half :: 2] += _sums(forest, tables[1][:, 1 - half :: 2])
    if not forests:
        return None
    whole = placed(forests)
    return Critic(replace(whole, leaves=whole.leaves / 2), rake(*tables, inputs.numbers, log_odds, candidates))


def _fit_half(half: int, real: np.ndarray, drawn: np.ndarray, kept: np.ndarray, rounds: int, seed: int) -> Forest:
    table, count, kept = np.hstack([real, drawn[:, half::2]]), real.shape[1], kept[half::2]
    rows = np.arange(table.shape[1])
    params = PARAMS | {"colsample_bytree": min(INPUTS_PER_TREE / len(table), 0.8 if len(table) > 5 else 1)}
    teacher = Teacher(table, _in_order(table), np.arange(len(table)), is_checked(rows + half), params, rounds)
    labels, even = (rows < count).astype(np.int32), np.zeros((2, len(rows)), np.float32)
    weights = np.r_[np.ones(count), kept * count / kept.sum()]
    return teacher.teach(Lesson(labels, even, max(PRICE, LEAST_GAIN / count), STRIDE, weights), seed + half)


def _sums(forest: Forest, table: np.ndarray) -> np.ndarray:
    return forest.predict(table, _in_order(table)).sum(axis=0)


def _in_order(table: np.ndarray) -> list[int]:
    """Levels are split in their order of frequency. Splits on any set of them would chase noise."""
    return [0] * len(table)
