"""Cells as an analyst reads them, which is what calibration measures."""

import numpy as np

from tree_assets.learning.codec import Codec
from tree_assets.learning.fields import NumberField
from tree_assets.learning.quantiles import winsorize
from tree_assets.schema.features import CALENDAR, local_days
from tree_assets.schema.kinds.times import Date, Datetime

_PARTS: dict[type, list[str]] = {Date: ["weekday"], Datetime: ["weekday", "hour"]}


def analysed(codec: Codec, cells: np.ndarray, fields: list[int] | None = None) -> np.ndarray:
    """The cells of these fields or of all columns, and then the weekday of each date and the hour of each timestamp."""
    fields = _or_all(codec, fields)
    parts = [CALENDAR[part](local_days(field.source, cells[:, index])) for index, field, part in _parts(codec, fields)]
    return np.vstack([cells[:, fields].T, *parts]).T


def analysed_fields(codec: Codec, fields: list[int]) -> list[int]:
    """The field that each of the `analysed` columns comes from."""
    return fields + [index for index, *_ in _parts(codec, fields)]


def are_categorical(codec: Codec, fields: list[int] | None = None) -> list[bool]:
    """Whether each of the `analysed` columns holds codes."""
    fields = _or_all(codec, fields)
    return [codec.fields[index].cardinality > 0 for index in fields] + [False] * len(_parts(codec, fields))


def without_extremes(
    codec: Codec, cells: np.ndarray, fields: list[int], subjects: np.ndarray, min_count: int
) -> np.ndarray:
    """Real cells, with the stand-ins that a copy has for the extreme numbers of these fields."""
    cells = cells.copy("F")
    for index in (index for index in fields if not codec.fields[index].cardinality):
        cells[:, index] = winsorize(cells[:, index], subjects, min_count)
    return cells


def _or_all(codec: Codec, fields: list[int] | None) -> list[int]:
    return list(range(len(codec.column_fields))) if fields is None else fields


def _parts(codec: Codec, fields: list[int]) -> list[tuple[int, NumberField, str]]:
    numbers = [(index, field) for index in fields if isinstance(field := codec.fields[index], NumberField)]
    return [(index, field, part) for index, field in numbers for part in _PARTS.get(type(field.source), ())]
