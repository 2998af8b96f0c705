"""Reading a query of aggregates, and running it row by row."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import sqlglot
from sqlglot import exp

from tree_assets.analyses.sandbox import as_arrow, sandbox
from tree_assets.analyses.variables import Tables, table_named
from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.dtypes import from_arrow

_FUNCTIONS: dict[type, str] = {exp.Count: "count", exp.Sum: "sum", exp.Avg: "avg"}
_CLAUSES = {"expressions", "from", "from_", "joins", "where", "group", "order"}
_FORBIDDEN = (exp.Query, exp.Window, exp.Distinct, exp.Rollup, exp.Cube, exp.GroupingSets, exp.Explode)
_ROW = "tree_assets_row"
_MAX_GROWTH = 10  # A join may have so many times the rows of its tables.
_HELP = "It may select count, sum and avg with their groups, and have joins, `where` and `group by`."


class Query(NamedTuple):
    """A query's parts. Each of its `sources` is a table, and says whether every joined row has a row of it."""

    select: exp.Select
    keys: list[exp.Expression]
    aggregates: list[exp.Expression]
    sources: list[tuple[exp.Table, bool]]

    @property
    def functions(self) -> list[str]:
        """The name of each aggregate's function."""
        return [_FUNCTIONS[type(aggregate.unalias())] for aggregate in self.aggregates]

    def reported_columns(self, tables: Tables) -> list[tuple[str, str]]:
        """The table and the name of each column whose values decide the result. Joins and counts need only keys."""
        parts = [*self.select.expressions, self.select.args.get("where")]
        return [(table, name) for _, table, name in self._columns_in(filter(None, parts), tables)]

    def grouping_sources(self, tables: Tables) -> dict[int, str]:
        """The position and the table of each source whose values label the groups."""
        return {position: table for position, table, _ in self._columns_in(self.keys, tables)}

    def _columns_in(self, parts: Iterable[exp.Expression], tables: Tables) -> list[tuple[int, str, str]]:
        columns = [column for part in parts for column in part.find_all(exp.Column)]
        used = {(c.table.casefold(), c.name.casefold()) for c in columns if not isinstance(c.parent, exp.Count)}
        return [
            (position, table, name)
            for position, (source, _) in enumerate(self.sources)
            for table in [table_named(source.name, tables)]
            for name in map(str, tables[table].columns)
            if {("", name.casefold()), (source.alias_or_name.casefold(), name.casefold())} & used
        ]

    def joined_rows(self, tables: Tables) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """For each row that the query would aggregate: its position in each source, its keys, and the arguments."""
        positions = [exp.column(_ROW, source.alias_or_name, quoted=True) for source, _ in self.sources]
        arguments = list(map(_argument, self.aggregates))
        limit = _MAX_GROWTH * sum(len(tables[table_named(source.name, tables)]) for source, _ in self.sources)
        rows = self.select.select(*positions, *self.keys, *arguments, append=False).limit(limit + 1)
        rows.set("group", None)
        rows.set("order", None)
        names = {source.name.casefold(): source.name for source, _ in self.sources}.values()
        given = {name: self._as_arrow(tables, table_named(name, tables)) for name in names}
        with sandbox(given, self._spelling_hint(tables)) as connection:
            connection.execute(f"describe {self.select.sql('duckdb')}").fetchall()
            result = pa.table(connection.sql(rows.sql("duckdb")))
        if len(result) > limit:
            raise TreeAssetsError("Its joins multiply the rows. Join the tables by their keys.")
        frame = from_arrow(result.rename_columns(list(map(str, range(result.num_columns)))))
        first, last = len(positions), len(positions) + len(self.keys)
        return frame.iloc[:, :first], frame.iloc[:, first:last], frame.iloc[:, last:]

    def _spelling_hint(self, tables: Tables) -> str:
        """DuckDB cannot suggest a column, since it is given only those that the query names."""
        columns = [str(name) for source, _ in self.sources for name in tables[table_named(source.name, tables)]]
        known = {name.casefold() for name in (*columns, *(item.alias for item in self.select.expressions))}
        unknown = [column.name for column in self.select.find_all(exp.Column) if column.name.casefold() not in known]
        return did_you_mean(unknown[0], columns) if unknown else ""

    def _as_arrow(self, tables: Tables, table: str) -> pa.Table:
        frame = with_text_labels(tables[table])
        used = {word.name.casefold() for word in self.select.find_all(exp.Identifier)}
        numbered = frame.assign(**{_ROW: np.arange(len(frame))})
        return as_arrow(numbered, [*(name for name in frame if name.casefold() in used), _ROW])


@lru_cache(maxsize=256)
def parse_query(sql: str) -> Query:
    """Parse one SELECT in DuckDB's dialect. Raise `TreeAssetsError` if it does anything but aggregate tables."""
    try:
        statements = [statement for statement in sqlglot.parse(sql, read="duckdb") if statement]
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise TreeAssetsError(f"It cannot be read as SQL. {_HELP}") from None
    if len(statements) != 1 or not isinstance(select := statements[0], exp.Select) or not select.find(exp.From):
        raise TreeAssetsError(f"It must be one `select ... from ...`. {_HELP}")
    joins = select.args.get("joins") or []
    sources = [(clause.this, not clause.args.get("side")) for clause in (*select.find_all(exp.From), *joins)]
    aggregates = [item for item in select.expressions if type(item.unalias()) in _FUNCTIONS]
    keys = [item for item in select.expressions if not item.find(exp.AggFunc)]
    unsupported: list[Any] = [
        *(name.rstrip("_") for name, clause in select.args.items() if clause and name not in _CLAUSES),
        *(node for node in select.find_all(*_FORBIDDEN) if node is not select),
        *(item for item in select.expressions if item not in aggregates + keys or item.is_star),
        *(join for join in joins if join.side not in ("", "LEFT") or join.kind in ("SEMI", "ANTI") or join.method),
        *(source for source, _ in sources if not _is_plain_table(source)),
    ]
    if unsupported:
        part = unsupported[0] if isinstance(unsupported[0], str) else unsupported[0].sql("duckdb")
        raise TreeAssetsError(f"`{part}` is not supported. {_HELP}")
    group = select.args.get("group") or exp.Group()
    if not aggregates or not (group.args.get("all") or len(group.expressions) == len(keys)):
        raise TreeAssetsError(f"It must select an aggregate, and just the columns that it groups by. {_HELP}")
    return Query(select, keys, aggregates, sources)


def _is_plain_table(source: exp.Expression) -> bool:
    parts = {name for name, part in source.args.items() if part}
    return isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier) and parts <= {"this", "alias"}


def _argument(aggregate: exp.Expression) -> exp.Expression:
    """What a row adds to an aggregate, or NULL. For a count that is 1."""
    function, one = aggregate.unalias(), exp.Literal.number(1)
    if not isinstance(function, exp.Count):
        return exp.cast(function.this, "double")
    if function.this is None or function.this.is_star:
        return one
    return exp.case().when(exp.paren(function.this).is_(exp.null()), exp.null()).else_(one)
