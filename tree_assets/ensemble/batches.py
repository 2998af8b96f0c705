"""Processing rows in batches of a fixed size, so that no sum depends on the number of threads."""

from collections.abc import Callable
from typing import TypeVar

from tree_assets.core.workers import Threads

T = TypeVar("T")

BATCH_ROWS = 1 << 14
_BATCH_CELLS = 1 << 22


def slices(start: int, stop: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def each_batch(
    function: Callable[[slice], T], rows: int, n_jobs: int | None, columns: int = 1, max_rows: int = BATCH_ROWS
) -> list[T]:
    """Call `function` on each batch of rows, and return the results in order.

    A function that copies its rows should pass their number of `columns`, so that a wide table gets shorter batches.
    """
    batches = slices(0, rows, min(max_rows, _BATCH_CELLS // columns))
    # Starting threads takes longer than a small table's work.
    return list(Threads(n_jobs).map(function, batches) if len(batches) > 1 else map(function, batches))
