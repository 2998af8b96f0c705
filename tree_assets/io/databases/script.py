"""The user's script that runs after a destination is filled, in the same transaction."""

import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa
from sqlglot import TokenType
from sqlglot.errors import TokenError
from sqlglot.tokens import Token

from tree_assets.core.errors import TreeAssetsError
from tree_assets.io.databases.server import Server
from tree_assets.rules.tokens import tokenizer

_FRAMING = re.compile(r"(begin|start transaction|commit|end)\b", re.IGNORECASE)
_ABORTING = re.compile(r"(rollback|abort|prepare transaction)\b(?!( \w+)? to\b)", re.IGNORECASE)
_MISSPELT = r"syntax|no such column|no column named|column .* does not exist|unknown column"
_NO_TABLE = r"no such table|relation .* does not exist|table .* doesn't exist"


def run_script(database: Server, path: Path, has_full_schema: bool) -> None:
    """Run each statement of a file.

    A dry run has no rows, and without `has_full_schema` no views either, so a good script may fail in it. It then
    raises only for a mistake that these would not mend.
    """
    statements = list(_statements(path, database))
    for line, statement in statements:
        try:
            database.run_for_user(statement)
        except sa.exc.DBAPIError as error:
            reason = str(error.orig).strip().partition("\n")[0].rstrip(".")
            mistakes = f"{_MISSPELT}|{_NO_TABLE}" if has_full_schema else _MISSPELT
            if database.is_dry_run and not re.search(mistakes, reason, re.IGNORECASE):
                if statement.lower().startswith(("create", "alter")):  # Later statements may need what it makes.
                    return
                continue
            reason = re.sub(r" near '.*", "", reason)  # MySQL quotes the rest, which may hold a password.
            raise _refusal(path, line, f"failed: {reason}") from None


def _statements(path: Path, database: Server) -> Iterator[tuple[int, str]]:
    """Each statement with its line. A BEGIN or COMMIT is passed over, since the script is in a transaction already."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        tokens = tokenizer(database.dialect).tokenize(text)
    except OSError as error:
        raise TreeAssetsError(f"Cannot read {path}, which `after` names: {error.strerror}.") from None
    except (UnicodeError, TokenError):
        raise TreeAssetsError(f"{path}, which `after` names, is not UTF-8 text, or has an unclosed quote.") from None
    for statement in _split(text, tokens, database.dialect):
        words, line = [token.text for token in statement], text.count("\n", 0, statement[0].start) + 1
        if _FRAMING.match(start := " ".join(words[:3])):
            continue
        if _ABORTING.match(start):
            raise _refusal(path, line, "would end the transaction")
        if reason := database.why_not_undone(words):
            raise _refusal(path, line, f"could not be rolled back, since {reason}")
        yield line, text[statement[0].start : statement[-1].end + 1]


def _split(text: str, tokens: list[Token], dialect: str) -> Iterator[list[Token]]:
    statement: list[Token] = []
    for token in tokens:
        if token.token_type != TokenType.SEMICOLON:
            statement.append(token)
        elif statement:
            # The body of a SQLite trigger has semicolons of its own.
            if dialect == "sqlite" and not sqlite3.complete_statement(text[statement[0].start : token.end + 1]):
                continue
            yield statement
            statement = []
    if statement:
        yield statement


def _refusal(path: Path, line: int, problem: str) -> TreeAssetsError:
    return TreeAssetsError(f"The statement on line {line} of {path.name} {problem}. Nothing was written.")
