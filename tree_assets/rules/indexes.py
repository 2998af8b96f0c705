"""A unique index over an expression or over some rows, and an EXCLUDE constraint, as the rules that keep them."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import sqlglot
from sqlglot import exp

from tree_assets.rules.sql import columns_in, translate_condition, unwrapped
from tree_assets.rules.tokens import parse_sql
from tree_assets.rules.tree import Condition

_RANGES = {"daterange", "tsrange", "tstzrange", "int4range", "int8range", "numrange"}


@dataclass
class Index:
    """No two rows that meet `where` may agree in all the `columns`, if they also overlap `during` a period.

    Attributes
    ----------
    columns : list of str
        Those that the index reads. Rows that agree in them clash, though with expressions so may others.
    during : list of str
        The start and the end of the period, or a column of ranges.
    is_inclusive : bool
    is_partial : bool
    where : Condition, optional
        The condition of a partial index, if the rule language can say it.
    query : str, optional
        If the other fields say less than the index does, this returns the rows that clash.
    is_understood : bool
        Whether the fields say all that the index does.
    """

    columns: list[str] = field(default_factory=list)
    during: list[str] = field(default_factory=list)
    is_inclusive: bool = False
    is_partial: bool = False
    where: Condition | None = None
    query: str | None = None
    is_understood: bool = True


def index_statements(statement: str) -> list[str]:
    """The statement if it creates a unique index, or else one that adds each EXCLUDE that PostgreSQL wrote in it."""
    if statement.upper().split()[:2] == ["CREATE", "UNIQUE"]:
        return [statement]
    constraints = re.findall(r'constraint (?:\w+|"[^"]*") EXCLUDE USING .*?(?=, constraint |\)$)', statement, re.DOTALL)
    return [f"alter table t add {constraint}" for constraint in constraints]


def read_index(statement: str, table: str, dialect: str, names: list[str], integers: Collection[str]) -> Index | None:
    """Read one of the `index_statements`. Give None for a unique index that only lists columns."""
    try:
        parameters = parse_sql(statement, dialect).find(exp.IndexParameters)
    except (sqlglot.errors.SqlglotError, RecursionError):
        parameters = None
    if not parameters:
        return Index(is_understood=False)
    index, equal, where = Index(), list[Any](), parameters.args.get("where")
    for element in parameters.args["columns"]:
        part, operator = _element(element)
        if operator == "=":
            equal.append(part)
        elif operator == "&&" and not index.during and (isinstance(part, exp.Column) or part.name.lower() in _RANGES):
            index.during, index.is_inclusive = columns_in(part, names), "]'" in part.sql()
        else:
            return Index(is_understood=False)
    index.columns = list(dict.fromkeys(name for part in equal for name in columns_in(part, names)))
    index.is_partial, index.where = bool(where), where and translate_condition(where.this, names, integers)
    is_plain = all(isinstance(part, exp.Column) for part in equal)
    if is_plain and not (where or index.during):
        return None
    if not is_plain or (where and not index.where):
        index.query, index.is_understood = None if index.during else _query(table, equal, where), not index.during
    return index


def _element(element: Any) -> tuple[Any, str]:
    """An index's expression without its order and operator class, and the operator by which two rows clash in it."""
    operator = element.args["op"].name if isinstance(element, exp.WithOperator) else "="
    while isinstance(element, exp.WithOperator | exp.Ordered | exp.Opclass | exp.Paren):
        element = element.this
    is_text_cast = isinstance(element, exp.Cast) and element.to.is_type(*exp.DataType.TEXT_TYPES)
    return unwrapped(element) if is_text_cast else element, operator


def _query(table: str, parts: list[Any], where: Any) -> str:
    """The rows that repeat an earlier one in these expressions, in DuckDB's SQL."""
    repeats = exp.Window(this=exp.RowNumber(), partition_by=[part.copy() for part in parts]) > 1
    filled = [exp.paren(part).is_(exp.null()).not_() for part in parts]
    query = exp.select("*").from_(exp.table_(table, quoted=True)).where(*filled, *([where.this] if where else ()))
    return query.qualify(repeats).sql("duckdb")
