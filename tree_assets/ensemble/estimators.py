"""DoubleEnsemble as scikit-learn estimators."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from tree_assets.core.archive import load_model
from tree_assets.core.errors import TreeAssetsError
from tree_assets.ensemble.binned import Examples, bin_examples
from tree_assets.ensemble.boost import History
from tree_assets.ensemble.inputs import array_names, as_examples, as_frame
from tree_assets.ensemble.objective import has_target
from tree_assets.ensemble.options import SAMPLE_RATIOS, EnsembleOptions, Loss
from tree_assets.ensemble.predictor import Predictor, fit_predictor, model_kind, save_predictor
from tree_assets.tables.options import ColumnOptions, TableOptions
from tree_assets.tables.schema import Schema, infer_schema


class _DoubleEnsemble(BaseEstimator):
    def __init__(
        self,
        *,
        num_models: int = 6,
        enable_sr: bool = True,
        enable_fs: bool = True,
        alpha1: float = 1.0,
        alpha2: float = 1.0,
        bins_sr: int = 10,
        decay: float = 0.5,
        bins_fs: int = 5,
        sample_ratios: Sequence[float] = SAMPLE_RATIOS,
        sub_weights: Sequence[float] | None = None,
        epochs: int = 100,
        early_stopping_rounds: int | None = None,
        loss: Loss | None = None,
        lightgbm_params: Mapping[str, Any] | None = None,
        columns: Mapping[str, Mapping[str, Any]] | None = None,
        min_category_count: int = 5,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.num_models = num_models
        self.enable_sr = enable_sr
        self.enable_fs = enable_fs
        self.alpha1 = alpha1
        self.alpha2 = alpha2
        self.bins_sr = bins_sr
        self.decay = decay
        self.bins_fs = bins_fs
        self.sample_ratios = sample_ratios
        self.sub_weights = sub_weights
        self.epochs = epochs
        self.early_stopping_rounds = early_stopping_rounds
        self.loss = loss
        self.lightgbm_params = lightgbm_params
        self.columns = columns
        self.min_category_count = min_category_count
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, eval_set: tuple[Any, Any] | None = None) -> Self:
        """`eval_set` is the validation rows, as (X, y). Rows with an empty target are left out."""
        options, loss = self._options(), self._loss()
        train = as_examples(as_frame(X), y, loss, sample_weight)
        if is_classifier(self):
            _refuse_fractions(train.target.iloc[train.rows])
        valid = self._validation_rows(eval_set, train, loss)
        binned = bin_examples(train, valid, self._schema(X, train.frame), loss, options.binning, options.n_jobs)
        if empty := np.count_nonzero(~has_target(train.target, loss)):
            warnings.warn(f"Rows left out because they have no target: {empty:,}.", stacklevel=2)
        for warning in binned.warnings:
            warnings.warn(warning, stacklevel=2)
        self.predictor_ = fit_predictor(binned, options.recipe, [options.boosting] * options.num_models, options.n_jobs)
        return self

    def feature_importance(self, kind: Literal["split", "gain"] = "split") -> pd.Series:
        """The `sub_weights`-weighted sum of LightGBM's importances, by feature name, in falling order."""
        if kind not in ("split", "gain"):
            raise TreeAssetsError(f"The kind of importance is 'split' or 'gain', not {kind!r}.")
        return self._fitted.importances(kind).sort_values(ascending=False, kind="stable")

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of the gain. A date's features count together."""
        encoder = self._fitted.encoder
        gains = self._fitted.importances("gain").groupby(np.array(encoder.features.sources)).sum()
        return gains.reindex(encoder.inputs, fill_value=0).to_numpy() / (gains.sum() or 1)

    @property
    def history_(self) -> list[History]:
        """For each sub-model, its features, its rows' weights, and its training and validation loss by round."""
        return [member.history for member in self._fitted.members]

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.encoder.inputs)

    @property
    def feature_names_in_(self) -> np.ndarray:
        inputs = self._fitted.encoder.inputs
        if inputs == array_names(len(inputs)):
            raise AttributeError("The columns that fitting was given had no names.")
        return np.array(inputs, dtype=object)

    def save(self, path: str | Path) -> None:
        save_predictor(path, self._fitted)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a file from `save`, or a run's predictor.zip. No code in it is run."""
        predictor = load_model(path, model_kind(issubclass(cls, ClassifierMixin)), Predictor)
        model = cls(**predictor.recipe.model_dump())
        model.predictor_ = predictor
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _fitted(self) -> Predictor:
        check_is_fitted(self)
        return self.predictor_

    def _options(self) -> EnsembleOptions:
        given = {name: getattr(self, name) for name in EnsembleOptions.model_fields}
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            given["random_state"] = check_random_state(self.random_state).randint(2**31 - 1)
        return EnsembleOptions.parse(given)

    def _loss(self) -> Loss:
        allowed: tuple[Loss, ...] = ("log_loss",) if is_classifier(self) else ("mse", "mae", "huber")
        if self.loss and self.loss not in allowed:
            raise TreeAssetsError(f"The loss of a {type(self).__name__} is {' or '.join(allowed)}, not {self.loss}.")
        return self.loss or allowed[0]

    def _schema(self, X: Any, frame: pd.DataFrame) -> Schema:
        declared = TableOptions.parse({"columns": self.columns})
        if isinstance(X, pd.DataFrame):
            return infer_schema(X, declared)
        # An array holds no keys, however its numbers look.
        numbers = dict.fromkeys(frame.columns, ColumnOptions(kind="number"))
        return infer_schema(frame, TableOptions(columns=numbers | declared.columns))

    def _validation_rows(self, eval_set: Any, train: Examples, loss: Loss) -> Examples:
        if eval_set is None:
            return replace(train, rows=train.rows[:0])
        if isinstance(eval_set, list) and len(eval_set) == 1:  # as LightGBM's own estimators take it
            eval_set = eval_set[0]
        if not isinstance(eval_set, tuple | list) or len(eval_set) != 2 or isinstance(eval_set[0], tuple):
            raise TreeAssetsError("`eval_set` is one pair of validation rows and their target: (X_valid, y_valid).")
        return as_examples(as_frame(eval_set[0], list(train.frame), type(self).__name__), eval_set[1], loss)

    def _predict(self, X: Any) -> np.ndarray:
        predictor = self._fitted
        return predictor.predict(as_frame(X, predictor.encoder.inputs, type(self).__name__), self.n_jobs)


class DoubleEnsembleRegressor(RegressorMixin, _DoubleEnsemble):
    """LightGBM sub-models trained in turn, with the rows reweighted and the features redrawn between them.

    X is an array of numbers, or a DataFrame that may hold categories, text, dates and missing values. `loss` is "mse"
    (the default), "mae" or "huber". docs/predictor.md describes every option.
    """

    def predict(self, X: Any) -> np.ndarray:
        return self._predict(X)


class DoubleEnsembleClassifier(ClassifierMixin, _DoubleEnsemble):
    """`DoubleEnsembleRegressor`'s method and options, for two classes or more, with log loss."""

    @property
    def classes_(self) -> np.ndarray:
        return pd.Index(self._fitted.objective.classes).to_numpy()

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes), in the order of `classes_`."""
        return self._predict(X)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self._predict(X).argmax(axis=1)]


def _refuse_fractions(labels: pd.Series) -> None:
    if labels.dtype.kind == "f" and (labels % 1 != 0).any():
        raise TreeAssetsError(
            f"The target {labels.name!r} is continuous. Use DoubleEnsembleRegressor, or give the classes as text."
        )
