"""The predictions' test figures beside a plain model's and a constant's, with bootstrap intervals on differences.

Each metric is a function of a few sums over the rows. The rows are summed once into at most a thousand blocks and the
bootstrap redraws the blocks, so that its cost does not grow with the table. All models meet the same draws.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import kl_div
from scipy.stats import rankdata

from tree_assets.core.seeds import stream

Unit = Literal["rows", "dates", "groups"]

_DRAWS = 1_000
_MIN_BLOCKS, _MAX_BLOCKS = 5, 1_000
_LEAST_PROBABILITY = 1e-15
_MIN_ROWS_OF_DATE = 10  # with fewer, chance alone gives correlations of a third and more
_CALIBRATION_BINS, _MIN_ROWS_OF_BIN = 10, 20
_LOWER_IS_BETTER = {"rmse", "mae", "log_loss", "pinball", "deviance"}
LABELS = {"rmse": "RMSE", "mae": "MAE", "r2": "R²", "auc": "AUC", "log_loss": "Log loss", "accuracy": "Accuracy"}
LABELS |= {"ic": "IC", "rank_ic": "Rank IC", "icir": "ICIR", "pinball": "Pinball loss"}
LABELS |= {"rmse_of_last_value": "RMSE of the last value", "coverage": "Coverage", "deviance": "Deviance"}


@dataclass(frozen=True)
class Metric:
    """One metric of each model. A figure is None where it is undefined, as AUC is on one class."""

    name: str
    ensemble: float | None
    baseline: float | None
    difference: float | None  # ensemble minus baseline
    low: float | None  # the ends of its 95% interval
    high: float | None
    constant: float | None = None

    @property
    def label(self) -> str:
        return LABELS[self.name]

    @property
    def higher_is_better(self) -> bool:
        return self.name not in _LOWER_IS_BETTER


@dataclass(frozen=True)
class Scores:
    """The metrics on the test rows, and the unit that the bootstrap resampled."""

    rows: int
    resampled: Unit
    metrics: list[Metric]
    against_constant: Metric  # the loss, with the constant as its baseline
    calibration: list[tuple[float, float, float]]  # of each bin: the mean prediction, the mean outcome, and its error
    against_last_value: Metric | None = None  # the same, for predictions of a number through time

    @property
    def headline(self) -> Metric:
        """The metric that the `baseline` check reads."""
        return self.metrics[0]

    def as_json(self) -> dict[str, Any]:
        """The scores as `metrics.json` holds them."""
        figures = [asdict(metric) | {"higher_is_better": metric.higher_is_better} for metric in self.metrics]
        return {
            "test_rows": self.rows,
            "resampled": self.resampled,
            "metrics": {figure.pop("name"): figure for figure in figures},
            **({"last_value": {last.name: last.baseline}} if (last := self.against_last_value) else {}),
        }


@dataclass(frozen=True)
class FoldScores:
    name: str
    rows: int  # that have a target
    metrics: dict[str, float | None]


@dataclass(frozen=True)
class ScoresByFold:
    """The metrics of the out-of-sample predictions of a walk forward."""

    overall: FoldScores
    folds: list[FoldScores]

    def values(self, metric: str) -> list[float | None]:
        return [fold.metrics.get(metric) for fold in self.folds]


Mean = Callable[[np.ndarray], np.ndarray]  # the rows' values, to their mean in the test rows and in each draw
Figures = Iterator[tuple[str, np.ndarray]]


def score_predictions(
    y: np.ndarray,
    ensemble: np.ndarray,
    baseline: np.ndarray,
    constant: np.ndarray,
    dates: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    horizon: int = 0,
    seed: int = 0,
    robust: bool = False,
    quantile: float | None = None,
    last_value: np.ndarray | None = None,
    power: float | None = None,
) -> Scores:
    """Score the three models, with a block bootstrap of their differences.

    Predictions are numbers (rows,), or probabilities (rows, classes) with `y` as positions among the classes.
    Rows of one group, or of nearby dates, are not independent, and are drawn together.
    The loss of a `robust` model is MAE, and that of a `quantile`'s the pinball loss. With the variance's
    `power`, the deviance is scored too, and judges it against the constant: a few huge costs decide the RMSE.
    """
    unit, blocks = _blocks(len(y), dates, groups, horizon)
    mean = _bootstrap(blocks, seed)
    ours, plain, flat = (_figures(y, predicted, dates, mean, quantile) for predicted in (ensemble, baseline, constant))
    if power and y.min() >= 0:
        for figures, predicted in ((ours, ensemble), (plain, baseline), (flat, constant)):
            figures["deviance"] = mean(_deviances(y, predicted, power))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        metrics = [_compare(name, ours[name], plain[name], flat[name]) for name in ours]
        loss = "log_loss" if ensemble.ndim > 1 else "pinball" if quantile else "mae" if robust else "rmse"
        own_loss = "deviance" if "deviance" in ours else loss
        against_constant = _compare(own_loss, ours[own_loss], flat[own_loss], flat[own_loss])
        naive = None if last_value is None else _figures(y, last_value, None, mean, quantile)[loss]
        against_last_value = None if naive is None else _compare(loss, ours[loss], naive, flat[loss])
        calibration = [] if quantile else _calibration(y, ensemble)
        return Scores(len(y), unit, metrics, against_constant, calibration, against_last_value)


def score_folds(
    names: list[str],
    folds: np.ndarray,
    y: np.ndarray,
    predicted: np.ndarray,
    dates: np.ndarray,
    last_value: np.ndarray | None = None,
    bounds: np.ndarray | None = None,
    quantile: float | None = None,
) -> ScoresByFold:
    """One model's metrics, without intervals. `folds` (rows,) holds positions among `names`."""

    def scored(name: str, rows: np.ndarray) -> FoldScores:
        if not rows.any():
            return FoldScores(name, 0, {})
        figures = _figures(y[rows], predicted[rows], dates[rows], _plain_mean, quantile)
        if last_value is not None:
            figures["rmse_of_last_value"] = _figures(y[rows], last_value[rows], None, _plain_mean)["rmse"]
        if bounds is not None and (bounded := rows & ~np.isnan(bounds[:, 0])).any():
            figures["coverage"] = _plain_mean(((bounds[:, 0] <= y) & (y <= bounds[:, 1]))[bounded])
        return FoldScores(name, int(rows.sum()), {metric: _defined(values)[0] for metric, values in figures.items()})

    return ScoresByFold(scored("all", folds >= 0), [scored(name, folds == i) for i, name in enumerate(names)])


