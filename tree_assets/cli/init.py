"""`tree-assets init`: a config that lists what was inferred, for a person to review once."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from tree_assets.config.database import DatabaseConfig, declared_options
from tree_assets.config.project import name_after
from tree_assets.constraints.discovery.infer import find_invariants
from tree_assets.constraints.suggest import as_rule, suggest_limits
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.files import atomic_write
from tree_assets.core.objects import path_or_url
from tree_assets.frames.columns import require_columns
from tree_assets.generators.options import SynthesizerOptions
from tree_assets.io.databases.folder import holds_a_database
from tree_assets.io.databases.location import DATABASE_SUFFIXES
from tree_assets.io.databases.snapshot import snapshot
from tree_assets.io.read import read_table
from tree_assets.relational.source.description import Database, ForeignKey, describe
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.public import suggest_public
from tree_assets.relational.source.schemas import table_schema
from tree_assets.relational.source.suggest import suggest_keys
from tree_assets.schema.entities import suggest_order
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import Schema, infer_schema

_CONFIG = """\
# Paths are relative to this file. `tree-assets run` writes the results, and `tree-assets ui` shows them.
# output: output
# store: .tree_assets
{section}:
  {name}:
    source: {source}
{body}
    # checks: {{max_membership_auc: 0.6}}
    # schedule: "0 3 * * *"
    # watch: true  # run when the source changes
"""
_TABLE = """\
    {target}
    {entity}
    {order_by}

    # Review each kind. These are modelled: number, decimal, boolean, category, label, date, datetime, duration.
    # These are invented, so that no real value is copied: id, email, name, username, phone, address, postcode, text.
    # drop leaves one out. A column also takes min, max, nullable, unique and values: comments show what holds today.
    columns:
{columns}
    strict: true  # a column that is not listed above, which may be personal, blocks the run

    # Rules hold in every row of the copy. {rules}
    # max_bad_rows: 0.001  # drop and report up to this share of rows that break a rule

    # synthesize: {{rows: 10000, format: csv}}  # or false
    {predict}"""
_DATABASE = """\
    subject: {subject}  # whom privacy is about

    # {keys}
    # Nothing is public unless you say so. A public table is copied as it is. `TABLE: false` leaves one out.
    # Review each kind. To change one, uncomment `columns` and its line. drop leaves a column out.
    tables:
{tables}

    # Totals, repeated values and dates in order are found without being told. You can also declare them:
    # rules:
    #   - orders.total == sum(lines.price * lines.quantity)
    # synthesize: {{scale: 0.1, to: {{url_env: STAGING_URL}}}}"""


def write_config(config: Path, path: Path | None, url_env: str | None, schema: str | None, **flags: Any) -> None:
    """Write the config of a table's file, or of a database. The `flags` are the options that describe a table."""
    if bool(path) == bool(url_env):
        raise TreeAssetsError(
            "Give a file or a folder, or else --url-env with the variable that holds a database's URL."
        )
    if config.exists():
        raise TreeAssetsError(f"{config} exists already. Remove it, or name another file with --config.")
    reading = {name: flags.pop(name) for name in ("sheet", "encoding", "header")}
    source = {"path": path, "url_env": url_env, "schema": schema, **reading}
    source = {key: value for key, value in source.items() if value}
    if path and not (schema or is_database(path)):
        section, body = "tables", _describe_table(path, read_table(path, **reading), **flags)
    elif any((flags | reading).values()):
        raise TreeAssetsError("For a database, `init` takes only --url-env, --schema and --config.")
    else:
        section, body = "databases", _describe_database(source)
    if path:
        is_relative = (place := path_or_url(path)) == path and not path.is_absolute()
        source["path"] = os.path.relpath(path, config.parent) if is_relative else str(place)
    name = as_yaml(name_after(path or _database_name(str(url_env))))
    shown = as_yaml(source["path"] if list(source) == ["path"] else source)
    with atomic_write(config) as temporary:
        temporary.write_text(_CONFIG.format(section=section, name=name, source=shown, body=body), encoding="utf-8")


def is_database(source: Path) -> bool:
    return source.suffix.lower() in DATABASE_SUFFIXES or holds_a_database(source)


def _database_name(url_env: str) -> Path:
    from tree_assets.io.sql import database_url

    return Path("/", database_url(url_env).database or "database")


def _describe_table(
    path: Path,
    frame: pd.DataFrame,
    target: str | None,
    time: str | None,
    entity: tuple[str, ...],
    order_by: tuple[str, ...],
) -> str:
    if time and not target:
        raise TreeAssetsError("--time says how predictions are tested. Name the column to predict with --target.")
    try:
        require_columns([time] if time else [], frame.columns, "The time column")
        schema = _schema(frame, list(entity), list(order_by), target)
    except TreeAssetsError as error:
        raise TreeAssetsError(f"{path_or_url(path)}: {error}") from None
    return _TABLE.format(
        target=f"target: {as_yaml(target)}" if target else "# target: COLUMN  # the column to predict",
        entity=_setting("entity", schema.entity, "whose rows form one history. Privacy counts these, not rows"),
        order_by=_setting("order_by", schema.order_by, "the date or number that orders a history"),
        columns="\n".join(f"      {line}" for line in _column_lines(schema, suggest_limits(frame, schema))),
        rules="\n    # ".join(_rule_lines(frame, schema)),
        predict=f"predict: {as_yaml({'time': time})}" if time else "# predict: {time: COLUMN, exclude: [COLUMN]}",
    )


