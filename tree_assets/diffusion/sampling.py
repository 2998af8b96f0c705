"""Sampling a copy in batches: propose several candidates for each row, and accept by the discriminator's odds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion.conditions import Balance, Conditions, Given
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.process.reverse import ReverseProcess
from tree_assets.diffusion.refine import structural_zeros
from tree_assets.diffusion.refine.gibbs import gibbs_sweep
from tree_assets.diffusion.rows import Rows

BATCH = 4096
MAX_ATTEMPTS = 30
STRICT_ATTEMPTS = 3  # After so many, a row is no longer rejected for breaking an inferred constraint.


class Candidates(NamedTuple):
    """Finished rows that are yet to be accepted."""

    cells: np.ndarray
    encoded: Rows  # the same cells, as the discriminator reads them
    log_weights: np.ndarray  # minus infinity for a row that breaks a rule


def draw(
    model: Model, rows: int, seed: int, workers: Workers, given: Given = None, balance: Balance = None
) -> Iterator[pd.DataFrame]:
    """Yield a copy of so many rows, in batches that each have their own seed. A copy of no rows is one empty batch."""
    conditions = Conditions.for_sampling(model, rows, given, balance)
    return workers.map(_draw_batch, range(0, max(rows, 1), BATCH), ReverseProcess(model), conditions, seed)


def _draw_batch(start: int, process: ReverseProcess, conditions: Conditions, seed: int) -> pd.DataFrame:
    count = min(BATCH, conditions.rows - start)
    # Where all rows are alike, the last batch is drawn whole too, so that a shorter copy is the head of a longer one.
    cells = conditions.observed(start, start + (BATCH if conditions.are_uniform else count), seed)
    if count:
        cells = sample_cells(process, cells, start + np.arange(len(cells)), stream(seed, "draw", start))
    frame = process.model.codec.decode(cells[:count], seed, start, conditions.rows)
    return frame.set_axis(pd.RangeIndex(start, start + count))


def sample_cells(
    process: ReverseProcess, observed: np.ndarray, row_numbers: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Fill in the NaN cells of `observed`, (rows, fields). An error calls the rows by their `row_numbers`."""
    model, cells = process.model, np.empty_like(observed)
    groups, pending = _condition_groups(observed), np.arange(len(observed))
    for attempt in range(MAX_ATTEMPTS):
        # Rows that keep breaking a rule get more candidates, up to the work of a first attempt.
        each = _candidates_per_row(model, observed) * min(2**attempt, max(BATCH // len(pending), 1))
        owners = np.repeat(pending, each)
        candidates = finish(
            model, propose(process, observed[owners], rng), observed[owners], rng, attempt < STRICT_ATTEMPTS
        )
        valid = np.flatnonzero(candidates.log_weights > -np.inf)
        # Accepting the highest of log(odds / uniform) accepts each candidate with probability min(1, odds/M).
        priorities = candidates.log_weights[valid] + rng.standard_exponential(len(valid))
        if model.discriminator:
            priorities += model.discriminator.log_odds(candidates.encoded[valid], model.binner)
        filled, accepted = _accept(groups[pending], groups[owners[valid]], priorities, rng)
        cells[pending[filled]] = candidates.cells[valid[accepted]]
        pending = np.delete(pending, filled)
        if not len(pending):
            return cells
        if attempt >= 3 and not len(filled):
            break
    if np.isnan(observed[pending[0]]).all():
        raise TreeAssetsError("Too few of the rows drawn obey the rules. Loosen the rules, or remove one.")
    raise TreeAssetsError(
        f"No row that obeys the rules could be drawn around the cells given for row {row_numbers[pending[0]]}. "
        "Give fewer or more usual values, or loosen the rules."
    )


def propose(process: ReverseProcess, observed: np.ndarray, rng: np.random.Generator) -> Rows:
    """Run the reverse process for each row of `observed` cells."""
    return process.sample(process.model.space.encode_observed(observed, process.model.marginals, rng), rng)


def finish(
    model: Model, latent: Rows, observed: np.ndarray, rng: np.random.Generator, strict: bool = True
) -> Candidates:
    """Decode latent rows, refine their categories, and enforce the rules."""
    space, clip, fixed = model.space, model.settings.clip_extremes, model.space.observed_codes(observed)
    decoded = space.decode(latent, observed, clip)
    encoded, codes, log_weights = space.encode(decoded), latent.codes, np.zeros(len(latent))
    if model.conditionals:
        codes, log_weights = gibbs_sweep(latent, encoded, fixed, model.conditionals, model.prior, model.binner, rng)
    codes = structural_zeros.repair(codes, fixed, model.zero_matrix, model.allowed_marginals, rng)
    cells = space.with_categories(decoded, codes, observed)
    retyped = np.flatnonzero((codes != latent.codes)[:, len(space.categoricals) :].any(axis=1))
    cells[retyped] = space.decode(Rows(latent.numbers, codes)[retyped], observed[retyped], clip)
    cells, is_valid = model.codec.enforce(cells, ~np.isnan(observed), rng, strict)
    return Candidates(cells, space.update(encoded, decoded, cells), np.where(is_valid, log_weights, -np.inf))


def _candidates_per_row(model: Model, observed: np.ndarray) -> int:
    """Conditional proposals are further from their target, so they get more. With nothing to weigh them by, one."""
    if not np.isnan(observed).all() and (model.discriminator or model.conditionals):
        return 2 * model.settings.candidates - 1
    return model.settings.candidates if model.discriminator else 1


def _condition_groups(observed: np.ndarray) -> np.ndarray:
    """A group number for each row. Rows with the same observed cells can share their candidates."""
    conditions = np.nan_to_num(observed[:, ~np.isnan(observed).all(axis=0)], nan=np.inf)
    return np.unique(conditions, axis=0, return_inverse=True)[1]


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
