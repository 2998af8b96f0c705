"""What a user may say about a database: its subject, each table's keys, and the rules across tables."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WrapValidator, field_validator

from tree_assets.core.options import Options
from tree_assets.tables.options import ColumnOptions, RuleOptions, TableOptions


def _listed(given: Any) -> Any:
    return [] if given is None else given if isinstance(given, list | tuple) else [given]


Name = Annotated[str, BeforeValidator(str)]
Names = Annotated[list[Name], BeforeValidator(_listed)]


class ForeignKeyOptions(Options):
    """A foreign key. It references the primary key of `table`, unless `references` names other columns."""

    columns: Annotated[Names, Field(min_length=1)]
    table: Name
    references: Names = Field(default_factory=list)


class RelatedTableOptions(Options):
    """One table of a database. `columns` and `rules` are those of a lone table."""

    public: bool = False
    primary_key: Names = Field(default_factory=list)
    foreign_keys: Annotated[list[ForeignKeyOptions], BeforeValidator(_listed)] = Field(default_factory=list)
    order_by: Names = Field(default_factory=list)
    columns: dict[str, ColumnOptions] = Field(default_factory=dict)
    rules: list[RuleOptions] = Field(default_factory=list)

    @field_validator("columns", "rules", mode="before")
    @classmethod
    def _as_for_a_lone_table(cls, given: Any, info: Any) -> Any:
        return getattr(TableOptions.parse({info.field_name: given}), info.field_name)


def _table_or_false(given: Any, _: Any) -> Any:
    # Left to the union, each mistake would also be reported as "not False".
    return given if given is False else RelatedTableOptions.model_validate(given)


TableOrFalse = Annotated[RelatedTableOptions | Literal[False], WrapValidator(_table_or_false)]  # False leaves it out.


class DatabaseOptions(Options):
    """The options that describe a database, shared by the config file and the estimator."""

    subject: Name | None = None
    tables: dict[str, TableOrFalse] = Field(default_factory=dict)
    rules: Annotated[list[str], BeforeValidator(_listed)] = Field(default_factory=list)

    @field_validator("tables", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return {} if given is None else given
        return {str(name): {} if own is None or own is True else own for name, own in given.items()}
