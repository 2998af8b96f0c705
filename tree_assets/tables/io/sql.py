"""Reading a query's rows, and replacing a table. The database's URL comes from the environment and is never shown."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import UUID, uuid4

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.dtypes import from_arrow
from tree_assets.tables.frames import named, refuse_repeated
from tree_assets.tables.io.readers.cells import as_text
from tree_assets.tables.io.write import to_arrow
from tree_assets.tables.limits import refuse_oversize
from tree_assets.tables.schema import Schema

_ROWS_AT_ONCE = 10_000
_CONNECT_SECONDS = 10


def read_sql(query: str, url_env: str) -> pd.DataFrame:
    """The rows of a query, which runs in a transaction that is rolled back."""
    with connected(url_env, must_exist=True) as connection:
        return from_arrow(fetched(streamed(connection, query), "The query's result"))


def fetched(result: sa.CursorResult[Any], what: str) -> pa.Table:
    """All the rows of a result. `what` names it if it is too large."""
    names, rows = list(result.keys()), 0
    refuse_repeated(names)
    parts: list[list[pa.Array]] = [[pa.nulls(0)] for _ in names]
    for chunk in result.partitions(_ROWS_AT_ONCE):
        refuse_oversize(rows := rows + len(chunk), len(names), what)
        for own, values in zip(parts, zip(*chunk, strict=True), strict=True):
            own.append(_array(values))
    return pa.table([_joined(own) for own in parts], names)


def streamed(connection: sa.Connection, query: str) -> sa.CursorResult[Any]:
    """Start a user's query, in which a % or a : is just that. Its rows are fetched as they are asked for."""
    return connection.exec_driver_sql(query, execution_options={"stream_results": True, "no_parameters": True})


def replace_table(batches: Iterable[pd.DataFrame], url_env: str, table: str, schema: Schema | None = None) -> int:
    """Fill a new table, then give it the old one's place, in one transaction. Returns the count of rows."""
    old, staged, rows = table_named(table), None, 0
    with connected(url_env, must_exist=False) as connection:
        for batch in batches:
            arrow = to_arrow(named(batch), schema)
            if staged is None:
                staged = _created(connection, arrow.schema, old.schema)
            for part in arrow.rename_columns(staged.columns.keys()).to_batches(_ROWS_AT_ONCE):
                if len(part):
                    connection.execute(staged.insert(), part.to_pylist())
            rows += len(batch)
        if staged is None:
            raise TreeAssetsError(f"There are no rows to replace the table {table!r} with.")
        old.drop(connection, checkfirst=True)
        names = connection.dialect.identifier_preparer
        connection.exec_driver_sql(f"ALTER TABLE {names.format_table(staged)} RENAME TO {names.quote(old.name)}")
        connection.commit()
    return rows


def table_named(table: str) -> sa.Table:
    """The table that `name` or `schema.name` stands for."""
    space, _, name = table.rpartition(".")
    return sa.Table(name, sa.MetaData(), schema=space or None)


def connected(url_env: str, must_exist: bool) -> AbstractContextManager[sa.Connection]:
    """A connection to the database whose URL is in an environment variable."""
    return connected_to(database_url(url_env), url_env, must_exist)


@contextmanager
def connected_to(url: sa.URL, name: str, must_exist: bool) -> Iterator[sa.Connection]:
    """A connection whose work is rolled back unless it is committed. Its errors are raised without secrets."""
    backend = url.get_backend_name()
    if must_exist and is_absent_file(url):
        raise TreeAssetsError(f"The database in {name} does not exist: there is no file {url.database}.")
    timeout = {"connect_timeout": _CONNECT_SECONDS} if url.get_driver_name().startswith("psycopg") else {}
    try:
        engine = sa.create_engine(
            url.update_query_dict({key: str(value) for key, value in timeout.items() if key not in url.query}),
            poolclass=sa.NullPool,
            hide_parameters=True,
        )
        with engine.connect() as connection:
            if backend == "sqlite":
                connection.exec_driver_sql("BEGIN")  # its driver would commit CREATE and DROP at once
            yield connection
    except ModuleNotFoundError as error:
        extra = "tree-assets[postgres]" if error.name == "psycopg" else error.name
        raise TreeAssetsError(f"The database in {name} needs a driver. Run: pip install '{extra}'") from None
    except sa.exc.SQLAlchemyError as error:
        reason = str(getattr(error, "orig", None) or error).strip().partition("\n")[0].rstrip(".")
        raise TreeAssetsError(f"The database in {name} failed: {_without_secrets(reason, url)}.") from None


