"""Connecting to a database, and reading a query's rows. The URL comes from the environment and is never shown."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from importlib.util import find_spec
from itertools import islice, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import sqlalchemy as sa
from pandas.util import hash_array

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.columns import refuse_repeated
from tree_assets.frames.dtypes import from_arrow, unboxed
from tree_assets.frames.limits import batch_rows, is_large, refuse_oversize
from tree_assets.io.readers.cells import as_text
from tree_assets.io.spool import Spool

ROWS_AT_ONCE = 10_000
_CONNECT_SECONDS = 10
LOCK_SECONDS = 30  # how long a writer waits for another session's lock
# Infinite dates are read as these, which every time zone can still show.
FIRST_DAY, LAST_DAY = date(1, 1, 2), date(9999, 12, 31)
_LOCK_TIMEOUTS = {
    "postgresql": "set lock_timeout = '{0}s'",
    "mysql": "set lock_wait_timeout = {0}, innodb_lock_wait_timeout = {0}",
    "sqlite": "pragma busy_timeout = {0}000",
}
_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mariadb": "mysql+pymysql",
    "mysql": "mysql+pymysql",
}
_REMEDIES = {
    "lock (wait )?timeout|is locked": "Another session holds the table. End its transaction, and run again.",
    "row-level security": "This role sees only some of its rows. Connect as the table's owner, or with BYPASSRLS.",
}
_EXTRAS = {"psycopg": "tree-assets[postgres]", "pymysql": "tree-assets[mysql]"}


def query_batches(query: str, url_env: str, scratch: Path | None = None) -> Iterator[pd.DataFrame]:
    """Yield a query's rows as one frame or, if they are many, as several. Its transaction is rolled back."""
    with connected(database_url(url_env), url_env) as connection:
        yield from map(from_arrow, fetched(streamed(connection, query), "The query's result", scratch))


def query_literally(query: str, url_env: str) -> pd.DataFrame:
    """A query's rows, as `literal_rows` has them."""
    with connected(database_url(url_env), url_env) as connection, streamed(connection, query) as result:
        return literal_rows(result.all(), list(result.keys()))


def literal_rows(rows: Sequence[Any], names: list[str]) -> pd.DataFrame:
    """A frame of the driver's own values. No type is chosen for a column, so no row affects how another is read."""
    return pd.DataFrame(list(map(tuple, rows)), columns=names, dtype=object)


def fetched(result: sa.CursorResult[Any], what: str, scratch: Path | None) -> Iterator[pa.Table]:
    """Fetch the rows of a result, as `typed_batches` gives them."""
    chunks = (list(map(as_array, zip(*chunk, strict=True))) for chunk in result.partitions(ROWS_AT_ONCE))
    return typed_batches(list(result.keys()), chunks, what, scratch)


