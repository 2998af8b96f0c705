"""Quality and cost of differentially private copies, beside OpenDP's AIM.

`declared` is given each column's bounds or values, from all the rows, as if they were public. `found` is given nothing.
`aim` is given the same as `declared`, with a number of many values cut into bins of equal width. A database's folder is
run with its keys alone. The noise has no seed, so the table gives the mean of the runs in --results.
"""

import argparse
import json
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import peers, related, tables
from benchmarks.data import add_folders
from benchmarks.measure import cpu_timed, markdown
from benchmarks.results import Result, read_results, run_once
from benchmarks.scoring import chosen_scorer
from benchmarks.scoring import related as related_scoring
from benchmarks.scoring import tables as table_scoring
from tree_assets import DatabaseSynthesizer, Synthesizer

DELTA = 1e-6
BINS = 32  # for AIM, as in its paper
_SHOWN = ["pair_error", "shape_error", "utility", "detection_auc", "cardinality", "detection", "cpu"]


def domains(rows: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Each column's options. Only a number of many values, or of whole ones, gets bounds in the place of a list."""

    def domain(column: pd.Series) -> dict[str, Any]:
        is_number = column.dtype.kind in "if" and (column.nunique() > BINS or column.max() - column.min() <= BINS)
        limits = {"kind": "number", "min": column.min(), "max": column.max()} if is_number else {}
        return (limits or {"values": sorted(column.dropna().unique())}) | {"nullable": column.hasnans}

    return {name: domain(column) for name, column in rows.items()}


def ours(table: tables.Table, epsilon: float, is_declared: bool) -> pd.DataFrame:
    columns = domains(pd.concat([table.train, table.holdout])) if is_declared else None
    model = Synthesizer(table.target, columns=columns, entity=[], epsilon=epsilon, delta=DELTA)
    return model.fit(table.train).sample(len(table.train))


def aim(table: tables.Table, epsilon: float, args: argparse.Namespace) -> tuple[pd.DataFrame, float]:
    rows, rng = pd.concat([table.train, table.holdout], ignore_index=True), np.random.default_rng(0)
    is_binned = {name: column.dtype.kind in "if" and column.nunique() > BINS for name, column in rows.items()}
    coded = {
        name: pd.factorize(pd.cut(column, BINS, precision=9) if is_binned[name] else column, use_na_sentinel=False)
        for name, column in rows.items()
    }
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        codes = pd.DataFrame({name: codes for name, (codes, _) in coded.items()}).head(len(table.train))
        codes.to_parquet(folder / "rows.parquet")
        (folder / "sizes.json").write_text(json.dumps({name: len(values) for name, (_, values) in coded.items()}))
        how = {"peer": "aim", "environments": args.environments, "limit": args.peer_limit}
        cost = peers.run_module("benchmarks.aim", folder, epsilon, DELTA, **how)
        if cost.exit_code or cost.timed_out:
            raise SystemExit(f"AIM stopped after {cost.cpu:.0f} CPU seconds. {cost.result[-2000:]}")
        codes, seconds = pd.read_parquet(folder / "rows.parquet"), float((folder / "seconds").read_text())
    codes = codes.ffill().bfill()  # OpenDP keeps a cell for unlisted values. Its noise is given real ones instead.
    copy = pd.DataFrame({name: values.take(codes[name].astype(int)) for name, (_, values) in coded.items()})
    for name in filter(is_binned.get, rows):
        bins = pd.IntervalIndex(copy[name].astype(object))
        numbers = np.clip(bins.left + rng.random(len(bins)) * bins.length, rows[name].min(), rows[name].max())
        copy[name] = np.round(numbers) if (rows[name].dropna() % 1 == 0).all() else numbers
    return copy.astype(rows.dtypes), seconds


def run(name: str, method: str, epsilon: float, args: argparse.Namespace) -> Result:
    if name in related.FOLDERS:
        case = related.load(name, args.databases, args.data)
        copy, seconds = cpu_timed(_related, case, epsilon)
        score = chosen_scorer(args.related_scorer, related_scoring.score)
        return score(case.spec, case.train, case.holdout, copy) | {"cpu": seconds}
    table = tables.load(name, args.data)
    if method == "aim":
        rows, seconds = aim(table, epsilon, args)
    else:
        rows, seconds = cpu_timed(ours, table, epsilon, method == "declared")
    score = chosen_scorer(args.scorer, table_scoring.score)
    return score(table.train, table.holdout, rows, table.target) | {"cpu": seconds}


def _related(case: related.Case, epsilon: float) -> dict[str, pd.DataFrame]:
    if "subject" in case.spec:
        return DatabaseSynthesizer(**case.spec, epsilon=epsilon, delta=DELTA).fit(case.train).sample()
    ((name, options),) = case.spec["tables"].items()
    return {name: Synthesizer(**options, epsilon=epsilon, delta=DELTA).fit(case.train[name]).sample()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tables", nargs="*", default=list(tables.PUBLIC), choices=[*tables.TARGETS, *related.FOLDERS])
    parser.add_argument("--methods", nargs="+", default=["declared", "found"], choices=["declared", "found", "aim"])
    parser.add_argument("--epsilon", nargs="+", type=float, default=[1.0])
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--results", type=Path, default=Path("private.jsonl"))
    parser.add_argument("--environments", type=Path, default=peers.ENVIRONMENTS)
    parser.add_argument("--peer-limit", type=float, default=600, help="CPU seconds")
    add_folders(parser, "data", "databases")
    for flag in ("--scorer", "--related-scorer"):
        parser.add_argument(flag, type=Path)
    args = parser.parse_args()
    with threadpool_limits(1):
        ours(tables.load("palmerpenguins/penguins", args.data), 10, True)  # The times leave out imports and compiling.
        for name, method, epsilon, number in product(args.tables, args.methods, args.epsilon, range(args.runs)):
            key = {"table": name, "epsilon": epsilon, "method": method, "run": number}
            run_once(args.results, key, partial(run, name, method, epsilon, args))
    results = pd.json_normalize(read_results(args.results))
    shown = [name for name in results if name.split(".")[0] in _SHOWN]
    means = results.groupby(["table", "epsilon", "method"]).agg({"run": "size"} | dict.fromkeys(shown, "mean"))
    print(markdown(means.round(3).reset_index().to_dict("records")))


if __name__ == "__main__":
    main()
