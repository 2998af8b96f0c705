"""Whether a query reads a table. The databases are asked, since names and URLs can be spelt in many ways."""

import re
import sqlite3
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from tree_assets.tables.io.sql import connected, database_url, is_absent_file, streamed, table_named

_ROWS_COMPARED = 100
_POSTGRES_SERVER = """select pg_postmaster_start_time(), pg_is_in_recovery(), oid
    from pg_database where datname = current_database()"""
# Emptying a table also empties its partitions, and the tables that inherit from it.
_POSTGRES_TABLE = """with recursive doomed(id) as (select to_regclass(:name)::oid
    union select inhrelid from pg_inherits join doomed on inhparent = id) table doomed"""
_POSTGRES_LOCKED = "select relation from pg_locks where pid = pg_backend_pid() and locktype = 'relation'"


def reads_table(query: str, url_env: str, table: str, table_url_env: str) -> bool:
    """Whether the query on the database in `url_env` reads `table` of the one in `table_url_env`, or a view of it."""
    url, table_url = database_url(url_env), database_url(table_url_env)
    if url.get_backend_name() != table_url.get_backend_name() or is_absent_file(table_url):
        return False
    check = {"sqlite": _in_sqlite, "postgresql": _in_postgresql}.get(url.get_backend_name(), _in_other)
    return check(query, url_env, table_named(table), table_url_env)


def _in_sqlite(query: str, url_env: str, table: sa.Table, table_url_env: str) -> bool:
    """The query's compiled program opens the table, or an index of it, in the same file."""
    with connected(table_url_env, must_exist=True) as destination:
        file = _sqlite_file(destination)
    read: set[str] = set()

    def note_read(action: int, name: Any, *_: object) -> int:
        read.update([name] if action == sqlite3.SQLITE_READ else [])
        return sqlite3.SQLITE_OK

    with connected(url_env, must_exist=True) as source:
        if not (file.is_file() and _sqlite_file(source).samefile(file)):
            return False
        owners = {row.rootpage: row.tbl_name for row in source.exec_driver_sql("select * from sqlite_master")}
        # The authorizer also sees views and virtual tables, but not a table that is only joined with USING.
        source.connection.set_authorizer(note_read)
        program = streamed(source, f"explain {query}").all()
    read.update(owners.get(step.p2, "") for step in program if step.opcode in ("OpenRead", "ReopenIdx"))
    return table.name.lower() in map(str.lower, read)


def _sqlite_file(connection: sa.Connection) -> Path:
    return Path(connection.exec_driver_sql("pragma database_list").all()[0].file)


def _in_postgresql(query: str, url_env: str, table: sa.Table, table_url_env: str) -> bool:
    """Running the query locks the table, on the same server or on a standby of it."""
    with connected(table_url_env, must_exist=True) as destination:
        started, _, database = destination.exec_driver_sql(_POSTGRES_SERVER).one()
        name = destination.dialect.identifier_preparer.format_table(table).replace("%%", "%")
        doomed = set(destination.scalars(sa.text(_POSTGRES_TABLE), {"name": name})) - {None}
    with connected(url_env, must_exist=True) as source:
        own_start, is_standby, own_database = source.exec_driver_sql(_POSTGRES_SERVER).one()
        if not (doomed and own_database == database and (own_start == started or is_standby)):
            return False
        with streamed(source, query) as rows:
            rows.fetchone()  # a function in the query locks its tables only when it runs
            return bool(doomed & set(source.exec_driver_sql(_POSTGRES_LOCKED).scalars()))


def _in_other(query: str, url_env: str, table: sa.Table, table_url_env: str) -> bool:
    """The query or a view that it names mentions the table, which has the same first rows through both URLs."""
    with connected(table_url_env, must_exist=True) as destination:
        space = table.schema or destination.dialect.default_schema_name
        rows = _first_rows(destination, table.name, space)
    with connected(url_env, must_exist=True) as source:
        is_same = rows is not None and rows == _first_rows(source, table.name, space)
        return is_same and _mentions(_with_views(query, sa.inspect(source), {None, space}), table.name)


def _first_rows(connection: sa.Connection, name: str, space: str | None) -> list[Any] | None:
    if not sa.inspect(connection).has_table(name, space):
        return None
    everything: Any = sa.select(sa.text("*")).select_from(sa.table(name, schema=space))
    return list(connection.execute(everything.limit(_ROWS_COMPARED)))


def _with_views(query: str, inspector: sa.Inspector, spaces: set[str | None]) -> str:
    """The query's text, and that of each view that it names, directly or not."""
    views = {(name, space) for space in spaces for name in inspector.get_view_names(space)}
    while named := {view for view in views if _mentions(query, view[0])}:
        views -= named
        query = " ".join([query, *(inspector.get_view_definition(*view) for view in named)])
    return query


def _mentions(sql: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sql, re.IGNORECASE))
