"""The one mapping between Arrow's types and SQL's: a new column's type, and how an existing one takes values."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from tree_assets.tables.io.databases.catalog import Family, SqlColumn
from tree_assets.tables.opaque import is_bytes, is_opaque, to_text

Values: TypeAlias = pa.Array | pa.ChunkedArray

_OF_ARROW: Mapping[Family, Callable[[pa.DataType], bool]] = {
    "boolean": pa.types.is_boolean,
    "integer": pa.types.is_integer,
    "float": pa.types.is_floating,
    "decimal": pa.types.is_decimal,
    "date": pa.types.is_date,
    "time": pa.types.is_time,
    "timestamptz": lambda kind: pa.types.is_timestamp(kind) and kind.tz,
    "timestamp": pa.types.is_timestamp,
    "interval": pa.types.is_duration,
    "binary": is_bytes,
}


def column_of(field: pa.Field) -> SqlColumn:
    """The column that holds values of this Arrow type, and those of later rows. Nested values count as text."""
    kind = _plain_type(field.type)
    family = _family(kind)
    return SqlColumn(field.name, family, digits=(38, kind.scale) if family == "decimal" else None)


def exact_column_of(field: pa.Field) -> SqlColumn:
    """The column that gives these values back in their own type, if the dialect has it."""
    kind, column = _plain_type(field.type), column_of(field)
    if pa.types.is_decimal(kind):
        return replace(column, digits=(kind.precision, kind.scale))
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    if is_list and not pa.types.is_nested(kind.value_type):
        return replace(column, family="array", item=exact_column_of(kind.value_field).family)
    return replace(column, family="uuid" if kind == pa.uuid() else "json") if is_opaque(kind) else column


def can_hold(column: SqlColumn, values: Values) -> bool:
    """False if the column would round these values, cut off their times, or read text as numbers."""
    values = values.cast(_plain_type(values.type))
    family = _family(values.type)
    if column.family == "date" and family in ("timestamp", "timestamptz"):
        return pc.all(pc.equal(pc.floor_temporal(values, unit="day"), values), min_count=0).as_py()
    if column.family == "integer" and family in ("float", "decimal"):
        return pc.all(pc.equal(pc.floor(values), values), min_count=0).as_py()
    return not (column.family in ("integer", "float") and _is_text(values) and values.null_count < len(values))


def refusals(column: SqlColumn, values: Values) -> dict[str, int]:
    """How many of the values the column would refuse, by the reason."""
    values = values.cast(_plain_type(values.type))
    counts = {"are empty, and it is NOT NULL": 0 if column.nullable else values.null_count}
    if column.length and _is_text(values):
        is_long = pc.greater(pc.utf8_length(values), column.length)
        counts[f"are longer than its {column.length} characters"] = len(values.filter(is_long))
    if column.values and _is_text(values):
        is_listed = pc.is_in(values.drop_null(), pa.array(column.values, values.type))
        counts["are not among the values of its enum"] = len(is_listed.filter(pc.invert(is_listed)))
    return counts


def drops_zone(column: SqlColumn, kind: pa.DataType) -> bool:
    """Whether the column's type has no time zone, though the values have one."""
    return column.family == "timestamp" and _family(_plain_type(kind)) == "timestamptz"


def converted(column: SqlColumn, values: Values, keeps_zones: bool) -> Values:
    """The values in the form that the column takes. `keeps_zones` says that any column can hold a time zone."""
    values = values.cast(kind := _plain_type(values.type))
    if is_opaque(kind) and column.family not in ("array", "list"):
        return pa.array([None if value is None else to_text(value) for value in values.to_pylist()], pa.string())
    if column.family == "text" and pa.types.is_temporal(kind):
        return pa.array([None if value is None else str(value) for value in values.to_pylist()], pa.string())
    if column.family == "date" and pa.types.is_timestamp(kind) and can_hold(column, values):
        return values.cast(pa.date32())
    if pa.types.is_timestamp(kind):
        zone = None if drops_zone(column, kind) and not keeps_zones else kind.tz
        return values.cast(pa.timestamp("us", zone), safe=False)
    if pa.types.is_duration(kind):
        return values.cast(pa.duration("us"), safe=False)
    # A file holds whole numbers as floats where some are missing, and PostgreSQL refuses 1.0 for an integer.
    if column.family == "integer" and _family(kind) in ("float", "decimal", "boolean") and can_hold(column, values):
        try:
            return values.cast(pa.int64())
        except pa.ArrowInvalid:  # They are too large, which is for the database to judge.
            return values
    return values


def _plain_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _family(kind: pa.DataType) -> Family:
    return next((family for family, test in _OF_ARROW.items() if test(kind)), "text")


def _is_text(values: Values) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
