"""What the regressor and the classifier share: their parameters, fitting, and saving."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from tree_assets.core.archive import load_model
from tree_assets.core.errors import TreeAssetsError
from tree_assets.ensemble.boost import History
from tree_assets.ensemble.encoding import Examples, bin_examples
from tree_assets.ensemble.features import Unreadable
from tree_assets.ensemble.inputs import array_names, as_examples, as_frame, as_units
from tree_assets.ensemble.migrations import PREDICTOR_MIGRATIONS
from tree_assets.ensemble.objective import has_target
from tree_assets.ensemble.options import SAMPLE_RATIOS, EnsembleOptions, Loss, Preset
from tree_assets.ensemble.predictor import Predictor, fit_predictor, model_kind, save_predictor
from tree_assets.frames.columns import sample_of
from tree_assets.frames.limits import refuse_oversize
from tree_assets.schema.kinds.inference import are_whole_numbers
from tree_assets.schema.options import ColumnOptions, TableOptions
from tree_assets.schema.table import Schema, infer_schema


@dataclass(kw_only=True, repr=False, eq=False)
class DoubleEnsemble(BaseEstimator):
    preset: Preset = "default"
    num_models: int = 6
    enable_sr: bool | None = None
    enable_fs: bool | None = None
    alpha1: float = 1.0
    alpha2: float = 1.0
    bins_sr: int = 10
    decay: float = 0.5
    bins_fs: int = 5
    sample_ratios: Sequence[float] = SAMPLE_RATIOS
    sub_weights: Sequence[float] | None = None
    epochs: int | None = None
    early_stopping_rounds: int | None = None
    loss: Loss | None = None
    quantile: float = 0.5
    exposure: str | None = None
    lightgbm_params: Mapping[str, Any] | None = None
    columns: Mapping[str, Mapping[str, Any]] | None = None
    min_category_count: int = 5
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = 0

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        eval_set: tuple[Any, Any] | None = None,
        *,
        group: Any = None,
        time: Any = None,
        horizon: int = 0,
    ) -> Self:
        """Train the sub-models in turn. A second call starts afresh.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            An array holds numbers. A DataFrame may also hold categories, text, dates and missing values.
        y : array-like of shape (rows,)
            The target. Rows in which it is missing are left out, with a warning.
        sample_weight : array-like of shape (rows,), optional
            Non-negative weights, which multiply those from reweighting. Only their ratios matter.
        eval_set : (X_valid, y_valid), optional
            Validation rows, for `early_stopping_rounds`, `history_`, the sub-models' weights and the intervals. No
            tree is trained on them.
        group : array-like of shape (rows,), optional
            Rows with the same value stay in one fold.
        time : array-like of shape (rows,), optional
            Dates or numbers. The folds are then the latest dates, each predicted from those before it, and a
            trend is modelled if they favour one. Keep the column in X too, for the trend and the intervals to read.
        horizon : int, default=0
            With `time`, the dates left out before each fold, for a label that looks so far ahead.

        Returns
        -------
        self

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from tree_assets import DoubleEnsembleRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = DoubleEnsembleRegressor(num_models=2, epochs=100, early_stopping_rounds=5)
        >>> len(model.fit(X[:350], y[:350], eval_set=(X[350:], y[350:])).history_[0].valid_loss) < 100
        True
        """
        options, loss = self._options(), self._loss()
        train = as_examples(as_frame(X), y, loss, sample_weight)
        train = replace(train, units=as_units(train, group, time, horizon))
        if is_classifier(self):
            _refuse_continuous(train.target.iloc[train.rows])
        valid = self._validation_rows(eval_set, train, loss)
        columns = TableOptions.parse({"columns": self.columns}).columns
        binned = bin_examples(train, valid, _schema(X, train.frame, columns), loss, options.binning, options.n_jobs)
        binned = replace(binned, encoder=replace(binned.encoder, columns=columns))
        if eval_set is not None:
            _refuse_unreadable(binned.encoder.features.unreadable(valid.frame))
        if empty := np.count_nonzero(~has_target(train.target, loss)):
            warnings.warn(f"Rows left out because they have no target: {empty:,}.", stacklevel=2)
        self.predictor_ = fit_predictor(binned, options.hyperparameters, options.n_jobs)
        for warning in self.predictor_.warnings:
            warnings.warn(warning, stacklevel=2)
        return self

    def feature_importance(self, kind: Literal["split", "gain"] = "split") -> pd.Series:
        """The sum of the sub-models' LightGBM importances, weighted as in the prediction.

        Parameters
        ----------
        kind : {"split", "gain"}, default="split"
            Count the splits on a feature, or add up their gains.

        Returns
        -------
        Series
            By feature name, in falling order. A date gives several features.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from tree_assets import DoubleEnsembleClassifier
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = DoubleEnsembleClassifier(num_models=2, epochs=20).fit(X, y)
        >>> model.feature_importance("gain").index[0]
        'petal ...'
        """
        if kind not in ("split", "gain"):
            raise TreeAssetsError(f"The kind of importance is 'split' or 'gain', not {kind!r}.")
        return self._fitted.importances(kind).sort_values(ascending=False, kind="stable")

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's fraction of the gain. A date's features count together."""
        encoder = self._fitted.encoder
        gains = self._fitted.importances("gain").groupby(np.array(encoder.features.sources)).sum()
        return gains.reindex(encoder.inputs, fill_value=0).to_numpy() / (gains.sum() or 1)

    @property
    def history_(self) -> list[History]:
        """For each sub-model, its features, its rows' weights, and its training and validation loss by round."""
        return [member.history for member in self._fitted.members]

    @property
    def sub_weights_(self) -> np.ndarray:
        """Each sub-model's weight in the prediction. Learnt weights include the calibration, so need not sum to 1."""
        return np.array(self._fitted.blend.weights)

    @property
    def n_features_in_(self) -> int:
        """The number of columns that `fit` was given."""
        return len(self._fitted.encoder.inputs)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns that `fit` was given, if they had any."""
        inputs = self._fitted.encoder.inputs
        if inputs == array_names(len(inputs)):
            raise AttributeError("The columns that fitting was given had no names.")
        return np.array(inputs, dtype=object)

    def save(self, path: str | Path) -> None:
        """Write the fitted model as a zip file of JSON and arrays. It holds no row of the table, and no pickle.

        Parameters
        ----------
        path : str or Path
            The file, which is replaced atomically.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from tree_assets import DoubleEnsembleClassifier
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = DoubleEnsembleClassifier(num_models=2, epochs=20).fit(X, y)
        >>> model.save("predictor.zip")
        """
        save_predictor(path, self._fitted)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a saved model of this release or an earlier one. No code in the file is run.

        Parameters
        ----------
        path : str or Path
            A file from `save`, or a run's predictor.zip.

        Returns
        -------
        estimator
            Fitted, and with the parameters that it was fitted with, `n_jobs` aside.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from tree_assets import DoubleEnsembleClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> DoubleEnsembleClassifier(num_models=2, epochs=20).fit(X, y).save("predictor.zip")
        >>> DoubleEnsembleClassifier.load("predictor.zip")
        DoubleEnsembleClassifier(epochs=20, num_models=2)
        """
        predictor = load_model(path, model_kind(issubclass(cls, ClassifierMixin)), Predictor, PREDICTOR_MIGRATIONS)
        declared = predictor.encoder.columns
        columns = {name: options.model_dump(exclude_defaults=True) for name, options in declared.items()}
        model = cls(**predictor.hyperparameters.model_dump(exclude_defaults=True), columns=columns or None)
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
        allowed: tuple[Loss, ...] = (
            ("log_loss",) if is_classifier(self) else ("mse", "mae", "huber", "poisson", "tweedie", "quantile")
        )
        if self.loss and self.loss not in allowed:
            raise TreeAssetsError(f"The loss of a {type(self).__name__} is {' or '.join(allowed)}, not {self.loss}.")
        return self.loss or allowed[0]

    def _validation_rows(self, eval_set: Any, train: Examples, loss: Loss) -> Examples:
        if eval_set is None:
            return replace(train, rows=train.rows[:0], units=None)
        if isinstance(eval_set, list) and len(eval_set) == 1:  # LightGBM's estimators take a list of pairs.
            eval_set = eval_set[0]
        if not isinstance(eval_set, tuple | list) or len(eval_set) != 2 or isinstance(eval_set[0], tuple):
            raise TreeAssetsError("`eval_set` is one pair of validation rows and their target: (X_valid, y_valid).")
        return as_examples(as_frame(eval_set[0], list(train.frame), type(self).__name__), eval_set[1], loss)

    def _frame(self, X: Any) -> pd.DataFrame:
        frame = as_frame(X, self._fitted.encoder.inputs, type(self).__name__)
        _refuse_unreadable(self._fitted.unreadable(frame))
        return frame

    def _predict(self, X: Any) -> np.ndarray:
        return self._fitted.predict(self._frame(X), self.n_jobs)

    def _explain(self, X: Any, output: int | None = None) -> pd.DataFrame:
        frame, encoder = self._frame(X), self._fitted.encoder
        shap = self._fitted.explain(frame, output, self.n_jobs)
        table = pd.DataFrame(shap[:, :-1], frame.index, encoder.features.columns)
        table = table.reindex(columns=encoder.inputs, fill_value=0.0).rename(columns={"baseline": "source_baseline"})
        return table.assign(baseline=shap[:, -1])


