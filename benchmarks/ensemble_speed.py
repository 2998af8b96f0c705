"""Time and memory of fitting the predictor on the price panel, beside the floor and qlib's DEnsembleModel.

Each fit runs in a process of its own. Memory is that process's peak above what it holds after its imports, so it
includes the table: the training and validation rows.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.data import add_folders
from benchmarks.data.tables import prices
from benchmarks.ensemble_methods import write_rows
from benchmarks.ensemble_panel import ENSEMBLE, KEYS, SPLIT, TARGET, panel
from benchmarks.measure import markdown
from benchmarks.results import Result
from tree_assets.ensemble.options import PredictorOptions
from tree_assets.ensemble.split import PARTS, split_rows
from tree_assets.schema.table import infer_schema

EPOCHS = ENSEMBLE["epochs"]
RUNS = {"floor": ("floor", EPOCHS), "ours": ("ours", EPOCHS), "longer": ("ours", 4 * EPOCHS), "qlib": ("qlib", EPOCHS)}


def write_parts(table: pd.DataFrame, folder: Path) -> tuple[float, pd.DataFrame]:
    """The table's megabytes, and the test rows' dates and labels."""
    schema = infer_schema(table, target=TARGET)
    splits = split_rows(table, schema, TARGET, PredictorOptions.parse(SPLIT).splitting)
    parts = {name: table.iloc[splits.rows(number)] for number, name in enumerate(PARTS[:3])}
    for name, rows in parts.items():
        write_rows(folder / f"{name}.npy", rows.drop(columns=[*KEYS, TARGET]), rows[TARGET])
    megabytes = sum((folder / f"{name}.npy").stat().st_size for name in ("train", "valid")) / 1e6
    print(f"{table.shape[1] - len(KEYS) - 1} features; rows: {splits.counts}; the table takes {megabytes:.0f} MB.\n")
    return megabytes, parts["test"][["date", TARGET]]


def run(name: str, folder: Path, table_mb: float, test: pd.DataFrame, args: argparse.Namespace) -> Result:
    method, epochs = RUNS[name]
    peer, arguments = method if method == "qlib" else None, (method, folder, epochs, args.threads)
    cost = peers.run_module(
        "benchmarks.ensemble_methods", *arguments, peer=peer, environments=args.environments, limit=args.limit
    )
    row: Result = {"method": method, "epochs": epochs}
    if cost.timed_out:
        return row | {"note": f"out of time after {args.limit:.0f} CPU s"}
    if cost.exit_code:
        sys.exit(cost.result)
    own = json.loads((folder / "cost.json").read_text())
    by_date = test.assign(predicted=np.load(folder / "predicted.npy")).groupby("date")
    return row | {
        "CPU s": own["fit_cpu"],
        "wall s": own["fit_wall"],
        "peak MB": cost.peak_mb - own["idle_mb"],
        "× table": (cost.peak_mb - own["idle_mb"]) / table_mb,
        "test IC": by_date.corr().xs(TARGET, level=1)["predicted"].mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folders(parser, "data")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--limit", type=float, default=900, help="CPU seconds for one run")
    parser.add_argument("--environments", type=Path, default=peers.ENVIRONMENTS, help="where qlib is installed")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        table_mb, test = write_parts(panel(prices(args.data)), Path(temporary))
        rows = {name: run(name, Path(temporary), table_mb, test, args) for name in args.runs}
    print(markdown(rows.values()), end="\n\n")
    seconds = {name: row["CPU s"] for name, row in rows.items() if "CPU s" in row}
    for slower, faster in (("ours", "floor"), ("qlib", "ours")):
        if slower in seconds and faster in seconds:
            print(f"CPU time, {slower} over {faster}: {seconds[slower] / seconds[faster]:.2f}")


if __name__ == "__main__":
    main()
