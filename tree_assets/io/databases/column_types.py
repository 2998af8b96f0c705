"""The mapping between Arrow's types and SQL's: the type of a new column, and conversion for an existing one."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from tree_assets.frames.dtypes import is_bytes, is_opaque, to_text
from tree_assets.io.databases.catalog import Family, SqlColumn

Values: TypeAlias = pa.Array | pa.ChunkedArray

_OF_ARROW: Mapping[Family, Callable[[pa.DataType], bool]] = {
    "boolean": pa.types.is_boolean,
    "integer": pa.types.is_integer,
    "float": pa.types.is_floating,
    "decimal": pa.types.is_decimal,
    "date": pa.types.is_date,
    "time": pa.types.is_time,
    "timestamptz": lambda datatype: pa.types.is_timestamp(datatype) and datatype.tz,
    "timestamp": pa.types.is_timestamp,
    "interval": pa.types.is_duration,
    "binary": is_bytes,
}


def column_of(field: pa.Field) -> SqlColumn:
    """Choose a column that is wide enough for later rows of this Arrow type too. Nested values become text."""
    datatype = _plain_type(field.type)
    family = _family(datatype)
    return SqlColumn(field.name, family, digits=(38, datatype.scale) if family == "decimal" else None)


def exact_column_of(field: pa.Field) -> SqlColumn:
    """Choose a column from which these values read back in their Arrow type, if the dialect has such a column."""
    datatype, column = _plain_type(field.type), column_of(field)
    if pa.types.is_decimal(datatype):
        return replace(column, digits=(datatype.precision, datatype.scale))
    is_list = pa.types.is_list(datatype) or pa.types.is_large_list(datatype) or pa.types.is_fixed_size_list(datatype)
    if is_list and not pa.types.is_nested(datatype.value_type):
        return replace(column, family="array", item=exact_column_of(datatype.value_field).family)
    return replace(column, family="uuid" if datatype == pa.uuid() else "json") if is_opaque(datatype) else column


def can_hold(column: SqlColumn, values: Values, is_exact: bool = False) -> bool:
    """False if the column would round these values, cut off their times, or read text as numbers.

    A decimal column may round floats, unless they are `is_exact`.
    """
    values = values.cast(_plain_type(values.type))
    family = _family(values.type)
    if column.family == "date" and family in ("timestamp", "timestamptz"):
        return pc.all(pc.equal(pc.floor_temporal(values, unit="day"), values), min_count=0).as_py()
    if column.family == "integer" and family in ("float", "decimal"):
        return pc.all(pc.equal(pc.floor(values), values), min_count=0).as_py()
    if column.digits and (family == "decimal" or (family == "float" and is_exact)):
        is_narrow = family == "float" or values.type.scale > column.digits[1]
        return not is_narrow or all(
            round(value, column.digits[1]) == value for value in values.drop_null().unique().to_pylist()
        )
    return not (column.family in ("integer", "float") and _is_text(values) and values.null_count < len(values))


def refusals(column: SqlColumn, values: Values) -> dict[str, int]:
    """Count the values that the column would refuse, for each reason."""
    values = values.cast(_plain_type(values.type))
    counts = {"are empty, and it is NOT NULL": 0 if column.nullable else values.null_count}
    if column.length and _is_text(values):
        is_long = pc.greater(pc.utf8_length(values), column.length)
        counts[f"are longer than its {column.length} characters"] = len(values.filter(is_long))
    if column.values and _is_text(values):
        is_listed = pc.is_in(values.drop_null(), pa.array(column.values, values.type))
        counts["are not among the values of its enum"] = len(is_listed.filter(pc.invert(is_listed)))
    limit = 10.0 ** (column.digits[0] - column.digits[1]) if column.digits else None
    if (column.bounds or limit) and _family(values.type) in ("integer", "float", "decimal"):
        numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        low, high = column.bounds or (-limit, limit)  # type: ignore[operator]
        counts["are outside the range of its type"] = int(((numbers < low) | (numbers > high)).sum())
    return counts


def with_special_values(values: Values, special: Mapping[str, str]) -> Values:
    """Put back the literals, such as NaN or infinity, that were read as empty cells or as extreme dates."""
    if not special:
        return values
    if pa.types.is_floating(values.type):
        return values.fill_null(float(special["empty"]))
    texts = values.cast(pa.string())
    for role, year in (("first", 1), ("last", 9999)):
        if role in special and pa.types.is_temporal(values.type):
            texts = pc.if_else(pc.equal(pc.year(values), year), special[role], texts)
    return texts.fill_null(special["empty"]) if "empty" in special else texts


def drops_zone(column: SqlColumn, datatype: pa.DataType) -> bool:
    """Whether the column's type has no time zone, though the values have one."""
    return column.family == "timestamp" and _family(_plain_type(datatype)) == "timestamptz"


def converted(column: SqlColumn, values: Values, keeps_zones: bool) -> Values:
    """Convert values to the form that the column takes. With `keeps_zones`, any column can hold a time zone."""
    values = values.cast(datatype := _plain_type(values.type))
    if is_opaque(datatype) and column.family not in ("array", "list"):
        return pa.array([None if value is None else to_text(value) for value in values.to_pylist()], pa.string())
    if column.family == "text" and pa.types.is_temporal(datatype):
        return pa.array([None if value is None else str(value) for value in values.to_pylist()], pa.string())
    if column.family == "date" and pa.types.is_timestamp(datatype) and can_hold(column, values):
        return values.cast(pa.date32())
    if pa.types.is_timestamp(datatype):
        zone = None if drops_zone(column, datatype) and not keeps_zones else datatype.tz
        return values.cast(pa.timestamp("us", zone), safe=False)
    if pa.types.is_duration(datatype):
        return values.cast(pa.duration("us"), safe=False)
    # A file holds whole numbers as floats where some are missing, and PostgreSQL refuses 1.0 for an integer.
    if column.family == "integer" and _family(datatype) in ("float", "decimal", "boolean") and can_hold(column, values):
        try:
            return values.cast(pa.int64())
        except pa.ArrowInvalid:  # They exceed 64 bits, and the database decides whether they fit.
            return values
    return values


def _plain_type(datatype: pa.DataType) -> pa.DataType:
    return datatype.value_type if pa.types.is_dictionary(datatype) else datatype


def _family(datatype: pa.DataType) -> Family:
    return next((family for family, test in _OF_ARROW.items() if test(datatype)), "text")


def _is_text(values: Values) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
