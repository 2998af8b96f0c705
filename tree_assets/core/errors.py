"""The exceptions that bad input raises, and helpers for their messages."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

NAMES_SHOWN = 8


class TreeAssetsError(ValueError):
    """Input or config that cannot be used. The message names the cause and the remedy.

    It is a `ValueError`. The command line prints the message, and exits with code 2.

    Parameters
    ----------
    message : str
        What is wrong, and what to change. It never holds a secret.

    Examples
    --------
    >>> from tree_assets import TreeAssetsError, read_table
    >>> try:
    ...     read_table("absent.csv")
    ... except TreeAssetsError as error:
    ...     print(error)
    absent.csv does not exist...
    """


class BrokenRulesError(TreeAssetsError):
    """A table can be read, but breaks its schema or rules. `bad_fraction` is the fraction of bad rows, if known."""

    def __init__(self, message: str, bad_fraction: float | None = None) -> None:
        super().__init__(message)
        self.bad_fraction = bad_fraction


def missing_library(error: Exception) -> TreeAssetsError:
    """The error for a model library that cannot be loaded, which nearly always means that OpenMP is missing."""
    reason = str(error).strip().splitlines()[-1]
    return TreeAssetsError(
        f"A system library is missing ({reason}). LightGBM and XGBoost need OpenMP: "
        "run `apt-get install libgomp1`, `dnf install libgomp` or `brew install libomp`."
    )


def did_you_mean(name: object, known: Iterable[object]) -> str:
    """A "Did you mean" sentence to append to an error about an unknown name, or "" if no known name is close."""
    by_lower_case = {str(candidate).lower(): candidate for candidate in known}
    close = get_close_matches(str(name).lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def listed(names: Sequence[str], between: str = ", ") -> str:
    """The first few names in quotes, and how many more there are."""
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return between.join(map(repr, names[:NAMES_SHOWN])) + more


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "3 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
