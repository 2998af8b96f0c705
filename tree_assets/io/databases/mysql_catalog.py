"""What MySQL's information schema says of tables, and the statements that create them in another database."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import Any

from sqlglot import TokenType

from tree_assets.io.databases.catalog import Family, SqlColumn, SqlTable, integer_bounds
from tree_assets.io.databases.reflection import with_checked_json
from tree_assets.io.databases.server import Server
from tree_assets.rules.tokens import tokenizer

FIRST_SCHEMA = "`tree_assets_schema`"  # In a statement, this stands for the database that takes the first schema.

_COLUMNS = """select column_name as name, data_type as kind, column_type as spelt, collation_name as collation,
    character_maximum_length as length from information_schema.columns
    where table_schema = :schema and table_name = :name"""
_MARIADB_CHECKS = """select check_clause from information_schema.check_constraints
    where constraint_schema = :schema and table_name = :name"""
_KEYS = """select k.constraint_name, referenced_table_schema, k.referenced_table_name, update_rule, delete_rule,
        column_name, referenced_column_name
    from information_schema.key_column_usage k join information_schema.referential_constraints r
        on r.constraint_schema = :schema and r.table_name = :name and r.constraint_name = k.constraint_name
    where k.table_schema = :schema and k.table_name = :name and referenced_column_name is not null
    order by 1, ordinal_position"""
_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_FAMILIES: dict[str, Family] = {
    **dict.fromkeys(
        ["binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "point", "geometry"], "binary"
    ),
    "set": "other",
    "uuid": "uuid",
}
_ORIGIN = "\\x0000000001" + "01000000" + "00" * 16  # the point (0, 0), after its reference system and byte order
_PLACEHOLDERS = {"inet4": "0.0.0.0", "inet6": "::", "point": _ORIGIN, "geometry": _ORIGIN}
# The next key tells how many rows the source has, and a directory holds its files.
_PRIVATE_OPTIONS = re.compile(r"\s(AUTO_INCREMENT=\d+|(DATA|INDEX) DIRECTORY ?= ?'[^']*')")


def with_exact_types(server: Server, name: str, table: SqlTable, is_mariadb: bool) -> SqlTable:
    """Complete the table with its columns' ranges and collations, and with the checks that MariaDB keeps on columns."""
    schema, stored = server.locate(name)
    place = {"schema": schema, "name": stored}
    checks = sorted(check for (check,) in server.rows(_MARIADB_CHECKS, **place)) if is_mariadb else table.checks
    found = {row.name: row for row in server.rows(_COLUMNS, **place)}
    columns = [_completed(column, found[column.name]) for column in table.columns]
    return with_checked_json(replace(table, columns=columns, checks=checks))


def with_statements(server: Server, name: str, table: SqlTable) -> SqlTable:
    """Give the table the statements that create it, and add its keys to the other tables of the copy."""
    schema, stored = server.locate(name)
    declared = server.run(f"show create table {server.qualified(name)}")[0][1]
    body = _without_keys_and_comments(declared.removeprefix(f"CREATE TABLE {server.quoted(stored)}"))
    definitions, end, options = body.rpartition("\n)")
    create = f"create table {spelt(server, name)}{definitions}{end}{_PRIVATE_OPTIONS.sub('', options)}"
    keys, constrain = defaultdict(list), []
    for *key, column, reference in server.rows(_KEYS, schema=schema, name=stored):
        keys[tuple(key)].append((column, reference))
    for (label, home, parent, on_update, on_delete), pairs in keys.items():
        if home in server.schemas:
            columns, references = (server.quoted(*side) for side in zip(*pairs, strict=True))
            prefix = "" if home == schema else f"{FIRST_SCHEMA if home == server.schema else server.quoted(home)}."
            constrain.append(
                f"alter table {spelt(server, name)} add constraint {server.quoted(label)} foreign key ({columns}) "
                f"references {prefix}{server.quoted(parent)} ({references}) "
                f"on update {on_update} on delete {on_delete}"
            )
    return replace(table, create=[create], constrain=constrain)


def spelt(server: Server, name: str) -> str:
    """Quote a table's name without the first schema, which has another name in the destination."""
    schema, stored = server.locate(name)
    return server.quoted(stored) if schema == server.schema else server.qualified(name)


def _without_keys_and_comments(body: str) -> str:
    """Take the foreign keys and the comments out of a table's definition, in which each part has a line."""
    tokens = tokenizer("mysql").tokenize(body)
    words = [token for token in tokens if token.token_type != TokenType.EQ]
    cuts = [
        (token.start - 1, text.end + 1)
        for token, text in pairwise(words)
        if (token.token_type, text.token_type) == (TokenType.COMMENT, TokenType.STRING)
    ]
    cuts += [
        (body.rindex(",\n", 0, token.start), re.compile(r",?\n").search(body, token.start).start())  # type: ignore[union-attr]
        for token in tokens
        if token.token_type == TokenType.FOREIGN_KEY
    ]
    for start, stop in sorted(cuts, reverse=True):
        body = body[:start] + body[stop:]
    return body


def _completed(column: SqlColumn, found: Any) -> SqlColumn:
    column = replace(column, placeholder=_PLACEHOLDERS.get(found.kind))
    if found.kind in _BITS:
        return replace(column, bounds=integer_bounds(_BITS[found.kind], is_signed="unsigned" not in found.spelt))
    if found.kind in ("bit", "year"):
        bounds = (0, 2155) if found.kind == "year" else integer_bounds(int(found.spelt[4:-1]), is_signed=False)
        return replace(column, family="integer", bounds=bounds)
    if found.kind in _FAMILIES:
        return replace(column, family=_FAMILIES[found.kind], length=found.length if "binary" in found.kind else None)
    if column.family != "text" or column.values:
        return column
    parts = (found.collation or "bin").split("_")
    ignores = ["case"] * ("ci" in parts) + ["accents"] * ("ci" in parts and "as" not in parts)
    ignores += ["padding"] * ("nopad" not in parts and "0900" not in parts)
    return replace(column, length=found.length if found.kind == "tinytext" else column.length, ignores=ignores)
