"""Trying a table's invented values against its SQL types and constraints, so that a copy does not fail after the fit.

Invention needs no model. So the trial's rows are the real ones, with each invented column as the copy will have it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.analyses.sandbox import as_arrow, sandbox
from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.columns import ReadColumns
from tree_assets.frames.dtypes import is_text, unboxed
from tree_assets.generators.invention import as_inventable
from tree_assets.io.databases.catalog import SqlTable
from tree_assets.io.databases.column_types import refusals
from tree_assets.pipeline.ops.snapshot import Enforced
from tree_assets.pipeline.ops.sql_constraints import is_written_late, unkept
from tree_assets.relational.layout import with_unique_inventions
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.keys import repeats
from tree_assets.relational.source.options import RelatedTableOptions
from tree_assets.relational.source.schemas import in_table, table_schema
from tree_assets.relational.text_limits import text_limits, within_limits
from tree_assets.rules.checks import CheckQuery, check_query
from tree_assets.schema.invention import invent_columns, link_invented
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.kinds.sensitive import sensitive_spans
from tree_assets.schema.options import AssertOptions, ColumnOptions

_MAX_ROWS = 5_000
_MAX_REMOVED = 0.05  # An `assert` removes the rows that break it, if they are few.
_FEW = 20  # A table of fewer rows is invented whole, and a value in fewer rows may be one person's.
_MARGIN = 1.1  # The number of a child's rows is drawn, so it may be more than `scale` says.
_NEAR = 10  # The range of a table that is invented whole is rounded up by at most this factor.
_MIN_EXCERPT = 6  # A shorter literal stands in some texts by chance.


def with_trial(
    name: str,
    database: Database,
    table: SqlTable,
    dialect: str,
    frame: pd.DataFrame,
    read: ReadColumns,
    notes: list[str],
    where: Enforced,
    scale: float,
) -> tuple[RelatedTableOptions, list[str]]:
    """Give the table's options and notes again, with what makes its copy load. Raise if nothing does.

    A text whose invented values would be refused is invented as a key instead, which keeps its form. A CHECK that no
    rule keeps becomes an `assert`. If the frame is a sample of the rows that `read` gives, `scale` is a multiple of it.
    """
    options = database.tables[name]
    if not (len(frame) and (where.checks or where.types)):
        return options, notes
    options = _within_types(name, database, table, frame) if where.types else options
    checks = dict(_usable_checks(name, options, table, dialect, frame, read, notes)) if where.checks else {}
    while True:
        trial = _Trial.of(
            name, replace(database, tables=database.tables | {name: options}), table, frame, checks, where.types, scale
        )
        if not (problem := next(trial.problems(), None)):
            break
        names, reason = problem
        given = {column: options.columns.get(column, ColumnOptions()) for column in names}
        texts = [c for c in names if c in trial.invented and is_text(frame[c]) and not given[c].kind]
        if not texts:
            raise TreeAssetsError(
                f"Table {name!r}: the values that the copy would have in {', '.join(map(repr, names))} {reason}, so it "
                "could not be loaded. Give the column another `kind`, a `template` or a `value`, lower `scale`, or "
                "make the table public."
            )
        keys = {column: given[column].model_copy(update={"kind": "id"}) for column in texts}
        options = options.model_copy(update={"columns": options.columns | keys})
    asserted = [
        AssertOptions.parse({"assert": query.sql})
        for check, query in checks.items()
        if unkept(f"CHECK ({check})") in notes and trial.may_break(query)
    ]
    kept = {unkept(f"CHECK ({check})") for check in checks}
    return options.model_copy(update={"rules": [*options.rules, *asserted]}), [
        note for note in notes if note not in kept
    ]


@dataclass(frozen=True)
class _Trial:
    """Rows that are as a copy's will be, in the columns that are invented or left out."""

    name: str
    table: SqlTable
    rows: pd.DataFrame
    invented: list[str]
    keys: list[str]  # those of the invented columns that are of kind id
    unique: list[str]  # those that must not repeat
    dropped: list[str]
    checks: dict[str, CheckQuery]
    enforces_types: bool

    @classmethod
    def of(
        cls,
        name: str,
        database: Database,
        table: SqlTable,
        frame: pd.DataFrame,
        checks: dict[str, CheckQuery],
        enforces_types: bool,
        scale: float,
    ) -> "_Trial":
        schema, options, is_tiny = table_schema(database, name, frame), database.tables[name], len(frame) < _FEW
        kept = with_unique_inventions(
            {column.name: column for column in schema.kept}, database.unique_sets(name), frame
        )
        limits = text_limits(database, name, table)
        checked = {column for query in checks.values() for column in query.columns}
        # A text that is cut to its length can fail only where it must be unique.
        limited = {
            c.name for c in table.columns if c.bounds or (c.length and getattr(limits.get(c.name), "is_unique", True))
        }
        columns = [
            as_inventable(column, frame[column.name]) if is_tiny else column
            for column in kept.values()
            if column.name in checked | limited and not _is_late(options, column.name)
        ]
        schema = replace(schema, columns=[column for column in columns if isinstance(column, Invented)])
        scale *= _MARGIN if database.keys_from(name) else 1
        total = len(frame) if is_tiny else max(round(len(frame) * scale), 1)
        positions = np.arange(max(total - _MAX_ROWS, 0), total)  # The last keys are the longest.
        rows = frame.iloc[positions % len(frame)].reset_index(drop=True)
        with in_table(name):
            schema = link_invented(rows, schema, len(rows) + 1)
            invented = invent_columns(
                schema, {column: rows[column].isna() for column in schema.names}, positions, total, 0
            )
        dropped = {
            column.name: pd.Series(None if column.nullable else column.blank, rows.index, "str")
            for column in table.columns
            if column.name in options.columns and options.columns[column.name].kind == "drop"
        }
        rows = within_limits(rows.assign(**invented), {column: limits[column] for column in limits.keys() & invented})
        return cls(
            name,
            table,
            rows.assign(**dropped),
            list(invented),
            schema.of_kind("id"),
            [column.name for column in schema.columns if column.declared.unique],
            list(dropped),
            checks,
            enforces_types,
        )

    def problems(self) -> Iterator[tuple[list[str], str]]:
        """Each reason for which the rows would be refused, with the columns that it concerns."""
        for column in (column for column in self.table.columns if column.name in self.invented):
            counts = refusals(replace(column, nullable=True, values=[]), pa.array(unboxed(self.rows[column.name])))
            if self.enforces_types and column.family != "binary":
                yield from (([column.name], reason) for reason, count in counts.items() if count)
            if column.name in self.unique and repeats(self.rows, [column.name]).any():
                yield [column.name], f"repeat, once they are cut to its {column.length} characters"
        for check, query in self.checks.items():
            names = [column for column in query.columns if column in (*self.invented, *self.dropped)]
            # A key that is drawn again is a later one, which is no likelier to pass.
            is_removable = not set(names) & {*self.dropped, *self.keys}
            # In a column that is mostly empty, it is the few values that count.
            rows = self.rows.dropna(subset=names, how="all") if is_removable else self.rows
            if names and len(rows) and (_broken_share(self.name, query, rows) or 0) > _MAX_REMOVED * is_removable:
                yield names, f"break CHECK ({check})"

    def may_break(self, query: CheckQuery) -> bool:
        """Whether a copy may break a check that passed the trial, as it may by any column that is modelled."""
        if set(query.columns) & set(self.dropped):
            return False
        return not set(query.columns) <= set(self.invented) or bool(_broken_share(self.name, query, self.rows))


