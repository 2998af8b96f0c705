"""A CHECK constraint that the rule language cannot say, as a query in DuckDB's SQL."""

from dataclasses import dataclass
from typing import Any

import sqlglot
from sqlglot import exp

from tree_assets.rules.sql import columns_in
from tree_assets.rules.tokens import parse_sql


@dataclass(frozen=True)
class CheckQuery:
    """A query that returns the rows which break a check, with the columns and the literals that it names."""

    sql: str
    columns: list[str]
    literals: list[str]


def check_query(check: str, table: str, dialect: str, names: list[str]) -> CheckQuery | None:
    """Translate a check over the columns with these `names`. Give None if it cannot be parsed, or names none."""
    try:
        condition = parse_sql(check, dialect)
        for node in list(condition.find_all(exp.Cast, exp.Introducer, exp.Anonymous))[::-1]:
            if (plain := _plain(node)) is not node:
                condition = plain if node is condition else condition
                node.replace(plain)
        if not (columns := list(dict.fromkeys(columns_in(condition, names)))) or "" in columns:
            return None
        query = exp.select(*(exp.column(name, quoted=True) for name in columns)).from_(exp.table_(table, quoted=True))
        sql = query.where(exp.not_(exp.paren(condition))).sql(
            "duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE, comments=False
        )
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    return CheckQuery(sql, columns, [literal.name for literal in condition.find_all(exp.Literal)])


def _plain(node: Any) -> Any:
    """Respell what DuckDB lacks: a literal's character set, a text's bytes, and a cast to an enum or to citext."""
    if isinstance(node, exp.Introducer):
        return node.expression
    if isinstance(node, exp.Anonymous):
        return (
            exp.Anonymous(this="strlen", expressions=node.expressions) if node.name.lower() == "octet_length" else node
        )
    return node.this if node.to.this == exp.DataType.Type.USERDEFINED else node
