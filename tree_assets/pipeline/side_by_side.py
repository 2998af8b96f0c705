"""Computing steps before their turn, side by side, on cores that the run would leave idle.

This only fills the cache. When the run reaches a step it computes whatever is missing itself, which also reports any
error. The tables of a database are fitted on threads, which the run waits for. The predictor is trained while the run
makes the copy, so it has a process of its own, which can have the lowest priority and be ended at any moment.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from joblib import effective_n_jobs

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.workers import Threads
from tree_assets.pipeline.cache import Cache
from tree_assets.pipeline.steps import Step

# With fewer cells, a process's imports cost more than the steps. With more, its memory matters, and cores are busy.
CELLS = range(100_000, 10_000_000)
MAX_THREADS = 4  # Each step uses all the workers, and holds its table and those above it in memory.
_LOWEST_PRIORITY = 19


def compute_early(
    cache: Cache, steps: list[Step], threads: int, progress: Callable[[str], None]
) -> Iterator[tuple[str, float]]:
    """Store the results of some steps, and yield the name and the seconds of each that had to be computed."""

    def compute(step: Step) -> tuple[str, float] | None:
        start = time.perf_counter()
        with suppress(TreeAssetsError, OSError, MemoryError):
            if cache.ensure(step, lambda detail: progress(f"{step.name}: {detail}")):
                return step.name, time.perf_counter() - start
        return None

    return filter(None, Threads(threads).map(compute, steps) if threads > 1 else map(compute, steps))


def thread_count(steps: list[Step]) -> int:
    """Say how many of these independent steps to compute at a time."""
    return min(MAX_THREADS, len(steps), *(effective_n_jobs(step.n_jobs or -1) for step in steps if not step.dask))


def is_worthwhile(cache: Cache, cells: int, foreground: list[Step], background: list[Step]) -> bool:
    """Whether both lists have a step to compute, and may use several cores."""
    sides = (foreground, background)
    has_cores = all(effective_n_jobs(step.n_jobs or -1) > 1 for steps in sides for step in steps)
    return cells in CELLS and has_cores and not any(all(map(cache.is_stored, steps)) for steps in sides)


class Background:
    """A process that stores the results of some steps, in order."""

    def __init__(self, cache: Cache, steps: list[Step]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        assert self._process.stdin
        with suppress(BrokenPipeError):
            pickle.dump((cache, steps), self._process.stdin)
            self._process.stdin.flush()

    def stop(self) -> dict[str, float]:
        """End the process, and return the seconds of each step that it computed."""
        self._process.kill()
        lines = (line.split() for line in self._process.communicate()[0].decode().splitlines())
        return {words[1]: float(words[2]) for words in lines if words[:1] == ["computed"]}


def _main() -> None:
    cache, steps = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(_LOWEST_PRIORITY)
    halved = [replace(step, n_jobs=max(effective_n_jobs(step.n_jobs or -1) // 2, 1)) for step in steps]
    for name, seconds in compute_early(cache, halved, 1, lambda _: None):
        print("computed", name, seconds, flush=True)


def _exit_with_parent() -> None:
    """The pipe closes when the run dies, and with it goes the lock that lets this process write to the store."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    _main()
