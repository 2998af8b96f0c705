"""What a user may say about a database: its subject, each table's keys, and the rules across tables."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WrapValidator, field_validator, model_serializer, model_validator

from tree_assets.analyses.declared import Analyses, Analysis
from tree_assets.core.options import Name, Options, as_list
from tree_assets.schema.options import AssertOptions, TableOptions

LONE = ""  # the name of a lone table, in the database that has no other
_RELEASED_KEYS = ("public", "primary_key", "foreign_keys", "order_by", "columns", "rules")


def _rule(given: Any) -> Any:
    # Left to the union, a mistyped key would be reported as "not a string".
    for key in {"unique", "ignore", "combination"} & set(given if isinstance(given, Mapping) else ()):
        raise ValueError(f"`{key}` is about one table, so it goes under that table's `rules`")
    return AssertOptions.parse(given) if isinstance(given, Mapping) else given


Names = Annotated[list[Name], BeforeValidator(as_list)]


class ForeignKeyOptions(Options):
    """A foreign key. It references the primary key of `table`, unless `references` names other columns.

    A polymorphic key has `tables` in the place of `table`: the parent for each value of its `type_column`.
    """

    columns: Annotated[Names, Field(min_length=1)]
    table: Name = ""
    references: Names = Field(default_factory=list)
    type_column: Name = ""
    tables: dict[Name, Name] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.table) == bool(self.tables) or bool(self.tables) != bool(self.type_column):
            raise ValueError("a foreign key needs `table`, or else both `type_column` and `tables`.")
        if self.tables and (len(self.columns) > 1 or self.type_column in self.columns):
            raise ValueError("a key with a `type_column` has one other column under `columns`.")
        return self

    @model_serializer(mode="wrap")
    def _without_the_other_form(self, serialize: Any) -> dict[str, Any]:
        unused = ("table",) if self.tables else ("type_column", "tables")
        return {key: value for key, value in serialize(self).items() if key not in unused}


class RelatedTableOptions(TableOptions):
    """One table of a database: what may be said of a lone table, and its keys. Only a lone table has an `entity`."""

    public: bool = False
    empty: bool = False  # whether its copy has no rows
    primary_key: Names = Field(default_factory=list)
    foreign_keys: Annotated[list[ForeignKeyOptions], BeforeValidator(as_list)] = Field(default_factory=list)
    order_by: Names = Field(default_factory=list)
    target: Name | None = None  # the column to model with the most care
    sensitive: Names = Field(default_factory=list)  # the columns that the inference attack tries to guess

    @model_serializer(mode="wrap")
    def _in_released_order(self, serialize: Any) -> dict[str, Any]:
        # Versions record a digest of the config, which must stay the same for as long as no newer key is set.
        dumped, unset = serialize(self), dict(type(self)())
        released = {key: dumped[key] for key in _RELEASED_KEYS if key in dumped}
        return released | {key: value for key, value in dumped.items() if value != unset[key]}


def _table_or_false(given: Any, _: Any) -> Any:
    # Left to the union, each mistake would also be reported as "not False".
    return given if given is False else RelatedTableOptions.model_validate(given)


TableOrFalse = Annotated[RelatedTableOptions | Literal[False], WrapValidator(_table_or_false)]  # False leaves it out.


class DatabaseOptions(Options):
    """The options that describe a database, shared by the config file and the estimator."""

    subject: Name | None = None
    tables: dict[str, TableOrFalse] = Field(default_factory=dict)
    rules: Annotated[list[Annotated[str | AssertOptions, BeforeValidator(_rule)]], BeforeValidator(as_list)] = Field(
        default_factory=list
    )
    analyses: Analyses = Field(default_factory=list)

    @property
    def kept(self) -> dict[str, RelatedTableOptions]:
        """The tables that are listed, and not left out."""
        return {name: table for name, table in self.tables.items() if table}

    @classmethod
    def of_table(
        cls,
        table: TableOptions,
        target: str | None = None,
        sensitive: Sequence[str] = (),
        analyses: Sequence[Analysis] = (),
    ) -> "DatabaseOptions":
        """The options of the database whose only table is this lone one."""
        given = {name: getattr(table, name) for name in TableOptions.model_fields}
        lone = RelatedTableOptions(**given, target=target, sensitive=list(sensitive))
        return DatabaseOptions(tables={LONE: lone}, analyses=list(analyses))

    @field_validator("tables", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return {} if given is None else given
        return {str(name): {} if table is None or table is True else table for name, table in given.items()}
