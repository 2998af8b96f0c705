"""Writing the simulated tables as files and as databases, with canaries in the schema too."""

import json
import sqlite3
from contextlib import closing

import duckdb
import pandas as pd
import pyarrow as pa

SQLITE_TYPES = {"integer": "INTEGER", "amount": "REAL", "date": "DATE", "json": "JSON", "bytes": "BLOB"}
DUCKDB_TYPES = SQLITE_TYPES | {"integer": "BIGINT", "amount": "DOUBLE", "list": "VARCHAR[]"}


def write_csv(table, path):
    cells = {column.name: [_flat(cell, keep_bytes=False) for cell in column.cells] for column in table.columns}
    pd.DataFrame(cells, dtype=object).to_csv(path, index=False)


def write_parquet(table, path):
    frame = _arrow(table).to_pandas(integer_object_nulls=True)
    frame = frame.astype({column.name: "category" for column in table.columns if column.kind == "enum"})
    frame.attrs["exported_for"] = [str(planted.value) for column in table.columns for planted, _ in column.planted]
    frame.to_parquet(path)


def write_sqlite(tables, path, population=None):
    with closing(sqlite3.connect(path)) as connection, connection:
        for table in tables:
            create, later = _statements(table, "sqlite", population)
            rows = zip(*([_flat(cell) for cell in column.cells] for column in table.columns), strict=True)
            connection.executescript(";\n".join(create))
            connection.executemany(f"INSERT INTO {table.name} VALUES ({', '.join('?' * len(table.columns))})", rows)
            connection.executescript(";\n".join(later))


def write_duckdb(tables, path, population):
    with duckdb.connect(path) as connection:
        for table in tables:
            create, later = _statements(table, "duckdb", population)
            connection.register("new_rows", _arrow(table))
            for statement in [*create, f"INSERT INTO {table.name} SELECT * FROM new_rows", *later]:
                connection.execute(statement)


def _arrow(table):
    return pa.table({column.name: column.cells for column in table.columns})


def _flat(cell, keep_bytes=True):
    if isinstance(cell, list):
        return json.dumps(cell)
    if isinstance(cell, bytes):
        return cell if keep_bytes else cell.decode("latin-1").replace("\0", "")
    return cell if cell is None or isinstance(cell, int | float) else str(cell)


def _literal(value):
    return str(value) if isinstance(value, int | float) else "'" + str(value).replace("'", "''") + "'"


def _statements(table, dialect, population):
    """The statements that come before the table's rows, and those that come after them."""
    types, definitions, later = [], [], []
    for column in table.columns:
        name = f'"{column.name}"'
        sql_type = (SQLITE_TYPES if dialect == "sqlite" else DUCKDB_TYPES).get(column.kind, "TEXT")
        if column.kind == "enum":
            listed = ", ".join(map(_literal, sorted({cell for cell in column.cells if cell is not None})))
            sql_type = f"TEXT CHECK ({name} IN ({listed}))"
            if dialect == "duckdb":
                sql_type = f"{table.name}_enum"
                types.append(f"CREATE TYPE {sql_type} AS ENUM ({listed})")
        definition = f"{name} {sql_type}"
        if column.name == table.primary_key:
            definition += " PRIMARY KEY"
        if column.name in table.foreign_keys:
            definition += f" REFERENCES {table.foreign_keys[column.name]} (id)"
        if population and column.planted and column.kind not in ("list", "bytes") and population.rng.random() < 0.7:
            clause, statements = _mention(table.name, column, dialect, population)
            definition += clause
            later += statements
        definitions.append(definition)
    return [*types, f"CREATE TABLE {table.name} (\n  " + ",\n  ".join(definitions) + "\n)"], later


def _mention(table, column, dialect, population):
    """A clause of the column's definition, or statements, in which the schema mentions a canary."""
    rng = population.rng
    planted, cell = rng.choice(column.planted)
    name, label, value = f'"{column.name}"', f"{table}_{column.name}", _literal(cell)
    # This contact is in no row: only its form shows that it is personal.
    contact = _literal(population.canary("administrator", rng.choice(["email", "phone"])).value)
    like = f"CAST({name} AS TEXT) LIKE {_literal(f'%{planted.value}%')}"
    view = f"CREATE VIEW {label}_view AS SELECT"
    clauses = [f" DEFAULT {value}", f" CHECK ({name} = {value} OR {name} IS NULL OR length(CAST({name} AS TEXT)) > 0)"]
    statements = [
        f"{view} * FROM {table} WHERE {name} <> {value}",
        f"{view} * FROM {table} WHERE {like}",
        f"{view} {name}, {contact} AS ask FROM {table}",
        f"{view} CASE WHEN {name} IN ({value}) THEN 'vip' ELSE 'other' END AS rank FROM {table}",
    ]
    if planted.kind == "name":
        statements.append(f'CREATE VIEW "{label} of {planted.value}" AS SELECT * FROM {table}')
    if dialect == "sqlite":
        clauses += [f" /* as for {planted.value} */", f" -- ask {contact}\n"]
        statements += [
            f"CREATE INDEX {label}_index ON {table} ({name}) WHERE {name} <> {value}",
            f"CREATE TRIGGER {label}_guard BEFORE DELETE ON {table} WHEN old.{name} = {value} "
            f"BEGIN SELECT RAISE(ABORT, {_literal(f'{planted.value} must stay')}); END",
        ]
    else:
        statements += [
            f"CREATE INDEX {label}_index ON {table} (({name} = {value}))",
            f"COMMENT ON COLUMN {table}.{name} IS {_literal(f'as for {planted.value}')}",
            f"COMMENT ON TABLE {table} IS {contact}",
        ]
    chosen = rng.choice(clauses + statements)
    return (chosen, []) if chosen in clauses else ("", [chosen])
