"""Finding rows of totals and subtotals by their sums. A label is not enough, since Total Recall is a film."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from tree_assets.frames.dtypes import is_text

TOTAL = (
    r"(?:grand |sub[- ]?|sous-)?tot(?:a+l[ei]?s?|aux|alt)|sums?|(?:gesamt|zwischen|end|teil)?(?:summe|ergebnis)"
    r"|(?:ins)?gesamt|suma|summa|soma|razem|итого|всего|[合小总總総][计計]"
)
_TOLERANCE = 5e-4  # This relative error allows for parts that were rounded.
_MAX_MISSES = 200  # After this many candidates in a row are not totals, only the last row is tried.
_MIN_LONG_RUN = 10  # The sum of this many rows is unlikely to be matched by chance.


class _Match(NamedTuple):
    row: int
    is_sure: bool
    stands_alone: bool  # whether it counts even if no other row is a total


def find_totals(frame: pd.DataFrame) -> tuple[list[int], list[str]]:
    """The positions of the totals to leave out, and notes on those and on doubtful rows, which are kept."""
    numeric = [name for name, dtype in frame.dtypes.items() if dtype.kind in "iuf"]
    if not numeric or len(frame) < 3:
        return [], []
    is_labelled, has_gap = np.zeros(len(frame), bool), np.zeros(len(frame), bool)
    for _, values in frame.items():
        is_labelled |= mentions_total(values)
        has_gap |= values.isna().to_numpy() & (values.isna().mean() < 0.4)
    numbers = np.nan_to_num(frame[numeric].to_numpy(float, na_value=np.nan), posinf=0, neginf=0)
    with np.errstate(all="ignore"):
        matches = _credible(list(_matches(numbers, is_labelled, has_gap)), is_labelled)
        if not matches and is_labelled.any():  # Each total may stand above its parts.
            above = _matches(numbers[::-1], is_labelled[::-1], (has_gap & is_labelled)[::-1])
            matches = [match._replace(row=len(frame) - 1 - match.row) for match in above if is_labelled[-1 - match.row]]
            matches = _credible(matches, is_labelled)
    sure, doubtful = ([match.row for match in matches if match.is_sure == wanted] for wanted in (True, False))
    notes = [f"Left out {len(sure):,} of its rows as totals of the others."] * bool(sure)
    notes += [
        f"Kept row {row + 1:,} of the data, which adds up the rows above it in one column. If it is a total, remove it."
        for row in doubtful[-3:]
    ]
    return sure, notes


def mentions_total(values: pd.Series) -> np.ndarray:
    """Whether each cell has a word for a total in it."""
    if not is_text(values):
        return np.zeros(len(values), bool)
    return values.str.contains(rf"(?i)(?:^|[ (])(?:{TOTAL})(?:$|[ :)])", na=False).to_numpy(bool)


def _matches(numbers: np.ndarray, is_labelled: np.ndarray, has_gap: np.ndarray) -> Iterator[_Match]:
    """Compare each candidate row with the running sums since the first row, and since each earlier subtotal."""
    last, done, misses = len(numbers) - 1, 0, 0
    # Over the rows so far that are not totals: each column's sum, its count of nonzero cells, and the count of rows.
    running = np.zeros((3, numbers.shape[1]))
    starts = running[None].copy()
    for row in np.union1d(np.flatnonzero(is_labelled | has_gap), [last]).tolist():
        if misses > _MAX_MISSES and row < last:
            continue
        part, done = numbers[done:row], row
        running += [part.sum(0), np.count_nonzero(part, axis=0), np.full(part.shape[1], len(part))]
        sums, addends, rows = (running - starts).transpose(1, 0, 2)
        value, is_named = numbers[row], bool(is_labelled[row])
        is_equal = (np.abs(sums - value) <= _TOLERANCE * np.abs(value)) & (value != 0)
        agreeing = (is_equal & (addends >= (1 if is_named else 2))).sum(1)
        best = len(agreeing) - 1 - int(agreeing[::-1].argmax())
        is_long, is_copy = rows[best, 0] >= _MIN_LONG_RUN, rows[best, 0] == 1
        is_most = 2 * agreeing[best] >= np.count_nonzero(value) * (2 if is_copy and not has_gap[row] else 1)
        if not agreeing[best] or not (is_most or is_long or (is_named and has_gap[row])):
            misses += 1
            continue
        yield _Match(row, is_named or agreeing[best] > 1, not is_copy and (is_named or is_long or row == last))
        # Of a long list of groups, only the first and the latest can begin a higher total.
        kept = starts[: best + 1] if best < _MAX_MISSES else np.delete(starts[: best + 1], _MAX_MISSES // 2, 0)
        starts, done, misses = np.concatenate([kept, running[None]]), row + 1, 0


def _credible(matches: list[_Match], is_labelled: np.ndarray) -> list[_Match]:
    """Drop matches that may be chance: a single one in mid-table, or a few among many rows like `Total cholesterol`."""
    if 2 * sum(is_labelled[match.row] for match in matches) < is_labelled.sum():
        matches = [match for match in matches if match.row == len(is_labelled) - 1]
    return matches if len(matches) > 1 else [match for match in matches if match.stands_alone]
