"""Quota sampling for `balance`: categories dealt to rows in fixed proportions, within what the rules allow."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from math import isclose, prod
from typing import Any, NamedTuple

import numpy as np

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.diffusion.model import Model
from tree_assets.tables.frames import require

MAX_COMBINATIONS = 100_000  # of the balanced columns that rules name
_RAKING_ITERATIONS = 1000
_TOLERANCE = 0.002


class _Margin(NamedTuple):
    column: str
    field: int
    cells: np.ndarray
    proportions: np.ndarray
    is_even: bool  # true if the user named no proportion


@dataclass(frozen=True)
class Quotas:
    """The proportions in which some fields take their combinations of categories."""

    fields: list[int]
    combinations: np.ndarray  # (combinations, fields)
    proportions: np.ndarray  # (strata, combinations)
    strata: np.ndarray | None  # of each row, where the rules allow the given rows different combinations

    def deal(self, start: int, stop: int, seed: int) -> np.ndarray:
        """The cells of rows `start` to `stop`, in random order. A stratum's counts are right to within a row."""
        rng, dealt = stream(seed, "balance", self.fields[0], start), np.empty(stop - start, int)
        for stratum, proportions in enumerate(self.proportions):
            rows = (
                np.arange(stop - start) if self.strata is None else np.flatnonzero(self.strata[start:stop] == stratum)
            )
            before = start if self.strata is None else int((self.strata[:start] == stratum).sum())
            used = np.flatnonzero(proportions > 1e-9)
            dealt[rows] = used[rng.permutation(_apportion(proportions[used], before, before + len(rows)))]
        return self.combinations[dealt]


def fit_quotas(model: Model, given: np.ndarray, balance: Mapping[str, Mapping[Any, float] | None]) -> list[Quotas]:
    """The quotas for `balance` beside the `given` cells. The columns that rules name share one."""
    margins = [_margin(model, column, named) for column, named in balance.items()]
    for own in margins:
        if not np.isnan(given[:, own.field]).all():
            raise TreeAssetsError(f"Column {own.column!r} is in both given and balance. Take it out of one.")
    ruled = {name for rule in model.codec.schema.rules for name in rule.names}
    tied = [own for own in margins if own.column in ruled]
    free = [
        Quotas([own.field], own.cells[:, None], own.proportions[None], None)
        for own in margins
        if own.column not in ruled
    ]
    return [*free, _joint_quotas(model, given, tied)] if tied and len(given) else free


def _joint_quotas(model: Model, given: np.ndarray, margins: list[_Margin]) -> Quotas:
    """Rake the table of given rows by combinations, whose forbidden cells are zero, to the proportions asked for."""
    names, fields = " and ".join(repr(own.column) for own in margins), [own.field for own in margins]
    if prod(len(own.cells) for own in margins) > MAX_COMBINATIONS:
        raise TreeAssetsError(f"{names} have more than {MAX_COMBINATIONS:,} combinations. Balance fewer columns.")
    indices = np.array(list(product(*(range(len(own.cells)) for own in margins))))
    combinations = np.column_stack([own.cells[column] for own, column in zip(margins, indices.T, strict=True)])
    allowed, strata, sizes = np.unique(
        _allowed(model, given, fields, combinations), axis=0, return_inverse=True, return_counts=True
    )
    # An even balance is over the categories that the rules leave possible.
    targets = [
        own.proportions * (np.bincount(column, allowed.any(axis=0)) > 0 if own.is_even else 1)
        for own, column in zip(margins, indices.T, strict=True)
    ]
    table, weights = allowed.astype(float), sizes[:, None] / sizes.sum()
    for _ in range(_RAKING_ITERATIONS if allowed.any(axis=1).all() else 0):
        errors = []
        for column, target in zip(indices.T, targets, strict=True):
            table /= table.sum(axis=1, keepdims=True) + 1e-300
            reached = np.bincount(column, (table * weights).sum(axis=0))
            errors.append(np.abs(reached - target / target.sum()).max())
            table *= (target / target.sum() / (reached + 1e-300))[column]
        if max(errors) < 1e-6:
            break
    if not table.any(axis=1).all() or max(errors) > _TOLERANCE:
        raise TreeAssetsError(
            f"The rules and the given values do not allow that balance of {names}. "
            "Ask for other shares, or balance fewer columns."
        )
    return Quotas(fields, combinations, table / table.sum(axis=1, keepdims=True), strata if len(given) > 1 else None)


def _allowed(model: Model, given: np.ndarray, fields: list[int], combinations: np.ndarray) -> np.ndarray:
    """(given rows, combinations): whether the rules allow that row to have that combination in `fields`."""
    allowed, step = np.empty((len(given), len(combinations)), bool), max(MAX_COMBINATIONS // len(combinations), 1)
    for start in range(0, len(given), step):
        cells = given[start : start + step].repeat(len(combinations), axis=0)
        cells[:, fields] = np.tile(combinations, (len(cells) // len(combinations), 1))
        allowed[start : start + step] = model.codec.admits(cells).reshape(-1, len(combinations))
    return allowed


def _margin(model: Model, column: str, named: Mapping[Any, float] | None) -> _Margin:
    """Equal proportions, or those `named`, with what they leave going to the other categories as in the source."""
    require([column], model.codec.schema.names, "The balance column")
    field = model.codec.field_of(column) if column in model.modelled_columns else None
    found = None if field is None else model.space.marginal_of(field, model.marginals)
    if field is None or found is None:
        raise TreeAssetsError(f"balance needs a column of a few categories, and {column!r} is not one. Use given.")
    present = ~np.isnan(found[0]) & (found[0] != model.codec.missing_code(field))
    cells, real = found[0][present], found[1][present]
    if not len(cells):
        raise TreeAssetsError(f"Column {column!r} has no category that enough rows share, so it cannot be balanced.")
    if named is None:
        return _Margin(column, field, cells, np.full(len(cells), 1 / len(cells)), True)
    if not isinstance(named, Mapping) or not all(isinstance(own, int | float) and own >= 0 for own in named.values()):
        raise TreeAssetsError(f"balance needs a share from 0 to 1 for each category of {column!r} that it names.")
    proportions = np.full(len(cells), np.nan)
    for category, proportion in named.items():
        matches = cells == model.codec.encode_values({column: category})[0, field]
        if not matches.any():
            raise TreeAssetsError(f"Too few rows have {category!r} in column {column!r}. Leave it out of balance.")
        proportions[matches] = proportion
    rest, others = 1 - np.nansum(proportions), np.isnan(proportions)
    if not isclose(rest, 0, abs_tol=0.011) and (rest < 0 or not others.any()):
        raise TreeAssetsError(f"The shares that balance gives {column!r} add up to {1 - rest:g}. Make that 1.")
    proportions[others] = max(rest, 0) * real[others] / real[others].sum()
    return _Margin(column, field, cells, proportions / proportions.sum(), False)


def _apportion(proportions: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Seats `start` to `stop` by the Sainte-Laguë method, under which every prefix has the right proportions."""
    firsts = np.maximum((start - len(proportions)) * proportions - 1, 0).astype(int)
    quotients = [
        (np.arange(first, (stop + len(proportions)) * own + 1) + 0.5) / own
        for first, own in zip(firsts, proportions, strict=True)
    ]
    parties = np.repeat(np.arange(len(proportions)), [len(own) for own in quotients])
    return parties[np.argsort(np.concatenate(quotients), kind="stable")][start - firsts.sum() : stop - firsts.sum()]
