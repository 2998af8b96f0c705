"""SQL as tokens, so that a word is never mistaken for a part of a literal, a quoted name or a comment."""

from functools import cache

from sqlglot import Dialect, Tokenizer

_SQLGLOT_DIALECTS = {"postgresql": "postgres", "mariadb": "mysql", "files": "sqlite"}


@cache
def tokenizer(dialect: str) -> Tokenizer:
    """The tokenizer for a dialect, as SQLAlchemy or a catalog names it."""
    known = Dialect.get_or_raise(_SQLGLOT_DIALECTS.get(dialect, dialect))
    # Sqlglot would take the rest of a command that it does not parse, such as SQLite's REPLACE, for one string.
    return type("Tokenizer", (known.tokenizer_class,), {"COMMANDS": set()})(known)
