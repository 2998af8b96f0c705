"""Training XGBoost models that share one matrix of features, each with early stopping on validation rows."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import xgboost

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.workers import stop_if_cancelled
from tree_assets.learning.forest import IMPOSSIBLE, Forest, constant, read_forest

VALIDATION_ONE_IN = 6
_SHORT_INTERVAL = 3
_PROBE_ROWS = 32
_BYTE_VALUES = 256
PATIENCE = 2  # evaluations without a gain

Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]  # each row's loss, from labels and margins


@dataclass(frozen=True)
class Targets:
    """Numbers to regress or, if there are `base_margins` (classes, rows) to boost from, codes to classify."""

    labels: np.ndarray
    base_margins: np.ndarray | None = None
    min_gain: float = 0.0  # the fall in mean validation loss that each tree must bring
    evaluate_every: int = 3  # rounds
    weights: np.ndarray | None = None


class Trainer:
    """Fits models to some `features` of a binned table, (features, rows).

    Unless `params` has `n_estimators`, the rows of the `validation` mask are held out for early stopping.

    Attributes
    ----------
    surplus : float
        The total gain of the models so far beyond their `min_gain`, in multiples of `min_gain`. It is infinite without
        early stopping.
    """

    def __init__(
        self,
        binned: np.ndarray,
        cardinalities: list[int],
        features: np.ndarray,
        validation: np.ndarray,
        params: Mapping[str, Any],
        max_rounds: int,
    ) -> None:
        self._cardinalities, self._features, self._max_rounds = cardinalities, features, max_rounds
        self._params = {"tree_method": "hist", "verbosity": 0, "max_bin": 256, **params}
        self._rounds = self._params.pop("n_estimators", None)
        self.surplus = 0.0 if self._rounds is None else np.inf
        self._is_valid = validation if self._rounds is None else np.zeros_like(validation)
        types = ["c" if cardinalities[i] else "q" for i in features]
        layout: dict[str, Any] = {"feature_types": types, "enable_categorical": True, "nthread": params["nthread"]}
        train, valid = (binned[features].compress(rows, axis=1) for rows in (~self._is_valid, self._is_valid))
        self._train = _quantile_matrix(train, self._params["max_bin"], layout)
        self._valid = xgboost.DMatrix(valid.T.copy(), **layout) if self._is_valid.any() else None
        self._probe = np.nan_to_num(binned[:, np.flatnonzero(~self._is_valid)[:_PROBE_ROWS]]).astype(np.uint8)
        self._layout = layout

    def fit(self, targets: Targets, seed: int) -> Forest:
        """Fit a forest with one output, or one for each class if there are more than two."""
        margins, objective, loss = _objective(targets)
        self._train.set_info(label=targets.labels[~self._is_valid], base_margin=margins[~self._is_valid])
        if targets.weights is not None:
            self._train.set_weight(targets.weights[~self._is_valid])
        try:
            booster = xgboost.Booster({**self._params, **objective, "seed": seed, "base_score": 0.5}, [self._train])
            if self._rounds is None:
                best = self._boost_with_early_stopping(booster, targets, margins, loss)
            else:
                self._boost(booster, self._rounds)
                best = booster
        except xgboost.core.XGBoostError as error:
            # This strips the time and source line.
            reason = re.sub(r"^\[[\d:]+\] \S+ ", "", str(error).splitlines()[0])
            raise TreeAssetsError(f"XGBoost refused xgboost_params: {reason}") from None
        saved = best.save_raw("json") if best else None
        forest = read_forest(saved, self._features, self._cardinalities, margins.shape[1])
        if best:
            self._check_predictions(forest, best)
        return forest

    def fit_classifier(self, targets: Targets, intercept: bool, seed: int) -> Forest:
        """Fit a forest with an output for every class. Only classes that occur get trees, and only if several occur."""
        codes, base_margins = targets.labels, targets.base_margins
        assert base_margins is not None
        counts = np.bincount(codes, minlength=len(base_margins))
        present, offsets = np.flatnonzero(counts), np.zeros(len(base_margins), np.float32)
        if intercept:
            offsets = np.where(counts, np.log(np.maximum(counts, 1) / len(codes)), IMPOSSIBLE).astype(np.float32)
        if len(present) < 2:
            return constant(offsets)
        margins = base_margins[present] + offsets[present, None]
        forest = self.fit(replace(targets, labels=np.searchsorted(present, codes), base_margins=margins), seed)
        outputs = present[-len(forest.offsets) :]  # Of two classes, the trees move the second.
        return replace(
            forest, offsets=offsets, trees=np.column_stack([outputs[forest.trees[:, 0]], forest.trees[:, 1:]])
        )

    def _check_predictions(self, forest: Forest, booster: xgboost.Booster) -> None:
        """Raise unless the forest predicts what XGBoost does. A parameter or a new release can change its trees."""
        walked = forest.predict(self._probe, self._cardinalities).T
        probe = xgboost.DMatrix(self._probe[self._features].T, base_margin=np.zeros_like(walked), **self._layout)
        predicted = booster.predict(probe, output_margin=True, validate_features=False)
        if not np.allclose(walked, predicted.reshape(walked.shape), rtol=1e-3, atol=1e-3):
            raise TreeAssetsError(
                f"With these xgboost_params, XGBoost {xgboost.__version__} makes trees that we would read wrongly, "
                "such as weighted ones or ones with several outputs."
            )

    def _boost(self, booster: xgboost.Booster, rounds: int) -> None:
        done = booster.num_boosted_rounds()
        for number in range(done, done + rounds):
            stop_if_cancelled()
            booster.update(self._train, number)

    def _boost_with_early_stopping(
        self, booster: xgboost.Booster, targets: Targets, margins: np.ndarray, loss: Loss
    ) -> xgboost.Booster | None:
        """Keep the rounds that minimize the validation loss plus `min_gain` for each tree. That may be none."""
        if self._valid is None:
            return None
        labels = targets.labels[self._is_valid]
        base = margins[self._is_valid]
        every = targets.evaluate_every
        self._valid.set_base_margin(base)
        weights = None if targets.weights is None else targets.weights[self._is_valid]
        costs, best = [np.average(loss(labels, base), weights=weights)], 0
        # With a large learning rate, the first tree alone shows cheaply whether there is anything to learn.
        checkpoints = [0, *[1] * (every <= _SHORT_INTERVAL), *range(every, self._max_rounds + 1, every)]
        for done, rounds in pairwise(checkpoints):
            self._boost(booster, rounds - done)
            predicted = booster.predict(self._valid, output_margin=True, validate_features=False).reshape(base.shape)
            penalty = targets.min_gain * rounds * base.shape[1]
            costs.append(np.average(loss(labels, predicted), weights=weights) + penalty)
            best = int(np.argmin(costs))
            if len(costs) - 1 - best >= min(1 + best // 4, PATIENCE):
                break
        self.surplus += (costs[0] - costs[best]) / targets.min_gain if targets.min_gain else np.inf
        return booster[: checkpoints[best]] if best else None


def validation_mask(groups: np.ndarray) -> np.ndarray:
    """Which rows are for validation. Rows with the same number in `groups` stay together."""
    return groups % VALIDATION_ONE_IN == VALIDATION_ONE_IN - 1


def _quantile_matrix(binned: np.ndarray, max_bin: int, layout: dict[str, Any]) -> xgboost.QuantileDMatrix:
    """XGBoost's training matrix. Sketching the quantiles takes as long as ten trees, so it is spared if possible."""
    cuts = None
    if binned.dtype == np.uint8 and max_bin >= _BYTE_VALUES and binned.shape[1] > 2 * _BYTE_VALUES:
        # Every value gets a bin of its own, so the distinct values alone give the same cuts.
        distinct = [np.flatnonzero(np.bincount(row)).take(np.arange(_BYTE_VALUES), mode="clip") for row in binned]
        cuts = xgboost.QuantileDMatrix(np.column_stack(distinct), max_bin=max_bin, **layout)
    return xgboost.QuantileDMatrix(binned.T.copy(), ref=cuts, max_bin=max_bin, **layout)


def _objective(targets: Targets) -> tuple[np.ndarray, dict[str, Any], Loss]:
    """The base margins as (rows, outputs), XGBoost's parameters for the loss, and the loss."""
    if (margins := targets.base_margins) is None:
        return np.zeros((len(targets.labels), 1), np.float32), {"objective": "reg:squarederror"}, _squared_error
    if len(margins) == 2:
        return np.diff(margins, axis=0).T, {"objective": "binary:logistic"}, _logistic_loss
    return margins.T, {"objective": "multi:softprob", "num_class": len(margins)}, _softmax_loss


def _squared_error(labels: np.ndarray, margins: np.ndarray) -> np.ndarray:
    return (labels - margins[:, 0]) ** 2


def _logistic_loss(labels: np.ndarray, margins: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, margins[:, 0]) - labels * margins[:, 0]


def _softmax_loss(labels: np.ndarray, margins: np.ndarray) -> np.ndarray:
    return np.log(np.exp(margins).sum(1)) - margins[np.arange(len(labels)), labels]
