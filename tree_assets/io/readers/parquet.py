"""Parquet files, Hive partitions of them (`year=2024/`), and Delta tables, whose log says which rows are live."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.columns import refuse_repeated
from tree_assets.frames.dtypes import from_arrow
from tree_assets.frames.limits import batch_rows, is_large, refuse_oversize
from tree_assets.io.readers.streams import open_seekable

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(files: list[Path], source: Path) -> Iterator[pd.DataFrame]:
    """Read Parquet files as one table, with the Hive partitions under `source` as columns."""
    try:
        schemas, rows = zip(*map(_footer, files), strict=True)
        refuse_oversize(sum(rows), len(schemas[0]), "it")
        refuse_repeated(schemas[0].names)
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        partitions = {name: values for name, values in _partitions(files, source).items() if name not in schema.names}

        def tables() -> Iterator[pa.Table]:
            for number, file in enumerate(files):
                for table in _tables(file, schema):
                    for name, values in partitions.items():
                        table = table.append_column(name, pa.repeat(values[number], len(table)))
                    yield table

        yield from _as_frames(tables())
    except pa.ArrowException as error:
        reason = str(error).splitlines()[0].rpartition("': ")[2].rstrip(".")
        raise TreeAssetsError(f"it is damaged, or its files do not fit together ({reason}). Export it again.") from None


def _as_frames(tables: Iterable[pa.Table]) -> Iterator[pd.DataFrame]:
    """Concatenate tables that share a schema into one frame or, if they are large together, into batches."""
    waiting, rows, seen = [], 0, 0
    for table in tables:
        waiting.append(table)
        refuse_oversize(seen := seen + len(table), table.num_columns, "it")
        rows, size = rows + len(table), batch_rows(table.num_columns)
        while is_large(seen, table.num_columns) and rows > size:
            whole = pa.concat_tables(waiting)
            waiting, rows = [whole[size:]], rows - size
            yield _frame(whole[:size])
    yield _frame(pa.concat_tables(waiting))


def _frame(table: pa.Table) -> pd.DataFrame:
    frame = from_arrow(table)
    # pandas saves its index too. A named index is data, and an unnamed one is not.
    return frame.reset_index([name for name in frame.index.names if name and name not in frame]).reset_index(drop=True)


def _footer(file: Path) -> tuple[pa.Schema, int]:
    """A file's schema, and how many rows it has."""
    with open_seekable(file) as opened:
        reader = _reader(opened)
        return reader.schema_arrow, reader.metadata.num_rows


def _reader(file: IO[bytes]) -> pyarrow.parquet.ParquetFile:
    # Spark and Hive write INT96 timestamps. In Arrow's default of nanoseconds, 9999-12-31 wraps round to 1816.
    return pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us")


def _tables(file: Path, schema: pa.Schema) -> Iterator[pa.Table]:
    """A file's rows in the schema of all the files. A column that it lacks is empty."""
    yield schema.empty_table()
    with open_seekable(file) as opened:
        for batch in _reader(opened).iter_batches(batch_rows(len(schema))):
            present = dict(zip(batch.schema.names, batch.columns, strict=True))
            columns = [present.get(name, pa.nulls(len(batch))) for name in schema.names]
            yield pa.Table.from_arrays(columns, schema=schema)


def _partitions(files: list[Path], source: Path) -> dict[str, pa.Array]:
    """Each file's value in each Hive partition column. Arrow would read `zip=00501` as 501, so it is not used."""
    base = len(source.parts) * source.is_dir()
    folders = [file.parts[base:-1] if file != source else () for file in files]
    pairs = [[part.split("=", 1) for part in parts if "=" in part] for parts in folders]
    found = [{unquote(name): unquote(value) for name, value in file_pairs} for file_pairs in pairs]
    columns = {}
    for name in dict.fromkeys(name for partition in found for name in partition):
        texts = [None if partition.get(name) == _NULL_PARTITION else partition.get(name) for partition in found]
        is_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,8}", text) for text in texts if text is not None)
        columns[name] = pa.array(texts, pa.string()).cast(pa.int32() if is_whole else pa.string())
    return columns


def read_delta(folder: Path) -> Iterator[pd.DataFrame]:
    """The live rows of a table's latest version."""
    with _delta_table(folder) as table:
        from deltalake import QueryBuilder

        # Unlike the table's Arrow dataset, a query applies deletion vectors. On one thread its order is fixed.
        query = QueryBuilder().register("source", table)
        query.execute("set datafusion.execution.target_partitions = 1")
        batches = pa.RecordBatchReader.from_stream(query.execute("select * from source"))
        schema = pa.schema(table.schema().to_arrow())
        yield from _as_frames(chain([schema.empty_table()], (pa.table(batch).cast(schema) for batch in batches)))


def live_files(folder: Path) -> set[str]:
    """The names of the Parquet files that hold the live rows. Only the table's log needs to be present."""
    with _delta_table(folder) as table:
        return {Path(uri).name for uri in table.file_uris()}


@contextmanager
def _delta_table(folder: Path) -> Iterator[Any]:
    try:
        import deltalake
    except ModuleNotFoundError:
        raise TreeAssetsError("it is a Delta table. Run: pip install 'tree-assets[delta]'") from None
    try:
        yield deltalake.DeltaTable(folder.absolute())
    except (deltalake.exceptions.DeltaError, pa.ArrowException) as error:
        reason = str(error).strip().splitlines()[0].rstrip(".")
        raise TreeAssetsError(f"the Delta table is damaged, or needs a newer deltalake ({reason}).") from None
