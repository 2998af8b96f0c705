"""A predictor's results for a table: a prediction for each row, and what the metrics and the report need."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from tree_assets.core.records import Array, Frame
from tree_assets.ensemble.objective import Objective
from tree_assets.ensemble.options import Splitting
from tree_assets.ensemble.predictor import Predictor
from tree_assets.ensemble.split import PARTS, TEST, Splits
from tree_assets.ensemble.target import read_target
from tree_assets.tables.categorical import category_text
from tree_assets.tables.frames import named
from tree_assets.tables.kinds.times import Date, Datetime, Duration
from tree_assets.tables.schema import Schema


@dataclass(frozen=True)
class Evaluation:
    predictions: Frame
    test_rows: dict[str, Array]  # y, ensemble and baseline; and dates or groups, if the split was by them
    summary: dict[str, Any]  # holds no category and no value of the table


def evaluate(
    frame: pd.DataFrame,
    schema: Schema,
    target: str,
    splits: Splits,
    predictor: Predictor,
    options: Splitting,
    n_jobs: int | None = None,
    positions: np.ndarray | None = None,
) -> Evaluation:
    """Predict every row, and keep the test rows' targets beside the ensemble's and the baseline's predictions.

    `positions` says where each row stood in the source, if some were dropped.
    """
    predicted, test = predictor.predict(frame, n_jobs), splits.rows(TEST)
    y = read_target(frame, schema, target, splits.loss).iloc[test]
    test_rows = {
        "y": predictor.objective.encode(y) + predictor.objective.centre,
        "ensemble": predicted[test],
        "baseline": predictor.baseline.predict(frame.iloc[test], n_jobs),
    }
    if len(splits.units):
        test_rows["dates" if options.time else "groups"] = splits.units[test]

    keys = [name for name in _keys(frame, schema, options.time, options.group) if name != target]
    added = {"split": pd.array(PARTS, dtype="str")[splits.parts]} | _prediction_columns(
        predictor.objective, predicted, schema
    )
    table = _table(frame[[*keys, target]], added, positions)
    table.insert(1 + len(keys), "split", table.pop("split"))
    return Evaluation(table, test_rows, _summary(predictor, target, splits, options, schema))


def score_rows(
    predictor: Predictor, frame: pd.DataFrame, schema: Schema, time: str | None = None, n_jobs: int | None = None
) -> pd.DataFrame:
    """Predictions for new rows, beside those of the source's time and key columns that they have."""
    frame = named(frame)
    predicted = predictor.predict(frame, n_jobs)
    return _table(frame[_keys(frame, schema, time)], _prediction_columns(predictor.objective, predicted, schema), None)


def _keys(frame: pd.DataFrame, schema: Schema, *others: str | None) -> list[str]:
    return [name for name in dict.fromkeys([*others, *schema.of_kind("id")]) if name and name in frame]


def _prediction_columns(objective: Objective, predicted: np.ndarray, schema: Schema) -> dict[str, Any]:
    if not (classes := objective.classes):
        column = schema.column(objective.target)
        if isinstance(column, Date | Datetime | Duration):
            return {"prediction": column.from_numbers(column.rounded(predicted)).array}
        return {"prediction": predicted}
    probabilities = {f"probability_{category_text(label)}": predicted[:, i] for i, label in enumerate(classes)}
    return {"prediction": pd.Index(classes).take(predicted.argmax(axis=1))} | probabilities


def _table(source: pd.DataFrame, added: dict[str, Any], positions: np.ndarray | None) -> pd.DataFrame:
    """`row`, the source's columns, then the `added` ones. A source column whose name is taken gets a prefix."""
    columns: dict[str, Any] = {"row": np.arange(len(source)) if positions is None else positions}
    for name, values in source.items():
        while name in columns or name in added:
            name = f"source_{name}"
        columns[name] = values.array
    return pd.DataFrame(columns | added, copy=False)


def _summary(predictor: Predictor, target: str, splits: Splits, options: Splitting, schema: Schema) -> dict[str, Any]:
    gains = predictor.importances("gain").sort_values(ascending=False, kind="stable")
    members = zip(predictor.members, predictor.normalized_weights.tolist(), strict=True)
    return {
        "target": target,
        "loss": splits.loss,
        "split": _describe_split(options, schema),
        "rows": splits.counts,
        "warnings": splits.warnings + predictor.warnings,
        "importances": (gains / (gains.sum() or 1)).to_dict(),
        "sub_models": [asdict(member.history) | {"weight": weight} for member, weight in members],
    }


def _describe_split(options: Splitting, schema: Schema) -> str:
    if options.time:
        gap = f", less the last {options.horizon} before each boundary" if options.horizon else ""
        return f"The rows were split in order of {options.time!r}, with each date kept whole{gap}."
    if options.group or schema.has_histories:
        names = ", ".join(map(repr, [options.group] if options.group else schema.entity))
        return f"The rows were split by {names}, with each group kept whole."
    return "The rows were split at random."
