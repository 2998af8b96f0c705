"""Features that an analyst would compute, and that trees cannot: differences, ratios, last digits and calendars."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.ranks import rank_correlations
from tree_assets.tables.entities import count_entities
from tree_assets.tables.features import CALENDAR, local_days
from tree_assets.tables.kinds.base import Measured
from tree_assets.tables.kinds.times import Date, Datetime

MAX_PAIRS = 150  # the most correlated
_MIN_DISTINCT = 10  # trees split a column of fewer values well enough
_RARE = 10  # lower counts are not told apart, since the copy must not repeat a value that few entities share
_DECIMALS = 6  # so that floating-point error is not taken for a difference

Feature = tuple[list[int], np.ndarray]  # the columns that it is computed from, and its value in each row


def derived_features(encoder: OrdinalEncoder, rows: np.ndarray, entities: np.ndarray) -> Iterator[Feature]:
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
