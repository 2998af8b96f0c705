"""Where a database is. This module loads no driver, so that reading a config stays quick."""

from dataclasses import dataclass
from pathlib import Path

DATABASE_SUFFIXES = (".sqlite", ".sqlite3", ".db", ".db3", ".duckdb", ".ddb")


@dataclass(frozen=True)
class Location:
    """A SQLite or DuckDB file, a folder with a file for each table, or the environment variable that holds a URL."""

    path: Path | None = None
    url_env: str | None = None
    schema: str | None = None

    @property
    def label(self) -> str:
        return self.path.name if self.path else f"the database in {self.url_env}"

    @property
    def folder(self) -> Path | None:
        return self.path if self.path and self.path.is_dir() else None
