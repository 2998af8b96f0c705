"""A folder with a file for each table."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from tree_assets.core.errors import TreeAssetsError

_PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_TABLES = (".csv", ".tsv", ".tab", ".psv", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".ods", ".jsonl", ".ndjson")


def table_files(folder: Path) -> dict[str, Path]:
    """Each table's file, or its own folder of Parquet files, by the table's name. Other files are passed over."""
    found: dict[str, Path] = {}
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith((".", "_", "~$"))):
        plain = path.with_suffix("") if path.suffix.lower() in _PACKED else path
        is_table = plain.suffix.lower() in _TABLES or any(path.rglob("*.parquet"))
        if is_table and (other := found.setdefault(plain.stem, path)) != path:
            raise TreeAssetsError(f"{other.name} and {path.name} in {folder} are both {plain.stem!r}. Move one.")
    if not found:
        raise TreeAssetsError(f"The folder {folder} holds no table. Give it a CSV, Parquet or Excel file for each.")
    return found


def holds_a_database(path: Path) -> bool:
    """Whether this is a folder of several tables, and not of one table's Parquet files, which have the same columns."""
    try:
        tables = table_files(path).values()
        parquet = [
            own if own.is_file() else next(own.rglob("*.parquet")) for own in tables if own.suffix in ("", ".parquet")
        ]
        columns = {frozenset(pyarrow.parquet.read_schema(file).names) for file in parquet}
    except (TreeAssetsError, OSError, pa.ArrowException):
        return False
    return len(tables) > 1 and len(columns) != 1
