"""Reading a table from a file, a folder or a glob."""

import lzma
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import Field, PositiveInt

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.options import Options
from tree_assets.tables.io.files import source_files
from tree_assets.tables.io.readers.cells import UNPACKERS, TextTable
from tree_assets.tables.io.readers.delimited import read_delimited
from tree_assets.tables.io.readers.json_lines import read_json_lines
from tree_assets.tables.io.readers.parquet import read_parquet
from tree_assets.tables.io.readers.typing import parse_columns
from tree_assets.tables.io.readers.workbook import read_workbook
from tree_assets.tables.options import ColumnOptions, TableOptions

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".psv", ".dat", ".data", ""], "CSV"),
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "Excel"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "JSON Lines"),
}


class _Reading(Options):
    sheet: str | int | None
    encoding: str | None
    header: PositiveInt | Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1)] | None


def read_table(
    source: str | Path,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    header: int | Sequence[str] | None = None,
    columns: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Read a CSV, Parquet, Excel or JSON Lines file, or a folder or glob of them, as the pipeline does.

    Titles and totals around the table are skipped. Numbers, dates and booleans are parsed in the format that the file
    uses, and codes such as 00501 stay text.

    Parameters
    ----------
    source : str or Path
        A file, a folder of Parquet files, or a glob. A text file may be compressed.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0. By default, the first that holds a table.
    encoding : str, optional
        A text file's encoding, if it is not UTF-8.
    header : int or sequence of str, optional
        The names of the columns of a CSV file or sheet that has no header; or the header's row, from 1. By default
        it is found, and a file whose first row seems to be data is refused.
    columns : mapping, optional
        Options by column, as in `tables.yaml`. A column's `kind` and `format` decide how its text is parsed.

    Returns
    -------
    pandas.DataFrame
        Its `attrs` hold the formats that were found, so that a copy can be written in the same way.

    Raises
    ------
    TreeAssetsError
        If the source is missing, damaged or too large, has no header, or a column's format is ambiguous.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tree_assets import read_table
    >>> _ = Path("orders.csv").write_text("zip;placed;total\\n00501;03/04/2024;12,50\\n")
    >>> read_table("orders.csv", columns={"placed": {"format": "%d/%m/%Y"}})
         zip     placed  total
    0  00501 2024-04-03   12.5
    """
    declared = TableOptions.parse({"columns": columns}).columns
    reading = _Reading.parse({"sheet": sheet, "encoding": encoding, "header": header})
    files = source_files(source)
    before = _state(files)
    try:
        return _read(Path(source).expanduser(), files, reading, declared)
    except TreeAssetsError as error:
        raise TreeAssetsError(f"Cannot read {source}: {error}") from None
    except UnicodeError:
        raise TreeAssetsError(
            f"Cannot read {source}: it is not {encoding or 'UTF-8'} text. "
            "Save it as UTF-8, or set the source's `encoding`, such as cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise TreeAssetsError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from None
    finally:
        # Also in place of another error, since a file that is half written looks damaged.
        if _state(source_files(source)) != before:
            raise TreeAssetsError(f"{source} changed while it was read. Run again once it is written.") from None


def _read(source: Path, files: list[Path], reading: _Reading, declared: dict[str, ColumnOptions]) -> pd.DataFrame:
    sheet, encoding, header = reading.sheet, reading.encoding, reading.header
    format, *others = sorted({_format(file) for file in files})
    if others:
        raise TreeAssetsError(f"it matches both {format} and {others[0]} files. Narrow the pattern.")
    if sheet is not None and format != "Excel":
        raise TreeAssetsError(f"it is {format}, which has no sheets. Remove `sheet`.")
    if header and format not in ("CSV", "Excel"):
        raise TreeAssetsError(f"it is {format}, which names its own columns. Remove `header`.")
    if format == "Parquet":
        return read_parquet(files, None if source.is_file() else source)
    textual = {
        name.casefold() for name, column in declared.items() if column.format or column.kind not in (None, "number")
    }

    def is_textual(name: str) -> bool:
        return name.casefold() in textual or len(files) > 1

    readers = {
        "CSV": lambda file: read_delimited(file, encoding, header, is_textual),
        "Excel": lambda file: read_workbook(file, sheet, header),
        "JSON Lines": lambda file: read_json_lines(file, encoding),
    }
    return parse_columns(_stacked(files, [readers[format](file) for file in files]), declared)


def _format(file: Path) -> str:
    suffix = (file.with_suffix("") if file.suffix.lower() in UNPACKERS else file).suffix.lower()
    if suffix not in _FORMATS:
        raise TreeAssetsError(f"{suffix} is not a format that is read. Save it as .csv, .parquet, .xlsx or .jsonl.")
    return _FORMATS[suffix]


def _stacked(files: list[Path], parts: list[TextTable]) -> TextTable:
    first = parts[0]
    for file, part in zip(files, parts, strict=True):
        if odd := sorted(set(part.columns) ^ set(first.columns)):
            raise TreeAssetsError(f"only one of {files[0].name} and {file.name} has the column {odd[0]!r}.")
    columns = {name: pd.concat([p.columns.pop(name) for p in parts], ignore_index=True) for name in list(first.columns)}
    return TextTable(columns, first.notes, first.separator)


def _state(files: list[Path]) -> list[tuple[Path, int, int]]:
    return [(file, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