def database_url(url_env: str) -> sa.URL:
    """The URL that an environment variable holds."""
    if not re.fullmatch(r"\w+", url_env):  # it may be the URL itself, so it is not quoted
        raise TreeAssetsError("`url_env` must name an environment variable, such as DB_URL, that holds the URL.")
    if not os.environ.get(url_env):
        raise TreeAssetsError(f"The environment variable {url_env} is not set. Set it to the database's URL.")
    try:
        url = sa.make_url(os.environ[url_env])
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        url.get_dialect()
    except (sa.exc.ArgumentError, ValueError):
        raise TreeAssetsError(
            f"{url_env} is not a URL that SQLAlchemy knows, such as postgresql://user:password@host/database."
        ) from None
    if "@" in f"{url.host}{url.database if url.host else ''}":  # the rest of the password would pass for the host
        raise TreeAssetsError(f"The URL in {url_env} has a stray @. In a password, write @ as %40 and / as %2F.")
    return url


def is_absent_file(url: sa.URL) -> bool:
    """Whether the URL names a SQLite file that connecting would create."""
    return url.get_backend_name() == "sqlite" and not url.query.get("uri") and not Path(url.database or "").is_file()


def _without_secrets(message: str, url: sa.URL) -> str:
    in_query = [
        values for key, values in url.normalized_query.items() if re.search("(?i)pass|pwd|token|secret|key", key)
    ]
    for secret in filter(None, [url.password, *(value for values in in_query for value in values)]):
        message = message.replace(secret, "***").replace(quote(secret, safe=""), "***")
    return message


def _array(values: Sequence[Any]) -> pa.Array:
    if not isinstance(next((value for value in values if value is not None), None), UUID | dict | list):
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            pass  # SQLite lets one column hold numbers and text
    return pa.array(as_text(values).mask([value is None for value in values]), pa.string())


def _joined(parts: list[pa.Array]) -> pa.ChunkedArray:
    try:
        return pa.concat_tables([pa.table([part], ["x"]) for part in parts], promote_options="permissive")["x"]
    except pa.ArrowException:
        return pa.chunked_array([part.cast(pa.string()) for part in parts])


def _created(connection: sa.Connection, schema: pa.Schema, space: str | None) -> sa.Table:
    columns = [sa.Column(field.name, _sql_type(field.type), key=f"c{j}") for j, field in enumerate(schema)]
    table = sa.Table(f"tree_assets_{uuid4().hex[:12]}", sa.MetaData(), *columns, schema=space)
    table.create(connection)
    return table


def _sql_type(kind: pa.DataType) -> sa.types.TypeEngine:
    if pa.types.is_dictionary(kind):
        return _sql_type(kind.value_type)
    if pa.types.is_timestamp(kind):
        return sa.DateTime(timezone=kind.tz is not None)
    if pa.types.is_decimal(kind):
        return sa.Numeric(kind.precision, kind.scale)
    plain: dict[Any, sa.types.TypeEngine] = {
        pa.types.is_boolean: sa.Boolean(),
        pa.types.is_integer: sa.BigInteger(),
        pa.types.is_floating: sa.Double(),
        pa.types.is_date: sa.Date(),
        pa.types.is_time: sa.Time(),
        pa.types.is_duration: sa.Interval(),
        pa.types.is_binary: sa.LargeBinary(),
    }
    return next((sql for test, sql in plain.items() if test(kind)), sa.Text())
