"""What a user may say about a table: its columns' kinds and limits, and its rules."""

import json
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    PlainSerializer,
    field_validator,
    model_serializer,
    model_validator,
)

from tree_assets.core.options import Name, Options
from tree_assets.rules.tree import Condition

Kind = Literal[
    "number", "decimal", "boolean", "category", "label", "date", "datetime", "duration",
    "id", "email", "name", "username", "phone", "address", "postcode", "text", "json", "array", "range", "drop",
]  # fmt: skip
STRUCTURED = ("json", "array", "range")  # A column of these kinds is expanded into columns of the others.
_NOT_SET = "(not set)"  # `value: null` tells a column to be empty, so None cannot mean that it is not told.


def _storable(value: Any) -> Any:
    if isinstance(value, date | time | timedelta | Decimal):
        return str(value)
    return value.item() if hasattr(value, "item") else value  # a NumPy scalar


def _as_json(value: Any) -> Any:
    return json.dumps(value, default=str) if isinstance(value, Mapping | list) else value


Value = Annotated[bool | int | float | str, BeforeValidator(_storable)]


class ColumnOptions(Options):
    """What a user declares about one column. Whatever is left out is inferred."""

    kind: Kind | None = None
    format: str | None = None
    min: Value | None = None
    max: Value | None = None
    nullable: bool | None = None
    unique: bool = False
    values: Annotated[list[Value], Field(min_length=1)] | None = None
    value: Annotated[Value | None, BeforeValidator(_as_json)] = _NOT_SET
    faker: str | None = None
    template: Annotated[str, Field(min_length=1)] | None = None

    @property
    def is_told(self) -> bool:
        """Whether the column is told what to hold."""
        return bool(self._recipes)

    @property
    def listed(self) -> list[Any]:
        """The values that these options publish."""
        return [self.value] if "value" in self._recipes and self.value is not None else self.values or []

    @property
    def _recipes(self) -> list[str]:
        is_set = {"value": self.value != _NOT_SET, "faker": self.faker is not None, "template": bool(self.template)}
        return [key for key in is_set if is_set[key]]

    @model_validator(mode="after")
    def _is_told_one_thing(self) -> Self:
        others = [key for key in ("min", "max", "values") if getattr(self, key) is not None]
        if self._recipes and len(keys := self._recipes + others + ["kind: drop"] * (self.kind == "drop")) > 1:
            raise ValueError(f"`{keys[0]}` says what the column holds, so it cannot have `{keys[1]}` too.")
        return self

    @model_serializer(mode="wrap")
    def _without_unset_recipes(self, serialize: Any) -> dict[str, Any]:
        # Versions record a digest of the config, which must stay the same for as long as no newer key is set.
        unset = {"value", "faker", "template"}.difference(self._recipes)
        return {key: value for key, value in serialize(self).items() if key not in unset}


class CombinationOptions(Options):
    """The rule that some columns take only the combinations of values that the source has."""

    combination: list[Name] = Field(min_length=2)


class UniqueOptions(Options):
    """The rule that no two rows agree in all of these columns."""

    unique: list[Name] = Field(min_length=2)


class ExclusionOptions(Options):
    """The rule that no two rows agree in the columns `unique`, among those that meet a condition or overlap in time."""

    unique: list[Name]
    where: Annotated[str, BeforeValidator(str)] | None = None
    during: Annotated[list[Name], Field(min_length=1, max_length=2)] | None = None
    inclusive: bool = False  # whether a period includes its end

    @property
    def range_column(self) -> str | None:
        """The column of ranges, if `during` is that and not a start and an end."""
        return self.during[0] if self.during and not self.during[1:] else None

    @field_validator("unique", "during", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        return given if given is None or isinstance(given, list | tuple) else [given]


class AssertOptions(Options):
    """The rule that a query returns no row."""

    model_config = ConfigDict(serialize_by_alias=True)

    query: str = Field(alias="assert")


class IgnoreOptions(Options):
    """Turns off each inferred constraint that has all the columns named in this text. "*" turns off all."""

    ignore: Annotated[str, BeforeValidator(str)]


_ParsedRule = Annotated[InstanceOf[Condition], PlainSerializer(str, return_type=str)]  # from a CHECK constraint
RuleOptions = str | CombinationOptions | UniqueOptions | ExclusionOptions | AssertOptions | IgnoreOptions | _ParsedRule


def _rule_type(rule: Mapping[str, Any]) -> type[Options]:
    types: dict[str, type[Options]] = dict.fromkeys(["where", "during", "inclusive"], ExclusionOptions)
    types |= {"assert": AssertOptions, "unique": UniqueOptions, "ignore": IgnoreOptions}
    return next((options for key, options in types.items() if key in rule), CombinationOptions)


class TableOptions(Options):
    """The options that describe a table, shared by the config file and the estimators."""

    columns: dict[str, ColumnOptions] = Field(default_factory=dict)
    rules: list[RuleOptions] = Field(default_factory=list)
    entity: list[Name] | None = None  # None to infer it, and [] for no entity
    order_by: list[Name] | None = None  # of an entity's rows, or of a series
    strict: bool = False
    max_bad_rows: float = Field(default=0.0, ge=0, lt=1)

    @field_validator("columns", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return {} if given is None else given
        return {str(label): options or {} for label, options in given.items()}

    @field_validator("entity", "order_by", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        return given if given is None or isinstance(given, list | tuple) else [given]

    @field_validator("rules", mode="before")
    @classmethod
    def _parse_each_rule(cls, given: Any) -> Any:
        # Pydantic's union would report a mistyped key as "not a string".
        if not isinstance(given, list | tuple):
            return [] if given is None else given
        if not all(isinstance(rule, str | Mapping | Options | Condition) for rule in given):
            raise ValueError(
                "a rule is a text such as `start <= end`, or has the key combination, unique, assert or ignore"
            )
        return [_rule_type(rule).parse(rule) if isinstance(rule, Mapping) else rule for rule in given]
