"""Running a user's SQL in a DuckDB that has no access to files or the network."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.dtypes import unboxed

_CONFIG: Any = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "threads": 1,
    "lock_configuration": True,
}


@contextmanager
def sandbox(tables: Mapping[str, pa.Table], hint: str = "") -> Iterator[duckdb.DuckDBPyConnection]:
    """Connect to a database of only these tables. `hint` is added to the error that an unknown column raises."""
    try:
        with duckdb.connect(config=_CONFIG) as connection:
            for name, table in tables.items():
                connection.register(name, table)
            yield connection
    except duckdb.Error as error:
        # Other errors, such as a failed cast, quote a real value.
        safe = duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException, duckdb.PermissionException
        reason = str(error).splitlines()[0].rstrip(".!") if isinstance(error, safe) else type(error).__name__
        hint *= isinstance(error, duckdb.BinderException)
        raise TreeAssetsError(f"The query failed: {reason}.{hint}") from None


def as_arrow(frame: pd.DataFrame, names: Iterable[str]) -> pa.Table:
    """Give some columns of a frame as plain values, as a table for the `sandbox`."""
    return pa.table({name: pa.array(unboxed(frame[name])) for name in names})
