"""A last pass that draws each category again, given the finished values of the rest of its row.

Noise hides how sharply a category follows the other columns. For the target, that is just what a model trained on the
copy needs, so it comes last and is learned with more care.
"""

from dataclasses import dataclass, replace

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion.boosting import Lesson, Teacher, is_checked
from tree_assets.diffusion.denoise import teach_category
from tree_assets.diffusion.encoded import Encoded
from tree_assets.diffusion.forest import Forest
from tree_assets.diffusion.inputs import MAX_LEVELS, Inputs, related_inputs
from tree_assets.diffusion.limits import affordable_rounds, affordable_rows
from tree_assets.diffusion.mixture import Evidence, Mixture, normalised
from tree_assets.diffusion.rows import Rows, draw_each

MAX_ROWS = 40_000
ROWS_PER_LEVEL = 25  # with fewer, a level would be tied to the very rows that had it
PARAMS = {"max_depth": 5, "min_child_weight": 1, "reg_lambda": 3, "colsample_bynode": 0.5, "nthread": 1}
TRUST = 0.4  # in the prior, which is too sure of the rows that it was fitted on


@dataclass(frozen=True)
class _Care:
    learning_rate: float
    least_gain: float  # nats, over all rows, that a tree must bring
    stride: int
    rounds: int
    rows: int = MAX_ROWS


FOR_TARGET, FOR_OTHERS = _Care(0.08, 0.04, 10, 750), _Care(0.3, 1.0, 4, 300)


@dataclass(frozen=True)
class Redraw:
    category: int
    forest: Forest  # corrects the prior's shares


def redrawn_codes(
    rows: Rows,
    finished: Rows,
    held: np.ndarray,
    redraws: list[Redraw],
    prior: Mixture | None,
    inputs: Inputs,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The codes, and a log weight for each row. The prior reads `rows`, and the trees `finished`.

    A code that is `held` stays. Its row was drawn to suit it as the prior sees things, so the weight says how much
    likelier the trees find that code.
    """
    codes, table, weights = rows.codes.copy(), inputs.bytes_of(finished), np.zeros(len(rows))
    logs = _evidence(prior, rows)
    for step in redraws:
        j = step.category
        logs -= _evidence_of(prior, j, codes)
        margins = step.forest.predict(table, inputs.sizes)
        if prior:
            first = _prior_shares(prior, logs, j)
            margins += _trusted_in_part(prior, first, j)
        shares, kept = normalised(margins, axis=0), np.flatnonzero(held[:, j])
        if prior:
            weights[kept] += np.log(shares[codes[kept, j], kept] / first[codes[kept, j], kept])
        codes[:, j] = np.where(held[:, j], codes[:, j], draw_each(shares, rng))
        table[inputs.numbers + j] = inputs.levels[j][codes[:, j]]
        logs += _evidence_of(prior, j, codes)
    return codes, weights


def fit_redraws(encoded: Encoded, prior: Mixture | None, seed: int, workers: Workers) -> list[Redraw]:
    inputs, target = encoded.inputs, encoded.space.place_of(encoded.target)
    if len(inputs.sizes) < 2:
        return []
    most = min(max(len(encoded.ranked) // ROWS_PER_LEVEL, 2), MAX_LEVELS)
    categories = [j for j, own in enumerate(encoded.space.categories) if 1 < len(own.values) <= most]
    outputs = sum(len(encoded.shares[j]) for j in categories)
    others = replace(
        FOR_OTHERS, rounds=min(FOR_OTHERS.rounds, affordable_rounds(outputs)), rows=affordable_rows(outputs)
    )
    wanted = [(j, FOR_TARGET if j == target else others) for j in sorted(categories, key=lambda j: j == target)]
    rows, table = encoded.ranked[:MAX_ROWS].draw(stream(seed, "redraw")), inputs.bytes_of(encoded.finished(MAX_ROWS))
    found = workers.map(_fit_redraw, wanted, rows.codes, table, inputs, prior, _evidence(prior, rows), seed)
    return [step for step in found if len(step.forest.trees)]


def _fit_redraw(
    wanted: tuple[int, _Care],
    codes: np.ndarray,
    table: np.ndarray,
    inputs: Inputs,
    prior: Mixture | None,
    logs: np.ndarray,
    seed: int,
) -> Redraw:
    j, care = wanted
    codes, table, logs = codes[: care.rows], table[:, : care.rows], logs[: care.rows]
    own, params = inputs.numbers + j, PARAMS | {"learning_rate": care.learning_rate}
    [(_, read)] = related_inputs(table[:, :2000], [own])
    start = np.zeros((len(inputs.levels[j]), len(codes)), np.float32)
    if prior:
        start += _trusted_in_part(prior, _prior_shares(prior, logs - _evidence_of(prior, j, codes), j), j)
    teacher = Teacher(table, inputs.sizes, read[read != own], is_checked(np.arange(len(codes))), params, care.rounds)
    lesson = Lesson(codes[:, j], start, care.least_gain / len(codes), care.stride)
    return Redraw(j, teach_category(teacher, lesson, bool(prior), seed))


def _evidence(prior: Mixture | None, rows: Rows) -> np.ndarray:
    return Evidence.of(prior).logs(rows.numbers, rows.codes) if prior else np.zeros(1)


def _evidence_of(prior: Mixture | None, j: int, codes: np.ndarray) -> np.ndarray | float:
    return np.log(prior.shares[j].T)[codes[:, j]] if prior else 0.0


def _prior_shares(prior: Mixture, logs: np.ndarray, j: int) -> np.ndarray:
    """(levels, rows), given the evidence of the other cells."""
    return prior.shares[j].T @ normalised(logs.copy()).T


def _trusted_in_part(prior: Mixture, shares: np.ndarray, j: int) -> np.ndarray:
    overall = prior.weights @ prior.shares[j]
    return (TRUST * np.log(shares) + (1 - TRUST) * np.log(overall)[:, None]).astype(np.float32)
