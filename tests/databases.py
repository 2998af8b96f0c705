"""Real databases for a test: SQLite files, and databases of their own on the PostgreSQL server."""

import os
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass
from uuid import uuid4

import pytest

from tree_assets.frames.dtypes import concatenated
from tree_assets.io.databases.location import Location
from tree_assets.io.sql import query_batches

POSTGRES = "TREE_ASSETS_TEST_POSTGRES"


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

    def connect(self):
        if not self.is_postgres:
            return closing(sqlite3.connect(self.url.removeprefix("sqlite:///"), isolation_level=None))
        import psycopg

        return psycopg.connect(self.url, autocommit=True)

    def execute(self, script):
        with self.connect() as connection:
            (connection.execute if self.is_postgres else connection.executescript)(script)
        return self

    def rows(self, query):
        with self.connect() as connection:
            return connection.execute(query).fetchall()

    def value(self, query):
        return self.rows(query)[0][0]


@contextmanager
def served(dialect, folder, *names):
    """Empty databases, each in the environment variable of its name."""
    if dialect == "sqlite":
        urls = [f"sqlite:///{folder / name}.db" for name in names]
    elif server := os.environ.get(POSTGRES):
        urls = [f"{server.rpartition('/')[0]}/test_{uuid4().hex}" for _ in names]
        for url in urls:
            Served("", server).execute(f"create database {url.rpartition('/')[2]}")
    else:
        pytest.skip(f"there is no PostgreSQL: set {POSTGRES} to the URL of an empty database")
    with pytest.MonkeyPatch.context() as patch:
        for name, url in zip(names, urls, strict=True):
            patch.setenv(name, url)
        yield list(map(Served, names, urls))
    for url in urls if dialect != "sqlite" else ():
        Served("", server).execute(f"drop database {url.rpartition('/')[2]} with (force)")
