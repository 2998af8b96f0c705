"""Time and memory of whole runs, as rows, columns, tables and the copy's rows grow. The tables are simulated.

Each size is kept in the results file, so the benchmark can be stopped and taken up again.
"""

import argparse
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.measure import markdown, measure, measure_command
from benchmarks.projects import COMMAND, local_cluster, step_seconds, write_config, write_database, write_table
from benchmarks.results import Result, read_results, run_once

SIZES = {
    "rows": [100_000, 1_000_000, 5_000_000],
    "columns": [20, 100, 400],
    "source": [20_000_000],
    "copy": [1_000_000, 10_000_000],
    "cluster": [1_000_000, 10_000_000],
    "tables": [20, 200],
}
LIGHT = {"timesteps": 3, "components": 4, "candidates": 1}  # the series is about memory, and this saves an hour
TITLES = {
    "rows": "Rows, of 20 columns, both graphs",
    "columns": "Columns, of 50,000 rows, both graphs",
    "source": "Rows of a source of 20 columns that is read in batches, for a copy of a million rows",
    "copy": "Rows of the copy, from a light model of 10,000 rows and 20 columns that is already fitted",
    "cluster": "The same on two Dask workers, whose CPU time and memory are not counted",
    "tables": "Tables of 300 rows, all children of the first, on one thread",
}


def run(series: str, size: int, scratch: Path | None) -> Result:
    shape = {"rows": (size, 20), "source": (size, 20), "columns": (50_000, size)}.get(series, (10_000, 20))
    with tempfile.TemporaryDirectory(dir=scratch) as name, ExitStack() as stack:
        folder = Path(name)
        if series == "tables":
            config = write_database(folder, size)
            return _measured(config, (folder / "db.sqlite").stat().st_size / 1e6)
        table_mb = measure(write_table, folder / "t.parquet", *shape).result
        options: dict[str, object] = {"predict": False, "synthesize": {"rows": 1_000_000}} if series == "source" else {}
        if series in ("copy", "cluster"):
            measure_command([*COMMAND, "run", write_config(folder / "tables.yaml", predict=False, synthesize=LIGHT)])
            options = {"predict": False, "synthesize": LIGHT | {"rows": size}}
        if series == "cluster":
            options["compute"] = {"dask": stack.enter_context(local_cluster(2))}
        return _measured(write_config(folder / "tables.yaml", **options), table_mb)


def _measured(config: Path, table_mb: float) -> Result:
    cost = measure_command([*COMMAND, "run", config])
    if cost.exit_code:
        raise RuntimeError(cost.result)
    store_mb = sum(path.stat().st_size for path in (config.parent / ".tree_assets").rglob("*")) / 1e6
    figures = {"wall s": cost.wall, "CPU s": cost.cpu, "peak MB": cost.peak_mb}
    return figures | {"table MB": table_mb, "store MB": store_mb, "steps": step_seconds(cost.result)}


def report(results: list[Result]) -> None:
    for series, title in TITLES.items():
        runs = sorted((result for result in results if result["series"] == series), key=lambda result: result["size"])
        if runs:
            print(f"\n{title}\n\n{markdown(_line(one, runs[0]) for one in runs)}")


def _line(run: Result, first: Result) -> Result:
    slowest = sorted(run["steps"].items(), key=lambda step: -step[1])[:3]
    return {
        run["series"]: run["size"],
        **{name: round(run[name]) for name in ("wall s", "CPU s", "peak MB", "table MB", "store MB")},
        "× size": f"{run['size'] / first['size']:g}",
        "× CPU": f"{run['CPU s'] / first['CPU s']:.1f}",
        "slowest steps": ", ".join(f"{name} {seconds:.0f} s" for name, seconds in slowest),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("scale.jsonl"))
    parser.add_argument("--series", nargs="*", choices=SIZES, default=list(SIZES), help="none: only print")
    parser.add_argument("--sizes", nargs="+", type=int, help="in place of the series' own")
    parser.add_argument("--scratch", type=Path, help="a folder with a few GB free")
    parser.add_argument("--again", action="store_true", help="run the chosen sizes again, and replace them")
    args = parser.parse_args()
    for series in args.series:
        for size in args.sizes or SIZES[series]:
            key = {"series": series, "size": size}
            run_once(args.results, key, partial(run, series, size, args.scratch), args.again)
    report(read_results(args.results))


if __name__ == "__main__":
    main()
