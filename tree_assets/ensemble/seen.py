"""The rows that a predictor has learnt from, so that a later one can be compared with it on rows that neither saw."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.util import hash_array

from tree_assets.core.records import Array
from tree_assets.ensemble.predictor import Predictor
from tree_assets.ensemble.split import TEST, Splits
from tree_assets.ensemble.target import read_target
from tree_assets.frames.categorical import text_hashes
from tree_assets.frames.columns import with_text_labels
from tree_assets.schema.table import Schema


@dataclass(frozen=True)
class SeenRows:
    """Hashes of the rows that a predictor was trained on: of their group if it split by one, or their features."""

    columns: list[str]
    hashes: Array

    @classmethod
    def of(cls, rows: pd.DataFrame, columns: list[str]) -> Self:
        return cls(columns, np.unique(_hashes(rows, columns)))

    def contains(self, rows: pd.DataFrame) -> np.ndarray:
        return np.isin(_hashes(rows, self.columns), self.hashes)


def on_unseen_rows(
    frame: pd.DataFrame, schema: Schema, splits: Splits, new: Predictor, old: Predictor, seen: SeenRows
) -> dict[str, np.ndarray] | str:
    """The targets and both models' predictions for the test rows that `old` has not seen, or why there are none."""
    new_objective, old_objective, frame = new.objective, old.objective, with_text_labels(frame)
    if bool(new_objective.classes) != bool(old_objective.classes):
        return "one of the two predictors takes the target for a number, and the other for a category"
    if not {*seen.columns, *old.columns} <= set(frame):
        return "the source has lost a column that the published predictor reads"
    test = splits.rows(TEST)
    test = old.scorable(frame, test[~seen.contains(frame.iloc[test])])
    if not len(test):
        return "the published predictor has seen all the test rows"
    rows, y = frame.iloc[test], read_target(frame, schema, str(new_objective.target), splits.loss).iloc[test]
    old_predictions = old.predict(rows)
    if new_objective.classes:
        by_class = pd.DataFrame(old_predictions, columns=old_objective.classes)
        old_predictions = by_class.reindex(columns=new_objective.classes, fill_value=0).to_numpy()
    units = {"groups" if splits.horizon is None else "dates": splits.units[test]} if len(splits.units) else {}
    return {
        "y": new_objective.observed(y),
        "ensemble": new.predict(rows),
        "baseline": old_predictions,
        **units,
    }


def _hashes(rows: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Hash each row by value and not by dtype, since one new missing cell turns a column of integers into floats."""
    hashes = np.zeros(len(rows), np.uint64)
    for _, cells in with_text_labels(rows)[columns].items():
        is_number = cells.dtype.kind in "iufb"
        cell_hashes = hash_array(cells.to_numpy(float, na_value=np.nan) + 0.0) if is_number else text_hashes(cells)
        hashes = hash_array(hashes) ^ cell_hashes
    return hashes
