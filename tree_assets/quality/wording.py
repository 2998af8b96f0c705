"""Figures and names as the verdicts and the report write them."""

NAMES_SHOWN = 8


def percent(fraction: float) -> str:
    """A percentage, with enough decimals not to round a few rows to none, or most rows to all."""
    if 0 < fraction < 0.0001:
        return "<0.01%"
    decimals = 0 if fraction in (0, 1) or 0.1 <= fraction <= 0.99 else 1 if 0.001 <= fraction <= 0.999 else 2
    return f"{fraction:.{decimals}%}"


def number(value: float | None, digits: int = 3) -> str:
    """A number with `digits` significant digits, or all those before the point."""
    if value is None:
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) - 0.05 or not value else f"{value:#.{digits}g}"


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "3 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: list[str], between: str = ", ") -> str:
    """The first few names in quotes, and how many more there are."""
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return between.join(map(repr, names[:NAMES_SHOWN])) + more
