"""The copy of a random schema loads with every constraint on, or is refused in plain words before the fit.

Set SCHEMA_SEEDS to a range such as `100:300` for a longer run, and SCHEMA_WIDTH for more than 6 random columns a table.
"""

import os
import random
import re
from contextlib import ExitStack

import duckdb
import pytest
import yaml

from tests.canaries.column_types import DIALECTS, POSTGRES_TYPES
from tests.canaries.projects import SMALLEST, Project
from tests.canaries.published import leaks
from tests.canaries.schemas import RandomSchema
from tests.databases import Served, served
from tests.workspace import command

SEEDS = range(*map(int, os.environ.get("SCHEMA_SEEDS", "5:6").split(":")))


def create(database, schema, with_rows):
    preamble = {"postgresql": POSTGRES_TYPES, "mariadb": "set sql_mode = 'STRICT_ALL_TABLES';"}.get(schema.dialect, "")
    database.execute(preamble + ";\n".join(schema.statements(with_rows)))
    if schema.moved:
        database.execute(f"create schema billing; alter table {schema.moved} set schema billing")


@pytest.mark.parametrize("seed", SEEDS)
def test_the_copy_loads_or_is_refused_before_the_fit(seed, tmp_path):
    rng, dialect = random.Random(seed), DIALECTS[seed % len(DIALECTS)]
    schema = RandomSchema(rng, dialect, width=int(os.environ.get("SCHEMA_WIDTH", 6)))
    target = rng.choice(DIALECTS[:3]) if dialect == "duckdb" or rng.random() < 0.25 else dialect
    (tmp_path / "schema.sql").write_text(";\n".join(schema.statements(with_rows=False)))
    if dialect == target == "postgresql" and seed % 8 and schema.tables[1:]:
        schema.moved = schema.tables[-1].name
    with ExitStack() as stack:
        (staging,) = stack.enter_context(served(target, tmp_path, "STAGING"))
        if dialect == "duckdb":
            with duckdb.connect(source := str(tmp_path / "source.duckdb")) as connection:
                connection.execute(";".join(schema.statements()))
        else:
            create(stack.enter_context(served(dialect, tmp_path, "PROD"))[0], schema, with_rows=True)
            source = {"url_env": "PROD"} | ({"schema": ["public", "billing"]} if schema.moved else {})
        if target == dialect and rng.random() < 0.5:
            create(staging, schema, with_rows=False)
        options = {"holdout": 0, "scale": rng.choice([1, 1, 0.5, 2]), "to": {"url_env": "STAGING"}}
        job = {"source": source, "subject": "customers", "synthesize": SMALLEST | options}
        job["checks"] = {"max_exact_copies": 1}  # A table of one small column has no other rows.
        (config := tmp_path / "tables.yaml").write_text(yaml.safe_dump({"databases": {"app": job}}))
        printed = command("run", config)
        (tmp_path / "printed.txt").write_text(printed.output)
        if printed.exit_code == 2 and not re.search(r"/model +(computed|failed)", printed.output):
            assert "SCHEMA_SEEDS" in os.environ, printed.output
            pytest.skip(f"refused: {printed.output.strip().splitlines()[-1]}")
        assert printed.exit_code == 0, printed.output
        assert not re.search("could not be created|no check, default or index", printed.output), printed.output
        assert_loaded(staging, schema, options["scale"])
    assert not leaks(Project(config, {}, schema.canaries, tmp_path / "output/app/share", None))


def assert_loaded(staging: Served, schema, scale):
    for table in schema.tables:
        count = staging.value(f"select count(*) from {'billing.' * (table.name == schema.moved)}{table.name}")
        assert count >= table.size * min(scale, 1) / 3 if table.size else count == 0, table.name
    assert staging.is_postgres or staging.is_mysql or not staging.rows("pragma foreign_key_check")
