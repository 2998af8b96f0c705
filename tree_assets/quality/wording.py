"""Figures and names as the verdicts and the report write them."""

import re

ALL_INVENTED = "every column is invented"
NO_HOLDOUT = "it needs held-out rows, and holdout is 0"
_ROUTE = r".+ (is a .+ whose .+ is|and .+ lead to the same row of) .+"
_MEANINGS = (
    (_ROUTE, "this says which row a key leads to, and cannot be dropped"),
    (r".+ for each \[(.+)\]", r"the rows are counted within each group that agrees in \1"),
    (r"(.+) in some rows", "this holds exactly in many rows, but not in all"),
    (r"(?!if )(.+) == lookup\((.+)\)", r"rows that agree in \2 have the same \1"),
    (r"(.+) ≈ lookup\((.+)\)", r"rows that agree in \2 have a similar \1"),
    (r"(?!if )(.+) == (.+) \+ lookup\((.+)\)", r"\1 is \2 plus an amount that depends on \3"),
    (r"(.+) ≈ (.+) \+ lookup\((.+)\)", r"\1 is roughly \2 plus an amount that depends on \3"),
    (r"(.+) ≈ range\((.+)\)", r"\1 has its own range and decimals for each value of \2"),
    (r".+ ≈ place\((.+)\)", r"the coordinates \1 gather around certain places"),
    (r"(.+) ≈ (.+)", r"\1 is roughly \2, apart from a constant"),
    (r"unique \[(.+)\] during \[.+", r"rows that agree in \1 never overlap in time"),
    (r"unique \[(.+)\] where (.+)", r"no two rows in which \2 agree in \1"),
    (r"unique \[(.+)\]", r"no two rows agree in \1"),
    (r"(.+) == previous\(\1\)", r"\1 stays the same within each person or parent row"),
    (
        r"if count\(earlier where (.+) == (.+)\) >= 1 then \1 != \2",
        r"\1 == \2 occurs at most once for each person or parent row",
    ),
    (r"repeats\((.+)\) == 0", r"\1 never repeats for the same person or parent row"),
    (r"if (.+) then repeats\((.+)\) == 0", r"where \1, \2 never repeats for the same person or parent row"),
    (r"count\(\S+ where (.+)\) >= 1", r"each person or parent row has at least one row with \1"),
    (r".*\bprevious\(.*", "previous(x) is x in the row before, of the same person or parent row"),
    (
        r".*\brepeats\(.*",
        "repeats(x) counts the earlier rows, of the same person or parent row, that have this row's x",
    ),
    (r".*\((earlier|later)\b.*", r"'\1' means the \1 rows of the same person or parent row"),
    (r".*\(siblings\b.*", "'siblings' means all rows of the same person or parent row"),
)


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


def told_apart(figure: float, limit: float, unit: str) -> tuple[str, str]:
    """A figure and its limit in their unit, with more digits if they would otherwise look equal."""
    texts = in_unit(figure, unit), in_unit(limit, unit)
    for style in (".2%", ".4%") if unit == "fraction" else (".4f", ".6f"):
        if figure != limit and texts[0] == texts[1]:
            texts = format(figure, style), format(limit, style)
    return texts


def qualified(table: str, column: str) -> str:
    """A column's name, with that of its table if that has one."""
    return f"{table}.{column}" if table else column


def is_route(pattern: str) -> bool:
    """Whether a found pattern says which row a foreign key leads to."""
    return bool(re.fullmatch(_ROUTE, pattern))


def in_words(pattern: str) -> str:
    """What a found pattern means. It is empty for one that is plain arithmetic or logic."""
    return next((match.expand(words) for form, words in _MEANINGS if (match := re.fullmatch(form, pattern))), "")
