"""A database of few subjects is cross-fitted, so that it is shown to be safe."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import yaml

from tests.workspace import SMALL_SYNTHESIZER, command, customers


def test_too_few_subjects_to_hold_any_out_are_cross_fitted_with_their_tiny_table(tmp_path):
    with closing(sqlite3.connect(tmp_path / "club.sqlite")) as database:
        database.executescript(
            "create table members (id integer primary key, age int, spend real);"
            "create table fines (member_id int references members, amount int);"
        )
        rows = customers(22)[["age", "spend"]].assign(id=np.arange(1, 23))
        rows.to_sql("members", database, if_exists="append", index=False)
        database.executescript("insert into fines values (1, 10), (2, 25), (2, 40)")
    club = {"source": "club.sqlite", "subject": "members", "synthesize": SMALL_SYNTHESIZER}
    (tmp_path / "tables.yaml").write_text(yaml.safe_dump({"databases": {"club": club}}))
    printed = command("run", tmp_path / "tables.yaml")
    assert printed.exit_code == 0, printed.output
    metrics = json.loads((tmp_path / "output/club/metrics.json").read_text())
    verdicts = {verdict["name"]: verdict for verdict in metrics["checks"]}
    assert metrics["passed"] and all(
        " fits)" in verdicts[name]["summary"] for name in ("membership", "subject_membership")
    )
    assert metrics["synthetic"]["membership_auc"] == round(
        max(verdicts[name]["figure"] for name in ("membership", "subject_membership")), 4
    )
