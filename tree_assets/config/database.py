"""What `tables.yaml` may say about a database."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, WrapValidator, field_validator, model_validator

from tree_assets.config.job import SWITCHES, Balance, Given, Job, LocalPath, PathSource, SynthesizeOptions, VariableName
from tree_assets.config.table import Predict, check_lags
from tree_assets.core.options import Options
from tree_assets.io.databases.catalog import Catalog, SqlKey, SqlTable
from tree_assets.io.databases.location import Location, Target
from tree_assets.relational.source.options import DatabaseOptions, ForeignKeyOptions, RelatedTableOptions, TableOrFalse
from tree_assets.schema.options import ColumnOptions

MAX_SCALE = 1_000_000


class DatabaseSource(PathSource):
    path: LocalPath | None = None
    url_env: VariableName | None = None
    schema_name: str | Annotated[list[str], Field(min_length=1)] | None = Field(None, alias="schema")

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if bool(self.path) == bool(self.url_env):
            raise ValueError("give the path of a SQLite or DuckDB file or of a folder, or {url_env: …}.")
        return self

    @property
    def location(self) -> Location:
        location = Location(self.path, self.url_env)
        return location.with_schemas(self.schemas) if self.schemas else location

    @property
    def schemas(self) -> list[str]:
        given = self.schema_name or []
        return [given] if isinstance(given, str) else list(dict.fromkeys(given))

    @property
    def label(self) -> str:
        return self.location.label


class DatabaseDestination(Options):
    url_env: VariableName
    schema_name: str | None = Field(None, alias="schema")
    replace: bool = False  # whether rows that no run wrote may be lost
    after: LocalPath | None = Field(None, exclude=True)  # a SQL script to run after the fill. It changes no result.

    @property
    def target(self) -> Target:
        return Target(Location(None, self.url_env, self.schema_name), replace=self.replace, after=self.after)


class SynthesizeDatabase(SynthesizeOptions):
    scale: Annotated[float, Field(gt=0, le=MAX_SCALE)] = 1.0
    format: Literal["sqlite", "duckdb", "parquet", "csv", "xlsx"] | None = None  # by default, that of the source
    to: DatabaseDestination | None = None
    given: Given = None
    balance: Balance = None


class DatabaseTable(RelatedTableOptions):
    predict: Predict | Literal[False] | None = None

    @field_validator("predict", mode="wrap")
    @classmethod
    def _allow_a_switch(cls, given: Any, _: Any, info: ValidationInfo) -> Any:
        switch = SWITCHES.get(str(given).lower())
        if given is None or switch is False:
            return switch
        return Predict.model_validate({} if switch else given, context=info.context)

    @model_validator(mode="after")
    def _can_be_predicted(self) -> Self:
        if self.predict and (self.empty or not self.target):
            raise ValueError("predicting needs rows and a target. Name its column with `target`.")
        check_lags(self.predict or None, self.order_by)
        return self

    @property
    def described(self) -> RelatedTableOptions:
        """The options without `predict`, which changes nothing in the copy."""
        return RelatedTableOptions.model_construct(
            **{name: getattr(self, name) for name in self.model_fields_set - {"predict"}}
        )


def _table_or_false(given: Any, _: Any, info: ValidationInfo) -> Any:
    # Left to the union, each mistake would also be reported as "not False".
    return given if given is False else DatabaseTable.model_validate(given, context=info.context)


class DatabaseConfig(DatabaseOptions, Job):
    source: DatabaseSource
    synthesize: SynthesizeDatabase | None = SynthesizeDatabase()
    tables: dict[str, Annotated[DatabaseTable | Literal[False], WrapValidator(_table_or_false)]] = Field(  # type: ignore[assignment]
        default_factory=dict
    )

    @cached_property
    def predict(self) -> dict[str, Predict] | None:
        """The options of each table that is predicted. Where no copy is made, a `target` alone asks for that."""
        return {
            name: table.predict or Predict()
            for name, table in self.tables.items()
            if table and (table.predict or (table.target and table.predict is None and not self.synthesize))
        }

    @model_validator(mode="after")
    def _has_a_graph(self) -> Self:
        if not (self.predict or self.synthesize):
            raise ValueError("there is nothing to do. Turn `synthesize` on, or give a table a `target` to predict.")
        return self

    @field_validator("tables", mode="before")
    @classmethod
    def _allow_switches(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {
            name: SWITCHES.get(table.lower(), table) if isinstance(table, str) else table
            for name, table in given.items()
        }


def declared_options(config: DatabaseConfig, catalog: Catalog) -> DatabaseOptions:
    """Lay the config over the keys that the source declares. A key to a table outside the copy is passed over."""
    listed: dict[str, TableOrFalse] = {name: table and table.described for name, table in config.tables.items()}
    kept = {name: options for name in catalog.tables if (options := listed.get(name, RelatedTableOptions()))}
    tables = {name: _merged(options, catalog.tables[name], kept) for name, options in kept.items()}
    return DatabaseOptions(subject=config.subject, tables=listed | tables, rules=config.rules, analyses=config.analyses)


def with_keys(described: DatabaseOptions, found: Mapping[str, list[ForeignKeyOptions]]) -> DatabaseOptions:
    """The options, with more foreign keys for some tables."""
    tables = {
        name: table.model_copy(update={"foreign_keys": [*table.foreign_keys, *found[name]]})
        for name, table in described.kept.items()
        if name in found
    }
    return described.model_copy(update={"tables": described.tables | tables})


def _merged(
    options: RelatedTableOptions, table: SqlTable, kept: Mapping[str, RelatedTableOptions]
) -> RelatedTableOptions:
    nullable = {column.name for column in table.columns if column.nullable}
    dropped = {name for name, column in options.columns.items() if column.kind == "drop"}

    def is_followed(key: SqlKey) -> bool:
        """A key is not if its parent is left out, nor if it can be null and is dropped or has an empty parent."""
        is_cut = key.table in kept and (kept[key.table].empty or set(key.columns) <= dropped)
        return key.table in kept and not (is_cut and set(key.columns) <= nullable)

    is_cleared = "foreign_keys" in options.model_fields_set and not options.foreign_keys
    overridden = [set(key.columns) for key in options.foreign_keys]
    declared = [key for key in table.foreign_keys if set(key.columns) not in overridden and not is_cleared]
    inside = [
        ForeignKeyOptions(columns=key.columns, table=key.table, references=key.references)
        for key in declared
        if is_followed(key)
    ]
    primary_key = options.primary_key if "primary_key" in options.model_fields_set else table.primary_key
    keys = [primary_key, *table.unique, *(key.columns for key in inside + options.foreign_keys)]
    outside = {name for key in declared for name in key.columns}.difference(*keys)
    # A key to a row that is not copied can only be left empty, or made up.
    columns = {
        column.name: ColumnOptions(kind="drop" if column.nullable else "id")
        for column in table.columns
        if column.name in outside
    }
    update: dict[str, Any] = {"primary_key": primary_key, "columns": columns | options.columns}
    # Only a table that has keys gets the field set, since `foreign_keys: []` also says that none is to be found.
    return options.model_copy(update=update | ({"foreign_keys": inside + options.foreign_keys} if inside else {}))