def _describe_database(source: dict[str, Any]) -> str:
    given = DatabaseConfig.parse({"source": source})
    with snapshot(given.source.location) as (catalog, read):
        frames = {name: read(name, {}, ())[0] for name in catalog.tables}
    if is_suggested := not any(table.foreign_keys for table in catalog.tables.values()):
        primary, keys = suggest_keys(frames)
        tables = {
            name: {
                "primary_key": table.primary_key or primary[name],
                "foreign_keys": [_key(key, []) for key in keys if key.child == name],
            }
            for name, table in catalog.tables.items()
        }
        given = DatabaseConfig.parse({"source": source, "tables": tables})
    database = describe(declared_options(given, catalog), catalog.tables)
    schemas = {name: table_schema(database, name, frame) for name, frame in frames.items()}
    joins = JoinIndex(database, frames)
    public = suggest_public(joins, schemas)
    return _DATABASE.format(
        subject=as_yaml(joins.subject),
        keys="These keys are suggested by the names and the values. Correct them, and add any that are missing."
        if is_suggested
        else "The source declares the keys in the comments. A key that you write adds to them, or replaces one.",
        tables="\n".join(
            f"      {line}"
            for name in database.order
            for line in _table_lines(name, database, schemas[name], name in public, is_suggested)
        ),
    )


def _table_lines(
    name: str, database: Database, schema: Schema, looks_public: bool, is_suggested: bool
) -> Iterator[str]:
    table, mark = database.tables[name], "  " if is_suggested else "  # "
    yield f"{as_yaml(name)}:"
    if looks_public:
        yield "  # public: true  # It looks public: many subjects share its rows, and no column seems personal."
    if table.primary_key:
        yield f"{mark}primary_key: {as_yaml(_bare_if_single(table.primary_key))}"
    if keys := database.keys_from(name):
        yield f"{mark}foreign_keys:"
        yield from (f"{mark}  - {as_yaml(_key(key, database.tables[key.parent].primary_key))}" for key in keys)
    if schema.columns:
        yield "  # columns:"
        yield from (f"  #   {line}" for line in _column_lines(schema, {}))


def _key(key: ForeignKey, primary_key: list[str]) -> dict[str, object]:
    references = {} if list(key.references) == primary_key else {"references": _bare_if_single(list(key.references))}
    return {"columns": _bare_if_single(list(key.columns)), "table": key.parent, **references}


def _bare_if_single(names: list[str]) -> object:
    return names[0] if len(names) == 1 else names


def _schema(frame: pd.DataFrame, entity: list[str], order_by: list[str], target: str | None) -> Schema:
    """Fit the schema that the config will give. The entity and the order are inferred where none is named."""
    schema = infer_schema(frame, TableOptions.parse({"entity": entity or None}), target)
    if not (schema.entity or order_by):
        return schema
    histories = {"entity": schema.entity, "order_by": order_by or suggest_order(frame, schema)}
    return infer_schema(frame, TableOptions.parse(histories), target)


def _setting(key: str, names: list[str], meaning: str) -> str:
    setting = f"{key}: {as_yaml(_bare_if_single(names))}" if names else f"# {key}: COLUMN"
    return f"{setting}  # {meaning}"


def _column_lines(schema: Schema, limits: dict[str, Any]) -> Iterator[str]:
    for column in schema.columns:
        options = {"kind": column.kind} | ({"format": column.format} if column.format else {})
        hint = f"  # {as_yaml(limits[column.name])[1:-1]}" if limits.get(column.name) else ""
        yield f"{as_yaml(column.name)}: {as_yaml(options)}{hint}"


def _rule_lines(frame: pd.DataFrame, schema: Schema) -> list[str]:
    found = find_invariants(frame, schema, SynthesizerOptions().settings.encoding.min_category_count)
    if not found:
        return ["For example:", "rules:", "  - start <= end", '  - if status == "paid" then balance == 0']
    rules = [(as_rule(invariant, frame), invariant.text) for invariant in found]
    return [
        "It keeps those below without being told.",
        "Uncomment one to have the source checked against it too. `- ignore: TEXT` turns one off.",
        "rules:",
        *(f"  - {as_yaml(rule)}" for rule, _ in rules if rule),
        *(
            f"  # {as_yaml(text)}  (kept, but cannot be a rule: it is a look-up, or a few rows break it)"
            for rule, text in rules
            if not rule
        ),
    ]


def as_yaml(value: object) -> str:
    """Write a value on one line, with quotes only where they are needed. JSON is YAML too."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {as_yaml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_yaml, value)) + "]"
    if isinstance(value, str) and re.fullmatch(r"[\w./][\w ./<>=+*-]*", value) and yaml.safe_load(value) == value:
        return value
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=not str(value).isprintable(), default=str)
