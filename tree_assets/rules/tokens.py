"""SQL as tokens or as sqlglot's tree, so that a word is never taken for a part of a literal, a name or a comment."""

from functools import cache
from typing import Any

from sqlglot import Dialect, Tokenizer, parse_one

# These are the dialects that sqlglot names otherwise than SQLAlchemy or a catalog does.
_SQLGLOT_DIALECTS = {"postgresql": "postgres", "mariadb": "mysql", "files": "sqlite"}


def parse_sql(sql: str, dialect: str) -> Any:
    """Parse a statement or an expression. A dialect that sqlglot does not know is read as standard SQL."""
    return parse_one(sql, read=Dialect.get(_SQLGLOT_DIALECTS.get(dialect, dialect)))


@cache
def tokenizer(dialect: str) -> Tokenizer:
    """The tokenizer for a dialect."""
    known = Dialect.get_or_raise(_SQLGLOT_DIALECTS.get(dialect, dialect))
    # Sqlglot would take the rest of a command that it does not parse, such as SQLite's REPLACE, for one string.
    return type("Tokenizer", (known.tokenizer_class,), {"COMMANDS": set()})(known)
