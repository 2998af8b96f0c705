"""Writing a table to a file, a batch at a time. The file appears whole or not at all."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.files import atomic_write
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.dtypes import holds_opaque, is_opaque, is_text, unboxed
from tree_assets.frames.spelling.text import escape_formulas
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.table import Schema

MAX_WORKBOOK_ROWS = 1_048_575
MAX_CELL_CHARACTERS = 32_767
_CELL_FORMATS = {"date": "yyyy-mm-dd", "datetime": "yyyy-mm-dd hh:mm:ss", "time": "hh:mm:ss", "timedelta": "[h]:mm:ss"}


def write_table(batches: Iterable[pd.DataFrame], path: str | Path, schema: Schema | None = None) -> int:
    """Write batches to a file, and return the count of rows. With a schema, a CSV has the source's formats."""
    path, rows = Path(path), 0
    writer = {".parquet": _write_parquet, ".csv": _write_csv, ".xlsx": _write_workbook}.get(path.suffix.lower())
    if writer is None:
        raise TreeAssetsError(f"Cannot write {path}: the formats are .parquet, .csv and .xlsx.")

    def counted() -> Iterator[pd.DataFrame]:
        nonlocal rows
        for batch in batches:
            refuse_oversize_output(path.suffix, rows := rows + len(batch))
            yield with_text_labels(batch)

    with atomic_write(path) as temporary:
        writer(counted(), temporary, schema)
    return rows


def refuse_oversize_output(suffix: str, rows: int) -> None:
    """Raise if a file with this suffix cannot hold so many rows."""
    if suffix.lower().lstrip(".") == "xlsx" and rows > MAX_WORKBOOK_ROWS:
        raise TreeAssetsError(
            f"A workbook holds {MAX_WORKBOOK_ROWS:,} rows. Lower `rows` or `scale`, or set `format` to csv."
        )


def to_arrow(batch: pd.DataFrame, schema: Schema | None = None) -> pa.Table:
    """Convert a batch to Arrow. An all-missing object column gets the schema's type, to match the other batches."""
    types = {column.name: column.dtype for column in schema.columns} if schema else {}
    plain = {}
    for name, series in batch.items():
        if series.dtype == object and (holds_opaque(series) or (name in types and types[name].box == "bytes")):
            plain[name] = series.astype(pd.ArrowDtype(pa.binary()))
        elif series.dtype == object or isinstance(series.dtype, pd.SparseDtype):
            values = unboxed(series)
            plain[name] = values.astype(types[name].plain) if name in types and series.isna().all() else values
    table = pa.Table.from_pandas(batch.assign(**plain) if plain else batch, preserve_index=False, nthreads=1)
    described = table.schema.pandas_metadata
    for column, field in zip(described["columns"], table.schema, strict=True):
        if is_opaque(field.type):  # pandas cannot read a file whose metadata names this dtype.
            column["numpy_type"] = "object"
    return table.replace_schema_metadata({"pandas": json.dumps(described)})


def _write_parquet(batches: Iterable[pd.DataFrame], path: Path, schema: Schema | None) -> None:
    with ExitStack() as stack:
        writer = None
        for batch in batches:
            table = to_arrow(batch, schema)
            writer = writer or stack.enter_context(pyarrow.parquet.ParquetWriter(path, table.schema))
            writer.write_table(table.cast(writer.schema))


def _write_csv(batches: Iterable[pd.DataFrame], path: Path, schema: Schema | None) -> None:
    columns = {column.name: column for column in schema.columns} if schema else {}
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, batch in enumerate(batches):
            cells = pd.DataFrame({name: _csv_cells(series, columns.get(name)) for name, series in batch.items()})
            header = not number and escape_formulas(pd.Series(batch.columns, dtype="str")).tolist()
            cells.to_csv(file, sep=schema.separator if schema else ",", index=False, header=header, lineterminator="\n")


def _csv_cells(series: pd.Series, column: Column | None) -> pd.Series:
    values = unboxed(series)
    cells = column.formatted(values) if column else values
    return escape_formulas(cells) if is_text(values) and not isinstance(column, Measured) else cells


def _write_workbook(batches: Iterable[pd.DataFrame], path: Path, schema: Schema | None) -> None:
    import xlsxwriter

    # Scratch files go beside the workbook, so that they are equally private and fill no other disk.
    with path.open("wb") as file, TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True, "tmpdir": scratch})
        book.set_properties({"created": datetime(2000, 1, 1)})  # The same rows then give the same bytes.
        formats = {kind: book.add_format({"num_format": format}) for kind, format in _CELL_FORMATS.items()}
        sheet, row = book.add_worksheet(), 0
        sheet.freeze_panes(1, 0)
        for batch in batches:
            for j, name in enumerate(() if row else batch.columns):
                sheet.set_column(j, j, 20 if batch[name].dtype.kind == "M" else max(12, min(len(name) + 2, 40)))
                sheet.write_string(0, j, name)
            dates = schema.of_kind("date") if schema else []
            columns = [_cell_values(name, series, name in dates) for name, series in batch.items()]
            for values in zip(*columns, strict=True):
                row += 1
                for j, value in enumerate(values):
                    _write_cell(sheet, row, j, value, formats)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # This is the OSError that XlsxWriter wrapped.


def _cell_values(name: str, series: pd.Series, is_date: bool) -> list[Any]:
    series = unboxed(series)
    if len(name) > MAX_CELL_CHARACTERS or (is_text(series) and (series.str.len() > MAX_CELL_CHARACTERS).any()):
        raise TreeAssetsError(
            f"Column {name[:100]!r} has a text of over {MAX_CELL_CHARACTERS:,} characters, which a workbook's cell "
            "cannot hold. Set `format` to csv or parquet."
        )
    if is_date and series.dtype.kind == "M":
        series = series.dt.date
    return series.astype(object).where(series.notna(), None).tolist()


def _is_exact_in_a_cell(number: int | float | Decimal) -> bool:
    if isinstance(number, float):
        return math.isfinite(number)
    return len(Decimal(number).normalize().as_tuple().digits) <= 15 and abs(float(number)) < 1e15


def _write_cell(sheet: Any, row: int, j: int, value: Any, formats: dict[str, Any]) -> None:
    """Write a value, as text if a workbook cannot hold it exactly. Text never becomes a formula or a link."""
    kind = type(value).__name__.lower().replace("timestamp", "datetime")
    if value is None:
        return
    if isinstance(value, bool):
        sheet.write_boolean(row, j, value)
    elif isinstance(value, int | float | Decimal) and _is_exact_in_a_cell(value):
        sheet.write_number(row, j, value)
    elif kind in formats and not (getattr(value, "tzinfo", None) or (isinstance(value, date) and value.year <= 1900)):
        sheet.write_datetime(row, j, value, formats[kind])
    else:
        sheet.write_string(row, j, str(value))
