"""What `tables.yaml` may say about a database."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from tree_assets.config.table import SWITCHES, Job, LocalPath, SynthesizeOptions, VariableName
from tree_assets.core.options import Options
from tree_assets.relational.databases.options import DatabaseOptions
from tree_assets.tables.io.databases.location import Location, Target

MAX_SCALE = 1_000_000


class DatabaseSource(Options):
    path: LocalPath | None = None
    url_env: VariableName | None = None
    schema_name: str | None = Field(None, alias="schema")

    @model_validator(mode="wrap")
    @classmethod
    def _allow_a_bare_path(cls, given: Any, validate: Any) -> Any:
        return validate({"path": given} if isinstance(given, str | Path) else given)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if bool(self.path) == bool(self.url_env):
            raise ValueError("give the path of a SQLite or DuckDB file or of a folder, or {url_env: …}.")
        return self

    @property
    def location(self) -> Location:
        return Location(self.path, self.url_env, self.schema_name)

    @property
    def label(self) -> str:
        return self.location.label


class DatabaseDestination(Options):
    url_env: VariableName
    schema_name: str | None = Field(None, alias="schema")
    replace: bool = False  # whether rows that no run wrote may be lost

    @property
    def target(self) -> Target:
        return Target(Location(None, self.url_env, self.schema_name), replace=self.replace)


class SynthesizeDatabase(SynthesizeOptions):
    scale: Annotated[float, Field(gt=0, le=MAX_SCALE)] = 1.0
    format: Literal["sqlite", "duckdb", "parquet", "csv", "xlsx"] | None = None  # by default, that of the source
    to: DatabaseDestination | None = None


class DatabaseConfig(DatabaseOptions, Job):
    source: DatabaseSource
    synthesize: SynthesizeDatabase = SynthesizeDatabase()

    @field_validator("tables", mode="before")
    @classmethod
    def _allow_switches(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {name: SWITCHES.get(own.lower(), own) if isinstance(own, str) else own for name, own in given.items()}

    @field_validator("synthesize", mode="before")
    @classmethod
    def _allow_a_switch(cls, given: Any) -> Any:
        return {} if SWITCHES.get(str(given).lower()) else given
