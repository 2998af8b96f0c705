"""Work on rows in batches of a fixed size, so that no sum depends on the number of threads."""

from collections.abc import Callable
from typing import TypeVar

from tree_assets.core.workers import Threads

T = TypeVar("T")

BATCH_ROWS = 1 << 14


def slices(start: int, stop: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def each_batch(function: Callable[[slice], T], rows: int, n_jobs: int | None) -> list[T]:
    batches = slices(0, rows, BATCH_ROWS)
    # Starting threads takes longer than a small table's work.
    return list(Threads(n_jobs).map(function, batches) if len(batches) > 1 else map(function, batches))
