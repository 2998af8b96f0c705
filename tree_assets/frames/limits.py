"""How large and how small a table may be."""

from tree_assets.core.errors import TreeAssetsError

MIN_ROWS = 10
MAX_ROWS = 100_000_000
MAX_TABLES = 1_000
MAX_COLUMNS = 2_000
MAX_CATEGORIES = 10_000
MAX_CELLS_AT_ONCE = 25_000_000  # A larger source is read and validated in batches.
BATCH_CELLS = 4_000_000
MAX_DATABASE_CELLS = 8_000_000  # A larger database is learned from a sample of its subjects,
DATABASE_SAMPLE_CELLS = 4_000_000  # which has about so many cells.
MAX_HELD_CELLS = 100_000_000  # of a database, for what cannot be done in batches


def is_large(rows: int, columns: int) -> bool:
    """Whether a source is too large to be held whole."""
    return rows * columns > MAX_CELLS_AT_ONCE


def is_large_database(cells: int) -> bool:
    """Whether a database is too large to be held whole."""
    return cells > MAX_DATABASE_CELLS


def refuse_too_many_tables(tables: int) -> None:
    """Raise if a database has too many tables."""
    if tables > MAX_TABLES:
        raise TreeAssetsError(
            f"It has {tables:,} tables, and the limit is {MAX_TABLES:,}. List fewer schemas, or leave some tables out "
            "with `false`."
        )


def refuse_to_hold(cells: int, what: str, remedy: str) -> None:
    """Raise if some work on a database would hold too many cells in memory. `what` begins the message."""
    if cells > MAX_HELD_CELLS:
        raise TreeAssetsError(
            f"{what} would hold {cells:,} cells in memory, and the limit is {MAX_HELD_CELLS:,}. {remedy}"
        )


def batch_rows(columns: int) -> int:
    """The rows in each batch of a large source."""
    return max(BATCH_CELLS // max(columns, 4), 1)


def refuse_oversize(rows: int, columns: int, table: object = "The table") -> None:
    """Raise if a table has too many rows or columns. `table` begins the message."""
    if rows > MAX_ROWS:
        raise TreeAssetsError(f"{table} has more than {MAX_ROWS:,} rows, the limit. Give a sample of it as `source`.")
    if columns > MAX_COLUMNS:
        raise TreeAssetsError(
            f"{table} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Give a `source` with fewer."
        )
