"""`tree-assets init`: a config that lists what was inferred, for a person to review once."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from tree_assets.config.project import name_after
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.files import replacing
from tree_assets.core.objects import path_or_url
from tree_assets.diffusion.options import SynthesizerOptions
from tree_assets.tables.constraints.discovery.infer import find_invariants
from tree_assets.tables.constraints.suggest import as_rule, suggest_limits
from tree_assets.tables.entities import suggest_order
from tree_assets.tables.frames import require
from tree_assets.tables.io.read import read_table
from tree_assets.tables.options import TableOptions
from tree_assets.tables.schema import Schema, infer_schema

_TEMPLATE = """\
# Paths are relative to this file. `tree-assets run` writes the results, and `tree-assets ui` shows them.
# output: output
# store: .tree_assets
tables:
  {name}:
    source: {source}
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
    {predict}
    # checks: {{max_membership_auc: 0.6}}
    # schedule: "0 3 * * *"
    # watch: true  # run when the source changes
"""


def write_config(
    source: Path,
    config: Path,
    target: str | None,
    time: str | None,
    entity: tuple[str, ...],
    order_by: tuple[str, ...],
    **reading: Any,
) -> None:
    if time and not target:
        raise TreeAssetsError("--time says how predictions are tested. Name the column to predict with --target.")
    frame = read_table(source, **reading)
    try:
        require([time] if time else [], frame.columns, "The time column")
        schema = _schema(frame, list(entity), list(order_by), target)
    except TreeAssetsError as error:
        raise TreeAssetsError(f"{path_or_url(source)}: {error}") from None
    place = path_or_url(source)
    path = os.path.relpath(source, config.parent) if place == source and not source.is_absolute() else str(place)
    reading = {name: value for name, value in reading.items() if value}
    text = _TEMPLATE.format(
        name=as_yaml(name_after(source)),
        source=as_yaml({"path": path, **reading} if reading else path),
        target=f"target: {as_yaml(target)}" if target else "# target: COLUMN  # the column to predict",
        entity=_setting("entity", schema.entity, "whose rows form one history. Privacy counts these, not rows"),
        order_by=_setting("order_by", schema.order_by, "the date or number that orders a history"),
        columns="\n".join(_columns(frame, schema)),
        rules="\n    # ".join(_rules(frame, schema)),
        predict=f"predict: {as_yaml({'time': time})}" if time else "# predict: {time: COLUMN, exclude: [COLUMN]}",
    )
    with replacing(config) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _schema(frame: pd.DataFrame, entity: list[str], order_by: list[str], target: str | None) -> Schema:
    """The schema that the config will give, with the entity and the order that are inferred where none is named."""
    schema = infer_schema(frame, TableOptions.parse({"entity": entity or None}), target)
    if not (schema.entity or order_by):
        return schema
    histories = {"entity": schema.entity, "order_by": order_by or suggest_order(frame, schema)}
    return infer_schema(frame, TableOptions.parse(histories), target)


def _setting(key: str, names: list[str], meaning: str) -> str:
    return (
        f"{key}: {as_yaml(names[0] if len(names) == 1 else names)}" if names else f"# {key}: COLUMN"
    ) + f"  # {meaning}"


def _columns(frame: pd.DataFrame, schema: Schema) -> Iterator[str]:
    limits = suggest_limits(frame, schema)
    for column in schema.columns:
        options = {"kind": column.kind} | ({"format": column.format} if column.format else {})
        hint = f"  # {as_yaml(limits[column.name])[1:-1]}" if limits.get(column.name) else ""
        yield f"      {as_yaml(column.name)}: {as_yaml(options)}{hint}"


def _rules(frame: pd.DataFrame, schema: Schema) -> list[str]:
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
    """On one line, with quotes only where they are needed. JSON is YAML too."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {as_yaml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_yaml, value)) + "]"
    if isinstance(value, str) and re.fullmatch(r"[\w./][\w ./<>=+*-]*", value) and yaml.safe_load(value) == value:
        return value
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=not str(value).isprintable(), default=str)
