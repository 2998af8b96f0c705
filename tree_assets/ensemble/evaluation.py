"""A predictor's results for a table: a prediction for each row, and what the metrics and the report need."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tree_assets.core.records import Array, Frame
from tree_assets.core.seeds import stream
from tree_assets.ensemble.bins import MISSING
from tree_assets.ensemble.boost import Baselines
from tree_assets.ensemble.naive import last_values
from tree_assets.ensemble.objective import Objective
from tree_assets.ensemble.options import Extras, Splitting
from tree_assets.ensemble.predictor import Predictor
from tree_assets.ensemble.split import PARTS, TEST, TRAIN, Splits
from tree_assets.ensemble.target import read_target
from tree_assets.frames.categorical import category_text, factorized
from tree_assets.frames.columns import with_text_labels
from tree_assets.schema.kinds.times import Date, Datetime, Duration
from tree_assets.schema.table import Schema

_EXPLAINED_ROWS = 250  # The report explains this many test rows.
_COLUMNS_DRAWN = 15


@dataclass(frozen=True)
class Evaluation:
    predictions: Frame
    test_rows: dict[str, Array]  # y, ensemble, baseline and constant; and last_value, dates or groups, if any
    summary: dict[str, Any]  # holds no value of the table but the class that a two-class report is about


def evaluate(
    frame: pd.DataFrame,
    schema: Schema,
    target: str,
    splits: Splits,
    predictor: Predictor,
    baselines: Baselines,
    options: Splitting,
    extras: Extras,
    n_jobs: int | None = None,
    positions: np.ndarray | None = None,
) -> Evaluation:
    """Predict every row, and keep the test rows' targets beside the ensemble's and the baselines' predictions.

    `positions` says where each row stood in the source, if some were dropped.
    """
    objective, response, test = predictor.objective, predictor.response, splits.rows(TEST)
    predicted, y = predictor.predict(frame, n_jobs), objective.observed(read_target(frame, schema, target, splits.loss))
    tested = frame.iloc[test]
    plain = predictor.by_batch(partial(baselines.trees.margins, outputs=objective.outputs), tested, n_jobs)
    constant = objective.predictions(np.tile(baselines.constant, (len(test), 1)))
    flat = replace(response, trend=None)
    if response.trend:  # The sub-models learnt what the trend leaves, which no constant should know.
        rates = flat.terms(frame).reduced(y)[splits.rows(TRAIN)]
        constant[:] = np.nanmean(rates) if objective.is_smooth else np.nanquantile(rates, objective.quantile)
    test_rows = {
        "y": y[test],
        "ensemble": predicted[test],
        "baseline": response.predictions(objective.predictions(plain), tested),
        "constant": flat.predictions(constant, tested),
    }
    if len(splits.units):
        test_rows["groups" if splits.horizon is None else "dates"] = splits.units[test]

    summary = _summary(predictor, target, splits, options, schema)
    if splits.horizon is not None and not objective.classes:
        naive, summary["last_value"] = last_values(frame, schema, y, splits.units, splits.horizon, predictor)
        test_rows["last_value"] = naive[test]
    summary["shap"] = _shap_summary(predictor, frame.iloc[stream(0, "shap").permutation(test)[:_EXPLAINED_ROWS]])
    bounds = predictor.predict_interval(frame, extras.interval, n_jobs) if extras.interval else None
    if bounds is not None:
        covered = (bounds[test, 0] <= test_rows["y"]) & (test_rows["y"] <= bounds[test, 1])
        summary["interval"] = {"asked": extras.interval, "coverage": float(covered.mean())}
    added = {"split": pd.array(PARTS, dtype="str")[splits.parts]}
    added |= prediction_columns(objective, predicted, schema, bounds) | _reasons(predictor, frame, extras, n_jobs)
    return Evaluation(with_keys_and_target(frame, schema, target, options, added, positions), test_rows, summary)


def score_rows(
    predictor: Predictor,
    frame: pd.DataFrame,
    schema: Schema,
    time: str | None,
    extras: Extras,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Predict new rows. The result also has whichever of the source's time and key columns the rows have.

    Its last column, `unreadable`, names the columns in which a row's cell could not be read, and so counted as empty.
    """
    frame = with_text_labels(frame)
    bounds = predictor.predict_interval(frame, extras.interval, n_jobs) if extras.interval else None
    added = prediction_columns(predictor.objective, predictor.predict(frame, n_jobs), schema, bounds)
    added |= _reasons(predictor, frame, extras, n_jobs)
    marks = pd.Series("", range(len(frame)), dtype="str")
    for cells in predictor.unreadable(frame):
        marks[cells.texts.index] += f", {cells.column}"
    added["unreadable"] = marks.str.removeprefix(", ").where(marks != "").array
    return _table(frame[_keys(frame, schema, time)], added, None)


