"""How often each check fails a good copy by chance, and how often it catches a bad one, with default thresholds.

Each run draws a source from one of the public tables in turn, and holds out a fifth of it. The copy "fresh" is as many
other real rows, which is what a perfect synthesizer would give; drift is always measured against such rows.
A small source is cross-fitted, as in a run.
"""

import argparse
from collections import Counter

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

import tree_assets
from benchmarks import bad_copies, tables
from benchmarks.data import add_folders
from benchmarks.measure import markdown
from tree_assets.constraints.discovery.infer import find_invariants
from tree_assets.quality.assess import assess
from tree_assets.quality.checks.catalogue import CHECKS
from tree_assets.quality.checks.copy import check_copy
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict
from tree_assets.quality.drift import check_drift, profile
from tree_assets.quality.measures import CopyQuality
from tree_assets.quality.privacy.cross_fitting import cross_fit
from tree_assets.quality.records import Records
from tree_assets.relational.source.options import LONE
from tree_assets.schema.table import infer_schema

BAD = {"verbatim": bad_copies.verbatim, "noisy": bad_copies.noisy, "shuffled": bad_copies.shuffled}
COPIES = ["fresh", "synthesizer", *BAD]
# The other checks count faults, and leave nothing to chance.
SHOWN = [name for name, check in CHECKS.items() if check.subject == "copy" and check.setting]


def verdicts(table: tables.Table, rows: int, kind: str, seed: int) -> list[Verdict]:
    rng = np.random.default_rng(seed)
    drawn = table.train.sample(frac=1, random_state=rng, ignore_index=True)
    source, others = drawn[:rows], drawn[rows:]
    holdout, train, schema = source[: rows // 5], source[rows // 5 :], infer_schema(source, target=table.target)

    def copy_of(members: pd.DataFrame) -> pd.DataFrame:
        if kind == "synthesizer":
            return tree_assets.Synthesizer(target=table.target, random_state=seed, n_jobs=1).fit(members).sample(rows)
        return BAD[kind](members, rng) if kind in BAD else others.sample(rows, random_state=rng)

    copy, invariants = copy_of(train), find_invariants(train, schema, 5)
    records = Records.alone(train, holdout, schema, target=table.target, seed=seed)

    def copy_of_fit(_: set[str], held_out: dict[str, np.ndarray], fit: int) -> list[dict[str, pd.DataFrame]]:
        return [{LONE: copy_of(records.real[~held_out[LONE]]) if fit else copy}]

    measured = assess(train, holdout, [copy], schema, target=table.target, seed=seed, invariants=invariants)
    quality = cross_fit(CopyQuality.alone(measured), {LONE: records}, copy_of_fit, Thresholds(), 0.2)
    drift = check_drift(profile(others[:rows], schema), profile(source, schema), Thresholds())
    found = [verdict for verdict in check_copy(quality, Thresholds()) if verdict.name in SHOWN]
    return found + drift[-1:]


def failures(sources: list[tables.Table], rows: int, kind: str, runs: int) -> dict[str, object]:
    """The number of runs in which each check failed and, in brackets, was undecided."""
    found = Parallel()(delayed(verdicts)(sources[seed % len(sources)], rows, kind, seed) for seed in range(runs))
    counts = Counter((verdict.name, verdict.status) for run in found for verdict in run)

    def cell(name: str) -> str:
        return f"{counts[name, 'failed']}" + (f" ({undecided})" if (undecided := counts[name, "undecided"]) else "")

    return {"copy": kind, "rows": rows, "runs": runs} | {name: cell(name) for name in [*SHOWN, "shape_drift"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folders(parser, "data")
    parser.add_argument("--copies", nargs="+", choices=COPIES, default=COPIES)
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 1000, 5000])
    parser.add_argument("--runs", type=int, default=100)
    args = parser.parse_args()
    sources = [tables.load(name, args.data) for name in tables.PUBLIC]
    with parallel_config("loky", n_jobs=-1, inner_max_num_threads=1):
        print(markdown(failures(sources, rows, kind, args.runs) for kind in args.copies for rows in args.rows))


if __name__ == "__main__":
    main()
