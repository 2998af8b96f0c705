"""The methods that predict from related tables. Each imports its libraries when it is made, before it is timed."""

import re
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.related_tasks import Task

Predict = Callable[[Task, Task], tuple[np.ndarray, int, float]]  # the predictions, the features, and their CPU seconds

_DEPTH = 3  # as many hops as ours
_COMMON_CATEGORIES = 6
_MAX_CUTOFFS = 50
# In two of the tasks time is a number, and Featuretools' primitives of time need dates.
_DAY_NUMBERS = ("date_asked", "date_submitted", "date_registration", "date_unregistration")


def ours() -> Predict:
    from tree_assets import DoubleEnsembleClassifier, DoubleEnsembleRegressor
    from tree_assets.ensemble import steps
    from tree_assets.ensemble.options import PredictorOptions
    from tree_assets.features.layout import Layout
    from tree_assets.features.own import own_schema
    from tree_assets.features.paths import FeatureOptions
    from tree_assets.features.steps import compute_features, fit_features, with_features
    from tree_assets.relational.source.description import describe
    from tree_assets.relational.source.options import DatabaseOptions
    from tree_assets.relational.source.schemas import table_schema

    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)))
    for estimator in (DoubleEnsembleClassifier, DoubleEnsembleRegressor):  # This loads the compiled kernels.
        estimator(n_jobs=1).fit(noise, noise.index % 2).predict(noise)

    def predict(train: Task, test: Task) -> tuple[np.ndarray, int, float]:
        start, name, options = time.process_time(), train.table, PredictorOptions(time=train.time)
        database = describe(DatabaseOptions.parse({"tables": train.tables}), train.frames)
        schemas = {table: table_schema(database, table, frame) for table, frame in train.frames.items()}
        sizes = {table: len(frame) for table, frame in train.frames.items()}
        layout = Layout.of(database, schemas, sizes, FeatureOptions(name, "target", train.time))
        fitted = fit_features(layout, layout.encoded(train.frames), train.frames[name])
        asked = compute_features(fitted.plan, database, layout.encoded(test.frames), test.frames[name])
        feature_seconds, frame = time.process_time() - start, train.frames[name].join(fitted.values)
        schema = with_features(own_schema(database, layout.options, schemas[name], frame), fitted.plan)
        # As with `refit`, every row trains.
        splits = steps.split_rows(frame, schema, "target", options.splitting)
        splits.parts[:] = steps.TRAIN
        binned = steps.bin_table(frame, schema, "target", splits, options.binning, n_jobs=1)
        predicted = steps.fit_predictor(binned, options.hyperparameters, 1).predict(test.frames[name].join(asked), 1)
        return predicted[:, 1] if train.has_classes else predicted, len(binned.names), feature_seconds

    return predict


def featuretools() -> Predict:
    """Deep feature synthesis with cutoff times, then CatBoost with its defaults.

    To its default primitives it adds recency, ages, last values and counts by category. Its `trend` is left out, since
    that alone takes several times as long as all the others.
    """
    import featuretools as ft
    from catboost import CatBoostClassifier, CatBoostRegressor

    primitives = [*ft.primitives.get_default_aggregation_primitives(), "time_since_last", "time_since_first", "last"]
    transforms = [*ft.primitives.get_default_transform_primitives(), "time_since"]

    def predict(train: Task, test: Task) -> tuple[np.ndarray, int, float]:
        start, y = time.process_time(), train.frames[train.table]["target"]
        (known, known_at), (asked, asked_at) = _entity_set(ft, train), _entity_set(ft, test)
        known.add_interesting_values(max_values=_COMMON_CATEGORIES)
        chosen = {"agg_primitives": primitives, "trans_primitives": transforms, "max_depth": _DEPTH}
        features = ft.dfs(entityset=known, target_dataframe_name=train.table, features_only=True, **chosen)
        # Keys and the predicted table's other rows are no features, as with ours. Parts of a last date fail.
        unwanted = re.compile(rf"row\b|\({train.table}\b|(TIME_SINCE|DAY|MONTH|YEAR)\((\w+\.)*LAST")
        features = [feature for feature in features if not unwanted.search(feature.get_name())]
        # Each cutoff is a pass over the data. Where there are hundreds, rounding them down saves most of its time.
        rounding = "90 days" if known_at["time"].nunique() > _MAX_CUTOFFS else None
        X = ft.calculate_feature_matrix(features, known, known_at, approximate=rounding)
        X, features = ft.selection.remove_low_information_features(X, features)
        X_test = ft.calculate_feature_matrix(features, asked, asked_at, approximate=rounding)
        feature_seconds = time.process_time() - start
        categories = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
        kinds = dict.fromkeys(X, float) | dict.fromkeys(categories, str)
        model = (CatBoostClassifier if train.has_classes else CatBoostRegressor)(
            cat_features=categories, thread_count=1, verbose=0, allow_writing_files=False
        ).fit(X.sort_index().astype(kinds), y)
        X_test = X_test.sort_index().astype(kinds)
        predicted = model.predict_proba(X_test)[:, 1] if train.has_classes else model.predict(X_test)
        return predicted, X.shape[1], feature_seconds

    return predict


