"""Sampling a copy in batches: propose several candidates for each row, and choose among them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from tree_assets.calibration.balancing import Quotas
from tree_assets.calibration.model import Candidates
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.frames.categorical import row_hashes
from tree_assets.generators.diffusion.candidates import finish, propose
from tree_assets.generators.diffusion.conditions import Conditions
from tree_assets.generators.diffusion.limits import rows_at_once
from tree_assets.generators.diffusion.model import Model
from tree_assets.generators.diffusion.process.reverse import ReverseProcess
from tree_assets.generators.steering import Balance, Given, Influence
from tree_assets.learning.analysed import analysed
from tree_assets.learning.regrouping import regroup

BATCH = 4096
FIRST_BATCH = 256  # so that a few rows cost little
GROUPED_CELLS = 4_000_000  # are given their repeating keys at once
MAX_ATTEMPTS = 30
STRICT_ATTEMPTS = 3  # After this many, a row is no longer rejected for breaking an inferred constraint.
CONDITIONAL_EXTRA = 1.25  # Conditional proposals are further from their target, so they need more candidates.
MIN_POOLED = 16  # rows per set of conditions, on average, for their shared pool of candidates to be large


class Goal(NamedTuple):
    """What the rows of a batch are chosen for together, besides their own odds."""

    is_calibrated: bool = False  # whether they are to have the real statistics. Otherwise they get the stored tilt.
    influence: Influence | None = None


def draw(
    model: Model,
    rows: int,
    seed: int,
    workers: Workers,
    given: Given = None,
    balance: Balance = None,
    influence: Influence | None = None,
) -> Iterator[pd.DataFrame]:
    """Yield a copy of `rows` rows, in batches that are seeded separately. A copy of no rows is one empty batch."""
    conditions = Conditions.for_sampling(model, rows, given, balance)
    bounds = [0, FIRST_BATCH, *range(BATCH, rows + BATCH if rows > FIRST_BATCH else 0, BATCH)]
    goal = Goal(not conditions.are_steered, influence)
    shared = pairwise(bounds), ReverseProcess(model), conditions, goal, seed
    if model.codec.groupings:
        return _regrouped(workers.map(_batch_cells, *shared), conditions, seed)
    return workers.map(_draw_batch, *shared)


def _regrouped(batches: Iterator[np.ndarray], conditions: Conditions, seed: int) -> Iterator[pd.DataFrame]:
    """Gather the batches into a few large ones of equal size, since the rows of a key must be in one."""
    codec, total, start, pending, counts = conditions.codec, conditions.rows, 0, [], Counter[str]()
    size = total / max(-(-total * len(codec.fields) // GROUPED_CELLS), 1)
    for batch in batches:
        pending.append(batch)
        if (stop := start + sum(map(len, pending))) >= min(start + size, total):
            steered = np.flatnonzero(~np.isnan(conditions.steered(start, stop, seed)).all(axis=0)).tolist()
            cells, groups = regroup(codec, np.vstack(pending), stream(seed, "regroup", start), counts, steered)
            yield codec.decode(cells, seed, start, total, groups).set_axis(pd.RangeIndex(start, stop))
            start, pending = stop, []


def _draw_batch(
    bounds: tuple[int, int], process: ReverseProcess, conditions: Conditions, goal: Goal, seed: int
) -> pd.DataFrame:
    start, cells = bounds[0], _batch_cells(bounds, process, conditions, goal, seed)
    frame = process.model.codec.decode(cells, seed, start, conditions.rows)
    return frame.set_axis(pd.RangeIndex(start, start + len(cells)))


def _batch_cells(
    bounds: tuple[int, int], process: ReverseProcess, conditions: Conditions, goal: Goal, seed: int
) -> np.ndarray:
    start, stop = bounds[0], min(bounds[1], conditions.rows)
    # If all rows have the same conditions, the last batch is drawn in full, so that a shorter copy is a prefix of a
    # longer one.
    cells = conditions.observed(start, bounds[1] if conditions.are_uniform else stop, seed)
    if stop > start:
        cells = sample_cells(process, cells, start + np.arange(len(cells)), stream(seed, "draw", start), goal)
    return cells[: stop - start]


def sample_cells(
    process: ReverseProcess, observed: np.ndarray, row_numbers: np.ndarray, rng: np.random.Generator, goal: Goal
) -> np.ndarray:
    """Fill in the NaN cells of `observed`, (rows, fields). Error messages refer to rows by `row_numbers`."""
    cells, groups = np.empty_like(observed), _condition_groups(observed)
    pending = np.argsort(groups, kind="stable")
    per_row = _candidates_per_row(process.model, observed, groups, goal)
    for attempt in range(MAX_ATTEMPTS):
        # Rows that keep breaking a rule get more candidates, up to the work of a first attempt.
        count = round(len(pending) * per_row * min(2**attempt, max(BATCH // len(pending), 1)))
        owners = pending[np.arange(count) * len(pending) // count]
        blocks = np.array_split(owners, -(-len(owners) // rows_at_once(observed.shape[1])))
        parts = [_candidates(process, observed[block], attempt < STRICT_ATTEMPTS, rng) for block in blocks]
        candidates, log_odds = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        is_valid = log_odds > -np.inf
        filled, quotas = _quotas(groups[pending], groups[owners[is_valid]])
        if len(filled):
            candidates = candidates[is_valid]
            chosen = _choose(process.model, candidates, log_odds[is_valid], quotas, goal, rng)
            cells[pending[filled]] = candidates[chosen]
        if not len(pending := np.delete(pending, filled)):
            return cells
        if attempt >= STRICT_ATTEMPTS and not len(filled):
            break
    if np.isnan(observed[pending[0]]).all():
        raise TreeAssetsError("Too few of the rows drawn obey the rules. Loosen the rules, or remove one.")
    raise TreeAssetsError(
        f"No row that obeys the rules could be drawn around the cells given for row {row_numbers[pending[0]]}. "
        "Give fewer or more usual values, or loosen the rules."
    )


def _candidates(
    process: ReverseProcess, observed: np.ndarray, strict: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The cells of a candidate for each row, and its log odds of being real, or minus infinity if it breaks a rule."""
    model, observed = process.model, np.asfortranarray(observed)
    candidates = finish(model, propose(process, observed, rng), observed, rng, strict)
    discriminator = model.discriminator
    log_odds = discriminator.log_odds(candidates.encoded, candidates.cells, model.binner) if discriminator else 0
    log_odds += model.tilt.log_weights(candidates.cells) if model.tilt else 0
    return candidates.cells, candidates.log_weights + log_odds


