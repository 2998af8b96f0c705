"""Workers on a `dask.distributed` cluster. Everything travels through the scheduler, so they need no shared disk."""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, TypeVar

import cloudpickle
from distributed import Client, Future, KilledWorker
from threadpoolctl import threadpool_limits

from tree_assets.core.allocator import reuse_freed_memory
from tree_assets.core.errors import TreeAssetsError

T = TypeVar("T")

CONNECT_SECONDS = 10
WORKER_SECONDS = 120  # how long a cluster may be without any worker


@dataclass(frozen=True)
class Cluster:
    address: str

    def map(self, function: Callable[..., T], items: Iterable[Any], *shared: Any) -> Iterator[T]:
        with self._connect() as client:
            # A task, where `scatter` is usual: scattered data dies with its worker, and a task is run again.
            call = _submit(client, pickle.loads, (function, shared))
            running: deque[Future] = deque()
            for item in items:
                running.append(_submit(client, _call, item, call))
                while len(running) > 2 * sum(client.nthreads().values()):
                    yield self._result(client, running.popleft())
            while running:
                yield self._result(client, running.popleft())

    def _connect(self) -> Client:
        try:
            return Client(self.address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError):
            raise TreeAssetsError(
                f"Cannot reach a Dask scheduler at {self.address}. Start it, correct `compute`, or remove that setting."
            ) from None

    def _result(self, client: Client, future: Future) -> Any:
        try:
            while True:
                try:
                    return future.result(timeout=1)
                except TimeoutError:
                    client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            problem = f"has had no worker for {WORKER_SECONDS} seconds. Start one"
        except KilledWorker:
            problem = "lost several workers to one task. Give them more memory"
        except ImportError:
            problem = "has a worker without this release of tree-assets. Install it there"
        except (OSError, CancelledError):
            problem = "stopped answering. Restart it"
        raise TreeAssetsError(f"The Dask cluster at {self.address} {problem}, and run again: finished work is kept.")


def _submit(client: Client, function: Callable[..., Any], payload: object, *futures: Future) -> Future:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As bytes, or Dask would take each record apart in search of futures.
        return client.submit(function, cloudpickle.dumps(payload), *futures, pure=False)


def _call(item: bytes, call: tuple[Callable[..., T], tuple[Any, ...]]) -> T:
    function, shared = call
    reuse_freed_memory()
    threadpool_limits(1, user_api="blas")  # as in a local run: more threads would sum in another order
    return function(pickle.loads(item), *shared)
