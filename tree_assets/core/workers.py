"""An ordered parallel map over independent tasks, with cooperative cancellation."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol, TypeVar

from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

# This many tasks for each thread keep the threads busy, without piling up results for a slow consumer.
_TASKS_AHEAD = 6
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


class Workers(Protocol):
    """Where tasks run: local threads, or a cluster."""

    def map(self, function: Callable[..., T], items: Iterable[Any], *shared: Any) -> Iterator[T]:
        """Yield `function(item, *shared)` for each item, in order, with only a few results in memory at once."""


@dataclass(frozen=True)
class Threads:
    """Workers in this process. The result does not depend on their number."""

    n_jobs: int | None = None  # all cores

    def map(self, function: Callable[..., T], items: Iterable[Any], *shared: Any) -> Iterator[T]:
        count = effective_n_jobs(self.n_jobs or -1)
        stop, running = threading.Event(), deque[Future[T]]()

        def run(item: Any) -> T:
            token = _stop.set(stop)
            try:
                stop_if_cancelled()
                return function(item, *shared)
            finally:
                _stop.reset(token)

        with one_blas_thread():
            if count == 1:
                yield from (function(item, *shared) for item in items)
                return
            with ThreadPoolExecutor(count) as pool:
                try:
                    for item in items:
                        running.append(pool.submit(run, item))
                        if len(running) >= _TASKS_AHEAD * count:
                            yield running.popleft().result()
                    while running:
                        yield running.popleft().result()
                finally:
                    stop.set()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread. More would compete with the workers for the cores, and change the order of sums."""
    return _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Searching the loaded libraries takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()


def stop_if_cancelled() -> None:
    """Raise `CancelledError` if this task was cancelled. Long tasks poll it, since Ctrl-C reaches one thread only."""
    stop = _stop.get()
    if stop and stop.is_set():
        raise CancelledError
