"""Sampling histories: the first rows from the diffusion model, and then the k-th row of every history in one batch."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion.conditions import Balance, Given
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.sampling import draw
from tree_assets.generators.conditional.rows import RowModel
from tree_assets.relational.histories.layout import LENGTH
from tree_assets.relational.histories.model import Transitions
from tree_assets.tables.categorical import row_hashes

CELLS_AT_ONCE = 4_000_000  # Each batch takes as many steps as its longest history has rows, so batches are large.
_MAX_HISTORIES_AT_ONCE = 16_384
_SURPLUS = 1.05


def draw_histories(
    model: Model,
    transitions: Transitions,
    entities: int,
    rows: int | None,
    seed: int,
    workers: Workers,
    given: Given = None,
    balance: Balance = None,
) -> Iterator[pd.DataFrame]:
    """Yield batches of whole histories: as many as fit into so many `rows` or, if that is None, so many `entities`."""
    _refuse_varying(transitions, given, balance)
    if isinstance(given, pd.DataFrame) and (rows is not None or entities != len(given)):
        raise TreeAssetsError(f"given has {len(given):,} partial rows, and each yields one history. Ask for no number.")

    def first_rows(count: int) -> pd.DataFrame:
        first = pd.concat(draw(model, count, seed, workers, given, balance), ignore_index=True)
        keys = first[[name for name in transitions.codec.schema.entity if name in first]]
        is_alone = keys.isna().all(axis=1) & bool(keys.shape[1])  # A row without a key is an entity of its own.
        # An equation with other columns can give a length that no real history comes near.
        return first.assign(**{LENGTH: first[LENGTH].clip(1, transitions.max_length).mask(is_alone, 1)})

    if rows is None:
        first = first_rows(entities)
    else:
        first = first_rows(int(np.ceil(_SURPLUS * rows / transitions.mean_length)))
        while (total := first[LENGTH].sum()) < rows:
            first = first_rows(int(np.ceil(_SURPLUS * len(first) * rows / total)))
        first = first.iloc[: max(np.searchsorted(first[LENGTH].cumsum(), rows, side="right"), 1)]
    ends = np.r_[0, first[LENGTH].cumsum()].astype(int)
    numbers = (
        ends[:-1] * len(transitions.codec.fields) // CELLS_AT_ONCE + np.arange(len(first)) // _MAX_HISTORIES_AT_ONCE
    )
    bounds = [0, *np.flatnonzero(np.diff(numbers)) + 1, len(first)]
    batches = ((first.iloc[start:stop], int(ends[start])) for start, stop in pairwise(bounds))
    return workers.map(_draw_batch, batches, transitions, int(ends[-1]), seed)


def _refuse_varying(transitions: Transitions, given: Given, balance: Balance) -> None:
    balanced = [] if balance is None else balance if isinstance(balance, Mapping) else [balance]
    named = given.keys() if isinstance(given, Mapping | pd.DataFrame | pd.Series) else []
    for name in map(str, [*named, *balanced]):
        if name in transitions.codec.schema.names and name not in transitions.fixed:
            raise TreeAssetsError(
                f"Column {name!r} changes within a history, so it cannot be given or balanced. "
                "Only a column that is fixed for each entity can."
            )


def _draw_batch(batch: tuple[pd.DataFrame, int], transitions: Transitions, total_rows: int, seed: int) -> pd.DataFrame:
    (first, first_row), codec = batch, transitions.codec
    cells, lengths, histories = codec.encode(first), first[LENGTH].to_numpy(int), np.arange(len(first))
    is_categorical = np.array([own.cardinality > 0 for own in codec.fields])
    cells[np.isnan(cells) & is_categorical] = 0  # the stand-in of a column with no common category among first rows
    if transitions.rows and len(first):
        rng = stream(seed, "histories", first_row)
        histories, cells = _continued(transitions, transitions.rows, cells, lengths, rng)
    else:
        histories, cells = histories.repeat(lengths), cells.repeat(lengths, axis=0)
    frame = codec.decode(cells, seed, first_row, total_rows)
    frame[transitions.fixed] = first[transitions.fixed].iloc[histories].reset_index(drop=True)
    return frame


def _continued(
    transitions: Transitions, model: RowModel, first: np.ndarray, lengths: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The history and the cells of every row, in order.

    A history ends early if no next row obeys the rules, or if its time runs past the end of the real table.
    """
    repaired, is_valid = model.enforce(first, rng, strict=True)
    first = np.where(is_valid[:, None], repaired, first)
    summaries, histories = transitions.summaries(first, lengths, model.drawn), np.arange(len(first))
    seen = _Seen(transitions.distinct)
    seen.add(histories, first)
    parts = [(histories, first)]
    while len(histories := histories[lengths[histories] > len(parts)]):
        context = summaries.context(histories)
        cells, is_drawn = model.sample(context, partial(_follows, transitions, seen, histories, context.cells), rng)
        if transitions.deadline:
            is_drawn &= ~(cells[:, transitions.deadline[0]] > transitions.deadline[1])
        histories, cells = histories[is_drawn], cells[is_drawn]
        summaries.add(histories, cells)
        seen.add(histories, cells)
        parts.append((histories, cells))
    histories, cells = (np.concatenate(own) for own in zip(*parts, strict=True))
    order = np.argsort(histories, kind="stable")
    return histories[order], cells[order]


class _Seen:
    """The values that each history has had, in each set of fields that must not repeat."""

    def __init__(self, sets: list[list[int]]) -> None:
        self._sets = [(fields, set[int]()) for fields in sets]

    def add(self, histories: np.ndarray, cells: np.ndarray) -> None:
        for fields, hashes in self._sets:
            is_whole = ~np.isnan(cells[:, fields]).any(axis=1)
            hashes.update(row_hashes(np.column_stack([histories, cells[:, fields]])[is_whole]).tolist())

    def are_new(self, histories: np.ndarray, cells: np.ndarray) -> np.ndarray:
        is_new = np.ones(len(cells), bool)
        for fields, hashes in self._sets:
            is_new &= [own not in hashes for own in row_hashes(np.column_stack([histories, cells[:, fields]])).tolist()]
        return is_new


def _follows(
    transitions: Transitions,
    seen: _Seen,
    histories: np.ndarray,
    previous: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
) -> np.ndarray:
    """Whether each row sorts no earlier than the one before, with an empty time last, and repeats no unique value."""
    is_in_order = np.ones(len(rows), bool)
    for field in reversed(transitions.order):
        now, before = (np.where(np.isnan(own), np.inf, own) for own in (cells[:, field], previous[rows, field]))
        is_in_order = (now > before) | ((now == before) & is_in_order)
    return is_in_order & seen.are_new(histories[rows], cells)
