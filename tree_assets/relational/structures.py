"""Finding the structure inside the values of every private table, and the database that it expands to."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from tree_assets.analyses.declared import Analysis
from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.columns import require_columns, with_text_labels
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.join_index import find_subjects_of
from tree_assets.relational.source.keys import Frames
from tree_assets.relational.source.options import LONE
from tree_assets.relational.source.schemas import in_table, table_schema
from tree_assets.relational.source.suggest import may_be_a_key, referred_columns
from tree_assets.schema.declared.rules import named_in
from tree_assets.schema.kinds.avoidance import RealValues
from tree_assets.schema.options import STRUCTURED, ColumnOptions
from tree_assets.schema.structures.built import found_columns, in_order, told_columns
from tree_assets.schema.structures.documents import Documents
from tree_assets.schema.structures.links import Link, repeated_key
from tree_assets.schema.structures.notations import Notation, find_notation
from tree_assets.schema.structures.table import Structure
from tree_assets.schema.structures.trees import Tree, find_tree
from tree_assets.schema.table import Schema


@dataclass(frozen=True)
class Structures:
    """The structure of each table that has any."""

    tables: dict[str, Structure] = field(default_factory=dict)

    def of(self, name: str) -> Structure:
        return self.tables.get(name) or Structure()

    def expanded(self, database: Database, frames: Frames) -> tuple[Database, Frames]:
        """The description and the rows, with the parts of their documents."""
        tables = {name: self.of(name).in_options(options) for name, options in database.tables.items()}
        return replace(database, tables=tables), {name: self.of(name).expanded(rows) for name, rows in frames.items()}

    def schemas(self, database: Database, frames: Frames, plain: Mapping[str, Schema]) -> dict[str, Schema]:
        """The schemas of the tables that `expanded` gave. Those of the tables without documents stay as in `plain`."""
        return {
            name: table_schema(database, name, frames[name]) if self.of(name).documents else schema
            for name, schema in plain.items()
        }


def find_structures(
    database: Database,
    frames: Frames,
    schemas: Mapping[str, Schema],
    min_count: int,
    analyses: Sequence[Analysis] = (),
) -> Structures:
    """Find the documents, links, trees and built columns of the valid rows.

    Only the fields of a document may tell whom its row is about. So the shapes are learned twice: first as if each row
    were a subject, to find the subjects, and then by counting those.
    """
    labelled = {name: with_text_labels(frames[name]) for name in database.private}
    analysed = " ".join(analysis.text for analysis in analyses)
    notations = {name: _notations(database, name, frame, analysed) for name, frame in labelled.items()}

    def with_documents(subjects: Callable[[str], np.ndarray], real: RealValues | None) -> Structures:
        tables = {}
        for name, frame in ((name, labelled[name]) for name in notations if notations[name]):
            documents, names, declared = [], set(frame), database.tables[name].columns
            for column, notation in notations[name].items():
                documents.append(
                    Documents.fit(frame[column], notation, subjects(name), min_count, real, names, declared)
                )
                names |= set(documents[-1].parts)
            tables[name] = Structure(documents, names=list(frame))
        return Structures(tables)

    def expansion(structures: Structures) -> tuple[Database, Frames, dict[str, Schema]]:
        described, rows = structures.expanded(database, frames)
        for name in structures.tables:
            options = described.tables[name]
            present = {column: given for column, given in options.columns.items() if column in rows[name]}
            described.tables[name] = options.model_copy(update={"columns": present})
        return described, rows, structures.schemas(described, rows, schemas)

    structures = with_documents(lambda name: np.arange(len(frames[name])), None)
    described, rows, kinds = expansion(structures)
    found_subjects = cache(partial(find_subjects_of, described, rows, kinds, min_count))
    real = RealValues({name: (kinds[name].kept, with_text_labels(rows[name])) for name in labelled}.values)

    def subjects_of(name: str) -> np.ndarray:
        return found_subjects()[name].codes

    if structures.tables and (recounted := with_documents(subjects_of, real)) != structures:
        structures, (described, rows, kinds) = recounted, expansion(recounted)
    tables = {}
    for name in labelled:
        frame, declared = with_text_labels(rows[name]), described.tables[name].columns
        unique = {column for columns in database.unique_sets(name) for column in columns}
        with in_table(name):
            kept = (column for column, options in database.tables[name].columns.items() if options.kind != "drop")
            require_columns(kept, [*frame, *labelled[name]], "Under `columns`,")
            _refuse_told_keys(database, name)
            told = told_columns(frame, declared, unique)
            structure = structures.of(name)
            if not database.is_lone:
                structure = _with_links(structure, database, name, rows, kinds[name])
                structure = replace(structure, tree=_tree(database, name, frame, kinds[name]))
            reserved = {*_reserved(database, name), *kinds[name].counted_by, *(column.name for column in told)}
            reserved.update(structure.rewritten)
            found = [
                column
                for column in found_columns(frame, kinds[name].kept, reserved, unique, told)
                if column.may_be_copied(frame, partial(subjects_of, name), min_count, real)
            ]
            tables[name] = replace(structure, built=in_order([*told, *found]))
    return Structures({name: table for name, table in tables.items() if table.documents or table.rewritten})


def _with_links(structure: Structure, database: Database, name: str, frames: Frames, schema: Schema) -> Structure:
    """Find the fields of a table's documents that hold keys, unless the config says what they hold."""
    table, frame = database.tables[name], frames[name]
    parts = [
        part
        for documents in structure.documents
        for part, held in documents.parts.items()
        if held.dtype in ("str", "Int64") and not (held.options.kind or part in table.columns)
    ]
    if not parts:
        return structure
    keys = [*table.primary_key, *(key.source_columns[0] for key in database.keys_from(name))]
    links = {part: repeated_key(frame, part, keys) for part in parts if may_be_a_key(part)}
    others = [part for part in parts if not links.get(part)]
    for part, (parent, column) in referred_columns(frames, database.tables, name, others).items():
        # A category of a public table's keys is valid as it is drawn, and keeps its relations.
        if parent in database.private or schema.column(part).kind != "category":
            links[part] = Link(part, column, parent)
    found = {part: link for part, link in links.items() if link}
    documents = [column.with_keys(found) for column in structure.documents]
    return replace(structure, documents=documents, links=list(found.values()))


