"""Quality and cost of the synthesizer, beside its ablations and its peers.

Each method is fitted on a table's training rows, on one thread in a process of its own, and samples as many. Results
are appended to --results, and those already there are not run again. The tables printed cover the whole file.
"""

import argparse
import itertools
import json
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import peers, tables
from benchmarks.data import add_folders
from benchmarks.measure import markdown
from benchmarks.neural import neural_auc
from benchmarks.results import Result, read_results, run_once
from benchmarks.scoring import Scorer, chosen_scorer
from benchmarks.scoring import tables as scoring
from benchmarks.synthesis_methods import OURS, PEERS

# The sets on which each method runs. The reference preset takes ten minutes on even the smallest.
SETS_OF = {
    "default": list(tables.SETS),
    "prior-alone": ["public", "credit-card"],
    "trees-alone": ["public", "credit-card"],
    "reference": ["credit-card"],
    **{peer: list(tables.SETS) for peer in PEERS},
}
QUALITY = {"c2st": 3, "detection_auc": 3, "neural_auc": 3, "shape_error": 2, "analyst_auc": 3, "membership_auc": 3}
QUALITY |= {"utility": 3, "utility_real": 3}
COST = {"fit_s": 1, "sample_s": 1, "peak_mb": 0, "model_mb": 2}  # each figure, and its decimals


def run(method: str, name: str, seed: int, score: Scorer, args: argparse.Namespace) -> Result:
    print(f"{method} on {name}, seed {seed}", file=sys.stderr)
    table, peer = tables.load(name, args.data), method if method in PEERS else None
    limit = args.peer_limit if peer else float("inf")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        table.train.to_parquet(folder / "train.parquet")
        arguments = (method, folder, table.target, seed)
        cost = peers.run_module(
            "benchmarks.synthesis_methods", *arguments, peer=peer, environments=args.environments, limit=limit
        )
        if cost.timed_out:
            return {"note": f"out of time after {limit:.0f} CPU s"}
        if cost.exit_code:
            sys.exit(cost.result)
        copy = pd.read_parquet(folder / "synthetic.parquet")
        figures = json.loads((folder / "cost.json").read_text())
    with threadpool_limits(1):
        figures |= score(table.train, table.holdout, copy, table.target)
    return figures | {"neural_auc": neural_auc(table.train, copy), "peak_mb": cost.peak_mb}


def summary(results: pd.DataFrame, names: list[str], figures: dict[str, int]) -> Iterator[dict[str, Any]]:
    """A row for each table and method: the mean over seeds, ± their standard deviation."""
    for name, method in itertools.product(names, OURS | PEERS):
        runs = results[(results["table"] == name) & (results["method"] == method)]
        if len(runs):
            cells = {figure: _mean(runs[figure].dropna(), decimals) for figure, decimals in figures.items()}
            note = "; ".join(runs["note"].dropna().unique())
            yield {"table": name, "method": method, "seeds": len(runs), **cells} | ({"note": note} if note else {})


def _mean(values: pd.Series, decimals: int) -> str:
    spread = f" ± {values.std():.{decimals}f}" if len(values) > 1 and values.std() else ""
    return f"{values.mean():.{decimals}f}{spread}" if len(values) else ""


def report(path: Path) -> None:
    results = pd.DataFrame(read_results(path), columns=["method", "table", "note", *QUALITY, *COST])
    for title, names in tables.SETS.items():
        if results["table"].isin(names).any():
            print(f"\n### {title}: quality\n\n{markdown(summary(results, list(names), QUALITY))}")
            print(f"\n### {title}: cost, in CPU seconds and MB\n\n{markdown(summary(results, list(names), COST))}")
    others = results[(results["method"] == "default") & results["table"].isin(tables.TUNING | tables.KEPT_ASIDE)]
    if len(others):
        means = others.groupby("table")[["detection_auc", "membership_auc"]].mean()
        print(
            f"\nOver {len(means)} tuning and kept-aside tables, the mean detection_auc is "
            f"{means['detection_auc'].mean():.3f} and the highest membership_auc {means['membership_auc'].max():.3f}."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folders(parser, "data")
    parser.add_argument(
        "--scorer", type=Path, help="a file whose score(train, holdout, copy, target) takes the place of ours"
    )
    parser.add_argument("--results", type=Path, default=Path("synthesis.jsonl"))
    parser.add_argument("--methods", nargs="*", choices=SETS_OF, default=list(SETS_OF), help="none: only print")
    parser.add_argument("--tables", nargs="+", choices=[*tables.SETS, *tables.TARGETS], default=list(tables.SETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--again", action="store_true", help="run the chosen results again, and replace them")
    parser.add_argument("--peer-limit", type=float, default=200, help="CPU seconds for a peer to load, fit and sample")
    parser.add_argument("--environments", type=Path, default=peers.ENVIRONMENTS, help="where peers are installed")
    args = parser.parse_args()

    score = chosen_scorer(args.scorer, scoring.score)
    chosen = [name for choice in args.tables for name in tables.SETS.get(choice, [choice])]
    for method, name, seed in itertools.product(args.methods, chosen, args.seeds):
        if any(name in tables.SETS[title] for title in SETS_OF[method]):
            key = {"method": method, "table": name, "seed": seed}
            run_once(args.results, key, partial(run, method, name, seed, score, args), args.again)
    report(args.results)


if __name__ == "__main__":
    main()
