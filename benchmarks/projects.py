"""Simulated tables, and projects of them for the benchmarks that run the command line."""

import re
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

COMMAND = [sys.executable, "-m", "tree_assets"]


def simulated(rows: int, columns: int, seed: int = 0) -> pd.DataFrame:
    """Numbers, prices, counts, gaps and categories that share five hidden causes, and a `target` of two classes."""
    rng = np.random.default_rng(seed)
    causes = rng.standard_normal((rows, 5), dtype=np.float32)

    def signal() -> np.ndarray:
        return causes @ rng.normal(0, 0.4, 5) + rng.normal(0, 0.5, rows)

    kinds = {
        "number": lambda x: x.round(4),
        "price": lambda x: np.exp(3 + x).round(2),
        "count": lambda x: rng.poisson(np.exp(x.clip(-3, 3))),
        "gappy": lambda x: np.where(rng.random(rows) < 0.1, np.nan, x.round(3)),
        "category": lambda x: pd.array(list("ABCDEF"), dtype="str").take(np.digitize(x, [-1.2, -0.5, 0, 0.5, 1.2])),
    }
    names = [list(kinds)[place % len(kinds)] for place in range(columns - 1)]
    features = {f"{name}_{place}": kinds[name](signal()) for place, name in enumerate(names)}
    return pd.DataFrame(features | {"target": signal() > 0.5})


def write_table(path: Path, rows: int, columns: int, seed: int = 0) -> float:
    """Return its megabytes in memory."""
    frame = simulated(rows, columns, seed)
    frame.to_parquet(path)
    return float(frame.memory_usage(deep=True).sum() / 1e6)


def write_database(folder: Path, tables: int, rows: int = 300) -> Path:
    """Write a SQLite database of customers and their child tables, all of as many rows. Return its config."""
    rng, keys = np.random.default_rng(0), np.arange(1, rows + 1)
    activity, ages = rng.gamma(2, 0.5, rows), rng.integers(18, 80, rows)
    scores = (activity * 10 + rng.normal(size=rows)).round(1)
    customers = {"id": keys, "age": ages, "plan": np.where(activity > 1, "pro", "free"), "score": scores}
    with closing(sqlite3.connect(folder / "db.sqlite")) as connection:
        connection.execute("create table customers(id integer primary key, age integer, plan text, score real)")
        pd.DataFrame(customers).to_sql("customers", connection, if_exists="append", index=False)
        for name in (f"t{number}" for number in range(tables - 1)):
            connection.execute(
                f"create table {name}(id integer primary key, customer_id integer not null references customers(id), "
                "kind text, amount real, quantity integer)"
            )
            parents = rng.choice(rows, rows, p=activity / activity.sum())
            children = {"id": keys, "customer_id": keys[parents], "kind": rng.choice(list("abc"), rows)}
            children["amount"] = (ages[parents] + rng.gamma(2, 10, rows)).round(2)
            children["quantity"] = rng.integers(1, 9, rows)
            pd.DataFrame(children).to_sql(name, connection, if_exists="append", index=False)
    config = {"databases": {"db": {"source": "db.sqlite", "subject": "customers", "synthesize": {"n_jobs": 1}}}}
    (folder / "tables.yaml").write_text(yaml.safe_dump(config))
    return folder / "tables.yaml"


def write_config(path: Path, **table: Any) -> Path:
    """Of one table, `t`, which by default is `t.parquet` with both graphs."""
    path.write_text(yaml.safe_dump({"tables": {"t": {"source": "t.parquet", "target": "target"} | table}}))
    return path


@contextmanager
def local_cluster(workers: int) -> Iterator[str]:
    """The address of a Dask cluster on loopback, whose workers are processes of one thread."""
    from distributed import LocalCluster

    pages = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", **pages) as cluster:
        yield cluster.scheduler_address


@contextmanager
def exported(commit: str) -> Iterator[Path]:
    """A temporary folder with the project as it was at a commit. Put it on `PYTHONPATH` to run that code."""
    archive = subprocess.run(["git", "archive", commit], cwd=Path(__file__).parents[1], check=True, capture_output=True)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
        yield Path(folder)


def step_seconds(printed: str, state: str = "computed") -> dict[str, float]:
    return {name: float(seconds) for name, seconds in re.findall(rf"^  ([\w/]+) +{state} +([\d.]+) s", printed, re.M)}
