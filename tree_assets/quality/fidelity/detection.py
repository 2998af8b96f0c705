"""A classifier two-sample test of the copy against real rows.

Besides the columns, the classifier sees features that an analyst would compute but trees cannot: differences, ratios,
last digits and calendar parts.
"""

import heapq
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import Estimate, auc_standard_error
from tree_assets.quality.fidelity.boosting import fit_booster, predict
from tree_assets.quality.ranks import placements, rank_correlations
from tree_assets.schema.entities import count_entities
from tree_assets.schema.features import CALENDAR, local_days
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.times import Date, Datetime

MAX_ROWS = 6000  # of each side
MAX_DERIVED = 80
TOP_COLUMNS = 3
_FOLDS, _STRETCHES = 3, 24
_PARAMETERS = {"num_iterations": 80, "num_leaves": 31, "max_bin": 127, "feature_fraction": 0.35}
MAX_PAIRS = 150  # the most correlated pairs of numbers, whose differences and ratios are derived
_MIN_DISTINCT = 10  # trees split a column of fewer values well enough
_RARE = 10  # lower counts are treated alike, since the copy must not repeat a value that few entities share
_DECIMALS = 6  # so that floating-point error is not taken for a difference

Feature = tuple[list[int], np.ndarray]  # the columns that it is computed from, and its value in each row


def detection(
    encoder: OrdinalEncoder,
    real: np.ndarray,
    copy: np.ndarray,
    entities: np.ndarray,
    copy_entities: np.ndarray,
    time: int | None = None,
) -> Estimate:
    """The cross-validated AUC of boosted trees on the columns and derived features, and the columns with most gain.

    Parameters
    ----------
    real, copy : ndarray of shape (rows, columns)
        Encoded rows, of which only the leading ones are used.
    entities, copy_entities : ndarray of shape (rows,)
        The entity of each real row, and of each synthetic one. An entity's rows stay in one fold, or the trees would
        learn to recognise it.
    time : int, optional
        The column that orders a series. Each stretch of it, real and synthetic, stays in one fold for the same reason.
    """
    count = min(len(real), len(copy), MAX_ROWS)
    rows, is_copy = np.vstack([real[:count], copy[:count]]), np.repeat([False, True], count)
    groups = np.append(pd.factorize(entities[:count])[0], count + pd.factorize(copy_entities[:count])[0])
    derived = [(columns, values.astype(np.float32)) for columns, values in _derived_features(encoder, rows, groups)]
    scores, gains = np.zeros(len(rows)), np.zeros(len(encoder.names))
    if time is not None:
        groups = pd.Series(rows[:, time]).rank(method="min", na_option="top").to_numpy(int) * _STRETCHES // len(rows)
    # If one entity has all of a side's rows, its fold would have none of that side to train on.
    if not all(np.ptp(side % _FOLDS) for side in (groups[:count], groups[count:])):
        groups = np.arange(len(rows))
    for fold in range(_FOLDS):
        train = groups % _FOLDS != fold
        chosen = _screened(derived, train & ~is_copy, train & is_copy)
        features = np.column_stack([rows, *(values for _, values in chosen)])
        model = fit_booster(features[train], is_copy[train], encoder.categorical, "binary", **_PARAMETERS)
        scores[~train] = predict(model, features[~train])
        sources = [*([index] for index in range(len(gains))), *(columns for columns, _ in chosen)]
        for columns, gain in zip(sources, model.feature_importance("gain"), strict=True):
            gains[columns] += gain
    top_columns = [encoder.names[index] for index in np.argsort(-gains)[:TOP_COLUMNS] if gains[index]]
    return Estimate(float(placements(is_copy, scores)[0].mean()), auc_standard_error(count, count), top_columns)


def _derived_features(encoder: OrdinalEncoder, rows: np.ndarray, entities: np.ndarray) -> Iterator[Feature]:
    """Yield features of the encoded `rows`, real and synthetic together. None depends on which rows are which."""
    numbers = []
    for index, column in enumerate(encoder.columns):
        codes, distinct = pd.factorize(rows[:, index])
        if isinstance(column, Measured) and len(distinct) > _MIN_DISTINCT:
            numbers.append(index)
            # A value off the column's lattice, such as Fahrenheit converted from whole Celsius, is a rare one.
            yield [index], np.append(np.maximum(count_entities(codes, entities), _RARE), np.nan)[codes]
            yield from (([index], values) for values in _remainders(column, rows[:, index]))
    if len(numbers) < 2:
        return
    firsts, seconds = np.triu_indices(len(numbers), 1)
    strengths = np.abs(rank_correlations(rows[:, numbers])[firsts, seconds])
    for pair in np.argsort(-strengths, kind="stable")[:MAX_PAIRS]:
        columns = [numbers[firsts[pair]], numbers[seconds[pair]]]
        left, right = rows[:, columns].T
        yield columns, (left - right).round(_DECIMALS)
        yield columns, left / np.where(right == 0, np.nan, right)


def _remainders(column: Measured, values: np.ndarray) -> Iterator[np.ndarray]:
    """A time's calendar parts and minute, or a number's last digits."""
    if isinstance(column, Date | Datetime):
        days = local_days(column, np.nan_to_num(values))
        parts = [*(part(days) for part in CALENDAR.values()), (days * 24 * 60).round(3) % 60]
        yield from (np.where(np.isnan(values), np.nan, part) for part in parts)
    else:
        yield from ((values % period).round(_DECIMALS) for period in (1, 10, 100))


def _screened(features: list[Feature], left: np.ndarray, right: np.ndarray) -> list[Feature]:
    """The features that differ most between two masks of rows. The trees then cost much less, and lose little."""
    return heapq.nlargest(MAX_DERIVED, features, key=lambda feature: _kuiper(feature[1][left], feature[1][right]))


def _kuiper(left: np.ndarray, right: np.ndarray) -> float:
    """Kuiper's two-sample statistic, which sees a point mass or a narrower spread as well as a shift."""
    left, right = np.sort(left), np.sort(right)
    points = np.append(left[::8], right[::8])  # every eighth is close enough for a ranking

    def cdf(values: np.ndarray) -> np.ndarray:
        counts = np.append(values.searchsorted(points, "left"), values.searchsorted(points, "right"))
        return counts / max(len(values), 1)

    return float(np.ptp(np.append(cdf(left) - cdf(right), 0)))