def typed_batches(
    names: list[str], chunks: Iterable[list[pa.Array]], what: str, scratch: Path | None
) -> Iterator[pa.Table]:
    """Join chunks of rows into one table or, if they are many, several. `what` names them if they are too many.

    It spools all the rows first, since a column's type follows from its values and is known only after its last row.
    """
    refuse_repeated(names)
    types, rows = [pa.null()] * len(names), 0
    with Spool[list[pa.Array]](scratch) as spool:
        for arrays in chunks:
            refuse_oversize(rows := rows + len(arrays[0]), len(names), what)
            types = [_wider(arrow_type, array.type) for arrow_type, array in zip(types, arrays, strict=True)]
            spool.extend([arrays])
        tables = (pa.table(list(map(_cast, arrays, types)), names) for arrays in spool)
        at_once = max(batch_rows(len(names)) // ROWS_AT_ONCE, 1) if is_large(rows, len(names)) else None
        while parts := list(islice(tables, at_once)):
            yield pa.concat_tables(parts)
    if not rows:
        yield pa.table([pa.nulls(0)] * len(names), names)


def query_stamp(query: str, url_env: str, should_stop: Callable[[], bool]) -> object:
    """A value that changes when the query's rows do, in whatever order they come. No row is kept."""
    total = 0
    with connected(database_url(url_env), url_env) as connection, streamed(connection, query) as result:
        for chunk in takewhile(lambda _: not should_stop(), result.partitions(ROWS_AT_ONCE)):
            texts = np.array([repr(_plain(list(row))) for row in chunk], object)
            total += int(hash_array(texts, categorize=False).sum())
        return list(result.keys()), total % 2**64


class RowDigest:
    """A digest of a table's rows that does not depend on their order, which a database is free to change."""

    def __init__(self) -> None:
        self._dtypes: dict[str, str] = {}
        self._rows = self._sum = 0

    def add(self, batch: pd.DataFrame) -> pd.DataFrame:
        """Add a batch to the digest, and return the batch."""
        hashes = np.zeros(len(batch), np.uint64)
        for name, series in batch.items():
            values = pa.array(unboxed(series))
            self._dtypes[name] = str(values.type)
            texts = values.cast(pa.large_string()).fill_null("\1").to_numpy(zero_copy_only=False)
            hashes = hash_array(hashes + hash_array(texts, categorize=False))
        self._rows, self._sum = self._rows + len(batch), (self._sum + int(hashes.sum())) % 2**64
        return batch

    @property
    def value(self) -> tuple[list[tuple[str, str]], int, int]:
        return list(self._dtypes.items()), self._rows, self._sum


def streamed(connection: sa.Connection, query: str) -> sa.CursorResult[Any]:
    """Start a user's query, and fetch its rows lazily. No % or : in it is taken for a parameter."""
    return connection.exec_driver_sql(query, execution_options={"stream_results": True, "no_parameters": True})


@contextmanager
def connected(url: sa.URL, name: str, writing: bool = False) -> Iterator[sa.Connection]:
    """Connect in a transaction that is rolled back unless it is committed. Errors are raised without secrets.

    `name` stands for the database in messages. For `writing`, the database need not exist, and waiting for a lock times
    out.
    """
    backend = url.get_backend_name()
    if not writing and is_absent_file(url):
        raise TreeAssetsError(f"The database in {name} does not exist: there is no file {url.database}.")
    if url.get_driver_name().startswith("psycopg") and "connect_timeout" not in url.query:
        url = url.update_query_dict({"connect_timeout": str(_CONNECT_SECONDS)})
    try:
        with sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True).connect() as connection:
            if writing and (bound := _LOCK_TIMEOUTS.get(backend.replace("mariadb", "mysql"))):
                connection.exec_driver_sql(bound.format(LOCK_SECONDS))
            if backend == "postgresql" and "row_security" not in str(url.query.get("options")):
                connection.exec_driver_sql("set local row_security = off")  # A policy that hides rows is then an error.
            if url.get_driver_name() == "psycopg":
                _read_infinite_dates(connection.connection.driver_connection)
            if backend == "sqlite":
                connection.exec_driver_sql("BEGIN")  # Otherwise the driver would commit CREATE and DROP at once.
            yield connection
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get(error.name or "", error.name)
        raise TreeAssetsError(f"The database in {name} needs a driver. Run: pip install '{extra}'") from None
    except sa.exc.SQLAlchemyError as error:
        reason = str(getattr(error, "orig", None) or error).strip().partition("\n")[0].rstrip(".")
        remedy = "".join(f" {text}" for sign, text in _REMEDIES.items() if re.search(sign, reason, re.IGNORECASE))
        raise TreeAssetsError(f"The database in {name} failed: {_without_secrets(reason, url)}.{remedy}") from None


