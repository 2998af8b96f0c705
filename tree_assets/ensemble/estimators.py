"""DoubleEnsemble as scikit-learn estimators."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.ensemble.base_estimator import DoubleEnsemble


class DoubleEnsembleRegressor(RegressorMixin, DoubleEnsemble):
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
    loss : {"mse", "mae", "huber", "poisson", "tweedie", "quantile"}, optional
        By default "mse" or, for a skewed target that is never negative, "poisson" or "tweedie", which have a log link.
    quantile : float, default=0.5
        The quantile that the loss "quantile" predicts.
    exposure : str, optional
        The column of X to which the target is proportional, such as the years that a policy ran. It is no feature.
    lightgbm_params : dict, optional
        LightGBM's parameters that shape the trees, such as `{"learning_rate": 0.05}`.
    columns : dict, optional
        Options by column name, as in `tables.yaml`, such as `{"zip": {"kind": "category"}}`. Other kinds are
        inferred. Keys and personal columns are not features.
    min_category_count : int, default=5
        Rarer categories and words, and this many values at each end of a numeric column, are not learnt.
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
        """The blend of the sub-models' predictions, within the target's range.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            A DataFrame's columns go by name, in any order. An unseen category counts as missing, and a cell that
            cannot be read is an error.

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
            A column for each input column, followed by `baseline`: the prediction for an average training row.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = DoubleEnsembleRegressor(num_models=2, epochs=20).fit(X, y)
        >>> np.allclose(model.explain(X[:5]).sum(axis=1), model.predict(X[:5]))
        True
        """
        return self._explain(X)


class DoubleEnsembleClassifier(ClassifierMixin, DoubleEnsemble):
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
    quantile, exposure : optional
        These are for numbers, and are refused here.
    lightgbm_params : dict, optional
        LightGBM's parameters that shape the trees, such as `{"learning_rate": 0.05}`.
    columns : dict, optional
        Options by column name, as in `tables.yaml`, such as `{"zip": {"kind": "category"}}`. Other kinds are
        inferred. Keys and personal columns are not features.
    min_category_count : int, default=5
        Rarer categories and words, and this many values at each end of a numeric column, are not learnt.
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
            A DataFrame's columns go by name, in any order. An unseen category counts as missing, and a cell that
            cannot be read is an error.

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
            A DataFrame's columns go by name, in any order. An unseen category counts as missing, and a cell that
            cannot be read is an error.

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
