"""`COPY` gives and takes the same values as the driver does one by one."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

from tests.databases import served
from tree_assets.io import sql
from tree_assets.io.databases.opening import opened

COLUMNS = {
    "bigint": ["0", "-9223372036854775808", "7"],
    "float8": ["0.1", "1e-300", "NaN", "-Infinity"],
    "numeric": ["12.50", "-0.001", "0", "1234567890123456789012345678901234567890.5"],
    "numeric(6, 2)": ["0.05", "0", "NaN"],
    "text": ["\ufeffmarked", "", 'a "b",\r\nc', "\\.", "\\N", "Åre 🏔"],
    "boolean": ["t", "f"],
    "date": ["2024-02-29", "0044-03-15", "infinity"],
    "timestamp": ["2024-02-29 10:00:00.123456", "1900-01-01"],
    "timestamptz": ["2024-07-01 10:00:00+02", "1880-01-01 00:00:00+00"],
    "time": ["23:59:59.5"],
    "interval": ["3 days 00:00:01", "-1 hour"],
    "bytea": ["\\x00ff22", ""],
}


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(sql, "ROWS_AT_ONCE", 3)
    with served("postgresql", tmp_path, "DB_URL") as (server,), opened(server.location, writing=True) as database:
        database.run("set timezone = 'Europe/Amsterdam'")
        yield database


def test_a_time_keeps_its_instant_where_arrow_is_told_to_ignore_offsets(database, monkeypatch):
    monkeypatch.setenv("PYARROW_IGNORE_TIMEZONE", "1")
    query = "select x, array[x] as xs from cast('2024-07-01 10:00:00+02' as timestamptz) x"
    [row] = pa.concat_tables(sql.fetched(sql.streamed(database.connection, query), "", None)).to_pylist()
    assert row["x"] == row["xs"][0] == datetime(2024, 7, 1, 8, tzinfo=UTC)


def test_every_type_is_read_as_the_driver_reads_it_and_is_written_back(database):
    for number, (kind, values) in enumerate(COLUMNS.items()):
        database.run(f"create table t{number} (x {kind}); create table u{number} (x {kind})")
        for value in [*values, None, None, None, None]:
            database.rows(f"insert into t{number} values (cast(:value as {kind})) returning 1", value=value)
        query = f"select x from t{number}"
        rows = pa.concat_tables(database.query(query, ""))
        assert rows == pa.concat_tables(sql.fetched(sql.streamed(database.connection, query), "", None)), kind
        database.insert({f"u{number}": (None, [rows])})
        assert pa.concat_tables(database.query(f"select x from u{number}", "")) == rows, kind
