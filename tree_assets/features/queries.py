"""The SQL that computes features. Each query reads the table `asked`, which has a row for each prediction.

The related rows are summed by key and date, and the asked rows are sorted in among them at their cutoffs. A feature is
then a window function. So its cost does not grow with the pairs of rows, and no frame reaches past a cutoff.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pandas as pd

from tree_assets.features.paths import Hop
from tree_assets.features.plan import Feature, Plan, Related
from tree_assets.features.tables import alias, key_alias

NEVER = -1e14  # the cutoff of a row that may see no dated row
_UNDATED = -1e15  # before every cutoff
_BY_DATE = "partition by anchor order by moment"


@contextmanager
def connected(tables: dict[str, Any], scratch: Path | None) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open DuckDB on these encoded tables. It has one thread, since more would add up numbers in any order."""
    with (
        TemporaryDirectory(dir=scratch) as spill,
        duckdb.connect(config={"threads": 1, "temp_directory": spill}) as connection,
    ):
        connection.execute("set enable_progress_bar = false")
        for name, table in tables.items():
            connection.register(alias(name), table)
        try:
            yield connection
        except duckdb.OutOfMemoryException:
            raise MemoryError from None


def gather(connection: duckdb.DuckDBPyConnection, plan: Plan, related: Related) -> None:
    """Make the tables `anchors`, with the key that each asked row looks up, and `seen`, with the rows that it finds."""
    path = related.path
    first = len(path) - len(related.many)
    connection.execute(
        f"create or replace temp table anchors as select t0.position, t0.cutoff, "
        f"t{first}.{key_alias(path[first].left)} as anchor from {_single_rows(plan, related, first)}"
    )
    joins = [f"{_dated_rows(plan, path[first])} as t{first + 1}"]
    joins += [_join(plan, related, number) for number in range(first + 1, len(path))]
    dates = [date for number in range(first, len(path)) if (date := _date(plan, related, number))]
    dates += [f"t{len(path)}.{alias(related.event)}"] if related.event else []
    moment = f"greatest({', '.join([*dates, f'{_UNDATED}::double'])})"
    columns = dict.fromkeys(feature.column for feature in related.features if feature.column)
    cells = "".join(f", {_cell(plan, related, column)} as {alias(column)}" for column in columns)
    connection.execute(f"""
        create or replace temp table seen as
        select latest.anchor, {moment} as moment {cells}
        from {" ".join(joins)}
        join (select anchor, max(cutoff) as cutoff from anchors group by anchor) as latest
            on latest.anchor = t{first + 1}.{key_alias(path[first].right)}
        where {" and ".join([f"{moment} < latest.cutoff", *(f"{date} is not null" for date in dates)])}
    """)


def aggregate(connection: duckdb.DuckDBPyConnection, features: list[Feature]) -> pd.DataFrame:
    """Compute features of the rows that `gather` found."""
    query = _Windows()
    results = [query.result(feature) for feature in features]
    sums = "".join(f", {expression} as {name}" for expression, name in query.sums.items())
    # A row is placed just after its moment, so that a frame which ends at the same moment leaves it out.
    statement = f"""
        with summed as (select anchor, moment {sums} from seen group by anchor, moment)
        select {_listed(features, results)} from (
            select *, nextafter(moment, 'infinity'::double) as place {"".join(query.lags)} from summed
            union all by name select position, anchor, cutoff as place from anchors
        ) qualify position is not null and count(*) over {_frame(None)} > 0 order by position
    """
    return _fetched(connection.sql(statement, params=list(query.categories)), features)


def look_up(connection: duckdb.DuckDBPyConnection, plan: Plan, related: Related) -> pd.DataFrame:
    """Compute the features of a path that leads to one row."""
    last, results = f"t{len(related.path)}", []
    known = f"{last}.{alias(related.event)} < t0.cutoff" if related.event else "true"
    for feature in related.features:
        if feature.statistic == "count":
            results.append(f"({last}.position is not null)::int")
        else:
            cell = f"{last}.{alias(str(feature.column))}"
            results.append(f"case when {known} then {f't0.time - {cell}' if feature.statistic == 'age' else cell} end")
    rows = _single_rows(plan, related, len(related.path))
    statement = f"select {_listed(related.features, results)} from {rows} order by t0.position"
    return _fetched(connection.sql(statement), related.features)


