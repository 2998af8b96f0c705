"""Arrow's types as SQL's: the type of a new column, and whether and how an existing one takes the values."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.types import TypeEngine

from tree_assets.tables.opaque import is_bytes, is_opaque, to_text


def sql_type(kind: pa.DataType, dialect: str) -> TypeEngine:
    """The type for a new column. What the database has no type for is kept as text."""
    is_postgres, is_mysql = dialect == "postgresql", dialect in ("mysql", "mariadb")
    text = mysql.LONGTEXT() if is_mysql else sa.Text()
    if pa.types.is_dictionary(kind):
        return sql_type(kind.value_type, dialect)
    if is_opaque(kind):
        return _postgres_type(kind) if is_postgres else text
    if pa.types.is_duration(kind) or getattr(kind, "tz", None):
        exact = sa.Interval() if pa.types.is_duration(kind) else sa.DateTime(timezone=True)
        return text if is_mysql or dialect == "sqlite" else exact
    if pa.types.is_decimal(kind):
        return sa.Numeric(kind.precision, kind.scale)
    plain: dict[Any, TypeEngine] = {
        pa.types.is_boolean: sa.Boolean(),
        pa.types.is_integer: sa.BigInteger(),
        pa.types.is_floating: sa.Double(),
        pa.types.is_date: sa.Date(),
        pa.types.is_timestamp: mysql.DATETIME(fsp=6) if is_mysql else sa.DateTime(),
        pa.types.is_time: mysql.TIME(fsp=6) if is_mysql else sa.Time(),
        is_bytes: mysql.LONGBLOB() if is_mysql else sa.LargeBinary(),
    }
    return next((sql for test, sql in plain.items() if test(kind)), text)


def can_hold(column: TypeEngine, values: pa.ChunkedArray) -> bool:
    """False if the column would round these values, cut off their times, or read text as numbers."""
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    if isinstance(column, sa.Date) and pa.types.is_timestamp(kind):
        return pc.all(pc.equal(pc.floor_temporal(values, unit="day"), values), min_count=0).as_py()
    if isinstance(column, sa.Integer) and (pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        return pc.all(pc.equal(pc.floor(values), values), min_count=0).as_py()
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    return not (isinstance(column, sa.Integer | sa.Float) and is_text and values.null_count < len(values))


def drops_zone(column: TypeEngine, kind: pa.DataType, dialect: str) -> bool:
    """Whether the column holds no time zone, though the values have one. SQLite keeps it in any column."""
    is_naive = isinstance(column, sa.DateTime) and not column.timezone and dialect != "sqlite"
    return is_naive and bool(getattr(kind, "tz", None))


def for_column(column: TypeEngine, values: pa.ChunkedArray, dialect: str) -> pa.Array | pa.ChunkedArray:
    """The values in the form that the column takes."""
    kind = values.type
    if is_opaque(kind) and not isinstance(column, sa.ARRAY):
        return pa.array([None if value is None else to_text(value) for value in values.to_pylist()], pa.string())
    if isinstance(column, sa.String) and pa.types.is_temporal(kind):
        return pa.array([None if value is None else str(value) for value in values.to_pylist()], pa.string())
    if isinstance(column, sa.Date) and pa.types.is_timestamp(kind):
        return values.cast(pa.date32())
    if pa.types.is_timestamp(kind):
        return values.cast(pa.timestamp("us", None if drops_zone(column, kind, dialect) else kind.tz), safe=False)
    if pa.types.is_duration(kind):
        return values.cast(pa.duration("us"), safe=False)
    is_number = pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind)
    return values.cast(pa.int64()) if isinstance(column, sa.Integer) and is_number else values


def _postgres_type(kind: pa.DataType) -> TypeEngine:
    if kind == pa.uuid():
        return sa.Uuid()
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    is_flat = is_list and not pa.types.is_nested(kind.value_type)
    return sa.ARRAY(sql_type(kind.value_type, "postgresql")) if is_flat else sa.JSON()
