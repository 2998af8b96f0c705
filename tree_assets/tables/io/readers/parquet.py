"""Parquet: one file, or many, in folders whose names may hold columns (`year=2024/`)."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.dtypes import from_arrow
from tree_assets.tables.frames import refuse_repeated
from tree_assets.tables.limits import refuse_oversize


def read_parquet(files: list[Path], folder: Path | None) -> pd.DataFrame:
    """Read Parquet files as one table, with the Hive partitions under `folder` as columns."""
    paths = list(map(str, files))
    try:
        footers = [pyarrow.parquet.read_metadata(path) for path in paths]
        schemas = [footer.schema.to_arrow_schema() for footer in footers]
        refuse_oversize(sum(footer.num_rows for footer in footers), len(schemas[0]), "it")
        refuse_repeated(schemas[0].names)
        folders = {"partitioning": "hive", "partition_base_dir": str(folder)} if folder else {}
        with_folders = pyarrow.dataset.dataset(paths, **folders).schema
        schema = pa.unify_schemas([with_folders, *schemas], promote_options="permissive")
        table = pyarrow.dataset.dataset(paths, schema, **folders).to_table(batch_readahead=1, fragment_readahead=1)
    except pa.ArrowException as error:
        reason = str(error).splitlines()[0].rpartition("': ")[2].rstrip(".")
        raise TreeAssetsError(f"it is damaged, or its files do not fit together ({reason}). Export it again.") from None
    frame = from_arrow(table)
    # pandas saves its index too. One with a name is data; one without is not.
    return frame.reset_index([name for name in frame.index.names if name and name not in frame]).reset_index(drop=True)