def _entity_set(ft: Any, task: Task) -> tuple[Any, pd.DataFrame]:
    """Give the task as an entity set with time indexes, and each row's cutoff: the last moment before its time."""
    frames = {name: _with_dates(frame) for name, frame in task.frames.items()}
    links, keys = [], {name: set(_listed(table.get("primary_key"))) for name, table in task.tables.items()}
    for name, table in task.tables.items():  # Featuretools has no composite keys, so each parent is named by position.
        for key in table.get("foreign_keys", ()):
            parent, columns = key["table"], _listed(key["columns"])
            index = pd.MultiIndex.from_frame(task.frames[parent][_listed(task.tables[parent]["primary_key"])])
            positions = index.get_indexer(pd.MultiIndex.from_frame(task.frames[name][columns]))
            frames[name][f"{parent}_row"] = positions
            links.append((parent, "row", name, f"{parent}_row"))
            keys[name] |= set(columns)
    cutoffs = frames[task.table][task.time] - pd.Timedelta("1s")
    frames[task.table]["known_at"] = cutoffs
    if "lines" in frames:
        frames["lines"]["known_at"] = frames["invoices"]["InvoiceDate"].to_numpy()[frames["lines"]["invoices_row"]]
    entities = ft.EntitySet()
    for name, frame in frames.items():
        options = task.tables[name]
        unused = keys[name] | {
            column for column, given in options.get("columns", {}).items() if given["kind"] != "text"
        }
        unused |= {"target"}.intersection(frame)
        later = {column: [column] for column in ("date_unregistration", "deathDate") if column in frame}
        date = "known_at" if "known_at" in frame else options.get("order_by", "birthDate" if later else None)
        frame = frame.drop(columns=list(unused)).assign(row=np.arange(len(frame)))
        if date:  # An undated row has always been there.
            frame[date] = frame[date].fillna(frame[date].min())
        entities.add_dataframe(frame, name, "row", time_index=date, secondary_time_index=later or None)
    entities.add_relationships(links)
    return entities, pd.DataFrame({"instance_id": np.arange(len(cutoffs)), "time": cutoffs})


def _with_dates(frame: pd.DataFrame) -> pd.DataFrame:
    dates = {name: pd.to_datetime(frame[name].astype(float), unit="D") for name in frame if name in _DAY_NUMBERS}
    dates |= {name: pd.to_datetime(frame[name], format="%Y") for name in frame if name == "yearID"}
    dates |= {name: frame[name].astype("datetime64[ns]") for name in frame if frame[name].dtype.kind == "M"}
    return frame.assign(**dates)


def _listed(columns: str | list[str] | None) -> list[str]:
    return [columns] if isinstance(columns, str) else columns or []


METHODS: dict[str, Callable[[], Predict]] = {
    "tree-assets": ours,
    "featuretools": featuretools,
}
