"""A folder with a file for each table."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from tree_assets.core.errors import TreeAssetsError
from tree_assets.io.readers.streams import FILE_FORMATS, unpacked_path

_TABLE_SUFFIXES = FILE_FORMATS.keys() - {".dat", ".data", ".json"}  # Files with these are often something else.


def table_files(folder: Path) -> dict[str, Path]:
    """Map each table's name to its file, or to its subfolder of Parquet files. Other files are ignored."""
    found: dict[str, Path] = {}
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith((".", "_", "~$"))):
        plain = unpacked_path(path)
        is_table = plain.suffix.lower() in _TABLE_SUFFIXES or any(path.rglob("*.parquet"))
        if is_table and (other := found.setdefault(plain.stem, path)) != path:
            raise TreeAssetsError(f"{other.name} and {path.name} in {folder} are both {plain.stem!r}. Move one.")
    if not found:
        raise TreeAssetsError(f"The folder {folder} holds no table. Give it a CSV, Parquet or Excel file for each.")
    return found


def holds_a_database(path: Path) -> bool:
    """Tell a folder of several tables from the Parquet parts of one table, which all have the same columns."""
    try:
        tables = table_files(path).values()
        parquet = [table for table in tables if table.suffix in ("", ".parquet")]
        files = [table if table.is_file() else next(table.rglob("*.parquet")) for table in parquet]
        columns = {frozenset(pyarrow.parquet.read_schema(file).names) for file in files}
    except (TreeAssetsError, OSError, pa.ArrowException):
        return False
    return len(tables) > 1 and len(columns) != 1