def _tree(database: Database, name: str, frame: pd.DataFrame, schema: Schema) -> Tree | None:
    table = database.tables[name]
    self_keys = [key for key in database.keys_from(name) if key.parent == name and not key.variant]
    keys = {*table.primary_key, *(column for key in database.keys_to(name) for column in key.references)}
    columns = [column for column in schema.kept if not column.declared.is_told]
    # Frameworks only check that a depth or a count is not negative.
    rules = [rule for rule in table.rules if not re.fullmatch(r"\S+ >=? \d+", str(rule))]
    bounded = [*named_in(rules), *(c.name for c in columns if c.declared.max is not None or c.declared.values)]
    # A row may get another parent unless a rule names the key. A unique set that has an invented column holds anyway.
    invented = {column.name for column in schema.invented}
    ruled = set(named_in([rule for rule in rules if invented.isdisjoint(getattr(rule, "unique", ()))]))
    ruled.update(*(names for names in database.unique_sets(name) if invented.isdisjoint(names)))
    movable = [key.columns[0] for key in self_keys if len(key.columns) == 1 and key.columns[0] not in ruled]
    return find_tree(
        frame,
        [*(column.name for column in columns if column.name not in keys), *movable * (not database.rules.get(name))],
        bounded,
        [(key.columns[-1], key.references[-1]) for key in self_keys],
        [*table.primary_key[-1:], *(column.name for column in columns if column.dtype.is_text)],
    )


def _notations(database: Database, name: str, frame: pd.DataFrame, analysed: str) -> dict[str, Notation]:
    """The notation of each column that is to be expanded. `analysed` is the text of the analyses."""
    table, found = database.tables[name], {}
    reserved = _reserved(database, name).union(*database.unique_sets(name), table.sensitive)
    reserved |= {column for column in frame if re.search(rf"(?<!\w){re.escape(column)}(?![\w.\[])", analysed)}
    for column, cells in frame.items():
        declared = table.columns.get(column, ColumnOptions())
        if declared.kind in STRUCTURED and column in reserved:
            with in_table(name):
                raise TreeAssetsError(
                    f"Column {column!r} is of kind {declared.kind}, so no key, rule or other option can name it."
                )
        is_free = declared.kind in STRUCTURED or not (declared.kind or declared.values or column in reserved)
        if is_free and not declared.is_told and (notation := find_notation(cells, declared.kind)):
            found[column] = notation
    return found


def _refuse_told_keys(database: Database, name: str) -> None:
    table = database.tables[name]
    for column, options in ((column, options) for column, options in table.columns.items() if options.is_told):
        if column in database.foreign_columns(name):
            raise TreeAssetsError(f"Column {column!r} is part of a foreign key, so it cannot be told what to hold.")
        is_key = [column] == table.entity or any(column in names for names in database.unique_sets(name))
        if options.listed and is_key:
            raise TreeAssetsError(f"Column {column!r} tells rows apart, so it cannot have one `value`. Use `template`.")


def _reserved(database: Database, name: str) -> set[str]:
    """The columns that keys, rules and other options name, which have to be drawn as they are."""
    table = database.tables[name]
    across = named_in([rule for rules in database.rules.values() for rule in rules])
    named = [*named_in(table.rules), *(column.removeprefix(f"{name}.") for column in across if name != LONE)]
    keys = [*table.primary_key, *(column for key in database.keys_to(name) for column in key.references)]
    return {*named, *keys, *database.foreign_columns(name), *(table.entity or ()), *table.order_by, table.target or ""}
