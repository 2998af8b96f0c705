"""The training and validation rows as bin codes. The table is binned once, for all the sub-models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, starmap

import numpy as np
import pandas as pd

from tree_assets.ensemble.bins import BinnedRows, Bins
from tree_assets.ensemble.features import Features
from tree_assets.ensemble.folds import Fold
from tree_assets.ensemble.linear import Linear, mean_linear
from tree_assets.ensemble.objective import Objective
from tree_assets.ensemble.response import Response
from tree_assets.ensemble.trees import BoostedTrees
from tree_assets.schema.kinds.catalogue import MeasuredColumn
from tree_assets.schema.options import ColumnOptions

_LISTED = 20


@dataclass(frozen=True)
class Encoder:
    """The fitted transform from a table's columns to bin codes."""

    inputs: list[str]  # the columns that fitting was given, in order
    features: Features
    bins: Bins
    columns: dict[str, ColumnOptions]  # the options that the user declared for the input columns

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """Bin codes, (rows, features)."""
        return self.bins.encode(self.features.matrix(frame))


@dataclass(frozen=True)
class Binned:
    """The encoded training and validation rows, with everything that all the sub-models share."""

    encoder: Encoder
    objective: Objective
    train: BinnedRows
    valid: BinnedRows
    folds: list[Fold]
    linear: list[Linear]  # a linear model for each fold, or an empty list
    warnings: list[str]
    response: Response
    clock: MeasuredColumn | None = None  # the feature that tells a row's date
    dates: int = 0  # how many the training rows have, if they are split by time

    @property
    def names(self) -> list[str]:
        return self.encoder.features.names

    @property
    def notes(self) -> list[str]:
        """What was chosen for the user: the features, and any trend or log link."""
        columns, target = self.encoder.features.columns, self.objective.target
        more = f", and {len(columns) - _LISTED:,} more" if len(columns) > _LISTED else ""
        notes = [f"{target!r} is predicted from {', '.join(map(repr, columns[:_LISTED]))}{more}."]
        if unused := [name for name in self.encoder.inputs if name not in (*columns, self.response.exposure_name)]:
            notes.append(
                f"Not used, as keys, personal, dropped or uninformative: {', '.join(map(repr, unused[:_LISTED]))}."
            )
        if self.response.trend:
            notes.append(f"The latest dates favour a trend, so the model learns {self.response.trend.description}.")
        if self.objective.has_log_link:
            notes.append(
                f"The model learns effects as percentages (`loss: {self.objective.loss}`), which suits a skewed target "
                "that is never negative, such as a price or a count."
            )
        return notes

    @property
    def averaged(self) -> list[int]:
        """The folds whose models are averaged: the fold that trains on every row if there is one, or else all folds."""
        return [i for i, fold in enumerate(self.folds) if not len(fold.held_out)] or list(range(len(self.folds)))

    @cached_property
    def held_out(self) -> BinnedRows:
        """The rows that each fold holds out, then the validation rows."""
        return self.train.take(np.concatenate([fold.held_out for fold in self.folds])).concatenate(self.valid)

    @property
    def held_out_parts(self) -> list[slice]:
        """The slice of `held_out` that belongs to each fold, followed by that of the validation rows."""
        ends = np.cumsum([0, *(len(fold.held_out) for fold in self.folds), len(self.valid.y)]).tolist()
        return list(starmap(slice, pairwise(ends)))

    @property
    def origins(self) -> np.ndarray | None:
        """For each row of `held_out`, the latest time that its model was trained on, if the rows have times."""
        if (times := self.train.times) is None:
            return None
        latest = [*(np.nanmax(times[fold.train]) for fold in self.folds), np.nanmax(times)]
        return np.repeat(latest, [part.stop - part.start for part in self.held_out_parts])

    def held_out_margins(self, models: Sequence[Linear | BoostedTrees]) -> np.ndarray:
        """The margins of `held_out`. `models` has one for each fold, and a last one for the validation rows."""
        codes, pairs = self.held_out.codes, zip(models, self.held_out_parts, strict=True)
        return np.concatenate([model.margins(codes[part], self.objective.outputs) for model, part in pairs])

    def first_folds(self, count: int) -> "Binned":
        return replace(self, folds=self.folds[:count], linear=self.linear[:count])

    @cached_property
    def mean_linear(self) -> Linear:
        return mean_linear([self.linear[i] for i in self.averaged])
