"""The cells that are fixed before a row is drawn, by `given`, `balance`, `unique` or `impute`, checked in one place."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.generators.diffusion.balance import CategoryQuotas, fit_quotas
from tree_assets.generators.diffusion.model import Model
from tree_assets.generators.steering import Balance, Given
from tree_assets.learning.codec import Codec


@dataclass(frozen=True)
class Conditions:
    """The observed cells of each row to be drawn. Cells that are added to the user's never break a declared rule."""

    codec: Codec
    rows: int
    given: np.ndarray  # (rows, fields), or (1, fields) for all rows; NaN where a cell is to be drawn
    quotas: list[CategoryQuotas]

    @classmethod
    def for_sampling(cls, model: Model, rows: int, given: Given, balance: Balance) -> Self:
        """Check the arguments of `Synthesizer.sample`, and raise `TreeAssetsError` if no copy can satisfy them."""
        cells = _given_cells(model.codec, given)
        if isinstance(given, pd.DataFrame) and rows != len(given):
            raise TreeAssetsError(
                f"given has {len(given):,} partial rows, and each yields one row, but {rows:,} were asked for."
            )
        model.codec.refuse_repeats(cells if len(cells) > 1 else cells.repeat(min(rows, 2), axis=0))
        _refuse_broken(model.codec, cells, "The given values")
        asked = {} if balance is None else balance if isinstance(balance, Mapping) else {balance: None}
        return cls(
            model.codec, rows, cells, fit_quotas(model, cells, {str(name): shares for name, shares in asked.items()})
        )

    @classmethod
    def for_imputation(cls, model: Model, frame: pd.DataFrame) -> Self:
        """Condition on the non-missing cells of real rows. They are kept as they are, even where they break a rule."""
        return cls(model.codec, len(frame), model.codec.encode_observed(frame, strict=False), [])

    @property
    def are_uniform(self) -> bool:
        """Whether every row has the same conditions."""
        return len(self.given) == 1 and not (self.quotas or self.codec.uniques or self.codec.unique_sets)

    @property
    def are_steered(self) -> bool:
        """Whether the user has fixed any cell, so that the rows are not meant to have the real statistics."""
        return bool(self.quotas) or not np.isnan(self.given).all()

    def steered(self, start: int, stop: int, seed: int) -> np.ndarray:
        """The cells that `given` and `balance` fix in rows `start` to `stop`, and NaN elsewhere."""
        cells = self.given.repeat(stop - start, axis=0) if len(self.given) == 1 else self.given[start:stop].copy()
        for quotas in self.quotas:
            cells[:, quotas.fields] = quotas.deal(start, stop, seed)
        return cells

    def observed(self, start: int, stop: int, seed: int) -> np.ndarray:
        """The `steered` cells, plus each row's value of every unique column and the auxiliary fields that follow."""
        cells = self.codec.with_unique_values(self.steered(start, stop, seed), start, self.rows, seed)
        _refuse_broken(self.codec, cells, "The values that are given, balanced or unique", start)
        return cells if self.are_uniform else self.codec.measured(cells)

    def made_unique(self, drawn: np.ndarray) -> Self:
        """Fix the missing cells of each unique column, at the unused values nearest to those `drawn` for them."""
        cells = self.given.copy()
        for unique in self.codec.uniques:
            column, allowed = cells[:, unique.field], self.codec.admits(cells)
            for direction in (1, -1):
                missing = np.flatnonzero(np.isnan(column) & ~np.isnan(drawn[:, unique.field]))
                column[missing] = unique.nearest_unused(drawn[missing, unique.field], column, direction)
                column[missing[(allowed & ~self.codec.admits(cells))[missing]]] = np.nan
            if np.isnan(column[missing]).any():
                raise TreeAssetsError(
                    f"Column {unique.column.name!r} has too few unused values that obey the rules to fill its empty "
                    "cells. Widen its limits, or loosen the rules."
                )
        return replace(self, given=self.codec.measured(cells))


def _given_cells(codec: Codec, given: Given) -> np.ndarray:
    if isinstance(given, pd.DataFrame):
        return codec.encode_observed(given)
    if not isinstance(given, Mapping | pd.Series | None):
        raise TreeAssetsError('given must be a mapping, such as {"country": "NO"}, or a DataFrame of partial rows.')
    return codec.encode_values({} if given is None else dict(given))


def _refuse_broken(codec: Codec, cells: np.ndarray, subject: str, first_row: int = 0) -> None:
    for rule, holds in codec.admitted_by_rule(cells).items():
        if not holds.all():
            where = f" in row {first_row + np.argmin(holds) + 1}" if len(cells) > 1 else ""
            raise TreeAssetsError(f"{subject} break `{rule}`{where}. Give others, or fewer.")
