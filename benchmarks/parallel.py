"""What a second core or Dask worker gives a fit and a copy, by the clock. Run it on an idle machine."""

import argparse
import time

from benchmarks import tables
from benchmarks.data import add_folders
from benchmarks.measure import markdown
from benchmarks.projects import local_cluster
from tree_assets.core.workers import Threads, Workers
from tree_assets.generators.diffusion import steps
from tree_assets.generators.options import SynthesizerOptions
from tree_assets.pipeline.cluster import Cluster
from tree_assets.schema.table import infer_schema


def seconds(table: tables.Table, rows: int, workers: Workers) -> tuple[float, float]:
    """Of a fit, and of a copy."""
    schema, start = infer_schema(table.train, target=table.target), time.perf_counter()
    model = steps.fit(table.train, schema, table.target, SynthesizerOptions().settings, 0, workers)
    fitted = time.perf_counter()
    sum(map(len, steps.draw(model, rows, 0, workers)))
    return fitted - start, time.perf_counter() - fitted


def on_cluster(table: tables.Table, rows: int, count: int) -> tuple[float, float]:
    with local_cluster(count) as address:
        warm_up(table, Cluster(address))
        return seconds(table, rows, Cluster(address))


def warm_up(table: tables.Table, workers: Workers) -> None:
    """Import the libraries and load the kernels, wherever the tasks will run."""
    frame = table.train.head(500)
    steps.fit(frame, infer_schema(frame, target=table.target), table.target, SynthesizerOptions().settings, 0, workers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folders(parser, "data")
    parser.add_argument("--table", default="adult")
    parser.add_argument("--rows", type=int, default=200_000, help="of the copy")
    args = parser.parse_args()
    table = tables.load(args.table, args.data)
    warm_up(table, Threads(1))
    runs = {
        "threads": [seconds(table, args.rows, Threads(count)) for count in (1, 2)],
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