def _plain_mean(values: np.ndarray) -> np.ndarray:
    return np.array([np.nanmean(values)])


def _figures(
    y: np.ndarray, predicted: np.ndarray, dates: np.ndarray | None, mean: Mean, quantile: float | None = None
) -> dict[str, np.ndarray]:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # an undefined figure is NaN
        figures = {"pinball": mean((y - predicted) * (quantile - (y < predicted)))} if quantile else {}
        figures |= dict((_of_numbers if predicted.ndim == 1 else _of_classes)(y, predicted, mean))
        if dates is not None and predicted.shape[1:] in ((), (2,)):
            figures |= _of_dates(y, predicted if predicted.ndim == 1 else predicted[:, 1], dates, mean)
    return figures


def _calibration(y: np.ndarray, predicted: np.ndarray) -> list[tuple[float, float, float]]:
    """Bins of equal size, by prediction. Of two classes it takes the second, and of more it pools them all."""
    if predicted.ndim > 1:
        classes = np.arange(predicted.shape[1] == 2, predicted.shape[1])
        y, predicted = (y[:, None] == classes).ravel(), predicted[:, classes].ravel()
    count = min(_CALIBRATION_BINS, len(y) // _MIN_ROWS_OF_BIN)
    bins = np.array_split(np.argsort(predicted, kind="stable"), count) if count > 1 else []
    return [(predicted[rows].mean(), y[rows].mean(), y[rows].std() / np.sqrt(len(rows))) for rows in bins]


def _blocks(rows: int, dates: np.ndarray | None, groups: np.ndarray | None, horizon: int) -> tuple[Unit, np.ndarray]:
    if dates is not None:
        positions, distinct = pd.factorize(dates, sort=True)
        run = max(horizon + 1, round(len(distinct) ** (1 / 3)), -(-len(distinct) // _MAX_BLOCKS))
        if len(distinct) >= _MIN_BLOCKS * run:
            return "dates", positions // run
    if groups is not None:
        positions, distinct = pd.factorize(groups)
        if len(distinct) >= _MIN_BLOCKS:
            return "groups", positions % _MAX_BLOCKS
    return "rows", np.arange(rows) % _MAX_BLOCKS


def _bootstrap(blocks: np.ndarray, seed: int) -> Mean:
    count = blocks.max() + 1
    draws = stream(seed, "bootstrap").multinomial(count, np.full(count, 1 / count), _DRAWS)
    times = np.vstack([np.ones(count), draws if count >= _MIN_BLOCKS else np.zeros_like(draws)])

    def mean(values: np.ndarray) -> np.ndarray:
        present = ~np.isnan(values)
        sums, sizes = (np.bincount(blocks[present], part, count) for part in (values[present], None))
        return np.einsum("db,b", times, sums) / np.einsum("db,b", times, sizes)  # BLAS would sum by its threads

    return mean


def _of_numbers(y: np.ndarray, predicted: np.ndarray, mean: Mean) -> Figures:
    squared, centred = mean((predicted - y) ** 2), y - y.mean()
    yield "rmse", np.sqrt(squared)
    yield "mae", mean(np.abs(predicted - y))
    yield "r2", 1 - squared / (mean(centred**2) - mean(centred) ** 2)


def _deviances(y: np.ndarray, predicted: np.ndarray, power: float) -> np.ndarray:
    """Each row's Tweedie deviance, which at a power of 1 is Poisson's."""
    if power == 1:
        return 2 * kl_div(y, predicted)
    own, fitted = y ** (2 - power) / (1 - power) / (2 - power), predicted ** (2 - power) / (2 - power)
    return 2 * (own - y * predicted ** (1 - power) / (1 - power) + fitted)


def _of_classes(y: np.ndarray, probabilities: np.ndarray, mean: Mean) -> Figures:
    """A class that training did not see is NaN in `y`, and has probability 0."""
    classes = np.arange(probabilities.shape[1])
    likelihood = (probabilities * (y[:, None] == classes)).sum(axis=1)
    yield "auc", np.nanmean([_auc(y == label, probabilities[:, label], mean) for label in classes], axis=0)
    yield "log_loss", mean(-np.log(np.maximum(likelihood, _LEAST_PROBABILITY)))
    yield "accuracy", mean((probabilities.argmax(axis=1) == y).astype(float))


def _auc(positive: np.ndarray, scores: np.ndarray, mean: Mean) -> np.ndarray:
    """The AUC in each draw, linearized as the sum of both classes' mean DeLong placements."""
    ranks, placements = rankdata(scores), np.full((2, len(scores)), np.nan)
    placements[0, positive] = (ranks[positive] - rankdata(scores[positive])) / (~positive).sum()
    placements[1, ~positive] = 1 - (ranks[~positive] - rankdata(scores[~positive])) / positive.sum()
    of_positives, of_negatives = map(mean, placements)
    return of_positives + of_negatives - of_negatives[0]


def _of_dates(y: np.ndarray, predicted: np.ndarray, dates: np.ndarray, mean: Mean) -> Figures:
    pairs = pd.DataFrame({"y": y, "predicted": predicted}).dropna()
    dates_of_pairs = pd.Series(dates)[pairs.index]
    _, first_rows = np.unique(dates, return_index=True)

    def correlations(values: pd.DataFrame) -> np.ndarray:
        """Each date's, on its first row, so that a date counts once."""
        by_date = values.groupby(dates_of_pairs)
        scaled = (values - by_date.transform("mean")) / by_date.transform("std", ddof=0)
        found = scaled.prod(axis=1, skipna=False).groupby(dates_of_pairs).mean()
        defined = (by_date.size() >= _MIN_ROWS_OF_DATE) & (by_date.max() > by_date.min()).all(axis=1)
        on_rows = np.full(len(y), np.nan)
        on_rows[first_rows] = found[defined].reindex(dates[first_rows])
        return on_rows

    ic = correlations(pairs)
    count = np.count_nonzero(~np.isnan(ic))
    correction = count / (count - 1) if count >= _MIN_BLOCKS else np.nan  # A few dates give no standard deviation.
    yield "ic", mean(ic)
    yield "rank_ic", mean(correlations(pairs.groupby(dates_of_pairs).rank()))
    yield "icir", mean(ic) / np.sqrt((mean(ic**2) - mean(ic) ** 2) * correction)


def _compare(name: str, ensemble: np.ndarray, baseline: np.ndarray, constant: np.ndarray) -> Metric:
    differences = ensemble - baseline
    drawn = differences[1:][np.isfinite(differences[1:])]
    interval = np.quantile(drawn, [0.025, 0.975]) if len(drawn) > _DRAWS / 2 else [np.nan, np.nan]
    return Metric(name, *_defined([ensemble[0], baseline[0], differences[0], *interval, constant[0]]))


def _defined(figures: Iterable[float]) -> list[float | None]:
    return [float(figure) if np.isfinite(figure) else None for figure in figures]
