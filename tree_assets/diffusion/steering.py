"""What `given` and `balance` ask of each row of a copy, and the real rows that such a copy should resemble."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isclose
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.sample import Partial
from tree_assets.tables.frames import require

Given: TypeAlias = Mapping[Any, Any] | pd.DataFrame | None
Balance = str | Mapping[Any, Mapping[Any, float]] | None

_ROWS_IN_A_BAND = 100  # real rows that count as having about the given number


@dataclass(frozen=True)
class _Shares:
    field: int
    cells: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True)
class Steering:
    given: Partial  # one row that stands for all, or else a row for each
    row_by_row: bool
    balanced: list[_Shares]

    @classmethod
    def of(cls, model: Model, given: Given, balance: Balance) -> Self:
        if isinstance(given, Mapping | pd.Series):
            partial = _one_row(model, dict(given))
        elif isinstance(given, pd.DataFrame):
            partial = Partial(*model.codec.encode_known(given))
        elif given is None:
            partial = Partial.blank(1, model)
        else:
            raise TreeAssetsError('given must be a mapping, such as {"country": "NO"}, or a DataFrame of partial rows.')
        asked = {} if balance is None else balance if isinstance(balance, Mapping) else {balance: None}
        balanced = [_shares(model, str(column), shares) for column, shares in asked.items()]
        for own in balanced:
            if partial.known[:, own.field].any():
                column = model.codec.fields[own.field].column
                raise TreeAssetsError(f"Column {column!r} is in both given and balance. Take it out of one.")
        return cls(partial, isinstance(given, pd.DataFrame), balanced)

    def rows(self, start: int, stop: int, seed: int) -> Partial:
        places = np.arange(start, stop)
        partial = self.given[places if self.row_by_row else 0 * places]
        for own in self.balanced:
            turns = stream(seed, "balance", own.field, start).permutation(_in_turn(own.shares, start, stop))
            partial.cells[:, own.field], partial.known[:, own.field] = own.cells[turns], True
        return partial


def comparable_rows(frame: pd.DataFrame, model: Model, given: Given, balance: Balance, seed: int) -> pd.DataFrame:
    """As many rows of `frame` as can be had, none twice, in which the steered columns are spread as in the copy."""
    steering = Steering.of(model, given, balance)
    wanted = steering.rows(0, len(steering.given) if steering.row_by_row else 10_000, seed)
    fields = np.flatnonzero(wanted.known.all(axis=0))
    if not len(frame) or not len(fields):
        return frame
    cells, bands = model.codec.encode(frame), max((len(frame) / _ROWS_IN_A_BAND) ** (1 / len(fields)), 2)
    both = np.vstack([cells[:, fields], wanted.cells[:, fields]])
    for column, field in zip(both.T, fields, strict=True):
        if not model.codec.fields[field].levels and model.space.place_of(int(field)) is None:
            ranks = np.searchsorted(np.sort(cells[:, field]), column) / (len(frame) + 1)
            column[:] = np.where(np.isnan(column), np.nan, np.floor(ranks * bands))
    strata = np.unique(np.nan_to_num(both, nan=-np.inf), axis=0, return_inverse=True)[1]
    real, asked = strata[: len(frame)], strata[len(frame) :]
    have, want = (np.bincount(part, minlength=strata.max() + 1) for part in (real, asked))
    # A few thin strata must not shrink all the others to nothing.
    scale = np.quantile((have / np.maximum(want, 1))[asked], 0.05, method="lower")
    order = stream(seed, "comparable").permutation(len(frame))
    turn = pd.Series(real[order]).groupby(real[order]).cumcount().to_numpy()
    rows = frame.iloc[np.sort(order[turn < np.round(want * scale)[real[order]]])]
    if steering.row_by_row or not len(rows):
        return rows
    exact = model.codec.decode(
        np.where(steering.given.known, steering.given.cells, model.space.snapped(cells[:1])), seed, 0, 1
    )
    return rows.assign(**{str(name): exact[str(name)].iloc[0] for name in given or () if str(name) in exact})


def _one_row(model: Model, given: dict[Any, Any]) -> Partial:
    for column, value in given.items():
        if not pd.api.types.is_scalar(value) or pd.isna(value):
            raise TreeAssetsError(
                f"given needs one value for column {column!r}. For several, give a DataFrame of partial rows."
            )
    return Partial(*model.codec.encode_known(pd.DataFrame({column: [value] for column, value in given.items()}, [0])))


def _shares(model: Model, column: str, named: Mapping[Any, float] | None) -> _Shares:
    """Equal shares; or those named, with what they leave going to the other levels in their real proportions."""
    require([column], model.codec.schema.names, "The balance column")
    field = model.codec.field_of(column)
    found = (
        None if field is None or column not in model.modelled_columns else model.space.levels_of(field, model.shares)
    )
    if field is None or found is None:
        raise TreeAssetsError(f"balance needs a column of a few levels, and {column!r} is not one. Use given instead.")
    cells, real = found
    present = ~np.isnan(cells) & (cells != model.codec.missing_code(field))
    cells, real = cells[present], real[present]
    if not len(cells):
        raise TreeAssetsError(f"Column {column!r} has no level that enough rows share, so it cannot be balanced.")
    if named is None:
        return _Shares(field, cells, np.full(len(cells), 1 / len(cells)))
    if not isinstance(named, Mapping) or not all(
        isinstance(share, int | float) and share >= 0 for share in named.values()
    ):
        raise TreeAssetsError(f"balance needs a share from 0 to 1 for each level of {column!r} that it names.")
    shares = np.full(len(cells), np.nan)
    for level, share in named.items():
        matches = cells == _one_row(model, {column: level}).cells[0, field]
        if not matches.any():
            raise TreeAssetsError(
                f"Too few rows, or none, have {level!r} in column {column!r}. Leave it out of balance."
            )
        shares[matches] = share
    rest, others = 1 - np.nansum(shares), np.isnan(shares)
    if not isclose(rest, 0, abs_tol=0.011) and (rest < 0 or not others.any()):
        raise TreeAssetsError(f"The shares that balance gives {column!r} add up to {1 - rest:g}. Make that 1.")
    shares[others] = max(rest, 0) * real[others] / real[others].sum()
    kept = shares > 1e-9
    return _Shares(field, cells[kept], shares[kept] / shares[kept].sum())


def _in_turn(shares: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The levels of rows `start` to `stop`, dealt so that the shares hold to within a row however many are drawn."""
    firsts = np.maximum((start - len(shares)) * shares - 1, 0).astype(int)
    dues = [
        (np.arange(first, (stop + len(shares)) * share + 1) + 0.5) / share
        for first, share in zip(firsts, shares, strict=True)
    ]
    levels = np.repeat(np.arange(len(shares)), [len(own) for own in dues])
    return levels[np.argsort(np.concatenate(dues), kind="stable")][start - firsts.sum() : stop - firsts.sum()]
