"""Writing a copy to one database table. It is refilled if it has the copy's columns, and otherwise replaced."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any
from uuid import uuid4

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.frames import case_matches, named
from tree_assets.tables.io.databases.base import Server
from tree_assets.tables.io.databases.catalog import SqlTable
from tree_assets.tables.io.databases.filling import refuse_references_from_outside
from tree_assets.tables.io.databases.postgres import Postgres
from tree_assets.tables.io.databases.sqlite import Sqlite
from tree_assets.tables.io.sql import connected, table_named
from tree_assets.tables.io.sql_types import can_hold, drops_zone, for_column, sql_type
from tree_assets.tables.io.write import to_arrow
from tree_assets.tables.schema import Schema

_ROWS_AT_ONCE = 10_000
_POSTGRES_NAME_BYTES = 63
_MYSQL = ("mysql", "mariadb")
_MYSQL_KEYS = """select table_schema, table_name, column_name from information_schema.key_column_usage
    where referenced_table_schema = coalesce(:space, database()) and referenced_table_name = :name"""

Columns = dict[str, Any]  # for each column of the copy, what SQLAlchemy's inspector says of the table's own


def replace_table(batches: Iterable[pd.DataFrame], url_env: str, table: str, schema: Schema | None = None) -> list[str]:
    """Make the table hold these rows and no others. A failure leaves the old ones. Returns notes on what was done."""
    target, tables = table_named(table), (to_arrow(named(batch), schema) for batch in batches)
    if (first := next(tables, None)) is None:
        raise TreeAssetsError(f"There are no rows to replace the table {table!r} with.")
    with connected(url_env, must_exist=False) as connection:
        dialect = connection.dialect.name
        _refuse_long_names(dialect, [target.name, *first.column_names])
        existing = _existing_columns(connection, target)
        matched = _matched(existing, first)
        columns = matched or {own.name: {"name": own.name, "type": sql_type(own.type, dialect)} for own in first.schema}
        rows = (_converted(part, columns, dialect) for part in chain([first], tables))
        (_refill if matched else _replace)(connection, target, columns, rows)
        connection.commit()
    notes = [f"{table!r} had other columns or types, so a new table took its place."] * bool(existing and not matched)
    return notes + [
        f"Column {field.name!r} of {table!r} holds no time zone, so its times are in UTC."
        for field in first.schema
        if drops_zone(columns[field.name]["type"], field.type, dialect)
    ]


def _refuse_long_names(dialect: str, names: list[str]) -> None:
    """PostgreSQL would cut such a name short. Other databases refuse it themselves."""
    for name in (name for name in names if dialect == "postgresql" and len(name.encode()) > _POSTGRES_NAME_BYTES):
        raise TreeAssetsError(
            f"The name {name!r} is longer than the {_POSTGRES_NAME_BYTES} bytes that PostgreSQL keeps. "
            "Nothing was written. Shorten it."
        )


def _existing_columns(connection: sa.Connection, target: sa.Table) -> list[Any]:
    inspector = sa.inspect(connection)
    if not inspector.has_table(target.name, target.schema):
        return []
    if target.name.lower() in map(str.lower, inspector.get_view_names(target.schema)):
        raise TreeAssetsError(f"`to` names {target.fullname!r}, which is a view. Nothing was written. Name a table.")
    with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # of a type that it does not know
        return inspector.get_columns(target.name, target.schema)


def _matched(existing: list[Any], rows: pa.Table) -> Columns | None:
    """The table's columns if they are the copy's, in any order, and can hold its values. It may compute others."""
    cases = case_matches((own["name"] for own in existing), rows.column_names)
    columns = {cases.get(own["name"], own["name"]): own for own in existing}
    columns = {name: own for name, own in columns.items() if name in rows.column_names or "computed" not in own}
    is_same = set(columns) == set(rows.column_names)
    return columns if is_same and all(can_hold(own["type"], rows[name]) for name, own in columns.items()) else None


def _converted(rows: pa.Table, columns: Columns, dialect: str) -> pa.Table:
    stored = {name: own for name, own in columns.items() if "computed" not in own}
    for name in (name for name, own in stored.items() if not can_hold(own["type"], rows[name])):
        raise TreeAssetsError(f"The table's column {name!r} cannot hold the copy's values. Change its type.")
    return pa.table({own["name"]: for_column(own["type"], rows[name], dialect) for name, own in stored.items()})


def _refill(connection: sa.Connection, target: sa.Table, _: Columns, rows: Iterator[pa.Table]) -> None:
    """Its indexes, constraints, views and grants stay."""
    if server := _server(connection, target):
        spelt = case_matches([target.name], sa.inspect(connection).get_table_names(target.schema))
        name = spelt.get(target.name, target.name) if isinstance(server, Sqlite) else target.name
        refuse_references_from_outside(server, [name])
        with server.emptied([name]):
            server.insert({name: (SqlTable(), rows)})
        return
    for space, name, column in _keys_to(connection, target):
        child = sa.table(name, sa.column(column), schema=space)
        is_other = (space or target.schema, name) != (target.schema or space, target.name)
        if is_other and connection.execute(child.select().where(child.c[column].is_not(None)).limit(1)).first():
            raise TreeAssetsError(
                f"In the destination, rows of {name} refer to {target.name}, which the copy would replace. "
                f"Nothing was written. Empty {name} there."
            )
    connection.execute(target.delete())
    _insert(connection, target, rows)


def _replace(connection: sa.Connection, target: sa.Table, columns: Columns, rows: Iterator[pa.Table]) -> None:
    """Fill a new table first, so that readers wait only for the change of names."""
    dialect, quoted = connection.dialect.name, connection.dialect.identifier_preparer.format_table
    staged, retired = (
        sa.Table(f"tree_assets_{uuid4().hex[:12]}", sa.MetaData(), schema=target.schema, mysql_charset="utf8mb4")
        for _ in range(2)
    )
    for name, own in columns.items():
        staged.append_column(sa.Column(name, own["type"]))
    staged.create(connection)
    try:
        _insert(connection, staged, rows)
        if dialect in _MYSQL:  # No change of its schema can be rolled back, but one RENAME is atomic.
            moves = [(target, retired)] * sa.inspect(connection).has_table(target.name, target.schema)
            names = ", ".join(f"{quoted(old)} TO {quoted(new)}" for old, new in [*moves, (staged, target)])
            connection.exec_driver_sql(f"RENAME TABLE {names}")
            return
        target.drop(connection, checkfirst=True)
        if dialect == "sqlite":  # It would refuse, since a view of the old table now names none.
            connection.exec_driver_sql("pragma legacy_alter_table = on")
        name = connection.dialect.identifier_preparer.quote(target.name)
        connection.exec_driver_sql(f"ALTER TABLE {quoted(staged)} RENAME TO {name}")
    finally:
        for table in (staged, retired) if dialect in _MYSQL else ():
            with suppress(sa.exc.SQLAlchemyError):
                table.drop(connection, checkfirst=True)


def _insert(connection: sa.Connection, target: sa.Table, rows: Iterator[pa.Table]) -> None:
    if server := _server(connection, target):
        server.insert({target.name: (SqlTable(), rows)})
        return
    for part in (part for table in rows for part in table.to_batches(_ROWS_AT_ONCE) if len(part)):
        # The keys are plain, since a driver would read % or : in a column's name as a parameter.
        columns = [sa.Column(name, key=f"c{j}") for j, name in enumerate(part.column_names)]
        table = sa.Table(target.name, sa.MetaData(), *columns, schema=target.schema)
        connection.execute(table.insert(), part.rename_columns(table.columns.keys()).to_pylist())


def _server(connection: sa.Connection, target: sa.Table) -> Server | None:
    """The databases that are filled in bulk, with their triggers off."""
    if connection.dialect.driver == "psycopg":
        return Postgres(connection, target.schema, writing=True)
    return Sqlite(connection) if connection.dialect.name == "sqlite" else None


def _keys_to(connection: sa.Connection, target: sa.Table) -> list[Any]:
    """The schema, table and column of each foreign key to the table, along which emptying it could cascade."""
    if connection.dialect.name in _MYSQL:
        return list(connection.execute(sa.text(_MYSQL_KEYS), {"space": target.schema, "name": target.name}))
    keys = sa.inspect(connection).get_multi_foreign_keys(target.schema)
    return [
        (*table, key["constrained_columns"][0])
        for table in keys
        for key in keys[table]
        if key["referred_table"] == target.name
    ]
