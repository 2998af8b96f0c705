"""Opening a database, whatever its dialect."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.io.databases.base import OpenDatabase, Server
from tree_assets.tables.io.databases.location import Location
from tree_assets.tables.io.databases.postgres import Postgres
from tree_assets.tables.io.databases.reflection import Reflected
from tree_assets.tables.io.databases.sqlite import Sqlite
from tree_assets.tables.io.files import source_files
from tree_assets.tables.io.sql import connected_to, database_url, is_absent_file


@contextmanager
def opened(location: Location, writing: bool = False) -> Iterator[OpenDatabase]:
    """The database, in one transaction. All that is read in it is one consistent snapshot."""
    path, name = location.path, location.path.name if location.path else str(location.url_env)
    if path and _is_duckdb(path, writing):
        from tree_assets.tables.io.databases.duck import opened_duckdb

        with opened_duckdb(path, location.schema, writing) as database:
            yield database
        return
    url = sa.URL.create("sqlite", database=str(path)) if path else database_url(name)
    with connected_to(url, name, must_exist=not writing) as connection:
        if connection.dialect.name == "postgresql":
            yield Postgres(connection, location.schema, writing)
        elif location.schema not in (None, connection.dialect.default_schema_name):
            raise TreeAssetsError(f"`schema` is for PostgreSQL and DuckDB, and {location.label} is neither. Remove it.")
        elif connection.dialect.name == "sqlite":
            yield Sqlite(connection)
        else:
            yield Reflected(connection.execution_options(isolation_level="REPEATABLE READ"))


def is_same_database(destination: Location, source: Location) -> bool:
    """Whether both are one schema of one database, however they are spelt."""
    if source.folder or is_absent_file(database_url(str(destination.url_env))):
        return False
    with opened(destination) as first, opened(source) as second:
        return isinstance(first, Server) and first.is_same(second)


def _is_duckdb(path: Path, writing: bool) -> bool:
    """Both name their files `.db` at times, so the first bytes decide."""
    if writing and not path.exists():
        return path.suffix == ".duckdb"
    with source_files(path)[0].open("rb") as file:
        return file.read(12)[8:] == b"DUCK"
