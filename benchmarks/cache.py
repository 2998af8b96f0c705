"""A first run of adult, then a second one beside a Dagster run of one empty asset."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.measure import Measured, markdown, measure_command
from benchmarks.projects import COMMAND, step_seconds

EMPTY = [sys.executable, "-c", "import dagster; dagster.materialize([dagster.asset(lambda: None, name='empty')])"]


def line(name: str, costs: list[Measured]) -> dict[str, object]:
    if failed := [cost.result for cost in costs if cost.exit_code]:
        raise RuntimeError(failed[0])
    return {
        "run": name,
        "steps computed": len(step_seconds(costs[0].result)),
        "wall s": median(cost.wall for cost in costs),
        "CPU s": median(cost.cpu for cost in costs),
        "peak MB": median(cost.peak_mb for cost in costs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public tables")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    run = [*COMMAND, "run", args.data.absolute() / "adult_train.parquet", "--target", "income"]
    with tempfile.TemporaryDirectory() as folder:
        first = measure_command(run, cwd=Path(folder))
        costs = [measure_command(command, cwd=Path(folder)) for command in [run, EMPTY] * args.repeats]
    second, empty = costs[::2], costs[1::2]
    print(markdown([line("first", [first]), line("second", second), line("one empty asset", empty)]))
    ratio = median(ours.wall / theirs.wall for ours, theirs in zip(second, empty, strict=True))
    print(f"\nThe first run kept {first.cpu / first.wall:.2f} cores busy. Second over empty: {ratio:.2f}.")


if __name__ == "__main__":
    main()
