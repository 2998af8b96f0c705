"""Reading a table from a file, a folder or a glob."""

import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import Field, PositiveInt

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.objects import ObjectUrl, path_or_url
from tree_assets.core.options import Options
from tree_assets.frames.dtypes import concatenated
from tree_assets.io.files import DELTA_LOG, on_disk, source_files, source_state
from tree_assets.io.readers.cells import EXACT, Cells, TextTable, stacked
from tree_assets.io.readers.delimited import read_delimited
from tree_assets.io.readers.json_lines import read_json_lines
from tree_assets.io.readers.parquet import read_delta, read_parquet
from tree_assets.io.readers.parsing import parse_table
from tree_assets.io.readers.streams import FILE_FORMATS, inner_suffix, open_text
from tree_assets.io.readers.workbook import read_workbook
from tree_assets.io.spool import Spool
from tree_assets.schema.options import ColumnOptions, TableOptions

_NAMED_BY_ROWS = "named_by_rows"


class _ReadOptions(Options):
    sheet: str | int | None = None
    encoding: str | None = None
    is_literal: bool = False  # whether a text file's cells stay text
    correct_typos: bool = True  # This is off for a database's tables, whose keys must match across files.
    header: PositiveInt | Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1)] | None = None


def read_table(
    source: str | Path | ObjectUrl,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    header: int | Sequence[str] | None = None,
    columns: Mapping[str, Any] | None = None,
    literal: bool = False,
) -> pd.DataFrame:
    """Read a CSV, Parquet, Excel or JSON Lines file, or a folder or glob of them, as the pipeline does.

    Titles and totals around the table are skipped. Numbers, dates and booleans are parsed in the format that the file
    uses, and codes such as 00501 stay text.

    Parameters
    ----------
    source : str or Path
        A file, a folder of Parquet files, a Delta table or a glob, on disk or at a URL in `s3://`, `gs://` or
        `abfs://`. A file may be compressed.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0. By default, the first that holds a table.
    encoding : str, optional
        A text file's encoding, if it is not UTF-8.
    header : int or sequence of str, optional
        The names of the columns of a CSV file or sheet that has no header; or the header's row, from 1. By default
        it is found, and a file whose first row seems to be data is refused.
    columns : mapping, optional
        Options by column, as in `tables.yaml`. A column's `kind` and `format` decide how its text is parsed.
    literal : bool, default=False
        Read it as a fit with `epsilon` needs, so that no row affects how another is read. Text is not parsed, and the
        header is the first row unless `header` is set. Of JSON Lines, only the `columns` are read.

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
    options: dict[str, Any] = {"sheet": sheet, "encoding": encoding, "header": header}
    if not literal:
        return concatenated(read_in_batches(source, columns=columns, **options))
    frame = read_literal(path_or_url(source), None, list(columns) if columns else None, **options)
    frame, notes = without_unnamed(frame, columns or ())
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return frame.assign(**{name: cells.mask(cells == "") for name, cells in frame.items() if cells.dtype == "str"})


def read_literal(
    source: Path | ObjectUrl, scratch: Path | None, listed: Sequence[str] | None, **options: Any
) -> pd.DataFrame:
    """Read a table so that no row affects how another is read. The cells of a text file or a workbook stay text.

    `listed` are the columns, if the config lists them all. A column without a heading is named as in `(column_3)`.
    """
    frame = concatenated(read_in_batches(source, scratch, is_literal=True, **options))
    if not frame.attrs.get(_NAMED_BY_ROWS):
        return frame
    if listed is None:
        raise TreeAssetsError(
            f"The names of the columns of {source} are in its rows. With `epsilon`, list them under `columns`, and set "
            "`strict: true` in a config."
        )
    return frame.reindex(columns=listed)


def without_unnamed(frame: pd.DataFrame, listed: Collection[str]) -> tuple[pd.DataFrame, list[str]]:
    """A literal frame without the unlisted columns that have no heading, which one row can add, and a note on them."""
    unnamed = [name for name in frame.columns if re.fullmatch(r"\(column_\d+\)", name)]
    kept = {name: name[1:-1] for name in unnamed if name[1:-1] in listed}
    left_out = [name for name in unnamed if name not in kept]
    note = f"Left out {len(left_out)} columns named like `column_1`. To keep one, list it under `columns`."
    return frame.drop(columns=left_out).rename(columns=kept), [note] * bool(left_out)


def _literal(table: TextTable, format: str) -> pd.DataFrame:
    for note in (note for note in table.notes if note.startswith(("Skipped", "Left out"))):
        raise TreeAssetsError(f"with `epsilon`, it must hold only a header and rows. {note} Remove those.")
    frame = pd.DataFrame({name: cells.str.removeprefix(EXACT) for name, cells in stacked(table.chunks()).items()})
    if format != "JSON Lines":
        frame.columns = [f"({name})" if re.fullmatch(r"column_\d+", name) else name for name in frame.columns]
    frame.attrs[_NAMED_BY_ROWS] = format == "JSON Lines"
    return frame


def read_in_batches(
    source: str | Path | ObjectUrl,
    scratch: Path | None = None,
    *,
    columns: Mapping[str, Any] | None = None,
    **options: Any,
) -> Iterator[pd.DataFrame]:
    """The rows of `read_table` as one frame or, if they are many, as several. Temporary files go in `scratch`."""
    declared, reading = TableOptions.parse({"columns": columns}).columns, _ReadOptions.parse(options)
    source = path_or_url(source)
    before = source_state(source)
    try:
        with on_disk(source, scratch) as path:
            yield from _with_clear_errors(_read(path, reading, declared, scratch), source, reading.encoding)
    finally:
        # This replaces any other error, since a half-written file would be reported as damaged.
        if source_state(source) != before:
            raise TreeAssetsError(f"{source} changed while it was read. Run again once it is written.") from None


def _with_clear_errors(batches: Iterator[pd.DataFrame], source: object, encoding: str | None) -> Iterator[pd.DataFrame]:
    try:
        yield from batches
    except TreeAssetsError as error:
        raise TreeAssetsError(f"Cannot read {source}: {error}") from None
    except UnicodeError:
        raise TreeAssetsError(
            f"Cannot read {source}: it is not {encoding or 'UTF-8'} text. "
            "Save it as UTF-8, or set the source's `encoding` (--encoding), such as cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise TreeAssetsError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from None


def _read(
    source: Path, reading: _ReadOptions, declared: dict[str, ColumnOptions], scratch: Path | None
) -> Iterator[pd.DataFrame]:
    files, sheet, encoding, header = source_files(source), reading.sheet, reading.encoding, reading.header
    format, *others = sorted({_format(file, encoding) for file in files})
    if others:
        raise TreeAssetsError(f"it matches both {format} and {others[0]} files. Narrow the pattern.")
    if sheet is not None and format != "Excel":
        raise TreeAssetsError(f"it is {format}, which has no sheets. Remove `sheet`.")
    if header and format not in ("CSV", "Excel"):
        raise TreeAssetsError(f"it is {format}, which names its own columns. Remove `header`.")
    if format in ("Parquet", "Delta"):
        yield from read_parquet(files, source) if format == "Parquet" else read_delta(files[0].parents[1])
        return
    textual = {
        name.casefold() for name, column in declared.items() if column.format or column.kind not in (None, "number")
    }

    def is_textual(name: str) -> bool:
        return name.casefold() in textual or len(files) > 1 or reading.is_literal

    with Spool[Cells](scratch) as spool:
        table = TextTable(spool, reading.is_literal)
        read = {
            "CSV": lambda file: read_delimited(file, encoding, header, is_textual, table),
            "Excel": lambda file: read_workbook(file, sheet, header, table),
            "JSON Lines": lambda file: read_json_lines(file, encoding, table),
        }[format]
        names = set(read(files[0]))
        for file in files[1:]:
            if odd := sorted(names ^ set(read(file))):
                raise TreeAssetsError(f"only one of {files[0].name} and {file.name} has the column {odd[0]!r}.")
        if reading.is_literal:
            yield _literal(table, format)
        else:
            yield from parse_table(table, declared, scratch, reading.correct_typos)


def _format(file: Path, encoding: str | None) -> str:
    if file.parent.name == DELTA_LOG:
        return "Delta"
    suffix = inner_suffix(file)
    if suffix in (".txt", "") or re.search(r"\d\d", suffix):  # `export.2024` has no real suffix.
        with open_text(file, encoding) as text:
            return "JSON Lines" if re.match(r'[\s\[]*\{\s*"', text.read(100)) else "CSV"
    if suffix not in FILE_FORMATS:
        raise TreeAssetsError(f"{suffix} is not a format that is read. Save it as .csv, .parquet, .xlsx or .jsonl.")
    return FILE_FORMATS[suffix]