def database_url(url_env: str) -> sa.URL:
    """The URL that an environment variable holds."""
    if not re.fullmatch(r"\w+", url_env):  # It may be the URL itself, so the message does not quote it.
        raise TreeAssetsError("`url_env` must name an environment variable, such as DB_URL, that holds the URL.")
    if not os.environ.get(url_env):
        raise TreeAssetsError(f"The environment variable {url_env} is not set. Set it to the database's URL.")
    try:
        url = sa.make_url(os.environ[url_env])
        if url.drivername.startswith("postgres") or not find_spec("MySQLdb"):  # It is SQLAlchemy's default for MySQL.
            url = url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
        url.get_dialect()
    except (sa.exc.ArgumentError, ValueError):
        raise TreeAssetsError(
            f"{url_env} is not a URL that SQLAlchemy knows, such as postgresql://user:password@host/database."
        ) from None
    if "@" in f"{url.host}{url.database if url.host else ''}":  # The rest of a password would be shown as the host.
        raise TreeAssetsError(f"The URL in {url_env} has a stray @. In a password, write @ as %40 and / as %2F.")
    return url


def is_absent_file(url: sa.URL) -> bool:
    """Whether the URL names a SQLite file that connecting would create."""
    return url.get_backend_name() == "sqlite" and not url.query.get("uri") and not Path(url.database or "").is_file()


def _read_infinite_dates(connection: Any) -> None:
    """Have psycopg give the first or last day for a date beyond Python's, where it would raise."""
    import psycopg

    def register(name: str, at: Callable[[date], date]) -> None:
        plain = connection.adapters.get_loader(connection.adapters.types[name].oid, psycopg.pq.Format.TEXT)

        class Clamping(psycopg.adapt.Loader):
            def __init__(self, oid: int, context: Any = None) -> None:
                self._load = plain(oid, context).load

            def load(self, data: Any) -> date:
                try:
                    return self._load(data)
                except psycopg.DataError:
                    return at(FIRST_DAY if re.search(b"-infinity|BC", bytes(data)) else LAST_DAY)

        connection.adapters.register_loader(name, Clamping)

    register("date", lambda day: day)
    register("timestamp", lambda day: datetime.combine(day, time()))
    register("timestamptz", lambda day: datetime.combine(day, time(), UTC).astimezone(connection.info.timezone))


def _without_secrets(message: str, url: sa.URL) -> str:
    in_query = [
        values for key, values in url.normalized_query.items() if re.search("(?i)pass|pwd|token|secret|key", key)
    ]
    for secret in filter(None, [url.password, *(value for values in in_query for value in values)]):
        message = message.replace(secret, "***").replace(quote(secret, safe=""), "***")
    return message


def as_array(values: Sequence[Any]) -> pa.Array:
    """A driver's values in the Arrow type that holds them all, or else as text."""
    first = next((value for value in values if value is not None), None)
    if isinstance(first, int) and any(isinstance(value, int) and value >= 2**63 for value in values):
        values = [Decimal(value) if isinstance(value, int) else value for value in values]  # MySQL's are unsigned.
    if isinstance(first, Decimal | list | memoryview):
        values = list(map(_plain, values))
    # A JSON document has no fixed type, and Arrow would drop the zone of a time.
    if not (isinstance(first, UUID | dict) or (isinstance(first, time) and first.tzinfo)):
        with suppress(pa.ArrowException, OverflowError, TypeError):  # SQLite lets one column hold numbers and text.
            if isinstance(first, datetime) and first.tzinfo:
                return pa.array(list(map(_plain, values))).cast(pa.array([first]).type)
            array = pa.array(values, from_pandas=True)
            if "struct" not in str(array.type):
                return array
    return _texts(values)


def _plain(value: Any) -> Any:
    """Convert a driver's value to one that Arrow takes. An infinite decimal becomes null, as an infinite float does."""
    if isinstance(value, list):
        return [str(item) if isinstance(item, UUID) else _plain(item) for item in value]
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC)  # Importing pandera sets a variable that makes Arrow ignore a time's offset.
    if isinstance(value, memoryview):
        return bytes(value)
    return None if isinstance(value, Decimal) and not value.is_finite() else value


def _texts(values: Sequence[Any]) -> pa.Array:
    return pa.array(as_text(values).mask([value is None for value in values]), pa.string())


def _wider(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    try:
        return pa.unify_schemas([pa.schema([("", a)]), pa.schema([("", b)])], promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def _cast(array: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    return _texts(array.to_pylist()) if arrow_type == pa.string() != array.type else array.cast(arrow_type, safe=False)
