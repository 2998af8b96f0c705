"""Fitting one level's trees, which learn what the prior gets wrong about the clean row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.diffusion.boosting import MAX_ROUNDS, Lesson, Teacher, is_checked
from tree_assets.diffusion.corrupt import Corrupted
from tree_assets.diffusion.denoiser import Bundle, Denoiser
from tree_assets.diffusion.forest import NEVER, Forest, constant, placed
from tree_assets.diffusion.inputs import MIDDLE, Inputs, related_inputs
from tree_assets.diffusion.limits import MAX_CLASSES, affordable_rounds
from tree_assets.diffusion.mixture import chunks
from tree_assets.diffusion.options import TreeSettings
from tree_assets.diffusion.posterior import Posterior
from tree_assets.diffusion.prior import Prior
from tree_assets.diffusion.rows import Rows
from tree_assets.diffusion.schedule import Level

PRICE = 5e-5  # nats a row that a tree must gain
LEAST_GAIN = 0.4  # nats over all source rows that it must gain too, since on a small table luck would gain the rest
PARAMS = {"max_depth": 5, "max_bin": 64, "learning_rate": 0.2}
LEAF_WEIGHT, SHRINKAGE = 5, 20  # in source rows


@dataclass(frozen=True)
class _Start:
    """What the trees add to."""

    numbers: np.ndarray  # (rows, numbers)
    logs: dict[int, np.ndarray]  # for each category that gets trees, (levels, rows)


def fit_denoiser(corrupted: Corrupted, prior: Prior, settings: TreeSettings, seed: int, threads: int = 1) -> Denoiser:
    level, held = corrupted.level, corrupted.held
    if settings.xgboost_params.get("n_estimators") == 0:
        return Denoiser(level, settings.objective, [])
    posterior = Posterior(prior.mixture, level) if prior.mixture else None
    classes = [slice(None)] if held is None else _classes(corrupted, held)
    bundles = [
        _fit_bundle(corrupted, rows, posterior, settings, threads, stream(seed, "denoise", level.index, number))
        for number, rows in enumerate(classes)
    ]
    return Denoiser(level, settings.objective, bundles)


def _classes(corrupted: Corrupted, held: int) -> list[Any]:
    codes = corrupted.clean.codes[:, held]
    return [np.flatnonzero(codes == code) for code in range(len(corrupted.level.replacements[held]))]


def _fit_bundle(
    corrupted: Corrupted,
    rows: Any,
    posterior: Posterior | None,
    settings: TreeSettings,
    threads: int,
    rng: np.random.Generator,
) -> Bundle:
    level, inputs = corrupted.level, corrupted.inputs
    noisy, clean, sources = corrupted.noisy[rows], corrupted.clean[rows], corrupted.sources[rows]
    sizes = [len(own) for own in level.replacements]
    most = MAX_CLASSES if posterior else np.inf
    categories = [j for j, size in enumerate(sizes) if 1 < size <= most and j != corrupted.held]
    start = (
        _prior_start(posterior, noisy, categories) if posterior else _plain_start(noisy, level, settings, categories)
    )
    table = _dropped_out(inputs.bytes_of(noisy), inputs, settings, rng)
    source_rows = len(np.unique(sources))
    price = max(PRICE, LEAST_GAIN / source_rows)
    params = _tuned_params(len(sources) / source_rows) if settings.tuned else {}
    params |= settings.xgboost_params | {"nthread": threads}
    rounds = min(affordable_rounds(inputs.numbers + sum(sizes[j] for j in categories)), MAX_ROUNDS)

    forests: dict[int, Forest] = {}
    wanted = [*range(inputs.numbers), *(inputs.numbers + j for j in categories)]
    for block, read in related_inputs(inputs.bytes_of(clean[:2000]), wanted):
        teacher = Teacher(table, inputs.sizes, read, is_checked(sources), params, rounds)
        for i in block:
            j, seed = i - inputs.numbers, int(rng.integers(2**31))
            if j < 0:
                errors = clean.numbers[:, i] - start.numbers[:, i]
                forests[i] = _teach_number(teacher, errors, level, settings, price, bool(posterior), seed)
            else:
                # Of what is drawn at a noisy level, only a part lasts until the last.
                lesson = Lesson(clean.codes[:, j], start.logs[j], price * (level.index + 1))
                forests[i] = teach_category(teacher, lesson, bool(posterior), seed)
    if posterior:  # a category without trees is the prior's alone, which saves working out its shares
        categories = [j for j in categories if len(forests[inputs.numbers + j].trees)]
    parts = [forests[i] for i in [*range(inputs.numbers), *(inputs.numbers + j for j in categories)]]
    return Bundle(placed(parts), categories)


def _tuned_params(copies: float) -> dict[str, Any]:
    """Copies of one row count as one, or the trees would learn the rows of a small table by heart."""
    return PARAMS | {"min_child_weight": LEAF_WEIGHT * copies, "reg_lambda": SHRINKAGE * copies}


def _prior_start(posterior: Posterior, noisy: Rows, categories: list[int]) -> _Start:
    means, shares = [], []
    for rows in chunks(len(noisy), 2 * len(posterior.prior)):
        belongs = posterior.responsibilities(noisy[rows])
        means.append(posterior.mean(noisy[rows], belongs))
        shares.append([posterior.shares(noisy[rows], belongs, j) for j in categories])
    logs = (np.log(np.hstack(parts) + np.float32(1e-12)) for parts in zip(*shares, strict=True))
    return _Start(np.vstack(means), dict(zip(categories, logs, strict=True)))


def _plain_start(noisy: Rows, level: Level, settings: TreeSettings, categories: list[int]) -> _Start:
    flat = {j: np.broadcast_to(np.float32(0), (len(level.replacements[j]), len(noisy))) for j in categories}
    return _Start(Denoiser(level, settings.objective, []).plain_guess(noisy.numbers), flat)


def _teach_number(
    teacher: Teacher, errors: np.ndarray, level: Level, settings: TreeSettings, price: float, has_prior: bool, seed: int
) -> Forest:
    # What is left of v, once the start's own v is taken off, is the error in x over −√(1 − ᾱ).
    scale = -level.noise if settings.objective == "v" else 1.0
    offset = 0.0 if has_prior else float(errors.mean())
    price *= (level.noise / level.signal / scale) ** 2  # a squared error counts by the level's signal to noise
    forest = teacher.teach(Lesson((errors - offset) / scale, price=price), seed)
    return Forest(np.array([offset], np.float32), forest.trees, forest.tests, forest.leaves * np.float32(scale))


def teach_category(teacher: Teacher, lesson: Lesson, has_prior: bool, seed: int) -> Forest:
    """A forest with an output for each level. Only the levels that occur get trees, and a single one needs none."""
    codes, logs = lesson.labels, lesson.margins
    assert logs is not None
    counts = np.bincount(codes, minlength=len(logs))
    present = np.flatnonzero(counts)
    offsets = np.zeros(len(logs), np.float32)
    if not has_prior:
        offsets = np.where(counts, np.log(np.maximum(counts, 1) / len(codes)), NEVER).astype(np.float32)
    if len(present) < 2:
        return constant(offsets)
    margins = logs[present] + offsets[present, None]
    forest = teacher.teach(replace(lesson, labels=np.searchsorted(present, codes), margins=margins), seed)
    places = present[-len(forest.offsets) :]  # of two levels, the trees move the second
    return Forest(
        offsets, np.column_stack([places[forest.trees[:, 0]], forest.trees[:, 1:]]), forest.tests, forest.leaves
    )


def _dropped_out(table: np.ndarray, inputs: Inputs, settings: TreeSettings, rng: np.random.Generator) -> np.ndarray:
    if not settings.dropout:
        return table
    if settings.dropout_token == "missing":
        table = table.astype(np.float32)
    for row in table[: inputs.numbers]:
        dropped = np.flatnonzero(rng.random(len(row)) < settings.dropout)
        tokens = {"mean": MIDDLE, "missing": np.nan, "random": rng.choice(row, len(dropped))}
        row[dropped] = tokens[settings.dropout_token]
    return table
