"""Removing real values from a schema's DDL, so that the copy's tables, views and indexes can be created from it.

Comments are removed. A `CHECK` or an enum that names a protected value is dropped whole, since a list with gaps would
show which values are rare. Any other literal is replaced. A statement with such a value in an identifier is left out.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd
from sqlglot import TokenType

from tree_assets.core.errors import listed
from tree_assets.io.databases.catalog import Catalog, SqlTable
from tree_assets.quality.leaks.protected import ProtectedValues
from tree_assets.quality.leaks.statements import BYTES, DATE, HIDDEN, Statement, find_real_tokens, quoted, statements_of
from tree_assets.schema.kinds.recognition import personal_kind

_LIFTED = {"CHECK": "CHECK (1 = 1)", "ENUM": "TEXT"}
_UUID = r"(?i)[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}"


def scrub_schema(catalog: Catalog, protected: ProtectedValues) -> tuple[Catalog, list[str]]:
    """The catalog without comments and protected values, and a note that names what was changed for such a value."""
    texts = statements_of(catalog)
    statements = [Statement.read(sql, catalog.dialect) for sql in sorted(set().union(*texts.values()))]
    labels = set(_labels_to_lift(catalog, protected))
    found = {}
    for statement, real in zip(statements, find_real_tokens(statements, protected), strict=True):
        matching = (place for place, token in enumerate(statement.tokens) if token.text in labels)
        found[statement.sql] = {*real, *filter(statement.is_text, matching)}
    scrubbed = {statement.sql: _scrubbed(statement, found[statement.sql]) for statement in statements}
    result = replace(
        catalog,
        tables={name: _table(table, scrubbed, found) for name, table in catalog.tables.items()},
        types={name: scrubbed[sql] for name, sql in catalog.types.items() if scrubbed[sql]},
        functions={name: scrubbed[sql] for name, sql in catalog.functions.items() if scrubbed[sql]},
        extras={name: scrubbed[sql] for name, sql in catalog.extras.items() if scrubbed[sql]},
    )
    changed = [name for name in texts if any(found[sql] or not scrubbed[sql] for sql in texts[name])]
    note = (
        f"Real values were taken out of the definitions of {listed(changed)}: checks and enums that name one are "
        "lifted, and other literals are replaced. To keep a value that is no secret, list it under its column's "
        "`values`."
    )
    return result, [note] if changed else []


def lists_people(column: str, labels: Sequence[object]) -> bool:
    """Whether the labels of an enum or a `CHECK` are names, addresses or phone numbers."""
    return personal_kind(column, pd.Series(labels, dtype="str")) in ("name", "email", "phone", "address")


def _labels_to_lift(catalog: Catalog, protected: ProtectedValues) -> Iterator[str]:
    """The labels of each enum that the copy's invented values would break, or that lists people whom no row has."""
    for name, table in protected.tables.items():
        for column in (column for column in catalog.tables[name].columns if column.values and not table.is_public):
            fitted = table.columns.get(column.name)
            if (fitted and fitted.kind not in ("category", "boolean")) or lists_people(column.name, column.values):
                labels = pd.Series(column.values, dtype="str")
                yield from labels[~protected.is_published(labels)]


def _table(table: SqlTable, scrubbed: Mapping[str, str], found: Mapping[str, Collection[int]]) -> SqlTable:
    """Give a table its scrubbed statements. If its CREATE was left out, it will be made from its columns and keys."""
    create = [scrubbed[sql] for sql in table.create]
    return replace(
        table,
        columns=[
            replace(column, values=[]) if any(found[quoted(label)] for label in column.values) else column
            for column in table.columns
        ],
        checks=[scrubbed[check] for check in table.checks if scrubbed[check] and not found[check]],
        create=list(filter(None, create)) if all(create[:1]) else [],
        constrain=[scrubbed[sql] for sql in table.constrain if scrubbed[sql]],
    )


def _scrubbed(statement: Statement, real: Collection[int]) -> str:
    """The statement's new text, which is empty if it must be left out."""
    gaps = [gap if not gap.strip() else "\n" if "\n" in gap else " " for gap in statement.gaps]
    words = [statement.sql[token.start : token.end + 1] for token in statement.tokens]
    remaining = set(real)
    for start, stop in _lists(statement):
        if not remaining.isdisjoint(range(start, stop)):
            words[start:stop] = [_LIFTED[words[start].upper()], *[""] * (stop - start - 1)]
            gaps[start + 1 : stop] = [""] * (stop - start - 1)
            remaining -= set(range(start, stop))
            if [word.upper() for word in words[:2]] == ["CREATE", "TYPE"]:
                words[1] = "DOMAIN"  # PostgreSQL's name for a type that is plain text.
    for place in remaining:
        if not (neutral := _neutral(statement, place)):
            return ""
        words[place] = neutral
    return "".join(gap + word for gap, word in zip(gaps, [*words, ""], strict=True)) if words else ""


def _lists(statement: Statement) -> Iterator[tuple[int, int]]:
    """The range of tokens of each `CHECK (…)` and `ENUM (…)`."""
    tokens, opened = statement.tokens, []
    for place, token in enumerate(tokens):
        if token.token_type == TokenType.L_PAREN:
            opened.append(place)
        elif token.token_type == TokenType.R_PAREN and opened and (start := opened.pop() - 1) >= 0:  # noqa: SIM102
            if statement.sql[tokens[start].start : tokens[start].end + 1].upper() in _LIFTED:
                yield start, place + 1


def _neutral(statement: Statement, place: int) -> str | None:
    """A harmless literal of the same type. A number or a date is rounded, so that it still works as a limit."""
    token = statement.tokens[place]
    is_text = statement.is_text(place)
    if token.token_type in BYTES:
        return "''"
    if re.fullmatch(DATE, token.text):
        return quoted(f"{token.text[:4]}-01-01")
    if statement.is_particular_measure(place):
        rounded = f"{float(f'{float(token.text):.1g}'):f}".rstrip("0").rstrip(".")
        return quoted(rounded) if is_text else rounded
    if re.fullmatch(_UUID, token.text):
        return quoted(re.sub(r"\w", "0", token.text))
    return quoted("{}" if token.text.startswith("{") else "[]" if token.text.startswith("[") else HIDDEN) * is_text
