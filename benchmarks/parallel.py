"""What a second core or Dask worker gives a fit and a copy, and an estimate for a large cluster from each task."""

import argparse
import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks import tables
from benchmarks.measure import cpu_timed, markdown
from benchmarks.projects import local_cluster
from tree_assets.core.workers import Threads, Workers
from tree_assets.diffusion import steps
from tree_assets.diffusion.options import SynthesizerOptions
from tree_assets.pipeline.cluster import Cluster
from tree_assets.tables.schema import infer_schema

WORKERS = 32
BYTES_PER_SECOND = 125e6  # a gigabit link, which all the traffic shares


class Meter:
    """Workers that run one task at a time, and note, for each function, what a cluster would have to send and do."""

    def __init__(self) -> None:
        self.calls: dict[str, list[list[float]]] = defaultdict(list)

    def map(self, function: Callable[..., Any], items: Iterable[Any], *shared: Any) -> Iterator[Any]:
        seconds, sent = [], 0
        for item in items:
            result, own = cpu_timed(function, item, *shared)
            seconds.append(own)
            sent += len(pickle.dumps((item, result)))
            yield result
        sent += min(WORKERS, len(seconds)) * len(pickle.dumps(shared))
        estimate = max([*seconds, sum(seconds) / WORKERS]) + sent / BYTES_PER_SECOND
        self.calls[function.__name__.strip("_")].append([len(seconds), sum(seconds), sent / 1e6, estimate])

    def lines(self) -> Iterator[dict[str, object]]:
        names = ["tasks", "CPU s", "MB sent", f"s on {WORKERS} workers"]
        for function, calls in self.calls.items():
            yield {"function": function} | dict(zip(names, map(sum, zip(*calls, strict=True)), strict=True))


def seconds(table: tables.Table, rows: int, workers: Workers, clock: Callable[[], float]) -> tuple[float, float]:
    """Of a fit, and of a copy."""
    schema, start = infer_schema(table.train, target=table.target), clock()
    model = steps.fit(table.train, schema, table.target, SynthesizerOptions().settings, 0, workers)
    fitted = clock()
    sum(map(len, steps.draw(model, rows, 0, workers)))
    return fitted - start, clock() - fitted


def on_cluster(table: tables.Table, rows: int, count: int) -> tuple[float, float]:
    with local_cluster(count) as address:
        warm_up(table, Cluster(address))
        return seconds(table, rows, Cluster(address), time.perf_counter)


def warm_up(table: tables.Table, workers: Workers) -> None:
    """Import the libraries and load the kernels, wherever the tasks will run."""
    frame = table.train.head(500)
    steps.fit(frame, infer_schema(frame, target=table.target), table.target, SynthesizerOptions().settings, 0, workers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public tables")
    parser.add_argument("--table", default="adult")
    parser.add_argument("--rows", type=int, default=200_000, help="of the copy")
    args = parser.parse_args()
    table, meter = tables.load(args.table, args.data), Meter()
    warm_up(table, Threads(1))
    with threadpool_limits(1):
        total = sum(seconds(table, args.rows, meter, time.process_time))
    local = total - sum(call[1] for calls in meter.calls.values() for call in calls)
    print(markdown([*meter.lines(), {"function": "not handed out, and pickling", "CPU s": local}]), end="\n\n")

    runs = {
        "threads": [seconds(table, args.rows, Threads(count), time.perf_counter) for count in (1, 2)],
        "Dask workers": [on_cluster(table, args.rows, count) for count in (1, 2)],
    }
    lines = [
        {"wall s": f"{work}, on {kind}", "one": one, "two": two, "ratio": one / two}
        for kind, pair in runs.items()
        for work, one, two in zip(["the fit", f"{args.rows:,} rows"], *pair, strict=True)
    ]
    print(markdown(lines))


if __name__ == "__main__":
    main()