def _schema(X: Any, frame: pd.DataFrame, columns: dict[str, ColumnOptions]) -> Schema:
    sample = sample_of(frame)
    if not columns and all(
        cells.dtype.kind == "f" and not are_whole_numbers(cells.dropna().abs()) for _, cells in sample.items()
    ):
        # Fractions are no keys and no categories. Searching them for people would take as long as the boosting.
        refuse_oversize(*frame.shape)
        return infer_schema(sample, TableOptions(entity=[]))
    if isinstance(X, pd.DataFrame):
        return infer_schema(X, TableOptions(columns=columns))
    # A column of an array is never a key, even if its numbers look like one.
    return infer_schema(frame, TableOptions(columns=dict.fromkeys(frame, ColumnOptions(kind="number")) | columns))


def _refuse_unreadable(found: list[Unreadable]) -> None:
    """Raise if a cell cannot be read, or only warn if training counted such cells as empty."""
    for cells in (cells for cells in found if cells.is_new):
        raise TreeAssetsError(f"{cells.description} Write them as in the training rows, or leave them empty.")
    for cells in found:
        warnings.warn(f"{cells.description} They count as empty, as they do in training.", stacklevel=4)


def _refuse_continuous(labels: pd.Series) -> None:
    if labels.dtype.kind == "f" and (labels % 1 != 0).any():
        raise TreeAssetsError(
            f"The target {labels.name!r} is continuous. Use DoubleEnsembleRegressor, or give the classes as text."
        )
