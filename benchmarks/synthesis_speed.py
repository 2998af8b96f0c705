"""The CPU time of fitting and sampling, as a ratio to an earlier commit in the same run, on one thread.

Each side runs in a process of its own, after a small fit that takes the imports and the compilation.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

from benchmarks import analyst, tables
from benchmarks.data import add_folders
from benchmarks.measure import ONE_THREAD, markdown
from benchmarks.projects import exported

WIDE = "simulated, 1,000 × 60"
TABLES = [*tables.PUBLIC, WIDE, "openintro/loans_full_schema", "modeldata/ames"]
_ROOT = Path(__file__).parent.parent

# It uses the public names alone, so that every release can run it.
_PROGRAM = """
import json, sys, time, pandas as pd
from tree_assets import Synthesizer

def timed(work):
    start = time.process_time()
    work()
    return time.process_time() - start

train, model = pd.read_parquet("train.parquet"), Synthesizer(sys.argv[1], n_jobs=1)
number = train.select_dtypes("number").nunique().idxmax()
conditions = [{model.target: train[model.target].mode()[0]}, {number: train[number].quantile(0.7, "nearest")}]
warm = Synthesizer(model.target, n_jobs=1, timesteps=2, xgboost_params={"n_estimators": 1}).fit(train.head(400))
warm.sample(10, given=conditions[0])
seconds = {"fit": timed(lambda: model.fit(train)), "sample": timed(model.sample)}
if sys.argv[2] == "given":
    seconds["given"] = max(timed(lambda: model.sample(given=own)) for own in conditions)
print(json.dumps(seconds))
"""


def load(name: str, data: Path) -> tuple[pd.DataFrame, str]:
    if name != WIDE:
        table = analyst.load(name, data)
        return table.train, table.target
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(1000, 6)) @ rng.normal(size=(6, 60)) + rng.normal(size=(1000, 60))
    columns = {
        f"x{i}": own.round(2) if i % 3 else np.digitize(own, [-2, 0, 2]).astype(str) for i, own in enumerate(scores.T)
    }
    return pd.DataFrame(columns).astype({f"x{i}": "category" for i in range(0, 60, 3)}), "x0"


def measure(checkout: Path, folder: Path, target: str, mode: str) -> dict[str, float]:
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, "-c", _PROGRAM, target, mode]
    return json.loads(subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folders(parser, "data")
    parser.add_argument("--against", default="dabaa60", help="the commit to compare with")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    args = parser.parse_args()

    lines = []
    with tempfile.TemporaryDirectory() as name, exported(args.against) as earlier:
        folder = Path(name)
        for table in args.tables:
            train, target = load(table, args.data)
            train.to_parquet(folder / "train.parquet")
            before, now = measure(earlier, folder, target, "plain"), measure(_ROOT, folder, target, "given")
            lines.append({"table": table})
            for work in ("fit", "sample"):
                lines[-1] |= {f"{work} s": now[work], f"{work} speed-up": before[work] / now[work]}
            lines[-1]["given over plain"] = now["given"] / now["sample"]
            print(lines[-1], file=sys.stderr)
    print(markdown(lines))
    if public := [line["fit speed-up"] for line in lines if line["table"] in tables.PUBLIC]:
        print(f"\nOver the public tables, fitting is {geometric_mean(public):.2f} times as fast in the geometric mean.")


if __name__ == "__main__":
    main()
