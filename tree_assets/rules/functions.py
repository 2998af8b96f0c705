"""The functions that a rule may call, each with its inverse. Dates and times count in days since 1970."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tree_assets.rules.tree import NEGATE

MINUTES_IN_A_DAY = 1440
_SECONDS_IN_A_DAY = 86_400
_EPSILON = 1e-10  # This is 9 microseconds, in days. It keeps 09:00 from being read as 08:59:59.999.
_MAX_DAYS = 1e7


class Function(NamedTuple):
    """A function of `arity` arrays.

    `inverses[i](result, *arguments)` gives a value for argument i, near its present one, that yields `result`.
    """

    apply: Callable[..., Any]
    arity: int
    inverses: dict[int, Callable[..., Any]]
    reads_calendar: bool = False
    is_one_to_one: bool = False  # If true, the result determines each argument that has an inverse.


def _floor(x: Any) -> Any:
    return np.floor(x + _EPSILON)


def _converted(counts: Any, unit: str, to: str) -> Any:
    """Convert between days and months since 1970, rounding down."""
    valid = np.abs(counts) < _MAX_DAYS
    whole = np.where(valid, _floor(counts), 0).astype(np.int64)
    return np.where(valid, whole.astype(f"datetime64[{unit}]").astype(f"datetime64[{to}]").astype(np.int64), np.nan)


def _month_index(days: Any) -> Any:
    return _converted(days, "D", "M")


def _month_start(months: Any) -> Any:
    return _converted(months, "M", "D")


def _year(days: Any) -> Any:
    return _month_index(days) // 12 + 1970


def _month(days: Any) -> Any:
    return _month_index(days) % 12 + 1


def _day(days: Any) -> Any:
    return _floor(days) - _month_start(_month_index(days)) + 1


def _weekday(days: Any) -> Any:
    """Number the days from 1 for Monday to 7 for Sunday."""
    return (_floor(days) + 3) % 7 + 1


def _day_of_year(days: Any) -> Any:
    return _floor(days) - _month_start(_month_index(days) // 12 * 12) + 1


def _time(days: Any) -> Any:
    return np.round((days - _floor(days)) * _SECONDS_IN_A_DAY, 4) / _SECONDS_IN_A_DAY


def _hour(days: Any) -> Any:
    return _floor(_time(days) * 24)


def _minute(days: Any) -> Any:
    return _floor(_time(days) * MINUTES_IN_A_DAY) % 60


def _date(year: Any, month: Any, day: Any) -> Any:
    return _month_start((year - 1970) * 12 + month - 1) + day - 1


def _days_in_month(year: Any, month: Any) -> Any:
    return _date(year, month + 1, 1) - _date(year, month, 1)


def _months(start: Any, end: Any) -> Any:
    """Count the months completed between two dates."""
    return _month_index(end) - _month_index(start) - (_day(end) < _day(start))


def _years(start: Any, end: Any) -> Any:
    return _months(start, end) // 12


def _minutes(clock: Any) -> Any:
    """Read a clock time such as 1435 as minutes since midnight."""
    return clock // 100 * 60 + clock % 100


def _clock(minutes: Any, _: Any) -> Any:
    hours, rest = np.divmod(np.round(minutes) % MINUTES_IN_A_DAY, 60)
    return hours * 100 + rest


def _mod(x: Any, modulus: Any) -> Any:
    return np.round(x % modulus, 9) % modulus


def _shifted(days: Any, months: Any, day: Any) -> Any:
    """Move by whole months, to `day` of that month or else its last day, at the same time of day."""
    index = _month_index(days) + months
    return np.minimum(_month_start(index) + day, _month_start(index + 1)) - 1 + (days - _floor(days))


def _plus_months(days: Any, months: Any) -> Any:
    return _shifted(days, months, _day(days))


def shortest_way(difference: Any, period: Any) -> Any:
    """Reduce a difference on a circle to within half a period of zero."""
    return (difference + period / 2) % period - period / 2


def _part(read: Callable[[Any], Any], move: Callable[[Any, Any], Any]) -> Function:
    """Define a part of a date. `move(days, change)` changes that part by so much."""
    return Function(read, 1, {0: lambda result, days: move(days, result - read(days))}, reads_calendar=True)


def _span(count: Callable[[Any, Any], Any], months: int) -> Function:
    """Define the number of whole periods of so many `months` between two dates."""
    inverses = {
        0: lambda result, start, end: _plus_months(start, (count(start, end) - result) * months),
        1: lambda result, start, end: _plus_months(end, (result - count(start, end)) * months),
    }
    return Function(count, 2, inverses, reads_calendar=True)


FUNCTIONS = {
    "log": Function(np.log, 1, {0: lambda result, _: np.exp(result)}, is_one_to_one=True),
    "floor": Function(_floor, 1, {0: lambda result, x: x + result - _floor(x)}, reads_calendar=True),
    "trunc": Function(np.trunc, 1, {0: lambda result, x: x + result - np.trunc(x)}),
    "mod": Function(_mod, 2, {0: lambda result, x, modulus: x + shortest_way(result - x, modulus)}),
    "minutes": Function(_minutes, 1, {0: _clock}, is_one_to_one=True),
    "year": _part(_year, lambda days, change: _plus_months(days, 12 * change)),
    "month": _part(_month, lambda days, change: _plus_months(days, shortest_way(change, 12))),
    "day": _part(_day, lambda days, change: _shifted(days, 0, _day(days) + change)),
    "weekday": _part(_weekday, lambda days, change: days + shortest_way(change, 7)),
    "day_of_year": _part(_day_of_year, lambda days, change: days + change),
    "time": _part(_time, lambda days, change: days + change),
    "hour": _part(_hour, lambda days, change: days + change / 24),
    "minute": _part(_minute, lambda days, change: days + change / MINUTES_IN_A_DAY),
    "years": _span(_years, 12),
    "months": _span(_months, 1),
    "date": Function(
        _date,
        3,
        {2: lambda result, year, month, _: result - _date(year, month, 0)},
        reads_calendar=True,
        is_one_to_one=True,
    ),
    "days_in_month": Function(_days_in_month, 2, {}),
}
_OPERATORS: dict[str, tuple[Callable[..., Any], ...]] = {
    "+": (np.add, lambda result, _, right: result - right, lambda result, left, _: result - left),
    "-": (np.subtract, lambda result, _, right: result + right, lambda result, left, _: left - result),
    "*": (np.multiply, lambda result, _, right: result / right, lambda result, left, _: result / left),
    "/": (np.divide, lambda result, _, right: result * right, lambda result, left, _: left / result),
    NEGATE: (np.negative, lambda result, _: -result),
}
OPERATIONS = FUNCTIONS | {
    sign: Function(apply, len(inverses), dict(enumerate(inverses)), is_one_to_one=True)
    for sign, (apply, *inverses) in _OPERATORS.items()
}
COMPARISONS = {
    "<": operator.lt, "<=": operator.le, "==": operator.eq, ">": operator.gt, ">=": operator.ge, "!=": operator.ne,
}  # fmt: skip
AGGREGATES = {"count": "count", "sum": "sum", "mean": "mean", "avg": "mean", "min": "min", "max": "max"}
AGGREGATES |= {"previous": "previous", "lag": "previous", "repeats": "repeats"}
