"""The time and memory of the checks and the report, on simulated tables. The copy arrives in batches."""

import argparse
import time
import tracemalloc

import numpy as np
import pandas as pd

from benchmarks.measure import cpu_timed, markdown
from tree_assets.quality.assess import assess
from tree_assets.quality.checks.copy import check_copy
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.measures import CopyQuality
from tree_assets.quality.report import render_report
from tree_assets.schema.table import infer_schema

# The source's rows, its columns, and the copy's rows.
SIZES = ["200x10x200", "50000x20x50000", "50000x400x50000", "500000x20x1000000", "5000000x20x10000000"]
BATCH_ROWS = 20_000


def simulated(rows: int, columns: int, seed: int) -> pd.DataFrame:
    """A key, then numbers, of which every fourth is turned into a category."""
    rng, categories = np.random.default_rng(seed), pd.array(list("abcdef"), "str")
    common, table = rng.normal(size=rows), {"id": np.arange(rows) + seed * 10**8}
    for place in range(1, columns):
        values = (common + rng.normal(size=rows)).round(3)
        table[f"x{place}"] = values if place % 4 else categories.take(np.abs(values).astype(int) % len(categories))
    return pd.DataFrame(table)


def cost(rows: int, columns: int, copy_rows: int) -> dict[str, object]:
    source, batch = simulated(rows, columns, 0), simulated(min(copy_rows, BATCH_ROWS), columns, 1)
    schema, batches = infer_schema(source), [batch] * (copy_rows // len(batch))
    tracemalloc.start()
    start = time.process_time()
    quality = CopyQuality.alone(assess(source[rows // 5 :], source[: rows // 5], batches, schema, target="x1"))
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    page, page_seconds = cpu_timed(render_report, "simulated", check_copy(quality, Thresholds()), quality=quality)
    sizes = {
        "rows": rows,
        "columns": columns,
        "copy's rows": quality.rows,
        "table MB": source.memory_usage().sum() / 1e6,
    }
    return sizes | {
        "checks s": seconds,
        "checks MB": peak / 1e6,
        "report s": page_seconds,
        "report MB": len(page) / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=SIZES, metavar="ROWSxCOLUMNSxCOPY_ROWS")
    args = parser.parse_args()
    cost(100, 5, 100)  # so that no size pays for the imports
    print(markdown(cost(*map(int, size.split("x"))) for size in args.sizes))


if __name__ == "__main__":
    main()
