"""`tree-assets init` for a database: a config with every table, its keys, and whether it looks public."""

import os
from collections.abc import Iterator
from pathlib import Path

from tree_assets.cli.init import as_yaml
from tree_assets.config.database import DatabaseConfig
from tree_assets.config.declared import declared_options
from tree_assets.config.project import name_after
from tree_assets.core.files import replacing
from tree_assets.relational.databases.description import Database, ForeignKey, describe
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.public import suggest_public
from tree_assets.relational.databases.schemas import table_schema
from tree_assets.relational.databases.suggest import suggest_keys
from tree_assets.tables.io.databases.folder import holds_a_database
from tree_assets.tables.io.databases.location import DATABASE_SUFFIXES, Location
from tree_assets.tables.io.databases.snapshot import snapshot
from tree_assets.tables.schema import Schema

_TEMPLATE = """\
# Paths are relative to this file. `tree-assets run` writes the results, and `tree-assets ui` shows them.
databases:
  {name}:
    source: {source}
    subject: {subject}  # whom privacy is about

    # {keys}
    # Nothing is public unless you say so. A public table is copied as it is. `TABLE: false` leaves one out.
    # Review each kind. To change one, uncomment `columns` and its line. drop leaves a column out.
    tables:
{tables}

    # Totals, repeated values and dates in order are found without being told. You can also declare them:
    # rules:
    #   - orders.total == sum(lines.price * lines.quantity)
    # synthesize: {{scale: 0.1, to: {{url_env: STAGING_URL}}}}
    # schedule: "0 3 * * *"
    # watch: true  # run when the source changes
"""


def is_database(source: Path) -> bool:
    return source.suffix.lower() in DATABASE_SUFFIXES or holds_a_database(source)


def write_database_config(source: dict[str, object], config: Path) -> None:
    """`source` is what the config will say, with its path relative to the current folder."""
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
    text = _TEMPLATE.format(
        name=as_yaml(_name(given.source.location)),
        source=as_yaml(_source(source, config)),
        subject=as_yaml(joins.subject),
        keys="These keys are suggested by the names and the values. Correct them, and add any that are missing."
        if is_suggested
        else "The source declares the keys in the comments. A key that you write adds to them, or replaces one.",
        tables="\n".join(
            f"      {line}"
            for name in database.order
            for line in _table(name, database, schemas[name], name in public, is_suggested)
        ),
    )
    with replacing(config) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _name(location: Location) -> str:
    from tree_assets.tables.io.sql import database_url

    return name_after(location.path or Path("/", database_url(str(location.url_env)).database or "database"))


def _source(source: dict[str, object], config: Path) -> object:
    given = {key: value for key, value in source.items() if value}
    if isinstance(path := given.get("path"), Path):
        given["path"] = str(path) if path.is_absolute() else os.path.relpath(path, config.parent)
    return given["path"] if list(given) == ["path"] else given


def _table(name: str, database: Database, schema: Schema, looks_public: bool, is_suggested: bool) -> Iterator[str]:
    table, mark = database.tables[name], "  " if is_suggested else "  # "
    yield f"{as_yaml(name)}:"
    if looks_public:
        yield "  # public: true  # It looks public: many subjects share its rows, and no column seems personal."
    if table.primary_key:
        yield f"{mark}primary_key: {as_yaml(_one_or_all(table.primary_key))}"
    if keys := database.keys_from(name):
        yield f"{mark}foreign_keys:"
        yield from (f"{mark}  - {as_yaml(_key(key, database.tables[key.parent].primary_key))}" for key in keys)
    if columns := schema.columns:
        yield "  # columns:"
        yield from (f"  #   {as_yaml(column.name)}: {{kind: {column.kind}}}" for column in columns)


def _key(key: ForeignKey, primary_key: list[str]) -> dict[str, object]:
    references = {} if list(key.references) == primary_key else {"references": _one_or_all(list(key.references))}
    return {"columns": _one_or_all(list(key.columns)), "table": key.parent, **references}


def _one_or_all(names: list[str]) -> object:
    return names[0] if len(names) == 1 else names
