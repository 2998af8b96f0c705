"""When each row of a table, and each of its cells, became known."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from tree_assets.features.paths import FeatureOptions
from tree_assets.features.tables import OVERWRITTEN, TableColumns, alias
from tree_assets.frames.naming import has_word

_BIRTH, _CREATION = "birth birthdate birthday born dob", "created inserted recorded entered logged"
_SAMPLE_ROWS = 20_000
_MAX_UNDATED = 0.01  # A date that is empty more often is that of a later event, and not of the row.
_MAX_UNEXPLAINED = 0.1  # of the rows that a guess without the column would get wrong


@dataclass(frozen=True)
class Dating:
    """The column that dates a table's rows, and its other dates, each with the columns that are filled in with it."""

    date: str | None
    events: dict[str, list[str]]


def row_date(
    connection: DuckDBPyConnection, table: TableColumns, ordering: list[str], options: FeatureOptions
) -> str | None:
    """Choose the date of a table's rows: the one that orders them, or else one that nearly all rows have.

    That is the date of their creation, if one is named so, or else the earliest. A date of birth says nothing of a row.
    Without `time` every row is to be seen, so a date that any row lacks will not do.
    """
    names = [column.name for column in table.dates]
    if options.time and (declared := [name for name in ordering if name in names]):
        return declared[0]
    ranks = {}
    for name in (name for name in names if not has_word(name, f"{OVERWRITTEN} {_BIRTH}")):
        query = f"select avg(({alias(name)} is null)::int), avg({alias(name)}) from {alias(table.name)}"
        empty, mean = connection.sql(query).fetchall()[0]
        if mean is not None and empty <= (_MAX_UNDATED if options.time else 0):
            ranks[name] = (name not in ordering, not has_word(name, _CREATION), mean)
    return min(ranks, key=ranks.__getitem__, default=None)


def day_after(connection: DuckDBPyConnection, tables: Mapping[str, TableColumns], dates: Mapping[str, str]) -> float:
    """Give the day after the latest row or, if no table's rows are dated, after the latest date in any column."""
    every = [(name, date.name) for name, table in tables.items() for date in table.dates]
    queries = (f"select floor(max({alias(date)})) + 1 from {alias(name)}" for name, date in dates.items() or every)
    return max((connection.sql(query).fetchall()[0][0] or 0.0 for query in queries), default=0.0)


def date_cells(
    connection: DuckDBPyConnection, table: TableColumns, date: str | None, options: FeatureOptions, last_cutoff: float
) -> Dating:
    """Find the columns that are filled in after their row's date, as a `status` is when `cancelled_on` is."""
    is_cut = bool(options.time)
    names = [column.name for column in table.dates if column.name != date]
    events: dict[str, list[str]] = {name: [] for name in names if not (is_cut and has_word(name, OVERWRITTEN))}
    if not (events and is_cut):
        return Dating(date, events)
    earlier = f"from {alias(table.name)}" + (f" where {alias(date)} < {last_cutoff!r}" if date else "")
    rows = connection.sql(f"from ({earlier}) using sample reservoir({_SAMPLE_ROWS} rows) repeatable (0)").df()
    delays = {name: (rows[alias(name)] - (rows[alias(date)] if date else 0)).mean() for name in events}
    latest_first = sorted(events, key=lambda name: -np.nan_to_num(delays[name], nan=-np.inf))
    for column in (*table.numbers, *table.categories):
        cells = rows[alias(column.name)]
        states = pd.factorize(np.sign(cells) if column in table.numbers else cells)[0]
        tied = [name for name in latest_first if _tells(states, rows[alias(name)].notna().to_numpy())]
        if table.name == options.table and column.name in options.outcomes:
            # An outcome is known no earlier than a later date that every outcome has, such as `closed_on`.
            lacking = {name: rows[alias(name)][cells.notna()].isna().mean() for name in events}
            tied += [name for name in latest_first if delays[name] > 0 and lacking[name] <= _MAX_UNDATED]
        if tied:
            events[tied[0]].append(column.name)
    return Dating(date, events)


def _tells(states: np.ndarray, is_filled: np.ndarray) -> bool:
    """Whether the state of a column tells if a date is filled. States that few rows have would tell by chance."""
    counts = pd.crosstab(states, is_filled).reindex(columns=[False, True], fill_value=0)
    is_rare = counts.sum(axis=1) < 3
    mistakes = counts[~is_rare].min(axis=1).sum() + counts[is_rare].sum().min()
    return bool(mistakes < _MAX_UNEXPLAINED * counts.sum().min())
