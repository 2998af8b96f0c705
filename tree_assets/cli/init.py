"""`tree-assets init`: a config that lists what was inferred, for a person to review once."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from tree_assets.cli.init_database import describe_database
from tree_assets.cli.terminal import printable
from tree_assets.cli.yaml_text import as_yaml, bare_if_single
from tree_assets.config.project import name_after
from tree_assets.constraints.discovery.infer import find_invariants
from tree_assets.constraints.suggest import as_rule, suggest_limits, suggest_series
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.files import atomic_write
from tree_assets.core.objects import path_or_url
from tree_assets.frames.columns import require_columns
from tree_assets.generators.options import SynthesizerOptions
from tree_assets.io.databases.folder import holds_a_database
from tree_assets.io.databases.location import DATABASE_SUFFIXES, Location
from tree_assets.io.databases.snapshot import schemas_with_tables
from tree_assets.io.read import read_table
from tree_assets.quality.wording import in_words
from tree_assets.schema.entities import suggest_order
from tree_assets.schema.options import TableOptions
from tree_assets.schema.structures.notations import find_notation, kind_of
from tree_assets.schema.table import Schema, infer_schema

_CONFIG = """\
# Paths are relative to this file. `tree-assets run` writes the results, and `tree-assets ui` shows them.
# output: output
# store: .tree_assets
{section}:
  {name}:
    source: {source}
    # `init` read the real rows to write this file, which differential privacy does not allow. So the next line makes
    # `run` refuse `epsilon`. It has no other effect.
    read_from_rows: true
{body}
    # checks: {{max_membership_auc: 0.6}}
    # schedule: "0 3 * * *"
    # watch: true  # run when the source changes
"""
_TABLE = """\
    {target}
    {entity}
    {order_by}

    # Check each kind. These are modelled: number, decimal, boolean, category, label, date, datetime, duration.
    # These are invented, so that no real value is copied: id, email, name, username, phone, address, postcode, text.
    # `kind: drop` leaves a column out. You can add min, max, nullable, unique and values. Each comment shows those
    # that the source obeys today.
    columns:
{columns}
    strict: true  # a column that is not listed above, which may be personal, blocks the run

    # Rules hold in every row of the copy. {rules}
    # max_bad_rows: 0.001  # drop and report up to this share of rows that break a rule

    # synthesize: {{rows: 10000, format: csv}}  # or false
    {predict}"""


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
        if not schema and (schemas := schemas_with_tables(Location(path, url_env))):
            source["schema"] = schemas
        section, body = "databases", describe_database(source)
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
        entity=_setting("entity", schema.entity, "rows with the same value are one person's history"),
        order_by=_setting("order_by", schema.order_by, "the date or number that orders a history, or a single series"),
        columns="\n".join(f"      {line}" for line in _column_lines(schema, frame, suggest_limits(frame, schema))),
        rules="\n    # ".join(_rule_lines(frame, schema)),
        predict=f"predict: {as_yaml({'time': time})}" if time else "# predict: {time: COLUMN, exclude: [COLUMN]}",
    )


def _schema(frame: pd.DataFrame, entity: list[str], order_by: list[str], target: str | None) -> Schema:
    """Fit the schema that the config will give. The entity and the order are inferred where none is named."""
    schema = infer_schema(frame, TableOptions.parse({"entity": entity or None}), target)
    if not (schema.entity or (order_by := order_by or suggest_series(frame, schema))):
        return schema
    histories = {"entity": schema.entity or None, "order_by": order_by or suggest_order(frame, schema)}
    return infer_schema(frame, TableOptions.parse(histories), target)


def _setting(key: str, names: list[str], meaning: str) -> str:
    setting = f"{key}: {as_yaml(bare_if_single(names))}" if names else f"# {key}: COLUMN"
    return f"{setting}  # {meaning}"


def _column_lines(schema: Schema, frame: pd.DataFrame, limits: dict[str, Any]) -> Iterator[str]:
    for column in schema.columns:
        kind = kind_of(notation) if (notation := find_notation(frame[column.name])) else column.kind
        options = {"kind": kind} | ({"format": column.format} if column.format else {})
        hint = f"  # {as_yaml(limits[column.name])[1:-1]}" if limits.get(column.name) else ""
        yield f"{as_yaml(column.name)}: {as_yaml(options)}{hint}"


def _rule_lines(frame: pd.DataFrame, schema: Schema) -> list[str]:
    found = find_invariants(frame, schema, SynthesizerOptions().settings.encoding.min_category_count)
    if not found:
        return ["For example:", "rules:", "  - start <= end", '  - if status == "paid" then balance == 0']
    rules = [(as_rule(invariant, frame), invariant.text) for invariant in found]
    return [
        "Those below were found in the rows, and the copy obeys them already.",
        "Uncomment one to have the source checked against it too. To drop one, write `- ignore: <the rule>`.",
        "rules:",
        *(f"  - {as_yaml(rule)}" for rule, _ in rules if rule),
        *(
            f"  # {as_yaml(text)}  (cannot be declared; {printable(in_words(text)) or 'a few real rows break it'})"
            for rule, text in rules
            if not rule
        ),
    ]
