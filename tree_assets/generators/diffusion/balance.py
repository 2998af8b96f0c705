"""Quota sampling for `balance`: categories are assigned to rows in fixed proportions, as far as the rules allow."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from math import isclose, prod
from typing import Any, NamedTuple

import numpy as np

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.frames.columns import require_columns
from tree_assets.generators.diffusion.model import Model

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
class CategoryQuotas:
    """The proportions in which some fields take their combinations of categories."""

    fields: list[int]
    combinations: np.ndarray  # (combinations, fields)
    proportions: np.ndarray  # (strata, combinations)
    strata: np.ndarray | None  # each row's stratum, if the rules allow different combinations for different given rows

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


def fit_quotas(
    model: Model, given: np.ndarray, balance: Mapping[str, Mapping[Any, float] | None]
) -> list[CategoryQuotas]:
    """The quotas for `balance`, subject to the `given` cells. All columns that rules mention share a joint quota."""
    margins = [_margin(model, column, named) for column, named in balance.items()]
    for margin in margins:
        if not np.isnan(given[:, margin.field]).all():
            raise TreeAssetsError(f"Column {margin.column!r} is in both given and balance. Take it out of one.")
    rule_columns = {name for rule in model.codec.schema.rules for name in rule.names}
    constrained = [margin for margin in margins if margin.column in rule_columns]
    free = [
        CategoryQuotas([margin.field], margin.cells[:, None], margin.proportions[None], None)
        for margin in margins
        if margin.column not in rule_columns
    ]
    return [*free, _joint_quotas(model, given, constrained)] if constrained and len(given) else free


def _joint_quotas(model: Model, given: np.ndarray, margins: list[_Margin]) -> CategoryQuotas:
    """The joint quotas, found by raking a table of given rows × combinations to the requested proportions.

    The cells that the rules forbid are structural zeros of that table.
    """
    names, fields = " and ".join(repr(margin.column) for margin in margins), [margin.field for margin in margins]
    if prod(len(margin.cells) for margin in margins) > MAX_COMBINATIONS:
        raise TreeAssetsError(f"{names} have more than {MAX_COMBINATIONS:,} combinations. Balance fewer columns.")
    indices = np.array(list(product(*(range(len(margin.cells)) for margin in margins))))
    combinations = np.column_stack([margin.cells[column] for margin, column in zip(margins, indices.T, strict=True)])
    allowed, strata, sizes = np.unique(
        _allowed(model, given, fields, combinations), axis=0, return_inverse=True, return_counts=True
    )
    # An even balance is over the categories that the rules leave possible.
    targets = [
        margin.proportions * (np.bincount(column, allowed.any(axis=0)) > 0 if margin.is_even else 1)
        for margin, column in zip(margins, indices.T, strict=True)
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
    return CategoryQuotas(
        fields, combinations, table / table.sum(axis=1, keepdims=True), strata if len(given) > 1 else None
    )


def _allowed(model: Model, given: np.ndarray, fields: list[int], combinations: np.ndarray) -> np.ndarray:
    """Whether the rules allow each given row to have each combination in `fields`, as (given rows, combinations)."""
    allowed, step = np.empty((len(given), len(combinations)), bool), max(MAX_COMBINATIONS // len(combinations), 1)
    for start in range(0, len(given), step):
        cells = given[start : start + step].repeat(len(combinations), axis=0)
        cells[:, fields] = np.tile(combinations, (len(cells) // len(combinations), 1))
        allowed[start : start + step] = model.codec.admits(cells).reshape(-1, len(combinations))
    return allowed


def _margin(model: Model, column: str, named: Mapping[Any, float] | None) -> _Margin:
    """The target proportions of a column: equal ones, or those `named`.

    Whatever the named proportions leave is shared by the other categories in the source's proportions.
    """
    require_columns([column], model.codec.schema.names, "The balance column")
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
    if not isinstance(named, Mapping) or not all(
        isinstance(share, int | float) and share >= 0 for share in named.values()
    ):
        raise TreeAssetsError(f"balance needs a share from 0 to 1 for each category of {column!r} that it names.")
    proportions = np.full(len(cells), np.nan)
    for category, proportion in named.items():
        matches = cells == model.codec.encode_values({column: category})[0, field]
        if not matches.any():
            raise TreeAssetsError(f"Too few rows have {category!r} in column {column!r}. Leave it out of balance.")
        proportions[matches] = proportion
    rest, is_unnamed = 1 - np.nansum(proportions), np.isnan(proportions)
    if not isclose(rest, 0, abs_tol=0.011) and (rest < 0 or not is_unnamed.any()):
        raise TreeAssetsError(f"The shares that balance gives {column!r} add up to {1 - rest:g}. Make that 1.")
    proportions[is_unnamed] = max(rest, 0) * real[is_unnamed] / real[is_unnamed].sum()
    return _Margin(column, field, cells, proportions / proportions.sum(), False)


def _apportion(proportions: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Seats `start` to `stop` by the Sainte-Laguë method, under which every prefix has the right proportions."""
    firsts = np.maximum((start - len(proportions)) * proportions - 1, 0).astype(int)
    quotients = [
        (np.arange(first, (stop + len(proportions)) * proportion + 1) + 0.5) / proportion
        for first, proportion in zip(firsts, proportions, strict=True)
    ]
    parties = np.repeat(np.arange(len(proportions)), [len(party_quotients) for party_quotients in quotients])
    return parties[np.argsort(np.concatenate(quotients), kind="stable")][start - firsts.sum() : stop - firsts.sum()]
