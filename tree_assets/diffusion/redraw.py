"""A last step that draws a categorical target again, given the finished values of the rest of its row.

Noise hides how sharply the target follows the other columns, and that is just what a model trained on the copy needs.
"""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.diffusion.boosting import Lesson, Teacher, is_checked
from tree_assets.diffusion.denoise import MAX_CLASSES, teach_category
from tree_assets.diffusion.encoded import Encoded
from tree_assets.diffusion.forest import Forest
from tree_assets.diffusion.inputs import related_inputs
from tree_assets.diffusion.mixture import Evidence, Mixture, normalised
from tree_assets.diffusion.rows import Rows, draw_each

MAX_ROWS = 100_000
PARAMS = {
    "max_depth": 5,
    "learning_rate": 0.08,
    "min_child_weight": 1,
    "reg_lambda": 3,
    "colsample_bynode": 0.5,
    "nthread": 1,
}
PRICE, STRIDE = 1e-6, 10
TRUST = 0.4  # in the prior, which is too sure of the rows that it was fitted on


@dataclass(frozen=True)
class Redraw:
    category: int
    forest: Forest  # corrects the prior's shares

    def draw(
        self, rows: Rows, table: np.ndarray, sizes: list[int], prior: Mixture | None, rng: np.random.Generator
    ) -> np.ndarray:
        """New codes. `table` holds the bytes of the rows' finished values."""
        margins = self.forest.predict(table, sizes)
        if prior:
            margins += _start(prior, rows, self.category)
        return draw_each(normalised(margins, axis=0), rng)


def fit_redraw(encoded: Encoded, prior: Mixture | None, seed: int) -> Redraw | None:
    j, inputs = encoded.space.place_of(encoded.target), encoded.inputs
    if j is None or not 1 < len(encoded.shares[j]) <= MAX_CLASSES or len(inputs.sizes) < 2:
        return None
    rows, table = encoded.ranked[:MAX_ROWS].draw(stream(seed, "redraw")), inputs.bytes_of(encoded.finished(MAX_ROWS))
    own = inputs.numbers + j
    [(_, read)] = related_inputs(table[:, :2000], [own])
    start = _start(prior, rows, j) if prior else np.zeros((len(encoded.shares[j]), len(rows)), np.float32)
    teacher = Teacher(table, inputs.sizes, read[read != own], is_checked(np.arange(len(rows))), PARAMS)
    forest = teach_category(teacher, Lesson(rows.codes[:, j], start, PRICE, STRIDE), bool(prior), seed)
    return Redraw(j, forest) if len(forest.trees) else None


def _start(prior: Mixture, rows: Rows, j: int) -> np.ndarray:
    """(levels, rows): the log of the prior's shares given the other cells, drawn towards the overall shares."""
    logs = Evidence.of(prior).logs(rows.numbers, rows.codes) - np.log(prior.shares[j].T)[rows.codes[:, j]]
    given, overall = prior.shares[j].T @ normalised(logs).T, prior.weights @ prior.shares[j]
    return (TRUST * np.log(given) + (1 - TRUST) * np.log(overall)[:, None]).astype(np.float32)
