"""Whether real applications run on the copies of their databases.

Each is installed in a virtual environment of its own by uv. It migrates a PostgreSQL database and fills it with
simulated rows through its own code. The config is what `init` writes, with `to`, and with the tables that it suggests
made public. The application then reads the copy. A database that is given with --database is read through its views.
"""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from benchmarks.results import Result, read_results, run_once

SCRIPTS = Path(__file__).with_name("scripts")
APPLICATIONS = {
    "oscar": "django-oscar[sorl-thumbnail]==4.2.1 psycopg[binary] pycountry faker",
    "allauth": "django-allauth[socialaccount]==65.23.4 django-celery-results django-celery-beat django-taggit "
    "djangorestframework psycopg[binary] faker",
    "optuna": "optuna==5.1.0 psycopg2-binary",
    "dagster": "dagster==1.13.27 dagster-postgres sqlalchemy<2.1",
    "wagtail": "wagtail==8.1.1 psycopg[binary] faker",
    "mlflow": "mlflow-skinny==3.19.0 alembic sqlalchemy pandas psycopg2-binary flask",
    "jupyterhub": "jupyterhub==6.1.1 psycopg2-binary faker",
    "airflow": "apache-airflow-core==3.3.2 psycopg2-binary asyncpg",
    "helpdesk": "django-helpdesk==2.6.1 psycopg[binary] faker",
}
NO_TELEMETRY = {"DO_NOT_TRACK": "true", "MLFLOW_DISABLE_TELEMETRY": "true", "DAGSTER_DISABLE_TELEMETRY": "true"}
SYNTHESIZE = "synthesize: {n_jobs: 1, to: {url_env: STAGING_URL}}"


def engine_of(url: str) -> sa.Engine:
    url = re.sub(r"^postgresql:", "postgresql+psycopg:", url)
    return sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)


def new_database(server: str, name: str) -> str:
    with engine_of(f"{server}/postgres").connect() as connection:
        connection.exec_driver_sql(f"drop database if exists {name}")
        connection.exec_driver_sql(f"create database {name}")
    return f"{server}/{name}"


def succeeds(folder: Path, log: str, *command: object, **variables: str) -> bool:
    with (folder / f"{log}.log").open("w") as file:
        options = {"cwd": folder, "env": os.environ | NO_TELEMETRY | variables, "stdout": file, "stderr": file}
        return not subprocess.run(list(map(str, command)), **options).returncode


def script(folder: Path, name: str, action: str, url: str) -> bool:
    return succeeds(folder, action, folder / "venv/bin/python", SCRIPTS / f"{name}_script.py", action, url)


def built(folder: Path, name: str, server: str) -> str:
    """Install and fill an application, unless that is done, and give its database's URL."""
    if not (folder / "venv").exists():
        subprocess.run(["uv", "venv", "-q", folder / "venv"], check=True)
        subprocess.run(["uv", "pip", "install", "-qp", folder / "venv", *APPLICATIONS[name].split()], check=True)
    if not (folder / "filled").exists():
        url = new_database(server, f"applications_{name}")
        if not (script(folder, name, "fill", url) and script(folder, name, "read", url)):
            sys.exit(f"{name} does not work on its own database. See the logs in {folder}.")
        (folder / "filled").touch()
    return f"{server}/applications_{name}"


def row_counts(url: str, with_views: bool = False) -> dict[str, int]:
    with engine_of(url).connect() as connection:
        inspector = sa.inspect(connection)
        names = inspector.get_table_names() + inspector.get_view_names() * with_views
        return {name: connection.scalar(sa.select(sa.func.count()).select_from(sa.table(name))) for name in names}


def tried(folder: Path, name: str, server: str, source: str) -> Result:
    """Copy a database as a new user would, and tell which step failed, if any."""
    urls = {"PROD_URL": source, "STAGING_URL": new_database(server, f"applications_{name}_staging")}
    command, config, counts = [sys.executable, "-m", "tree_assets"], folder / "tables.yaml", row_counts(source)
    result: Result = {"tables": len(counts), "rows": sum(counts.values()), "lines": 0, "public": 0, "CPU s": 0}
    config.unlink(missing_ok=True)
    shutil.rmtree(folder / ".tree_assets", ignore_errors=True)
    if not succeeds(folder, "init", *command, "init", "--url-env", "PROD_URL", **urls):
        return result | {"failed": "init"}
    text, public = re.subn(r"# (?=public: true|\S+: \{public: true)", "", config.read_text())
    config.write_text(re.sub(r"# synthesize: .*", SYNTHESIZE, text.replace("  # columns:", "  columns:")))
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    is_published = succeeds(folder, "run", *command, "run", **urls)
    seconds = round(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    result |= {"lines": len(text.splitlines()), "public": public, "CPU s": seconds}
    if not is_published:
        return result | {"failed": "run"}
    if name in APPLICATIONS:
        is_read = script(folder, name, "read", urls["STAGING_URL"])
    else:
        real, copied = (row_counts(url, with_views=True) for url in urls.values())
        is_read = all(copied.get(table) for table, rows in real.items() if rows)
    return result | {"failed": "" if is_read else "read"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", help="a PostgreSQL server's URL. Its databases applications_* are replaced")
    parser.add_argument("--folder", type=Path, required=True, help="for the environments, logs and results")
    parser.add_argument("--applications", nargs="*", choices=APPLICATIONS, default=list(APPLICATIONS))
    parser.add_argument("--database", nargs=2, action="append", default=[], metavar=("NAME", "URL"))
    parser.add_argument("--again", action="store_true", help="also try those that have a result")
    arguments = parser.parse_args()
    results = arguments.folder / "results.jsonl"
    for name, url in (dict.fromkeys(arguments.applications) | dict(arguments.database)).items():
        (folder := arguments.folder.resolve() / name).mkdir(parents=True, exist_ok=True)
        source = url or built(folder, name, arguments.server)
        run_once(results, {"name": name}, partial(tried, folder, name, arguments.server, source), arguments.again)
    for result in read_results(results):
        print(", ".join(f"{key} {value}" for key, value in result.items() if value != ""))


if __name__ == "__main__":
    main()
