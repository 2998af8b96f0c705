"""`assert` rules: queries that return the offending rows, as a dbt test does."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import sqlglot
from sqlglot import exp

from tree_assets.analyses.sandbox import as_arrow, sandbox
from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.frames.columns import with_text_labels
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.keys import Frames
from tree_assets.relational.source.options import LONE

_ROW, _RESULT, _TRACED = "tree_assets_row", "tree_assets_result", "tree_assets_traced"


@dataclass(frozen=True)
class Assertion:
    """A query over the tables of a database, in DuckDB's dialect. A lone table answers to any name."""

    query: str
    database: Database

    @property
    def text(self) -> str:
        return f"assert: {' '.join(self.query.split())}"

    @cached_property
    def tables(self) -> dict[str, str]:
        """The table that each name in the query stands for. A name that stands for none is left out."""
        known = {name.casefold(): name for name in self.database.tables} | {name: name for name in self.database.tables}
        if self.database.is_lone:
            return dict.fromkeys(self._names, LONE)
        return {name: table for name in self._names if (table := known.get(name, known.get(name.casefold())))}

    @property
    def is_whole(self) -> bool:
        """Whether the database has every table that it names."""
        return len(self.tables) == len(self._names)

    def mentions(self, columns: Iterable[str]) -> bool:
        """Whether the query names any of these columns."""
        return not self._words.isdisjoint(column.casefold() for column in columns)

    def count(self, batches: Callable[[str], Iterable[pd.DataFrame]]) -> int:
        """The number of rows that it returns, given the batches of each table."""
        return len(self._result(batches))

    def offenders(self, frames: Frames) -> tuple[str, np.ndarray] | None:
        """A private table, and the mask of its rows that the result points to. None if the result is empty.

        The result points to rows by their primary key, by a foreign key, or by all the columns that it shares with
        them. If it shares none, every row is suspect.
        """
        if not len(result := self._result(lambda table: [frames[table]])):
            return None
        for table, returned in self._traces(result, frames):
            frame = with_text_labels(frames[table])
            traced = as_arrow(frame, list(returned)).append_column(_ROW, pa.array(np.arange(len(frame))))
            pairs = (
                exp.NullSafeEQ(
                    this=exp.column(name, _TRACED, quoted=True), expression=exp.column(label, _RESULT, quoted=True)
                )
                for name, label in returned.items()
            )
            on = exp.and_(*pairs).sql("duckdb")
            try:
                with sandbox({_TRACED: traced, _RESULT: result}) as connection:
                    is_complete = not connection.sql(f"from {_RESULT} anti join {_TRACED} on {on} limit 1").fetchall()
                    rows = connection.sql(f"select {_ROW} from {_TRACED} semi join {_RESULT} on {on}").fetchnumpy()[
                        _ROW
                    ]
            except TreeAssetsError:  # A column of the same name holds another type.
                continue
            if is_complete:
                return table, np.isin(np.arange(len(frame)), rows)
        table = next(iter(self._suspects))
        return table, np.ones(len(frames[table]), bool)

    @cached_property
    def _sql(self) -> str:
        """The query with each `{{ ref('table') }}` of dbt's replaced by that table."""
        return re.sub(r"""\{\{\s*ref\(\s*['"]([^'"]+)['"]\s*\)\s*\}\}""", r'"\1"', self.query)

    @cached_property
    def _tree(self) -> exp.Query:
        try:
            statements = [statement for statement in sqlglot.parse(self._sql, read="duckdb") if statement]
        except sqlglot.errors.ParseError as error:
            near = "".join(f" near `{found['highlight']}`" for found in error.errors[:1])
            raise TreeAssetsError(f"`{self.text}` cannot be read as DuckDB's SQL{near}.") from None
        except (sqlglot.errors.SqlglotError, RecursionError):
            statements = []
        if len(statements) != 1 or not isinstance(statements[0], exp.Query) or statements[0].find(exp.DML, exp.Into):
            raise TreeAssetsError(f"`{self.text}` must be one `select`, in DuckDB's SQL, that returns the bad rows.")
        query, aggregates = statements[0], (item.unalias() for item in statements[0].selects)
        if any(isinstance(item, exp.AggFunc) for item in aggregates) and not any(
            map(query.args.get, ["group", "having"])
        ):
            raise TreeAssetsError(
                f"`{self.text}` always returns a row. Select the offending rows, and not their count."
            )
        return query

    @cached_property
    def _names(self) -> list[str]:
        defined = {part.alias.casefold() for part in self._tree.find_all(exp.CTE)}
        names = {table.name.casefold(): table.name for table in self._tree.find_all(exp.Table) if table.name}
        return [name for folded, name in names.items() if folded not in defined]

    @cached_property
    def _words(self) -> set[str]:
        return {word.name.casefold() for word in self._tree.find_all(exp.Identifier)}

    @property
    def _suspects(self) -> list[str]:
        """The private tables that it names. Those whose columns it selects come first."""
        aliases = {table.alias_or_name.casefold(): table.name for table in self._tree.find_all(exp.Table)}
        selected = (column.table.casefold() for item in self._tree.selects for column in item.find_all(exp.Column))
        names = (*(aliases.get(alias, "") for alias in selected), *self._names)
        return [table for table in dict.fromkeys(map(self.tables.get, names)) if table in self.database.private]

    def _result(self, batches: Callable[[str], Iterable[pd.DataFrame]]) -> pa.Table:
        for name in (name for name in self._names if name not in self.tables):
            raise TreeAssetsError(
                f"In `{self.text}`, {name!r} is not a table.{did_you_mean(name, self.database.tables)}"
            )
        if not self._suspects:
            raise TreeAssetsError(f"`{self.text}` must read a private table. Public ones are kept as they are.")
        stars = (star for star in self._tree.find_all(exp.Star, exp.Columns) if not isinstance(star.parent, exp.Count))
        reads_all = any(stars) or any(join.method for join in self._tree.find_all(exp.Join))

        def read(frame: pd.DataFrame) -> pa.Table:
            frame = with_text_labels(frame)
            names = [name for name in frame if reads_all or name.casefold() in self._words]
            return as_arrow(frame, names or list(frame)[:1])

        given = {
            name: pa.concat_tables(map(read, batches(table)), promote_options="permissive")
            for name, table in self.tables.items()
        }
        try:
            with sandbox(given, " In SQL, a text takes single quotes." * ('"' in self.query)) as connection:
                return pa.table(connection.sql(self._sql).limit(sum(map(len, given.values())) + 1))
        except TreeAssetsError as error:
            raise TreeAssetsError(f"In `{self.text}`: {error}") from None

    def _traces(self, result: pa.Table, frames: Frames) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield each way to find the result's rows: a table, and the result's label for some of its columns."""
        labels = {label.casefold(): label for label in reversed(result.column_names)}
        for item in self._tree.selects:
            if isinstance(item.unalias(), exp.Column) and item.alias_or_name in result.column_names:
                labels.setdefault(item.unalias().name.casefold(), item.alias_or_name)
            elif item.alias:
                labels.pop(item.alias.casefold(), None)
        for table in self._suspects:
            shared = {name: labels[name.casefold()] for name in map(str, frames[table]) if name.casefold() in labels}
            keys = [self.database.tables[table].primary_key, list(shared)]
            for names in (*keys, *(key.columns for key in self.database.keys_from(table))):
                if names and set(names) <= set(shared):
                    yield table, {name: shared[name] for name in names}


def assertions_of(database: Database) -> list[Assertion]:
    """The `assert` rules of a database and of its tables."""
    return [Assertion(query, database) for query in database.assertions]
