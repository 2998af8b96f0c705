"""Figures and names as the verdicts and the report write them."""

from collections.abc import Sequence

NAMES_SHOWN = 8
ALL_INVENTED = "every column is invented"
NO_HOLDOUT = "it needs held-out rows, and holdout is 0"


def percent(fraction: float) -> str:
    """A percentage, with enough decimals not to round a few rows to none, or most rows to all."""
    if 0 < fraction < 0.0001:
        return "<0.01%"
    size = abs(fraction)
    decimals = 0 if not 0 < size < 1 or 0.1 <= size <= 0.99 else 1 if 0.001 <= size <= 0.999 else 2
    return f"{fraction:.{decimals}%}"


def number(value: float | None, digits: int = 3) -> str:
    """A number with `digits` significant digits, or all those before the point."""
    if value is None:
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) - 0.05 or not value else f"{value:#.{digits}g}"


def points(difference: float) -> str:
    """A difference between two fractions, in percentage points."""
    return f"{round(100 * difference, 1) + 0.0:.1f}"  # adding zero turns -0.0 into 0.0


def in_unit(value: float | None, unit: str) -> str:
    """A check's figure or threshold, in the check's own unit."""
    if value is None:
        return ""
    if unit == "fraction":
        return percent(value) if 0 <= value < 0.1 else f"{value:.1%}"
    return f"{value:,.0f}" if unit == "count" else number(round(value, 4))


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "3 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], between: str = ", ") -> str:
    """The first few names in quotes, and how many more there are."""
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return between.join(map(repr, names[:NAMES_SHOWN])) + more
