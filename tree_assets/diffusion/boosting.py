"""Training XGBoost models that share one table of inputs, each for as long as its trees pay their way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.workers import stop_if_cancelled
from tree_assets.diffusion.forest import Forest, read_forest

CHECKED_ONE_IN = 6  # source rows that only judge when to stop
MAX_ROUNDS = 300
PATIENCE = 2  # checks without a gain

Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of each row, from labels and margins


@dataclass(frozen=True)
class Lesson:
    """Numbers to be regressed, or codes to be classified if there are `margins`, (levels, rows), to start from."""

    labels: np.ndarray
    margins: np.ndarray | None = None
    price: float = 0.0  # the fall in mean loss that one tree must bring
    stride: int = 4  # rounds between two checks
    weights: np.ndarray | None = None


class Teacher:
    """Without `n_estimators` among the params, the rows that are `checked` are not trained on, and say when to stop."""

    def __init__(
        self,
        table: np.ndarray,
        sizes: list[int],
        inputs: np.ndarray,
        checked: np.ndarray,
        params: Mapping[str, Any],
        most_rounds: int = MAX_ROUNDS,
    ) -> None:
        self.sizes, self.inputs, self.most = sizes, inputs, most_rounds
        self.params = {"tree_method": "hist", "verbosity": 0, "max_bin": 256, **params}
        self.rounds = self.params.pop("n_estimators", None)
        self.checked = checked if self.rounds is None else np.zeros_like(checked)
        kinds = ["c" if sizes[i] else "q" for i in inputs]
        layout: dict[str, Any] = {"feature_types": kinds, "enable_categorical": True, "nthread": params["nthread"]}
        rows = table[inputs].T
        self.train = xgboost.QuantileDMatrix(rows[~self.checked], max_bin=self.params["max_bin"], **layout)
        self.check = xgboost.DMatrix(rows[self.checked], **layout) if self.checked.any() else None

    def teach(self, lesson: Lesson, seed: int) -> Forest:
        """A forest with one output, or one for each level if there are more than two."""
        margins, objective, loss = _objective(lesson)
        outputs = margins.shape[1]
        self.train.set_info(label=lesson.labels[~self.checked], base_margin=margins[~self.checked])
        if lesson.weights is not None:
            self.train.set_weight(lesson.weights[~self.checked])
        try:
            booster = xgboost.Booster({**self.params, **objective, "seed": seed, "base_score": 0.5}, [self.train])
            if self.rounds is None:
                kept = self._while_it_pays(booster, lesson, margins, loss)
            else:
                self._boost(booster, self.rounds)
                kept = booster
        except xgboost.core.XGBoostError as error:
            raise TreeAssetsError(f"XGBoost refused xgboost_params: {str(error).splitlines()[0]}") from None
        return read_forest(kept.save_raw("json") if kept else None, self.inputs, self.sizes, outputs)

    def _boost(self, booster: xgboost.Booster, rounds: int) -> None:
        done = booster.num_boosted_rounds()
        for number in range(done, done + rounds):
            stop_if_cancelled()
            booster.update(self.train, number)

    def _while_it_pays(
        self, booster: xgboost.Booster, lesson: Lesson, margins: np.ndarray, loss: Loss
    ) -> xgboost.Booster | None:
        if self.check is None:
            return None
        labels, start = lesson.labels[self.checked], margins[self.checked]
        self.check.set_base_margin(start)
        weights = None if lesson.weights is None else lesson.weights[self.checked]
        costs = [np.average(loss(labels, start), weights=weights)]
        for rounds in range(lesson.stride, self.most + 1, lesson.stride):
            self._boost(booster, lesson.stride)
            reached = booster.predict(self.check, output_margin=True, validate_features=False).reshape(start.shape)
            costs.append(np.average(loss(labels, reached), weights=weights) + lesson.price * rounds * start.shape[1])
            best = int(np.argmin(costs))
            if len(costs) - 1 - best >= min(1 + best // 2, PATIENCE):
                break
        return booster[: best * lesson.stride] if best else None


def is_checked(sources: np.ndarray) -> np.ndarray:
    return sources % CHECKED_ONE_IN == CHECKED_ONE_IN - 1


def _objective(lesson: Lesson) -> tuple[np.ndarray, dict[str, Any], Loss]:
    """The margins to start from, (rows, outputs), XGBoost's name for the loss, and the loss."""
    if lesson.margins is None:
        return np.zeros((len(lesson.labels), 1), np.float32), {"objective": "reg:squarederror"}, _squared_error
    if len(lesson.margins) == 2:
        return np.diff(lesson.margins, axis=0).T, {"objective": "binary:logistic"}, _logistic_loss
    return lesson.margins.T, {"objective": "multi:softprob", "num_class": len(lesson.margins)}, _softmax_loss


def _squared_error(labels: np.ndarray, margins: np.ndarray) -> np.ndarray:
    return (labels - margins[:, 0]) ** 2


def _logistic_loss(labels: np.ndarray, margins: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, margins[:, 0]) - labels * margins[:, 0]


def _softmax_loss(labels: np.ndarray, margins: np.ndarray) -> np.ndarray:
    return np.log(np.exp(margins).sum(1)) - margins[np.arange(len(labels)), labels]
