"""Sampling a copy in batches: propose several candidates for each row, and accept by the discriminator's odds."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion.candidates import finish, propose
from tree_assets.diffusion.conditions import Balance, Conditions, Given
from tree_assets.diffusion.limits import rows_at_once
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.process.reverse import ReverseProcess
from tree_assets.tables.categorical import row_hashes

BATCH = 4096
FIRST_BATCH = 256  # so that a few rows cost little
MAX_ATTEMPTS = 30
STRICT_ATTEMPTS = 3  # After this many, a row is no longer rejected for breaking an inferred constraint.
CONDITIONAL_EXTRA = 1.25  # Conditional proposals are further from their target, so they need more candidates.
MIN_POOLED = 16  # rows per set of conditions, on average, for their shared pool of candidates to be large


def draw(
    model: Model, rows: int, seed: int, workers: Workers, given: Given = None, balance: Balance = None
) -> Iterator[pd.DataFrame]:
    """Yield a copy of `rows` rows, in batches that are seeded separately. A copy of no rows is one empty batch."""
    conditions = Conditions.for_sampling(model, rows, given, balance)
    bounds = [0, FIRST_BATCH, *range(BATCH, rows + BATCH if rows > FIRST_BATCH else 0, BATCH)]
    return workers.map(_draw_batch, pairwise(bounds), ReverseProcess(model), conditions, seed)


def _draw_batch(bounds: tuple[int, int], process: ReverseProcess, conditions: Conditions, seed: int) -> pd.DataFrame:
    start, stop = bounds[0], min(bounds[1], conditions.rows)
    # If all rows have the same conditions, the last batch is drawn in full, so that a shorter copy is a prefix of a
    # longer one.
    cells = conditions.observed(start, bounds[1] if conditions.are_uniform else stop, seed)
    if stop > start:
        cells = sample_cells(process, cells, start + np.arange(len(cells)), stream(seed, "draw", start))
    frame = process.model.codec.decode(cells[: stop - start], seed, start, conditions.rows)
    return frame.set_axis(pd.RangeIndex(start, stop))


def sample_cells(
    process: ReverseProcess, observed: np.ndarray, row_numbers: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Fill in the NaN cells of `observed`, (rows, fields). Error messages refer to rows by `row_numbers`."""
    cells = np.empty_like(observed)
    groups = _condition_groups(observed)
    pending = np.arange(len(observed))
    per_row = _candidates_per_row(process.model, observed, groups)
    for attempt in range(MAX_ATTEMPTS):
        # Rows that keep breaking a rule get more candidates, up to the work of a first attempt.
        owners = np.resize(pending, round(len(pending) * per_row * min(2**attempt, max(BATCH // len(pending), 1))))
        blocks = np.array_split(owners, -(-len(owners) // rows_at_once(observed.shape[1])))
        parts = [_candidates(process, observed[block], attempt < STRICT_ATTEMPTS, rng) for block in blocks]
        candidates, priorities = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        valid = np.flatnonzero(priorities > -np.inf)
        filled, accepted = _accept(groups[pending], groups[owners[valid]], priorities[valid], rng)
        cells[pending[filled]] = candidates[valid[accepted]]
        pending = np.delete(pending, filled)
        if not len(pending):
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
    """The cells of a candidate for each row, and its priority, which is log(odds / uniform).

    Accepting those of the highest priority accepts each candidate with probability min(1, odds/M).
    """
    model, observed = process.model, np.asfortranarray(observed)
    candidates = finish(model, propose(process, observed, rng), observed, rng, strict)
    discriminator = model.discriminator
    log_odds = discriminator.log_odds(candidates.encoded, candidates.cells, model.binner) if discriminator else 0
    log_odds += model.tilt.log_weights(candidates.cells) if model.tilt else 0
    return candidates.cells, candidates.log_weights + log_odds + rng.standard_exponential(len(observed))


def _candidates_per_row(model: Model, observed: np.ndarray, groups: np.ndarray) -> float:
    usual, maximum = model.candidates, model.settings.candidates
    if maximum == 1 or np.isnan(observed).all() or not (usual > 1 or model.conditionals):
        return usual
    return max(CONDITIONAL_EXTRA * usual, 2) if len(groups) >= MIN_POOLED * (groups.max() + 1) else 2 * maximum - 1


def _condition_groups(observed: np.ndarray) -> np.ndarray:
    """A group number for each row. Rows with the same observed cells can share their candidates."""
    conditions = observed[:, ~np.isnan(observed).all(axis=0)]
    return pd.factorize(row_hashes(conditions))[0] if conditions.size else np.zeros(len(observed), int)


def _accept(
    row_groups: np.ndarray, candidate_groups: np.ndarray, priorities: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Give each group's rows its candidates of highest priority, in random order. Return the indices of both."""
    candidates = np.lexsort((-priorities, candidate_groups))
    rows = np.lexsort((rng.random(len(row_groups)), row_groups))
    groups, offered = row_groups[rows], candidate_groups[candidates]
    positions = np.searchsorted(offered, groups) + np.arange(len(groups)) - np.searchsorted(groups, groups)
    served = positions < np.searchsorted(offered, groups, side="right")
    return rows[served], candidates[positions[served]]
