"""Where a database is. This module loads no driver, so that reading a config stays quick."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

DATABASE_SUFFIXES = (".sqlite", ".sqlite3", ".db", ".db3", ".duckdb", ".ddb")


@dataclass(frozen=True)
class Location:
    """A SQLite or DuckDB file, a folder with a file for each table, or the environment variable that holds a URL."""

    path: Path | None = None
    url_env: str | None = None
    schema: str | None = None
    other_schemas: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.path.name if self.path else f"the database in {self.url_env}"

    def with_schemas(self, schemas: Sequence[str]) -> Self:
        """The place for a copy of these schemas. Each keeps its name, but `schema` renames the first."""
        return replace(self, schema=self.schema or schemas[0], other_schemas=tuple(schemas[1:]))

    @property
    def folder(self) -> Path | None:
        return self.path if self.path and self.path.is_dir() else None


@dataclass(frozen=True)
class Origin:
    """A source of real rows: a query of a database or, if there is no query, its whole schema."""

    label: str  # such as "the query of customers"
    location: Location | None  # None if other code does the reading, as for a Dagster asset
    query: str | None = None


@dataclass(frozen=True)
class Target:
    """The schema, or the single table, that the config's `to` names."""

    location: Location
    table: str | None = None
    replace: bool = False  # whether rows that tree-assets did not write may be deleted
    after: Path | None = None  # a script to run once it is filled. It also says that an application uses the copy.

    @property
    def label(self) -> str:
        name = ".".join(filter(None, [self.location.schema, self.table]))
        return f"{name!r} in {self.location.url_env}" if self.table else self.location.label
