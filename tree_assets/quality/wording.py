"""Figures and names as the verdicts and the report write them."""

NAMES_SHOWN = 8


def percent(share: float) -> str:
    """With as many decimals as it takes not to call a few rows none, or most rows all."""
    if 0 < share < 0.0001:
        return "<0.01%"
    decimals = 0 if share in (0, 1) or 0.1 <= share <= 0.99 else 1 if 0.001 <= share <= 0.999 else 2
    return f"{share:.{decimals}%}"


def number(value: float | None, digits: int = 3) -> str:
    """So many significant digits, or all those before the point."""
    if value is None:
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) - 0.05 or not value else f"{value:#.{digits}g}"


def several(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: list[str], between: str = ", ") -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return between.join(map(repr, names[:NAMES_SHOWN])) + more
