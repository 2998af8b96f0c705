"""Opening a database, whatever its dialect."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from tree_assets.io.databases.base import OpenDatabase
from tree_assets.io.databases.location import Location
from tree_assets.io.databases.mysql import MySql
from tree_assets.io.databases.postgres import Postgres
from tree_assets.io.databases.server import Server
from tree_assets.io.databases.sqlite import Sqlite
from tree_assets.io.databases.staging import StagingServer
from tree_assets.io.files import source_files
from tree_assets.io.sql import connected, database_url, is_absent_file

_DIALECTS: dict[str, type[Server]] = {"postgresql": Postgres, "sqlite": Sqlite, "mysql": MySql, "mariadb": MySql}


@contextmanager
def opened(location: Location, writing: bool = False) -> Iterator[OpenDatabase]:
    """Open a database in one transaction, so that everything read from it is one consistent snapshot."""
    path, name = location.path, location.path.name if location.path else str(location.url_env)
    if path and _is_duckdb(path, writing):
        from tree_assets.io.databases.duck import opened_duckdb

        with opened_duckdb(path, location, writing) as database:
            yield database
        return
    url = sa.URL.create("sqlite", database=str(path)) if path else database_url(name)
    dialect = _DIALECTS.get(url.get_backend_name(), StagingServer)
    with (
        connected(url.update_query_dict(dialect.url_options), name, writing) as connection,
        closing(dialect(connection, location, writing)) as server,
    ):
        yield server


@contextmanager
def opened_destination(location: Location) -> Iterator[Server]:
    """The database, for writing. A SQLite file that this creates is removed again unless something is committed."""
    url = database_url(str(location.url_env))
    new_file = Path(url.database) if url.database and is_absent_file(url) else None
    try:
        with opened(location, writing=True) as database:
            assert isinstance(database, Server)
            yield database
    finally:
        if new_file and new_file.is_file() and not new_file.stat().st_size:
            new_file.unlink()


def dialect_of(location: Location) -> type[Server] | None:
    """Find the class that would open a database, without connecting. None for DuckDB, a folder or a missing file."""
    if location.path:
        return Sqlite if location.path.is_file() and not _is_duckdb(location.path, writing=False) else None
    url = database_url(str(location.url_env))
    return None if is_absent_file(url) else _DIALECTS.get(url.get_backend_name(), StagingServer)


def _is_duckdb(path: Path, writing: bool) -> bool:
    """Tell DuckDB from SQLite by the file's first bytes, since both use the suffix `.db`."""
    if writing and not path.exists():
        return path.suffix == ".duckdb"
    with source_files(path)[0].open("rb") as file:
        return file.read(12)[8:] == b"DUCK"
