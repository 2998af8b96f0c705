"""How often each check fails a good copy by margin, and how often it catches a bad one, with default thresholds.

Each run draws a source from one of the public tables in turn, and holds out a fifth of it. The copy "fresh" is as many
other real rows, which is what a perfect synthesizer would give; drift is measured against those too.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import tree_assets
from benchmarks import bad_copies, tables
from benchmarks.measure import markdown
from tree_assets.quality.assess import assess
from tree_assets.quality.checks.copy import check_copy
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict
from tree_assets.quality.drift import check_drift, profile
from tree_assets.tables.schema import infer_schema

BAD = {"verbatim": bad_copies.verbatim, "noisy": bad_copies.noisy, "shuffled": bad_copies.shuffled}
COPIES = ["fresh", "synthesizer", *BAD]
# The other checks count faults, and leave nothing to margin.
SHOWN = ["exact_copies", "membership", "shapes", "pairs", "detection", "utility"]


def verdicts(table: tables.Table, rows: int, kind: str, seed: int) -> list[Verdict]:
    rng = np.random.default_rng(seed)
    drawn = table.train.sample(2 * rows, random_state=rng, ignore_index=True)
    source, fresh = drawn[:rows], drawn[rows:]
    holdout, train, schema = source[: rows // 5], source[rows // 5 :], infer_schema(source, target=table.target)
    if kind == "synthesizer":
        copy = tree_assets.Synthesizer(target=table.target, random_state=seed, n_jobs=1).fit(train).sample(rows)
    else:
        copy = BAD[kind](train, rng) if kind in BAD else fresh
    found = check_copy(assess(train, holdout, [copy], schema, target=table.target, seed=seed), Thresholds())
    drift = check_drift(profile(fresh, schema), profile(source, schema), Thresholds())
    return [verdict for verdict in found if verdict.name in SHOWN] + (drift[-1:] if kind == "fresh" else [])


def failures(sources: list[tables.Table], rows: int, kind: str, runs: int) -> dict[str, object]:
    failed: Counter[str] = Counter()
    for seed in range(runs):
        found = verdicts(sources[seed % len(sources)], rows, kind, seed)
        failed.update({verdict.name: int(not verdict.passed) for verdict in found})
    return {"copy": kind, "rows": rows, "runs": runs} | {name: f"{count / runs:.1%}" for name, count in failed.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public tables")
    parser.add_argument("--copies", nargs="+", choices=COPIES, default=COPIES)
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 1000, 5000])
    parser.add_argument("--runs", type=int, default=100)
    args = parser.parse_args()
    sources = [tables.load(name, args.data) for name in tables.PUBLIC]
    with threadpool_limits(1):
        print(markdown(failures(sources, rows, kind, args.runs) for kind in args.copies for rows in args.rows))


if __name__ == "__main__":
    main()
