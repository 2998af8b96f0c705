"""What a table's SQL types and constraints ask of its copy, as the options that a user could have written."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pandas as pd

from tree_assets.constraints.violations import find_violations
from tree_assets.core.errors import TreeAssetsError
from tree_assets.fake.networks import are_network_addresses
from tree_assets.frames.dtypes import is_text
from tree_assets.frames.naming import has_word
from tree_assets.io.databases.catalog import OPAQUE, SqlColumn, SqlTable
from tree_assets.quality.leaks.scrubbing import lists_people
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.keys import repeats
from tree_assets.relational.source.options import RelatedTableOptions
from tree_assets.relational.source.validation import validate_lone
from tree_assets.rules.indexes import Index, read_index
from tree_assets.rules.sql import translate
from tree_assets.schema.codes import are_numbered_codes
from tree_assets.schema.declared.rules import RuleOptions, named_in
from tree_assets.schema.kinds.recognition import FEW_VALUES
from tree_assets.schema.kinds.sensitive import holds_secrets
from tree_assets.schema.options import (
    STRUCTURED,
    AssertOptions,
    ColumnOptions,
    ExclusionOptions,
    TableOptions,
    UniqueOptions,
)
from tree_assets.schema.structures.notations import find_notation, kind_of
from tree_assets.schema.structures.trees import PATH_NAMES
from tree_assets.schema.table import infer_schema

_COMMON = 20  # rows, for an array or a document to count as a category
_MAX_LABEL_WORDS = 3
_REPEATED = 5  # rows, for a listed value to be more than one person's

_Columns = dict[str, dict[str, Any]]


def with_constraints(
    name: str, database: Database, table: SqlTable, dialect: str, frame: pd.DataFrame
) -> tuple[RelatedTableOptions, list[str]]:
    """The table's options with those that its source implies, and notes on what the copy cannot keep.

    What the user wrote comes first. A constraint is taken only if it suits the columns' kinds, and if the source obeys
    it as a rule, which SQL's own comparisons do not ensure.
    """
    configured, foreign, notes = database.tables[name], set(database.foreign_columns(name)), []
    polymorphic = {key.columns[0] for key in configured.foreign_keys if key.tables}
    keys = foreign.union(*database.unique_sets(name), *table.unique)
    indexes = list(named_indexes(name, table, dialect))
    distinct = keys.union(*(index.columns for _, index in indexes)) - foreign
    kinds = {c.name: "id" for c in table.columns if c.name in distinct and _exceeds_floats(c, frame[c.name])}
    # Bytes are otherwise left blank, which a partial index would refuse.
    kinds |= {c.name: "id" for c in table.columns if c.name in distinct - keys and c.family == "binary"}
    kinds |= {column: "category" for column in _numbered_codes(name, database, table, frame) if column not in keys}
    written = {column: options.model_dump(exclude_defaults=True) for column, options in configured.columns.items()}
    columns, rules = {column: written.get(column, {}) for column in {*written, *table.names}}, list(configured.rules)
    for column in table.columns:
        implied = _of_type(column, frame[column.name], column.name in keys, column.name in foreign)
        implied |= {"kind": kinds[column.name]} if column.name in kinds else {}
        if (told := configured.columns.get(column.name)) and told.is_told:
            implied = {}
            _refuse_unfit_value(name, column, told)
        columns[column.name] = implied | columns[column.name]
        if implied.get("kind") == "drop" and "kind" not in written.get(column.name, ()) and frame[column.name].count():
            notes.append(f"Column {column.name!r} is left empty, since values of its type cannot be made up.")
    for text, more_columns, more_rules in _constraints(table, dialect):
        names = {*more_columns, *named_in(more_rules)}
        if any(columns.get(column, {}).get("kind") == "drop" for column in names):
            continue
        if not more_columns and names & polymorphic and not any(isinstance(rule, UniqueOptions) for rule in more_rules):
            continue
        is_opaque = any(is_written_late(columns.get(column, {}), text) for column in names)
        if any(_lists_real_values(frame[column], more.get("values")) for column, more in more_columns.items()):
            continue  # The copy's schema will be without that list.
        tried = {column: more_columns.get(column, {}) | columns.get(column, {}) for column in names}
        if names and not is_opaque and (names & foreign or _holds(frame, tried, more_rules)):
            columns, rules = columns | tried, rules + more_rules
        elif frame.filter(names or frame.columns).notna().any(axis=None):  # Empty cells break no constraint.
            notes.append(unkept(text))
    notes += [
        unkept(text)
        for text, index in indexes
        if not (index.is_understood and _keep_index(index, name, database, frame, columns, rules))
    ]
    options = {column: ColumnOptions.parse(columns[column]) for column in sorted(columns) if columns[column]}
    return configured.model_copy(update={"columns": options, "rules": rules}), list(dict.fromkeys(notes))


def unkept(text: str) -> str:
    """The note on a constraint that no rule keeps."""
    return f"The copy is not made to obey {text}. If a row breaks it, writing to a database fails."


def _numbered_codes(name: str, database: Database, table: SqlTable, frame: pd.DataFrame) -> list[str]:
    """The columns of integer codes, but for those that the config names, or that a CHECK ties to another column."""
    options = database.tables[name]
    named = [*options.columns, *options.order_by, *named_in([*options.rules, *chain(*database.rules.values())])]
    checked = (set(re.findall(r"\w+", check)).intersection(table.names) for check in table.checks)
    taken = {options.target, *(column.removeprefix(f"{name}.") for column in named)}
    taken = taken.union(*(columns for columns in checked if len(columns) > 1))
    return [column for column in table.names if column not in taken and are_numbered_codes(column, frame[column])]


def _keep_index(
    index: Index, name: str, database: Database, frame: pd.DataFrame, columns: _Columns, rules: list[RuleOptions]
) -> bool:
    """Add to the `columns` and the `rules` what keeps an index, and tell whether that could be done."""
    read = [*index.columns, *index.during, *(index.where.names if index.where else ())]
    if not set(read) <= set(frame) or any(columns[column].get("kind") == "drop" for column in read):
        return False
    options = TableOptions.parse({"columns": {column: columns[column] for column in read}, "entity": []})
    schema, foreign = infer_schema(frame[list(dict.fromkeys(read))], options), database.foreign_columns(name)
    invented = [c.name for c in schema.invented if c.name in index.columns and c.name not in foreign]
    if invented and not repeats(frame, invented[-1:]).any():
        columns[invented[-1]] = columns[invented[-1]] | {"unique": True}
    added: list[RuleOptions] = []
    if index.where or not index.is_partial:
        where, during = str(index.where) if index.where else None, index.during or None
        added.append(ExclusionOptions(unique=index.columns, where=where, during=during, inclusive=index.is_inclusive))
    # The saved model and the report hold the rules, and a literal that is compared with free text may be a real one.
    if index.query and not (invented and re.search(r"'[^']+'", index.query)):
        added.append(AssertOptions.parse({"assert": index.query}))
    try:
        validate_lone(RelatedTableOptions(rules=added), frame, schema)
    except TreeAssetsError:
        return False
    rules += added
    return bool(added)


def named_indexes(name: str, table: SqlTable, dialect: str) -> Iterator[tuple[str, Index]]:
    """Each unique index that is more than a list of columns, and each EXCLUDE constraint, with its name."""
    for statement in table.create:
        if index := read_index(statement, name, dialect, table.names, table.integers):
            named = re.search(r'(?i)(INDEX|CONSTRAINT)\s+(?:IF NOT EXISTS\s+)?("[^"]*"|[^\s(]+)', statement)
            yield f"the {named[1].lower()} {named[2]}" if named else "an index", index


def _of_type(column: SqlColumn, cells: pd.Series, is_key: bool, is_foreign: bool) -> dict[str, Any]:
    # In text or floats, what SQL takes for a value may count as empty here, such as a blank among numbers.
    is_plain = is_foreign or not (is_text(cells) or cells.dtype.kind == "f")
    options: dict[str, Any] = {"nullable": False} if is_plain and not column.nullable else {}
    if is_foreign or (is_key and column.family != "uuid"):
        return options
    declared = {"json": "json", "array": "array", "list": "array", "range": "range"}.get(column.family)
    # A value of another type may only look like a range or an array, as a point does.
    if (declared or column.family == "text") and not column.values and (notation := find_notation(cells, declared)):
        return {"kind": kind_of(notation)}
    if column.family == "other" and is_text(cells):
        is_ltree = has_word(column.name, PATH_NAMES) and cells.dropna().str.fullmatch(r"[\w.-]*").all()
        if is_ltree or are_network_addresses(cells.dropna()):
            return options | {"kind": "id"}
        if find_notation(cells, "array") == "point":
            return {"kind": "array"}
    if column.family in OPAQUE:
        counts = cells.value_counts()
        is_category = column.family != "binary" and counts[counts >= _COMMON].sum() > counts.sum() / 2
        return {"kind": "category" if is_category and not holds_secrets(column.name, cells) else "drop"}
    return options | ({"kind": "id"} if column.family == "uuid" else {})


def _exceeds_floats(column: SqlColumn, cells: pd.Series) -> bool:
    """Whether a model, which works in floats, could not tell these numbers apart."""
    is_exact = column.family in ("integer", "decimal") and not is_text(cells)
    return is_exact and bool(cells.count()) and abs(int(cells.max())) > 2**53


def _refuse_unfit_value(table: str, column: SqlColumn, told: ColumnOptions) -> None:
    if told.value is None and not column.nullable:
        raise TreeAssetsError(f"Column {column.name!r} of {table!r} is NOT NULL, so its `value` cannot be null.")
    if column.length and any(len(str(value)) > column.length for value in told.listed):
        raise TreeAssetsError(f"The `value` of {column.name!r} in {table!r} is over its {column.length} characters.")


def is_written_late(options: dict[str, Any], constraint: str) -> bool:
    """Whether a column is written after the rules are enforced. One that is told what to hold can still be unique."""
    is_told = not options.keys().isdisjoint(["value", "faker", "template"])
    return options.get("kind") in STRUCTURED or (is_told and not constraint.startswith("UNIQUE"))


def _constraints(table: SqlTable, dialect: str) -> Iterator[tuple[str, _Columns, list[RuleOptions]]]:
    """Each constraint's text, with the options and the rules that it gives. What is not understood gives none."""
    # DuckDB makes an enum of whatever a pandas category holds, so its labels are data, which the copy may not draw on.
    for column in (column for column in table.columns if column.values and dialect != "duckdb"):
        yield f"the enum of {column.name!r}", {column.name: {"values": column.values}}, []
    for names in table.unique:
        text = f"UNIQUE ({', '.join(names)})"
        yield (text, {}, [UniqueOptions(unique=names)]) if names[1:] else (text, {names[0]: {"unique": True}}, [])
    for check in table.checks:
        text, found = f"CHECK ({check})", translate(check, dialect, table.names, table.integers)
        yield from ((text, {name: {"values": values}}, []) for name, values in found.values.items())
        for rule in found.rules:
            yield text, {}, [rule]
        if not found.is_whole:
            yield text, {}, []


def _lists_real_values(cells: pd.Series, values: list[Any] | None) -> bool:
    """Whether a list holds its rows' own values, such as their names, and is no vocabulary that a developer wrote."""
    if not (values and is_text(cells)):
        return False
    counts = cells.value_counts()
    is_each_rare = counts[counts >= _REPEATED].sum() < counts.sum() / 2
    has_prose = any(len(str(value).split()) > _MAX_LABEL_WORDS for value in values)
    is_exhaustive = len(counts) == len(values) > FEW_VALUES
    return is_each_rare and (is_exhaustive or has_prose or lists_people(str(cells.name), values))


def _holds(frame: pd.DataFrame, columns: _Columns, rules: list[RuleOptions]) -> bool:
    if not set(columns) <= set(frame):
        return False
    if len(frame) and any(isinstance(rule, UniqueOptions) and frame[rule.unique].dropna().empty for rule in rules):
        return False  # No row has all its columns, so there are no values to learn the set from.
    try:
        options = TableOptions.parse({"columns": columns, "rules": rules, "entity": []})
        return not find_violations(frame[list(columns)], infer_schema(frame[list(columns)], options))
    except TreeAssetsError:
        return False