def _choose(
    model: Model, cells: np.ndarray, log_odds: np.ndarray, quotas: Quotas, goal: Goal, rng: np.random.Generator
) -> np.ndarray:
    if not model.calibration:
        return quotas.sample(log_odds, rng)
    candidates = Candidates(analysed(model.codec, cells), quotas, log_odds)
    if not goal.is_calibrated:
        return quotas.sample(model.calibration.log_weights(candidates), rng)
    influences = goal.influence(model.codec.decode_candidates(cells)) if goal.influence else None
    return model.calibration.choose(replace(candidates, influences=influences), rng)


def _candidates_per_row(model: Model, observed: np.ndarray, groups: np.ndarray, goal: Goal) -> float:
    maximum = model.settings.candidates
    usual = maximum if goal.influence and model.calibration else model.candidates
    if maximum == 1 or np.isnan(observed).all() or not (usual > 1 or model.conditionals):
        return usual
    return max(CONDITIONAL_EXTRA * usual, 2) if len(groups) >= MIN_POOLED * (groups.max() + 1) else 2 * maximum - 1


def _condition_groups(observed: np.ndarray) -> np.ndarray:
    """A group number for each row. Rows with the same observed cells can share their candidates."""
    conditions = observed[:, ~np.isnan(observed).all(axis=0)]
    return pd.factorize(row_hashes(conditions))[0] if conditions.size else np.zeros(len(observed), int)


def _quotas(row_groups: np.ndarray, candidate_groups: np.ndarray) -> tuple[np.ndarray, Quotas]:
    """The positions of the rows that their group has a candidate for, and the quotas. Both arrays must be sorted."""
    offered, sizes = np.unique(candidate_groups, return_counts=True)
    starts, stops = (np.searchsorted(row_groups, offered, side) for side in ("left", "right"))
    counts = np.minimum(stops - starts, sizes)
    return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum()), Quotas(sizes, counts)
