"""How many rules across rows and tables are found in real databases, and how many held-out subjects break.

Each model is fitted on the training subjects. A rule is false if the held-out rows break it, though no training row
does. The copy should break none that the training rows obey.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.data import add_folders
from benchmarks.data.databases import public_database
from benchmarks.measure import markdown
from benchmarks.related_methods import Tables, read_tables
from tree_assets import DatabaseSynthesizer, Synthesizer
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.options import LONE

FOLDERS = ["bank", "baseball", "billing", "fines", "purchases", "retail", "sepsis", "students"]


def fitted(folder: Path, seed: int) -> tuple[Any, Tables, Tables, Tables]:
    """The estimator, and the training rows, the held-out ones and a copy, each by the names that its model uses."""
    spec, train, holdout = (
        json.loads((folder / "database.json").read_text()),
        read_tables(folder / "train"),
        read_tables(folder / "holdout"),
    )
    if "subject" in spec:
        estimator = DatabaseSynthesizer(**spec, random_state=seed, n_jobs=1).fit(train)
        return estimator, train, holdout, estimator.sample()
    [(name, table)] = spec["tables"].items()
    estimator = Synthesizer(**table, random_state=seed, n_jobs=1).fit(train[name])
    return estimator, {LONE: train[name]}, {LONE: holdout[name]}, {LONE: estimator.sample()}


def broken_rows(estimator: Any, train: Tables, holdout: Tables, copy: Tables) -> pd.DataFrame:
    """For each relation that was found, the rows that break it on each side."""
    model, stand_ins = estimator.fitted_.model, estimator._stand_ins
    real = ({name: stand_ins.in_rows(rows, name) for name, rows in side.items()} for side in (train, holdout))
    sides = [JoinIndex(model.database, frames) for frames in (*real, copy)]
    counts = {rule.text: [int(rule.violated(side).sum()) for side in sides] for rule in model.relations}
    return pd.DataFrame.from_dict(counts, orient="index", columns=["train", "holdout", "copy"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folders(parser, "databases")
    parser.add_argument("--cases", nargs="+", choices=FOLDERS, default=FOLDERS)
    parser.add_argument("--seed", type=int, default=0)
    args, lines = parser.parse_args(), []
    for name in args.cases:
        counts = broken_rows(*fitted(public_database(name, args.databases), args.seed)).query("train == 0")
        print(counts.to_string())
        broken = {"false": (counts["holdout"] > 0).sum(), "broken by the copy": (counts["copy"] > 0).sum()}
        lines.append({"data": name, "found": len(counts), **broken, "most held-out rows": counts["holdout"].max()})
    print(markdown(lines))


if __name__ == "__main__":
    main()
