"""Searching every published byte for canaries. This shares no code with the product's own scan."""

import base64
import html
import re
import sqlite3
import zipfile
from contextlib import closing

import duckdb
import pyarrow.parquet as pq

DUCKDB_CATALOG = ["tables", "columns", "views", "indexes", "constraints", "types", "sequences"]


def leaks(project):
    """Each canary that is in a published file, with the file's name."""
    files = [path for path in project.share.rglob("*") if path.is_file()]
    if project.destination:
        files += project.destination.parent.glob(f"{project.destination.name}*")
    found = []
    for path in files:
        raw = path.read_bytes()
        content = (raw + _DECODERS.get(path.suffix, lambda path: "")(path).encode()).lower()
        for canary in project.canaries:
            if any(form.lower() in content for spelling in canary.spellings for form in _encodings(spelling)):
                found.append((path.name, canary.kind, canary.value))
    return found


def _encodings(spelling):
    """The bytes as they are, in hexadecimal, and in Base64 at each of its three alignments."""
    forms = [spelling, spelling.hex().encode()]
    if len(spelling) > 10:
        forms += [base64.b64encode(spelling[start : start + 9]) for start in range(3)]
    return forms


def _parquet(path):
    table = pq.read_table(path)
    # A dictionary can hold values that no cell uses.
    dictionaries = [getattr(chunk, "dictionary", None) for column in table.columns for chunk in column.chunks]
    unused = [dictionary.to_pylist() for dictionary in dictionaries if dictionary is not None]
    return _text([*table.to_pydict().values(), *unused, [pq.read_metadata(path).to_dict(), table.schema.metadata]])


def _sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        tables = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return _rows(connection, ["sqlite_master", *(f'"{name}"' for name in tables)])


def _duckdb(path):
    with duckdb.connect(path, read_only=True) as connection:
        tables = [f'"{name}"' for (name,) in connection.execute("SELECT table_name FROM duckdb_tables()").fetchall()]
        catalog = [f"duckdb_{part}() WHERE database_name = current_database()" for part in DUCKDB_CATALOG]
        return _rows(connection, tables + catalog)


def _workbook(path):
    with zipfile.ZipFile(path) as archive:
        return html.unescape("\n".join(archive.read(name).decode() for name in archive.namelist()))


def _page(path):
    return html.unescape(re.sub(r"<[^>]*>", "", path.read_text()))


def _rows(connection, sources):
    return _text(row for source in sources for row in connection.execute(f"SELECT * FROM {source}").fetchall())


def _text(rows):
    return "\n".join(str(cell) for row in rows for cell in row)


_DECODERS = {".parquet": _parquet, ".sqlite": _sqlite, ".duckdb": _duckdb, ".xlsx": _workbook, ".html": _page}