def _within_types(name: str, database: Database, table: SqlTable, frame: pd.DataFrame) -> RelatedTableOptions:
    """Give a modelled number the limits of its type, if its values come near enough for a copy to pass them."""
    options, limits = database.tables[name], {}
    for column in (
        column for column in table.columns if frame[column.name].count() and not is_text(frame[column.name])
    ):
        largest = (
            float(10 ** Decimal(column.digits[0] - column.digits[1]) - 10 ** Decimal(-column.digits[1]))
            if column.digits
            else 0
        )
        low, high = column.bounds or (-largest, largest)
        if high and high < min(_NEAR * abs(float(frame[column.name].max())), 2**53):
            limits[column.name] = {"min": low, "max": high}
    numbers = table_schema(database, name, frame).of_kind("number", "decimal") if limits else []
    given = {column: options.columns.get(column, ColumnOptions()) for column in numbers if column in limits}
    limited = {
        column: ColumnOptions.parse(limits[column] | declared.model_dump(exclude_defaults=True))
        for column, declared in given.items()
    }
    return options.model_copy(update={"columns": options.columns | limited})


def _usable_checks(
    name: str,
    options: RelatedTableOptions,
    table: SqlTable,
    dialect: str,
    frame: pd.DataFrame,
    read: ReadColumns,
    notes: list[str],
) -> Iterator[tuple[str, CheckQuery]]:
    """The checks that no rule keeps, and that DuckDB can evaluate, as is shown by the real rows passing them."""
    dropped = {column for column, given in options.columns.items() if given.kind == "drop"}
    for check in table.checks:
        query = check_query(check, name, dialect, table.names)
        if not query or any(_is_late(options, column) for column in query.columns):
            continue
        is_unkept = unkept(f"CHECK ({check})") in notes or dropped & set(query.columns)
        if is_unkept and not _may_name_real_values(query, read) and _broken_share(name, query, frame) == 0:
            yield check, query


def _is_late(options: RelatedTableOptions, column: str) -> bool:
    given = options.columns.get(column, ColumnOptions())
    return is_written_late(given.model_dump(exclude_defaults=True), "")


def _may_name_real_values(query: CheckQuery, read: ReadColumns) -> bool:
    """The report shows the rules, so none may have a literal that is someone's. Such a CHECK is lifted in the copy."""
    literals = pd.Series([literal.strip("%") for literal in query.literals], dtype="str")
    is_long = (literals.str.len() >= _MIN_EXCERPT).to_numpy()
    for column in query.columns if len(literals) else ():
        counts = np.zeros(len(literals), int)
        for cells in (unboxed(batch[column].dropna()).astype("str") for batch in read([column])):
            counts += [
                (cells.str.contains(literal, case=False, regex=False) if is_excerpt else cells == literal).sum()
                for literal, is_excerpt in zip(literals, is_long, strict=True)
            ]
        if ((counts > 0) & (counts < _FEW) & (is_long | literals.str[:1].str.isalpha())).any():
            return True
    return bool(len(sensitive_spans(literals)))


def _broken_share(name: str, query: CheckQuery, rows: pd.DataFrame) -> float | None:
    """The fraction of the rows that break a check, or None if it cannot be evaluated."""
    try:
        with sandbox({name: as_arrow(rows, query.columns)}) as duckdb:
            return len(duckdb.sql(query.sql)) / len(rows)
    except TreeAssetsError:
        return None
