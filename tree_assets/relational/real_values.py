"""Keeping the real values of every private table out of the copy of each."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from tree_assets.analyses.declared import Analysis, parse_analyses
from tree_assets.frames.categorical import factorized
from tree_assets.frames.columns import ReadColumns, with_text_labels
from tree_assets.frames.dtypes import is_text
from tree_assets.generators.protocol import Generator
from tree_assets.relational.model import TableModel
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.keys import Frames
from tree_assets.relational.source.options import DatabaseOptions
from tree_assets.schema.kinds.avoidance import RealValues, Rows
from tree_assets.schema.kinds.invented import Id
from tree_assets.schema.kinds.sensitive import is_random_token
from tree_assets.schema.large import with_all_keys
from tree_assets.schema.stand_ins import StandIns
from tree_assets.schema.table import Schema

G = TypeVar("G", bound=Generator)


def fit_stand_ins(
    configured: Database, schemas: Mapping[str, Schema], frames: Frames, whole: Mapping[str, ReadColumns] | None = None
) -> StandIns:
    """Choose the stand-ins of a database.

    `configured` has the user's options alone, without those of its SQL. If the frames are only a sample, `whole`
    reads all the rows.
    """
    tables = {name: (schemas[name].kept, with_text_labels(frames[name])) for name in configured.private}
    columns = (column for table in configured.tables.values() for column in table.columns.values())
    listed = (value for column in columns for value in column.values or ())
    public = (
        pd.Series(factorized(cells)[1])
        for name in configured.public
        for _, cells in frames[name].items()
        if is_text(cells)
    )
    tokens = [token for texts in public for token in texts[is_random_token(texts)]]
    stand_ins = StandIns.fit(tables, listed, _real_values(tables, whole), tokens)
    changed = dict(stand_ins.columns)
    for name in configured.private:  # A category may be part of a key, which the foreign keys have to follow.
        for column in configured.foreign_columns(name):
            parent, reference = configured.origin(name, column)
            if reference in stand_ins.columns.get(parent, ()):
                changed[name] = [*changed.get(name, ()), column]
    return replace(stand_ins, columns=changed)


def with_stand_ins(stand_ins: StandIns, database: Database, frames: Frames) -> tuple[Database, Frames]:
    """The description and the rows that the models learn from, and that the copy is compared with."""
    tables = {name: stand_ins.in_options(table) for name, table in database.tables.items()}
    rules = {name: stand_ins.in_rules(texts) for name, texts in database.rules.items()}
    swapped = {name: stand_ins.in_rows(frame, name) for name, frame in frames.items()}
    return replace(database, tables=tables, rules=rules, queries=stand_ins.in_rules(database.queries)), swapped


def lasting_schemas(stand_ins: StandIns, database: Database, schemas: Mapping[str, Schema]) -> dict[str, Schema]:
    """The schemas that still describe their tables once those have the stand-ins. A lone table's is made to."""
    if database.is_lone:
        return {name: stand_ins.in_schema(schema) for name, schema in schemas.items()}
    return {
        name: schema
        for name, schema in schemas.items()
        if name not in stand_ins.columns and stand_ins.in_options(database.tables[name]) == database.tables[name]
    }


def options_with_stand_ins(stand_ins: StandIns, described: DatabaseOptions) -> DatabaseOptions:
    """The user's options as a saved model keeps them, with the stand-ins for what their rules quote."""
    tables = {name: table and stand_ins.in_options(table) for name, table in described.tables.items()}
    rules, analyses = stand_ins.in_rules(described.rules), analyses_with_stand_ins(stand_ins, described.analyses)
    return described.model_copy(update={"tables": tables, "rules": rules, "analyses": analyses})


def analyses_with_stand_ins(stand_ins: StandIns, analyses: list[Analysis]) -> list[Analysis]:
    """The analyses, with the stand-ins for the values that they quote."""
    texts = [analysis.model_dump(exclude_none=True) for analysis in analyses]
    return parse_analyses([dict(zip(keys, stand_ins.in_rules(list(keys.values())), strict=True)) for keys in texts])


def avoiding_all_tables(
    models: Mapping[str, TableModel], frames: Frames, whole: Mapping[str, ReadColumns] | None = None
) -> dict[str, TableModel]:
    """The models, with invented names, phrases and phone numbers that none of their tables has in its real `frames`.

    If those are a sample, `whole` reads all the rows, and the invented keys are made to avoid those too.
    """
    tables = {name: (model.schema.kept, with_text_labels(frames[name])) for name, model in models.items()}
    real = _real_values(tables, whole)

    def avoiding(model: TableModel) -> TableModel:
        people, refitted = real.people_for(*tables[model.name]), dict[str, Id]()

        def in_schema(schema: Schema) -> Schema:
            schema = with_all_keys(schema, frames[model.name], whole[model.name], refitted) if whole else schema
            return schema.avoiding(real, people)

        def in_generator(generator: G | None) -> G | None:
            return generator and generator.with_schema(in_schema(generator.schema))

        schema = in_schema(model.schema)
        return replace(model, schema=schema, root=in_generator(model.root), columns=in_generator(model.columns))

    return {name: avoiding(model) for name, model in models.items()}


def _real_values(tables: Mapping[str, Rows], whole: Mapping[str, ReadColumns] | None) -> RealValues:
    """The values of these private tables. If their rows are a sample, `whole` reads all of them."""
    if not whole:
        return RealValues(tables.values)
    return RealValues(
        lambda: ((columns, batch) for name, (columns, _) in tables.items() for batch in whole[name](None))
    )