class _Windows:
    """Writes features as window functions, and notes the sums by key and date that they read."""

    def __init__(self) -> None:
        self.sums: dict[str, str] = {}  # the name of each expression
        self.lags: list[str] = []
        self.categories: dict[str, int] = {}  # the number of each among the query's parameters

    def result(self, feature: Feature) -> str:
        cell, frame, whole = alias(feature.column or ""), _frame(feature.window), _frame(None)
        match feature.statistic:
            case "count":
                return self._total("count(*)", frame)
            case "change":
                twice = _frame(2 * (feature.window or 0))
                return f"2 * {self._total('count(*)', frame)} - {self._total('count(*)', twice)}"
            case "since_last" | "since_first":
                return f"place - {'max' if feature.statistic == 'since_last' else 'min'}(moment) over {whole}"
            case "sum":
                return self._total(f"sum({cell})", frame)
            case "mean":
                return f"{self._total(f'sum({cell})', frame)} / nullif({self._total(f'count({cell})', frame)}, 0)"
            case "min" | "max":
                return f"{feature.statistic}({self._summed(f'{feature.statistic}({cell})')}) over {frame}"
            case "trend":
                return f"regr_slope({self._summed(f'avg({cell})')}, moment) over {frame}"
            case "share":
                matches = self._total(f"count(*) filter ({self._matches(feature)})", frame)
                return f"{matches} / nullif({self._total('count(*)', frame)}, 0)"
        return self._latest(feature)

    def _latest(self, feature: Feature) -> str:
        """Take a column's value on its latest date, or so many dates back, or its mean over so many dates."""
        cell = alias(str(feature.column)) if feature.category is None else f"({self._matches(feature)})::int"
        name = self._summed(f"{'min' if feature.is_categorical else 'avg'}({cell})")
        if (back := int(feature.window or 1) - 1) > 0:
            earlier = f"lag({name}, {back} ignore nulls) over ({_BY_DATE})"
            if feature.statistic == "recent":
                earlier = f"avg({name}) over ({_BY_DATE} rows {back} preceding)"
            self.lags.append(f", case when {name} is not null then {earlier} end as lag{len(self.lags)}")
            name = f"lag{len(self.lags) - 1}"
        return f"last_value({name} ignore nulls) over {_frame(None)}"

    def _matches(self, feature: Feature) -> str:
        number = self.categories.setdefault(str(feature.category), len(self.categories) + 1)
        return f"{alias(str(feature.column))} = ${number}"

    def _summed(self, expression: str) -> str:
        return self.sums.setdefault(expression, f"s{len(self.sums)}")

    def _total(self, expression: str, frame: str) -> str:
        return f"coalesce(sum({self._summed(f'({expression})::double')}) over {frame}, 0)"


def _frame(window: float | None) -> str:
    start = "unbounded" if window is None else f"{window!r}::double"
    return f"(partition by anchor order by place range between {start} preceding and current row)"


def _single_rows(plan: Plan, related: Related, hops: int) -> str:
    """Join the asked rows to the one row that each of the path's first hops leads to, if that is known by then."""
    joins = ["asked as t0"]
    for number, hop in enumerate(related.path[:hops]):
        join, date = f"left {_join(plan, related, number)}", _date(plan, related, number)
        # A parent of the same day is known, since the row names it.
        is_known = f"floor({date}) <= t0.time" if hop.to == "parent" else f"{date} < t0.cutoff"
        joins.append(f"{join} and {is_known}" if date else join)
    return " ".join(joins)


def _join(plan: Plan, related: Related, number: int) -> str:
    hop = related.path[number]
    on = f"t{number + 1}.{key_alias(hop.right)} = t{number}.{key_alias(hop.left)}"
    return f"join {_dated_rows(plan, hop)} as t{number + 1} on {on}"


def _date(plan: Plan, related: Related, number: int) -> str | None:
    return f"t{number + 1}.dated" if plan.is_dated(related.path[number]) else None


def _dated_rows(plan: Plan, hop: Hop) -> str:
    """Select a hop's table with the column `dated`. A row is no older than its parents, as a line is than its order."""
    if date := plan.dates.get(hop.table):
        return f"(select *, {alias(date)} as dated from {alias(hop.table)})"
    dates, joins = [f"{_UNDATED}::double"], ""
    for number, parent in enumerate(filter(plan.is_dated, hop.parents)):
        on = f"p{number}.{key_alias(parent.right)} = own.{key_alias(parent.left)}"
        joins += f" left join {_dated_rows(plan, parent)} as p{number} on {on}"
        # A parent whose date is empty is never seen, and neither is its child.
        dates.append(f"case when p{number}.position is not null then coalesce(p{number}.dated, 'infinity') end")
    return f"(select own.*, greatest({', '.join(dates)}) as dated from {alias(hop.table)} as own {joins})"


def _cell(plan: Plan, related: Related, column: str) -> str:
    """Read a column of the path's last table. The date of an event is read as its delay."""
    cell = f"t{len(related.path)}.{alias(column)}"
    return f"{cell} - {_date(plan, related, len(related.path) - 1)}" if column == related.event else cell


def _listed(features: list[Feature], results: list[str]) -> str:
    # Single precision is all that the predictor reads, and it hides the order in which a sum was added up.
    return ", ".join(
        f"try_cast({result} as {'varchar' if feature.is_categorical else 'float'}) as f{number}"
        for number, (feature, result) in enumerate(zip(features, results, strict=True))
    )


def _fetched(result: duckdb.DuckDBPyRelation, features: list[Feature]) -> pd.DataFrame:
    frame = result.to_arrow_table().to_pandas(use_threads=False)
    return frame.set_axis([feature.name for feature in features], axis=1)
