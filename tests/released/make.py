"""Writes what a release stores, from a simulated table. Run it once for each new format, and never for an old one.

python -m tests.released.make tests/released/format_N.zip
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from tests.workspace import Workspace, customers
from tree_assets import DatabaseSynthesizer, DoubleEnsembleClassifier, DoubleEnsembleRegressor, Synthesizer


def table(rows):
    """With every part that a saved synthesizer can have: forms, a lookup, a gap, exclusions, invented columns."""
    frame, rng = customers(rows), np.random.default_rng(1)
    signup = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D")
    return frame.assign(
        customer_id=[f"C-{number:05}" for number in range(rows)],
        email=[f"person{number}@mail.test" for number in range(rows)],
        in_eu=frame["country"] != "NO",
        signup=signup,
        last_seen=signup + pd.to_timedelta(rng.integers(0, 30, rows), "D"),
        refund=frame["churned"] * (frame["age"] % 10 + rng.random(rows)).round(2),
    )


def save_related(folder, frame):
    """Histories and a database, which format 1 did not have."""
    orders = frame[["signup", "refund", "country"]].assign(
        customer_id=np.resize(frame["customer_id"][:400], len(frame))
    )
    key = {"columns": "customer_id", "table": "customers"}
    tables = {"customers": {"primary_key": "customer_id"}, "orders": {"foreign_keys": [key], "order_by": "signup"}}
    frames = {"customers": frame[["customer_id", "age", "churned"]][:400], "orders": orders}
    histories = Synthesizer(entity="customer_id", order_by="signup", timesteps=3, components=2).fit(orders)
    database = DatabaseSynthesizer("customers", tables=tables, timesteps=3, components=2).fit(frames)
    histories.save(folder / "histories.zip")
    database.save(folder / "database.zip")
    histories.sample(entities=1200).to_parquet(folder / "histories.parquet")
    database.sample(scale=3)["orders"].to_parquet(folder / "orders.parquet")


def main(path):
    with tempfile.TemporaryDirectory() as name:
        folder, frame = Path(name), table(1500)
        assert Workspace(folder).with_rows(table(120)).configure().run().exit_code == 0
        rules = ["signup <= last_seen", {"combination": ["country", "churned"]}]
        synthesizer = Synthesizer(target="churned", rules=rules, timesteps=3, components=2).fit(frame)
        synthesizer.save(folder / "synthesizer.zip")
        synthesizer.sample(4000).to_parquet(folder / "distribution.parquet")
        save_related(folder, frame)
        predicted = frame[:20].copy()
        for estimator, target in ((DoubleEnsembleClassifier, "country"), (DoubleEnsembleRegressor, "age")):
            model = estimator(num_models=3).fit(frame[:300].drop(columns=target), frame[target][:300])
            model.save(folder / f"{estimator.__name__}.zip")
            predicted[estimator.__name__] = model.predict(frame[:20])
        predicted.to_parquet(folder / "predicted.parquet")
        shutil.make_archive(path.removesuffix(".zip"), "zip", folder)


if __name__ == "__main__":
    main(sys.argv[1])
