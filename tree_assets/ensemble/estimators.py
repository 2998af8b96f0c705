"""DoubleEnsemble as scikit-learn estimators."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from tree_assets.core.archive import load_model
from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.ensemble.binned import Examples, bin_examples
from tree_assets.ensemble.boost import History
from tree_assets.ensemble.inputs import array_names, as_examples, as_frame, as_units
from tree_assets.ensemble.migrations import PREDICTOR_MIGRATIONS
from tree_assets.ensemble.objective import has_target
from tree_assets.ensemble.options import SAMPLE_RATIOS, EnsembleOptions, Loss, Preset
from tree_assets.ensemble.predictor import Predictor, fit_predictor, model_kind, save_predictor
from tree_assets.schema.options import ColumnOptions, TableOptions
from tree_assets.schema.table import Schema, infer_schema


@dataclass(kw_only=True, repr=False, eq=False)
class _DoubleEnsemble(BaseEstimator):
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
            Dates or numbers. The folds are then the latest dates, each predicted from those before it.
        horizon : int, default=0
            With `time`, the dates left out before each fold, for a label that looks so far ahead.

        Returns
        -------
        self

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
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
        allowed: tuple[Loss, ...] = ("log_loss",) if is_classifier(self) else ("mse", "mae", "huber")
        if self.loss and self.loss not in allowed:
            raise TreeAssetsError(f"The loss of a {type(self).__name__} is {' or '.join(allowed)}, not {self.loss}.")
        return self.loss or allowed[0]

    def _validation_rows(self, eval_set: Any, train: Examples, loss: Loss) -> Examples:
        if eval_set is None:
            return replace(train, rows=train.rows[:0])
        if isinstance(eval_set, list) and len(eval_set) == 1:  # LightGBM's estimators take a list of pairs.
            eval_set = eval_set[0]
        if not isinstance(eval_set, tuple | list) or len(eval_set) != 2 or isinstance(eval_set[0], tuple):
            raise TreeAssetsError("`eval_set` is one pair of validation rows and their target: (X_valid, y_valid).")
        return as_examples(as_frame(eval_set[0], list(train.frame), type(self).__name__), eval_set[1], loss)

    def _frame(self, X: Any) -> pd.DataFrame:
        return as_frame(X, self._fitted.encoder.inputs, type(self).__name__)

    def _predict(self, X: Any) -> np.ndarray:
        return self._fitted.predict(self._frame(X), self.n_jobs)

    def _explain(self, X: Any, output: int | None = None) -> pd.DataFrame:
        frame, encoder = self._frame(X), self._fitted.encoder
        shap = self._fitted.explain(frame, output, self.n_jobs)
        table = pd.DataFrame(shap[:, :-1], frame.index, encoder.features.columns)
        table = table.reindex(columns=encoder.inputs, fill_value=0.0).rename(columns={"baseline": "source_baseline"})
        return table.assign(baseline=shap[:, -1])


class DoubleEnsembleRegressor(RegressorMixin, _DoubleEnsemble):
    """DoubleEnsemble (Zhang et al., 2020) for a numeric target.

    LightGBM sub-models are trained in turn. Between two of them, rows are reweighted by how their loss moved in
    training, and features are sampled by their permutation importance. By default the sub-models differ in shape,
    and are stopped, weighted and calibrated on held-out folds.

    Parameters
    ----------
    preset : {"default", "reference"}, default="default"
        "reference" is qlib's method: 100 rounds of LightGBM's defaults, fixed weights, and no folds.
    num_models : int, default=6
        The number of sub-models.
    enable_sr, enable_fs : bool, optional
        Whether to reweight the samples, and whether to select features. By default, as far as it helps on held-out
        rows; with fixed rounds, always.
    alpha1, alpha2 : float, default=1.0
        In reweighting, the weights of a row's loss and of its trend.
    bins_sr : int, default=10
        The bins of rows. Rows in one bin get the same weight.
    decay : float, default=0.5
        The lower it is, the sooner the row weights even out from one sub-model to the next.
    bins_fs : int, default=5
        The bins of features, by importance.
    sample_ratios : sequence of float, default=(0.8, 0.7, 0.6, 0.5, 0.4)
        The fraction of features kept from each bin, the most important first.
    sub_weights : sequence of float, optional
        Each sub-model's weight in the prediction. By default they are learnt; with fixed rounds, they are 1 for the
        first and 0.2 for each other.
    epochs : int, optional
        Fixes the boosting rounds of a sub-model, which is then trained once, as with `preset="reference"`. By default
        the rounds are found on folds.
    early_stopping_rounds : int, optional
        Stop a sub-model after this many rounds with no gain on `eval_set`, or without one on the folds.
    loss : {"mse", "mae", "huber"}, optional
        By default "mse".
    lightgbm_params : dict, optional
        LightGBM's parameters that shape the trees, such as `{"learning_rate": 0.05}`.
    columns : dict, optional
        Options by column name, as in `tables.yaml`, such as `{"zip": {"kind": "category"}}`. Other kinds are
        inferred. Keys, personal columns and free text are not features.
    min_category_count : int, default=5
        Rarer categories, and this many values at each end of a numeric column, are not learnt.
    n_jobs : int, optional
        Threads; by default, all cores. It changes no result.
    random_state : int, RandomState or None, default=0
        Seeds the folds, LightGBM and the feature selection.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (features,)
        Each input column's fraction of the gain.
    history_ : list of History
        Each sub-model's features, row weights, and losses by round.
    sub_weights_ : ndarray of shape (num_models,)
        Each sub-model's weight in the prediction.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of shape (features,)
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from tree_assets import DoubleEnsembleRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = DoubleEnsembleRegressor(num_models=3, epochs=30).fit(X[:350], y[:350])
    >>> model.score(X[350:], y[350:]) > 0.3
    True
    """

    def predict(self, X: Any) -> np.ndarray:
        """The weighted sum of the sub-models' predictions.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            A DataFrame's columns go by name, in any order. An unseen category counts as missing.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True)
        >>> DoubleEnsembleRegressor(num_models=2, epochs=20).fit(X, y).predict(X[:3]).shape
        (3,)
        """
        return self._predict(X)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Conformal bounds on each row's target, which are wider where the target is noisier.

        They are learnt from held-out rows. So with `epochs` or `preset="reference"`, `fit` needs an `eval_set`.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            As for `predict`.
        coverage : float, default=0.9
            The fraction of rows, drawn like the training rows, whose target lies within its bounds.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and upper bounds.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True)
        >>> low, high = DoubleEnsembleRegressor(num_models=1).fit(X[:300], y[:300]).predict_interval(X[300:]).T
        >>> bool(((low <= y[300:]) & (y[300:] <= high)).mean() > 0.8)
        True
        """
        if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
            raise TreeAssetsError(f"`coverage` is a fraction between 0 and 1, such as 0.9, not {coverage!r}.")
        return self._fitted.predict_interval(self._frame(X), float(coverage), self.n_jobs)

    def explain(self, X: Any) -> pd.DataFrame:
        """Each row's exact SHAP contributions, which add up to its prediction.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            As for `predict`.

        Returns
        -------
        DataFrame
            A column for each input column, followed by `baseline`: the mean prediction of the training rows.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = DoubleEnsembleRegressor(num_models=2, epochs=20).fit(X, y)
        >>> np.allclose(model.explain(X[:5]).sum(axis=1), model.predict(X[:5]))
        True
        """
        return self._explain(X)