def with_keys_and_target(
    frame: pd.DataFrame,
    schema: Schema,
    target: str,
    options: Splitting,
    added: dict[str, Any],
    positions: np.ndarray | None,
) -> pd.DataFrame:
    """Build a table of the rows' positions and keys, the first `added` column, the target, and the other added ones."""
    keys = [name for name in _keys(frame, schema, options.time, options.group) if name != target]
    first = next(iter(added))
    table = _table(frame[[*keys, target]], added, positions)
    table.insert(1 + len(keys), first, table.pop(first))
    return table


def _keys(frame: pd.DataFrame, schema: Schema, *extra_columns: str | None) -> list[str]:
    return [name for name in dict.fromkeys([*extra_columns, *schema.of_kind("id")]) if name and name in frame]


def prediction_columns(
    objective: Objective, predicted: np.ndarray, schema: Schema, bounds: np.ndarray | None = None
) -> dict[str, Any]:
    if not (classes := objective.classes):
        numbers = {"prediction": predicted} | ({} if bounds is None else {"lower": bounds[:, 0], "upper": bounds[:, 1]})
        column = schema.column(objective.target)
        if isinstance(column, Date | Datetime | Duration):
            return {name: column.from_numbers(column.rounded(values)).array for name, values in numbers.items()}
        return numbers
    probabilities = {f"probability_{category_text(label)}": predicted[:, i] for i, label in enumerate(classes)}
    return {"prediction": pd.Index(classes).take(predicted.argmax(axis=1))} | probabilities


def _reasons(predictor: Predictor, frame: pd.DataFrame, extras: Extras, n_jobs: int | None) -> dict[str, Any]:
    """The columns with the largest absolute SHAP values in each row, and those values."""
    if not extras.explain:
        return {}
    names, shap = pd.array(predictor.encoder.features.columns, dtype="str"), predictor.explain(frame, None, n_jobs)
    ranked = np.argsort(-np.abs(shap[:, :-1]), axis=1, kind="stable")[:, : extras.explain]
    reasons: dict[str, Any] = {}
    for rank, chosen in enumerate(ranked.T, 1):
        sizes = shap[np.arange(len(shap)), chosen]  # A row without an exposure has no prediction, and so no reason.
        named = names.take(np.where(np.isnan(sizes), -1, chosen), allow_fill=True)
        reasons |= {f"reason_{rank}": named, f"contribution_{rank}": sizes}
    return reasons


def _shap_summary(predictor: Predictor, rows: pd.DataFrame) -> list[dict[str, Any]]:
    """For each of the most important columns, each row's SHAP value and the rank of its value.

    Ranks are scaled from 0 to 1. Of two categories, the `high` one has the rank 1. Any other category has the rank
    -1, and so has a missing value.
    """
    features, shap = predictor.encoder.features, predictor.explain(rows)[:, :-1]
    codes, sizes, summary = predictor.encoder.codes(rows), np.abs(shap).mean(axis=0), []
    for column in np.argsort(-sizes, kind="stable")[:_COLUMNS_DRAWN]:
        feature = features.sources.index(name := features.columns[column])
        ranks, high = pd.Series(codes[:, feature]).where(codes[:, feature] != MISSING), None
        if features.categorical[feature]:
            labels, texts = factorized(rows.get(name, ranks * np.nan))
            high = max(texts) if len(texts) == 2 else None
            ranks = ranks * np.nan if high is None else pd.Series(labels == list(texts).index(high)).where(labels >= 0)
        ranks = ranks.astype(float).rank(method="dense") - 1
        ranks, contributions = (ranks / max(ranks.max(), 1)).fillna(-1).round(2).tolist(), shap[:, column].tolist()
        summary.append({"column": name, "size": float(sizes[column]), "contributions": contributions, "ranks": ranks})
        summary[-1] |= {"high": high} if high else {}
    return summary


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
    objective, response = predictor.objective, predictor.response
    total = sum(predictor.blend.weights) or 1
    members = zip(predictor.members, predictor.blend.weights, strict=True)
    return {
        "target": target,
        "loss": objective.loss,
        "quantile": objective.quantile if objective.loss == "quantile" else None,
        "power": objective.power if objective.has_log_link and not response.trend else None,
        "positive_class": category_text(objective.classes[1]) if len(objective.classes) == 2 else None,
        "trend": response.trend and response.trend.description,
        "exposure": options.exposure,
        "features": predictor.encoder.features.columns,
        "outputs": objective.outputs,
        "has_linear": bool(predictor.linear),
        "split": _describe_split(options, splits, schema),
        "rows": splits.counts,
        "warnings": splits.warnings + predictor.warnings,
        "importances": (gains / (gains.sum() or 1)).to_dict(),
        "sub_models": [asdict(member.history) | {"weight": weight / total} for member, weight in members],
    }


def _describe_split(options: Splitting, splits: Splits, schema: Schema) -> str:
    if splits.horizon is not None:
        gap = f", less the last {options.horizon} before each boundary" if options.horizon else ""
        return f"The rows were split in order of {options.time!r}, with each date kept whole{gap}."
    if options.group or schema.has_histories:
        names = ", ".join(map(repr, [options.group] if options.group else schema.entity))
        return f"The rows were split by {names}, with each group kept whole."
    return "The rows were split at random."
