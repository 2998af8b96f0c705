"""Delta tables, whose log says which of their Parquet files and rows are live."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.io.readers.parquet import as_frames


def read_delta(folder: Path) -> Iterator[pd.DataFrame]:
    """The live rows of a table's latest version."""
    with _opened(folder) as table:
        from deltalake import QueryBuilder

        # Unlike the table's Arrow dataset, a query applies deletion vectors. On one thread its order is fixed.
        query = QueryBuilder().register("source", table)
        query.execute("set datafusion.execution.target_partitions = 1")
        batches = pa.RecordBatchReader.from_stream(query.execute("select * from source"))
        schema = pa.schema(table.schema().to_arrow())
        yield from as_frames(chain([schema.empty_table()], (pa.table(batch).cast(schema) for batch in batches)))


def live_files(folder: Path) -> set[str]:
    """The names of the Parquet files that hold the live rows. Only the table's log needs to be present."""
    with _opened(folder) as table:
        return {Path(uri).name for uri in table.file_uris()}


@contextmanager
def _opened(folder: Path) -> Iterator[Any]:
    try:
        import deltalake
    except ModuleNotFoundError:
        raise TreeAssetsError("it is a Delta table. Run: pip install 'tree-assets[delta]'") from None
    try:
        yield deltalake.DeltaTable(folder.absolute())
    except (deltalake.exceptions.DeltaError, pa.ArrowException) as error:
        reason = str(error).strip().splitlines()[0].rstrip(".")
        raise TreeAssetsError(f"the Delta table is damaged, or needs a newer deltalake ({reason}).") from None