class DoubleEnsembleClassifier(ClassifierMixin, _DoubleEnsemble):
    """DoubleEnsemble (Zhang et al., 2020) for two classes or more.

    LightGBM sub-models are trained in turn. Between two of them, rows are reweighted by how their loss moved in
    training, and features are sampled by their permutation importance. By default the sub-models differ in shape,
    and are stopped, weighted and calibrated on held-out folds.

    Parameters
    ----------
    preset : {"default", "reference"}, default="default"
        "reference" is qlib's method: 100 rounds of LightGBM's defaults, fixed weights, and no folds.
    num_models : int, default=6
        The number of sub-models.
    enable_sr, enable_fs : bool, optional
        Whether to reweight the samples, and whether to select features. By default, as far as it helps on held-out
        rows; with fixed rounds, always.
    alpha1, alpha2 : float, default=1.0
        In reweighting, the weights of a row's loss and of its trend.
    bins_sr : int, default=10
        The bins of rows. Rows in one bin get the same weight.
    decay : float, default=0.5
        The lower it is, the sooner the row weights even out from one sub-model to the next.
    bins_fs : int, default=5
        The bins of features, by importance.
    sample_ratios : sequence of float, default=(0.8, 0.7, 0.6, 0.5, 0.4)
        The fraction of features kept from each bin, the most important first.
    sub_weights : sequence of float, optional
        Each sub-model's weight in the prediction. By default they are learnt; with fixed rounds, they are 1 for the
        first and 0.2 for each other.
    epochs : int, optional
        Fixes the boosting rounds of a sub-model, which is then trained once, as with `preset="reference"`. By default
        the rounds are found on folds.
    early_stopping_rounds : int, optional
        Stop a sub-model after this many rounds with no gain on `eval_set`, or without one on the folds.
    loss : {"log_loss"}, optional
        The only loss for classes.
    lightgbm_params : dict, optional
        LightGBM's parameters that shape the trees, such as `{"learning_rate": 0.05}`.
    columns : dict, optional
        Options by column name, as in `tables.yaml`, such as `{"zip": {"kind": "category"}}`. Other kinds are
        inferred. Keys, personal columns and free text are not features.
    min_category_count : int, default=5
        Rarer categories, and this many values at each end of a numeric column, are not learnt.
    n_jobs : int, optional
        Threads; by default, all cores. It changes no result.
    random_state : int, RandomState or None, default=0
        Seeds the folds, LightGBM and the feature selection.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The class labels, in order.
    feature_importances_ : ndarray of shape (features,)
        Each input column's fraction of the gain.
    history_ : list of History
        Each sub-model's features, row weights, and losses by round.
    sub_weights_ : ndarray of shape (num_models,)
        Each sub-model's weight in the prediction.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of shape (features,)
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from tree_assets import DoubleEnsembleClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = DoubleEnsembleClassifier(num_models=3, epochs=30).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.85
    True
    """

    @property
    def classes_(self) -> np.ndarray:
        """The class labels, in order."""
        return pd.Index(self._fitted.objective.classes).to_numpy()

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities, from the weighted sum of the sub-models' margins.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            A DataFrame's columns go by name, in any order. An unseen category counts as missing.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = DoubleEnsembleClassifier(num_models=2, epochs=20).fit(X, y)
        >>> model.predict_proba(X[:2]).shape
        (2, 3)
        """
        return self._predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            A DataFrame's columns go by name, in any order. An unseen category counts as missing.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = DoubleEnsembleClassifier(num_models=2, epochs=20).fit(X, y)
        >>> model.predict(X[::50]).tolist()
        [0, 1, 2]
        """
        best = self._predict(X).argmax(axis=1)
        return self.classes_[best]

    def decision_function(self, X: Any) -> np.ndarray:
        """The raw predictions: the second class's log-odds or, with more classes, each one's input to the softmax.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows,) for two classes, or else (rows, classes)

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> DoubleEnsembleClassifier(num_models=2, epochs=20).fit(X, y).decision_function(X[:2]).shape
        (2, 3)
        """
        margins = self._fitted.by_batch(self._fitted.margins, self._frame(X), self.n_jobs)
        return margins if margins.shape[1] > 1 else margins[:, 0]

    def explain(self, X: Any, label: Any = None) -> pd.DataFrame:
        """Each row's exact SHAP contributions, which add up to its `decision_function`.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            As for `predict`.
        label : optional
            The class to explain. By default it is the second of two classes or, with more, each row's predicted class.

        Returns
        -------
        DataFrame
            A column for each input column, followed by `baseline`: the training rows' mean raw prediction.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = DoubleEnsembleClassifier(num_models=2, epochs=20).fit(X, y)
        >>> np.allclose(model.explain(X[:5], label=2).sum(axis=1), model.decision_function(X[:5])[:, 2])
        True
        """
        classes = self._fitted.objective.classes
        if label is None:
            return self._explain(X)
        if label not in classes:
            raise TreeAssetsError(f"{label!r} is not one of the classes.{did_you_mean(label, classes)}")
        if len(classes) > 2:
            return self._explain(X, classes.index(label))
        return self._explain(X) if label == classes[1] else -self._explain(X)


def _schema(X: Any, frame: pd.DataFrame, columns: dict[str, ColumnOptions]) -> Schema:
    if isinstance(X, pd.DataFrame):
        return infer_schema(X, TableOptions(columns=columns))
    # A column of an array is never a key, even if its numbers look like one.
    return infer_schema(frame, TableOptions(columns=dict.fromkeys(frame, ColumnOptions(kind="number")) | columns))


def _refuse_continuous(labels: pd.Series) -> None:
    if labels.dtype.kind == "f" and (labels % 1 != 0).any():
        raise TreeAssetsError(
            f"The target {labels.name!r} is continuous. Use DoubleEnsembleRegressor, or give the classes as text."
        )
