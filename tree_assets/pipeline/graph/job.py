"""What the declaration of a graph needs to know of a job, in the same terms for a lone table and for a database."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tree_assets.config.database import DatabaseConfig, SynthesizeDatabase
from tree_assets.config.table import Synthesize, Table
from tree_assets.core.objects import ObjectUrl
from tree_assets.pipeline.steps import of_tables
from tree_assets.relational.source.description import Database, describe
from tree_assets.relational.source.options import DatabaseOptions


@dataclass(frozen=True)
class Job:
    """A lone table or a database of the config."""

    name: str
    config: Table | DatabaseConfig
    described: DatabaseOptions
    tables: list[str]  # of the source
    format: str  # of the copy's files

    @cached_property
    def configured(self) -> Database:
        """The description, with all that the config says."""
        return describe(self.described, self.tables)

    @cached_property
    def database(self) -> Database:
        """The description without `sensitive`. Only the checks read that, so changing it should refit nothing."""
        tables = {name: table.model_copy(update={"sensitive": []}) for name, table in self.configured.tables.items()}
        return replace(self.configured, tables=tables)

    @property
    def private(self) -> list[str]:
        """The private tables, each after its parents."""
        return [name for name in self.database.order if name in self.database.private]

    @property
    def options(self) -> Synthesize | SynthesizeDatabase:
        """What the config says under `synthesize`."""
        assert self.config.synthesize
        return self.config.synthesize

    @property
    def dask(self) -> str | None:
        return self.config.compute.dask if self.config.compute else None

    @property
    def size(self) -> dict[str, Any]:
        """The argument of `draw` that sets the copy's size. There is none if the copy has the usual size."""
        if isinstance(self.options, Synthesize):
            return {"rows": self.options.rows} if self.options.rows else {}
        return {"scale": self.options.scale} if self.options.scale != 1 else {}

    @property
    def given_file(self) -> Path | ObjectUrl | None:
        """The file of partial rows that steers the copy, if there is one."""
        return self.options.given if isinstance(self.options.given, Path | ObjectUrl) else None

    @property
    def steering(self) -> dict[str, Any]:
        """The options that steer the copy. They leave out a file, which a step declares by itself."""
        return {"given": None if self.given_file else self.options.given, "balance": self.options.balance}


def real_rows(tables: Iterable[str]) -> tuple[str, ...]:
    """Name the steps that hold the valid rows of these tables, with their stand-ins and subjects."""
    return "validated", "structures", "stand_ins", *of_tables(tables, "raw", "validated", "subjects")
