"""Giving freed memory back to the system while a step runs.

The few rows that a step keeps of each batch pin the heap around them. The allocator then spreads later work over all
that heap, so the process would grow to several times what it holds.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

import psutil
import pyarrow as pa

_GROWTH_BYTES = 300_000_000  # Memory that was given back costs time to get again, so it goes only after such growth.
_POLL_SECONDS = 0.1


@contextmanager
def releasing_memory() -> Iterator[None]:
    """Give back what is free now, and again whenever the process has grown much within the block."""
    process, is_done = psutil.Process(), Event()

    def release() -> int:
        pa.default_memory_pool().release_unused()
        return process.memory_info().rss

    def watch(lowest: int) -> None:
        while not is_done.wait(_POLL_SECONDS):
            held = process.memory_info().rss
            lowest = release() if held > lowest + _GROWTH_BYTES else min(lowest, held)

    (watcher := Thread(target=watch, args=[release()], daemon=True)).start()
    try:
        yield
    finally:
        is_done.set()
        watcher.join()
