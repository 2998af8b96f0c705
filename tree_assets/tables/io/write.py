"""Writing a table to a file, a batch at a time. The file appears whole or not at all."""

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
from tree_assets.core.files import replacing
from tree_assets.tables.dtypes import unboxed
from tree_assets.tables.frames import named
from tree_assets.tables.schema import Schema

MAX_WORKBOOK_ROWS = 1_048_575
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
            yield named(batch)

    with replacing(path) as temporary:
        writer(counted(), temporary, schema)
    return rows


def refuse_oversize_output(suffix: str, rows: int) -> None:
    """Raise if a file with this suffix cannot hold so many rows."""
    if suffix.lower().lstrip(".") == "xlsx" and rows > MAX_WORKBOOK_ROWS:
        raise TreeAssetsError(f"A workbook holds {MAX_WORKBOOK_ROWS:,} rows. Lower `rows`, or set `format` to csv.")


def to_arrow(batch: pd.DataFrame, schema: Schema | None = None) -> pa.Table:
    """Columns of Python objects take the source's type, so that a batch in which one is all empty fits the rest."""
    types = {column.name: column.dtype.plain for column in schema.columns} if schema else {}
    plain = {}
    for name, series in batch.items():
        if series.dtype == object or isinstance(series.dtype, pd.SparseDtype):
            values = unboxed(series)
            plain[name] = values.astype(types[name]) if name in types and series.isna().all() else values
    return pa.Table.from_pandas(batch.assign(**plain) if plain else batch, preserve_index=False, nthreads=1)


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
            cells = {name: columns[name].formatted(unboxed(x)) if name in columns else x for name, x in batch.items()}
            separator = schema.separator if schema else ","
            pd.DataFrame(cells).to_csv(file, sep=separator, index=False, header=not number, lineterminator="\n")


def _write_workbook(batches: Iterable[pd.DataFrame], path: Path, schema: Schema | None) -> None:
    import xlsxwriter

    # Its scratch files go beside the workbook, so that they are as private, and fill no other disk.
    with path.open("wb") as file, TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "remove_timezone": True, "tmpdir": scratch})
        book.set_properties({"created": datetime(2000, 1, 1)})  # the same rows give the same bytes
        formats = {kind: book.add_format({"num_format": format}) for kind, format in _CELL_FORMATS.items()}
        sheet, row = book.add_worksheet(), 0
        sheet.freeze_panes(1, 0)
        for batch in batches:
            for j, name in enumerate(() if row else batch.columns):
                sheet.set_column(j, j, 20 if batch[name].dtype.kind == "M" else max(12, min(len(name) + 2, 40)))
                sheet.write_string(0, j, name)
            dates = schema.of_kind("date") if schema else []
            columns = [_cell_values(series, name in dates) for name, series in batch.items()]
            for values in zip(*columns, strict=True):
                row += 1
                for j, value in enumerate(values):
                    _write_cell(sheet, row, j, value, formats)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # an OSError


def _cell_values(series: pd.Series, is_date: bool) -> list[Any]:
    series = unboxed(series)
    if is_date and series.dtype.kind == "M":
        series = series.dt.date
    return series.astype(object).where(series.notna(), None).tolist()


def _write_cell(sheet: Any, row: int, j: int, value: Any, formats: dict[str, Any]) -> None:
    """What a workbook cannot hold exactly goes in as text, and text is never a formula or a link."""
    kind = type(value).__name__.lower().replace("timestamp", "datetime")
    if value is None:
        return
    if isinstance(value, bool):
        sheet.write_boolean(row, j, value)
    elif (isinstance(value, float | Decimal) and math.isfinite(value)) or (
        isinstance(value, int) and abs(value) < 1e15
    ):
        sheet.write_number(row, j, value)
    elif kind in formats and not (isinstance(value, date) and value.year <= 1900):
        sheet.write_datetime(row, j, value, formats[kind])
    else:
        sheet.write_string(row, j, str(value))
