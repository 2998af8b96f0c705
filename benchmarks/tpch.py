"""Time and memory of whole runs on TPC-H, whose rows are simulated, beside `pg_dump | pg_restore` as the floor.

`tpchgen-cli` writes the data, in a throwaway environment. The runs on PostgreSQL need `--postgres`, a server on which
they may create and drop databases, and its client programs. Each run is kept in the results file, so the benchmark
can be stopped and taken up again.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import psutil
import pyarrow.parquet
import sqlalchemy as sa
import yaml

from benchmarks.measure import Measured, markdown, measure_command
from benchmarks.peers import ENVIRONMENTS, python_of
from benchmarks.projects import COMMAND, exported, local_cluster, step_seconds
from benchmarks.results import Result, read_results, run_once

# Each table's primary key, and the columns of its key to each parent. A parent comes before its children.
KEYS: dict[str, tuple[str, dict[str, str]]] = {
    "region": ("r_regionkey", {}),
    "nation": ("n_nationkey", {"region": "n_regionkey"}),
    "part": ("p_partkey", {}),
    "supplier": ("s_suppkey", {"nation": "s_nationkey"}),
    "partsupp": ("ps_partkey ps_suppkey", {"part": "ps_partkey", "supplier": "ps_suppkey"}),
    "customer": ("c_custkey", {"nation": "c_nationkey"}),
    "orders": ("o_orderkey", {"customer": "o_custkey"}),
    "lineitem": ("l_orderkey l_linenumber", {"orders": "l_orderkey", "partsupp": "l_partkey l_suppkey"}),
}
PRIVATE = ("customer", "orders", "lineitem")
_SQL_TYPES = {"int64": "bigint", "int32": "integer", "date32[day]": "date", "decimal128(15, 2)": "numeric(15, 2)"}


class Run(NamedTuple):
    size: str  # TPC-H's scale factor
    scale: float = 1  # of the copy
    is_postgres: bool = False
    workers: int = 0
    threads: int = 1


RUNS = {
    "0.1": Run("0.1"),
    "0.1-two-cores": Run("0.1", threads=2),
    "1": Run("1"),
    "1-postgres": Run("1", is_postgres=True),
    "1-floor": Run("1", is_postgres=True),
    "10": Run("10", scale=0.01),
    "one-worker": Run("0.01", scale=50, workers=1),
    "two-workers": Run("0.01", scale=50, workers=2),
}


def measured(name: str, run: Run, commit: str | None, args: argparse.Namespace) -> Result:
    data = generated(args.data, run.size)
    with tempfile.TemporaryDirectory(dir=args.data.absolute()) as folder, ExitStack() as stack:
        config: dict[str, Any] = {"source": str(data), "subject": "customer", "tables": _tables()}
        config["synthesize"], urls = {"n_jobs": run.threads, "scale": run.scale, "format": "parquet"}, {}
        if run.is_postgres:
            urls = {name: stack.enter_context(_database(args.postgres)) for name in ("SOURCE_URL", "COPY_URL")}
            _load(data, urls["SOURCE_URL"])
            config["source"], config["synthesize"]["to"] = {"url_env": "SOURCE_URL"}, {"url_env": "COPY_URL"}
        env = urls | ({"PYTHONPATH": str(stack.enter_context(exported(commit)))} if commit else {})
        if name.endswith("floor"):
            piped = 'pg_dump --format custom --compress 0 "$SOURCE_URL" | pg_restore --dbname "$COPY_URL"'
            return _figures(measure_command(["bash", "-o", "pipefail", "-c", piped], env=urls))
        if run.workers:  # The tables are fitted first, so that the run that is timed only makes the long copy.
            _run(Path(folder), config | {"synthesize": config["synthesize"] | {"scale": 1}}, env)
            config["compute"] = {"dask": stack.enter_context(local_cluster(run.workers))}
        before = _workers_cpu()
        figures = _figures(cost := _run(Path(folder), config, env)) | {"steps": step_seconds(cost.result)}
        return figures | ({"workers' CPU s": _workers_cpu() - before} if run.workers else {})


def generated(folder: Path, size: str) -> Path:
    if not (data := folder / size).exists():
        program = python_of("tpchgen", ENVIRONMENTS).with_name("tpchgen-cli")
        subprocess.run([program, "parquet", "-s", size, "--output-dir", partly := folder / "partial"], check=True)
        partly.rename(data)
    return data.resolve()


def _tables() -> dict[str, Any]:
    return {
        name: {
            "public": name not in PRIVATE,
            "primary_key": key.split(),
            "foreign_keys": [{"columns": columns.split(), "table": parent} for parent, columns in parents.items()],
        }
        for name, (key, parents) in KEYS.items()
    }


def _run(folder: Path, config: dict[str, Any], env: dict[str, str]) -> Measured:
    (folder / "tables.yaml").write_text(yaml.safe_dump({"databases": {"tpch": config}}))
    return measure_command([*COMMAND, "run", folder / "tables.yaml"], env=env, cwd=folder)


def _figures(cost: Measured) -> Result:
    if cost.exit_code:
        raise RuntimeError(cost.result)
    return {"wall s": cost.wall, "CPU s": cost.cpu, "peak MB": cost.peak_mb}


def _workers_cpu() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


@contextmanager
def _database(server: str) -> Iterator[str]:
    import psycopg

    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"create database {(name := f'tpch_{uuid4().hex}')}")
        try:
            yield sa.make_url(server).set(database=name).render_as_string(hide_password=False)
        finally:
            connection.execute(f"drop database {name} with (force)")


def _load(data: Path, url: str) -> None:
    import psycopg

    from tree_assets.io.databases.postgres_copy import FORMAT, as_csv

    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        for name, (key, parents) in KEYS.items():
            file = pyarrow.parquet.ParquetFile(data / f"{name}.parquet")
            columns = (
                f"{field.name} {_SQL_TYPES.get(str(field.type), 'text')} not null" for field in file.schema_arrow
            )
            cursor.execute(f"create table {name} ({', '.join(columns)})")
            with cursor.copy(f"copy {name} from stdin {FORMAT}") as copy:
                for batch in file.iter_batches():
                    copy.write(memoryview(as_csv(batch, cursor)))
            cursor.execute(f"alter table {name} add primary key ({key.replace(' ', ', ')})")
            for parent, names in parents.items():
                cursor.execute(f"alter table {name} add foreign key ({names.replace(' ', ', ')}) references {parent}")
        cursor.execute("analyze")


def _line(result: Result) -> Result:
    slowest = sorted(result.pop("steps", {}).items(), key=lambda step: -step[1])[:3]
    return result | {"slowest steps": ", ".join(f"{name} {seconds:.0f} s" for name, seconds in slowest)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("tpch.jsonl"))
    parser.add_argument("--runs", nargs="*", choices=RUNS, help="by default all that can be run. None: only print")
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir(), "tpch"), help="needs 25 GB free")
    parser.add_argument("--postgres", default=os.environ.get("TREE_ASSETS_TEST_POSTGRES"), help="a server's URL")
    parser.add_argument("--size", help="a scale factor in place of the runs' own")
    parser.add_argument("--scale", type=float, help="a size of the copy in place of the runs' own")
    parser.add_argument("--commit", help="run the code of this commit, to compare with it")
    parser.add_argument("--again", action="store_true", help="run the chosen ones again, and replace them")
    args = parser.parse_args()
    args.data.mkdir(parents=True, exist_ok=True)
    possible = [name for name, run in RUNS.items() if args.postgres or not run.is_postgres]
    for name in possible if args.runs is None else args.runs:
        run = RUNS[name]._replace(size=args.size or RUNS[name].size, scale=args.scale or RUNS[name].scale)
        key = {"run": name, "TPC-H": run.size, "scale": f"{run.scale:g}", "code": args.commit or "checkout"}
        run_once(args.results, key, partial(measured, name, run, args.commit, args), args.again)
    print(markdown(map(_line, read_results(args.results))))


if __name__ == "__main__":
    main()
