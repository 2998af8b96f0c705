"""Computing steps in a second process, on cores that the run leaves idle.

The synthesizer and the predictor are independent, and each has stretches that use one core. So while a run works on
the first, this process stores the results of the second, at the lowest priority. It only fills the cache: when the run
reaches those steps it ends the process, and computes whatever is missing itself, which also reports any error.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace

from joblib import effective_n_jobs

from tree_assets.pipeline.cache import Cache
from tree_assets.pipeline.steps import Step

# With fewer cells, a process's imports cost more than the steps. With more, its memory matters, and cores are busy.
CELLS = range(100_000, 10_000_000)
_LOWEST_PRIORITY = 19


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
    for step in steps:
        start, half = time.perf_counter(), effective_n_jobs(step.n_jobs or -1) // 2
        if cache.ensure(replace(step, n_jobs=max(half, 1)), lambda _: None):
            print("computed", step.name, time.perf_counter() - start, flush=True)


def _exit_with_parent() -> None:
    """The pipe closes when the run dies, and with it goes the lock that lets this process write to the store."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    _main()
