"""An ordered parallel map over independent tasks, with cooperative cancellation."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import threadpool_limits

T = TypeVar("T")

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
        stop, waiting = threading.Event(), iter(items)

        def run(item: Any) -> T:
            token = _stop.set(stop)
            try:
                stop_if_cancelled()
                return function(item, *shared)
            finally:
                _stop.reset(token)

        # One BLAS thread for each worker: more would fight for the cores, and sum in another order.
        with threadpool_limits(1, user_api="blas"):
            # Joblib runs ahead of a slow reader without bound, so it is handed a few items at a time.
            while chunk := list(islice(waiting, 6 * count)):
                results = Parallel(count, backend="threading", return_as="generator")(map(delayed(run), chunk))
                try:
                    for result in results:  # noqa: UP028  (`yield from` would close `results` before `stop` is set)
                        yield result
                except BaseException:
                    stop.set()
                    raise


def stop_if_cancelled() -> None:
    """Raise `CancelledError` if this task was cancelled. Long tasks poll it, since Ctrl-C reaches one thread only."""
    stop = _stop.get()
    if stop and stop.is_set():
        raise CancelledError
