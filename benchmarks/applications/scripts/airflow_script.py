"""Airflow's metadata: its DAGs, their runs and tasks, variables and connections."""

import os
import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

os.environ |= {
    "AIRFLOW_HOME": str(home := Path("home").resolve()),
    "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": sys.argv[2].replace("postgresql:", "postgresql+psycopg2:"),
    "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
}

from airflow.cli.cli_parser import get_parser
from airflow.models import Connection, DagModel, DagRun, TaskInstance, Variable
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy import select

DAGS = """
from airflow.sdk import DAG, BaseOperator
for name in ("billing", "reports", "exports"):
    with DAG(name, tags=["nightly"]):
        BaseOperator(task_id="extract") >> BaseOperator(task_id="load")
"""


def airflow(*words: str) -> None:
    arguments = get_parser().parse_args(words)
    arguments.func(arguments)


def fill() -> None:
    (home / "dags").mkdir(parents=True, exist_ok=True)
    (home / "dags/nightly.py").write_text(DAGS)
    airflow("db", "migrate")
    airflow("dags", "reserialize")
    rng = random.Random(0)
    with create_session() as session:
        session.add(Connection("warehouse", "postgres", host="db.example.com", login="etl", password="simulated"))
        session.add(Variable(key="batch_size", val="500"))
        for dag in SerializedDagModel.read_all_dags(session=session).values():
            for day in (datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days) for days in range(30)):
                times = {"logical_date": day, "run_after": day, "data_interval": (day, day), "start_date": day}
                origin = {"run_type": DagRunType.MANUAL, "triggered_by": DagRunTriggeredByType.CLI, "state": "running"}
                run = dag.create_dagrun(run_id=f"manual__{day.isoformat()}", session=session, **times, **origin)
                for task in run.get_task_instances(session=session):
                    task.state, task.try_number = rng.choice(["success"] * 6 + ["failed"]), 1
                    task.start_date, task.duration = day + timedelta(seconds=rng.randrange(60)), rng.randrange(5, 900)
                    task.end_date = task.start_date + timedelta(seconds=task.duration)
                run.state = "success"


def read() -> None:
    airflow("db", "check-migrations", "-t", "1")
    with create_session() as session:
        dags = SerializedDagModel.read_all_dags(session=session)
        assert set(dags) == set(session.scalars(select(DagModel.dag_id))) != set()
        runs = session.scalars(select(DagRun)).all()
        assert len(runs) > 20
        tasks = [task for run in runs for task in run.get_task_instances(session=session)]
        assert len(tasks) == len(session.scalars(select(TaskInstance)).unique().all())
        assert all(dags[task.dag_id].get_task(task.task_id) for task in tasks)
        assert all(connection.conn_id for connection in session.scalars(select(Connection)))


globals()[sys.argv[1]]()
