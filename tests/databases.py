"""Real databases for a test: SQLite files, and databases of their own on the PostgreSQL and MariaDB servers."""

import os
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass
from uuid import uuid4

import pytest
import sqlalchemy as sa

from tree_assets.frames.dtypes import concatenated
from tree_assets.io.databases.location import Location
from tree_assets.io.sql import query_batches

POSTGRES, MARIADB = "TREE_ASSETS_TEST_POSTGRES", "TREE_ASSETS_TEST_MARIADB"


def read_sql(query, url_env):
    return concatenated(query_batches(query, url_env))


@dataclass
class Served:
    """A database whose URL is in the environment variable `name`."""

    name: str
    url: str

    @property
    def location(self):
        return Location(url_env=self.name)

    @property
    def is_postgres(self):
        return self.url.startswith("postgres")

    @property
    def is_mysql(self):
        return self.url.startswith("mysql")

    def connect(self):
        if self.is_mysql:
            import pymysql

            url = sa.make_url(self.url)
            place = {"host": url.host, "port": url.port, "user": url.username, "database": url.database}
            flags = pymysql.constants.CLIENT.MULTI_STATEMENTS
            return pymysql.connect(**place, password=url.password or "", autocommit=True, client_flag=flags)
        if not self.is_postgres:
            return closing(sqlite3.connect(self.url.removeprefix("sqlite:///"), isolation_level=None))
        import psycopg

        return psycopg.connect(self.url, autocommit=True)

    def execute(self, script):
        with self.connect() as connection:
            if self.is_mysql:
                with connection.cursor() as cursor:  # Closing it waits for the last statement.
                    cursor.execute(script)
            else:
                (connection.execute if self.is_postgres else connection.executescript)(script)
        return self

    def rows(self, query):
        with self.connect() as connection:
            (cursor := connection.cursor()).execute(query)
            return list(cursor.fetchall())

    def value(self, query):
        return self.rows(query)[0][0]


@contextmanager
def served(dialect, folder, *names):
    """Empty databases, each in the environment variable of its name."""
    if dialect == "sqlite":
        urls = [f"sqlite:///{folder / name}.db" for name in names]
    elif server := os.environ.get(variable := MARIADB if dialect == "mariadb" else POSTGRES):
        urls = [sa.make_url(server).set(database=f"test_{uuid4().hex}").render_as_string(False) for _ in names]
        for url in urls:
            Served("", server).execute(f"create database {url.rpartition('/')[2]}")
    else:
        pytest.skip(f"there is no {dialect}: set {variable} to the URL of a server")
    with pytest.MonkeyPatch.context() as patch:
        for name, url in zip(names, urls, strict=True):
            patch.setenv(name, url)
        yield list(map(Served, names, urls))
    for url in urls if dialect != "sqlite" else ():
        drop = f"drop database {url.rpartition('/')[2]}"
        Served("", server).execute(
            f"set foreign_key_checks = 0; {drop}" if dialect == "mariadb" else f"{drop} with (force)"
        )
