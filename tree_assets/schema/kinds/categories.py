"""Columns that hold one of a few categories, and the one that is left out."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from tree_assets.schema.kinds.base import BaseColumn


@dataclass(frozen=True, kw_only=True)
class Category(BaseColumn):
    kind: Literal["category"] = "category"

    treatment = "modelled as a category; rare categories are left out"


@dataclass(frozen=True, kw_only=True)
class Boolean(BaseColumn):
    """Its format is the source's two words, such as `TRUE/FALSE`."""

    kind: Literal["boolean"] = "boolean"

    treatment = "modelled as true or false"

    def formatted(self, series: pd.Series) -> pd.Series:
        if series.dtype.kind != "b":
            return series
        true, _, false = (self.format or "true/false").partition("/")
        return series.map({True: true, False: false})


@dataclass(frozen=True, kw_only=True)
class Drop(BaseColumn):
    kind: Literal["drop"] = "drop"

    treatment = "left out"
