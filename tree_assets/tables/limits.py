"""How large and how small a table may be."""

from tree_assets.core.errors import TreeAssetsError

MIN_ROWS = 10
MAX_ROWS = 50_000_000
MAX_COLUMNS = 2_000
MAX_CATEGORIES = 10_000


def refuse_oversize(rows: int, columns: int, table: object = "The table") -> None:
    """Raise if a table has too many rows or columns. `table` begins the message."""
    if rows > MAX_ROWS:
        raise TreeAssetsError(f"{table} has more than {MAX_ROWS:,} rows, the limit. Give a sample of it as `source`.")
    if columns > MAX_COLUMNS:
        raise TreeAssetsError(
            f"{table} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Give a `source` with fewer."
        )
