"""The model of a table's own columns, given its ancestors' attributes and its siblings.

The attributes are joined to the table as columns that are given. So the rules between a row and its ancestors are
found and enforced as those within one table are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from tree_assets.core.workers import Workers
from tree_assets.diffusion.encoding.codec import Codec, fit_codec
from tree_assets.diffusion.encoding.fields import CategoricalField, ColumnField, NumberField
from tree_assets.diffusion.encoding.training_set import MAX_DISCRETE_VALUES
from tree_assets.generators.conditional.features import Feature
from tree_assets.generators.conditional.numbers import NumberConditional
from tree_assets.generators.conditional.rows import Context, RowModel, fit_row_model
from tree_assets.relational.databases.attributes import Attribute, joined_frame
from tree_assets.relational.databases.families import Families
from tree_assets.relational.databases.join_index import MIN_SUBJECTS, JoinIndex
from tree_assets.relational.databases.siblings import Siblings, Tracked
from tree_assets.relational.databases.uniqueness import claim, frame_hashes, number_hashes
from tree_assets.tables.invention import link_invented
from tree_assets.tables.kinds.base import Measured
from tree_assets.tables.schema import Schema

SUBJECT = "(subject)"  # the column of the training rows that privacy is counted by
MAX_ROWS, MIN_ROWS = 60_000, 8_000  # to learn from
MAX_CELLS = 700_000  # rows × drawn fields
_ROWS_AT_ONCE = 32_768


@dataclass(frozen=True)
class ColumnModel:
    """Draws the columns of `codec.schema`. It holds no real row."""

    table: str
    codec: Codec  # It has fields for the given attributes too.
    given: list[Attribute]
    tracked: Tracked
    models: list[RowModel]  # for all rows; or for the first of each family, and for the others; or none
    unique_sets: list[tuple[str, ...]]

    def given_cells(self, joins: JoinIndex) -> np.ndarray:
        """The cells of each row of the table, with only the attributes filled in."""
        cells = self.codec.unobserved(len(joins.frames[self.table]))
        for attribute in self.given:
            if (index := self.codec.field_of(attribute.name)) is not None:
                cells[:, index] = self.codec.column_fields[index].encode(attribute.series(joins, self.table))
        return cells

    def highest(self, name: str) -> float:
        """The highest value of a drawn number among the real rows, winsorized. A formula can give a higher one."""
        links = [link for model in self.models for link in model.links if link.field == self.codec.field_of(name)]
        return max(link.conditional.limits[1] for link in links if isinstance(link.conditional, NumberConditional))

    def draw(
        self, joins: JoinIndex, families: Families, used: Sequence[set[int]], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cells of each row, which must be in the order of its families, and whether it obeys the rules.

        `used` has, for each unique set, the hashes that rows have.
        """
        cells, frame = self.given_cells(joins), joins.frames[self.table]
        siblings, is_valid = Siblings(self.tracked, self.codec, families, families.lengths), np.ones(len(cells), bool)
        known = [frame_hashes(frame, (name for name in own if name in frame), rng) for own in self.unique_sets]

        def accept(block: np.ndarray, rows: np.ndarray, drawn: np.ndarray) -> np.ndarray:
            hashes = [
                own[block[rows]] + self._hashes(names, drawn, rng)
                for own, names in zip(known, self.unique_sets, strict=True)
            ]
            return claim(used, hashes, len(rows))

        for number, block in enumerate(families.blocks() if self.models else ()):
            model, rows = self.models[-1 if number else 0], np.concatenate(block)
            for own in np.array_split(rows, -(-len(rows) // _ROWS_AT_ONCE)):
                cells[own], is_valid[own] = model.sample(siblings.context(own, cells[own]), partial(accept, own), rng)
            for own in block:
                siblings.add(own, cells[own])
        return cells, is_valid

    def _hashes(self, names: tuple[str, ...], cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        hashes = np.zeros(len(cells), np.uint64)
        for name in (name for name in names if name in self.codec.schema.names):
            index = self.codec.field_of(name)
            assert index is not None
            is_empty = cells[:, index] == self.codec.missing_code(index)
            hashes += number_hashes(np.where(is_empty, np.nan, cells[:, index]), name, rng)
        return hashes


def fit_columns(
    joins: JoinIndex,
    table: str,
    schema: Schema,
    given: list[Attribute],
    hidden: list[str],
    families: Families,
    unique_sets: list[tuple[str, ...]],
    seed: int,
    workers: Workers,
) -> ColumnModel:
    """Fit the model of the columns of `schema`, whose rules may name the `given` attributes.

    It learns from the rows of these `families`. The `hidden` columns, which sum up a row's children, are drawn last.
    """
    rng, min_count = np.random.default_rng(seed), joins.min_count
    families, lengths = _cut_short(families, min_count), families.lengths
    subjects = pd.factorize(joins.subjects(table)[families.rows])[0]
    subjects = rng.permutation(len(subjects))[subjects]
    frame = pd.concat([joined_frame(given, joins, table), joins.frames[table][schema.names]], axis=1)
    frame = frame.iloc[families.rows].reset_index(drop=True).assign(**{SUBJECT: subjects})
    codec = _fit_codec(frame, replace(schema, entity=[SUBJECT], unique_sets=[]), given, min_count)
    cells, owner = codec.encode(frame), joins.owner(table)
    order = [index for name in schema.order_by if name in schema.names and (index := codec.field_of(name)) is not None]
    drawn = _chain(codec, cells, order, hidden)
    varying = [index for own in given if own.path[:1] != (owner,) and (index := codec.field_of(own.name)) is not None]
    tracked = Tracked([], [], None, [])
    if lengths.max() > 1:
        tracked = Tracked.fit(codec, cells, drawn, varying, order[0] if order else None, subjects, min_count)
    parts = [np.ones(len(cells), bool)]
    if (
        families.is_ordered
        and min(len(np.unique(subjects[families.ranks == rank])) for rank in (0, 1)) >= 2 * MIN_SUBJECTS
    ):
        parts = [families.ranks == 0, families.ranks > 0]
    budget = int(np.clip(MAX_CELLS // max(len(drawn), 1), MIN_ROWS, MAX_ROWS))
    models = []
    for part in parts if drawn else ():
        siblings = Siblings(tracked, codec, families, lengths)
        rows = rng.permutation(np.flatnonzero(part))[:budget]
        context = _real_context(siblings, families, cells, rows)
        models.append(fit_row_model(codec, drawn, context, subjects[rows], min_count, seed, workers))
    return ColumnModel(table, codec, given, tracked, models, unique_sets)


def _cut_short(families: Families, min_count: int) -> Families:
    """The families with the longest few cut short, so that no single one teaches the model much."""
    kept = np.minimum(families.lengths, np.sort(families.lengths)[-min(min_count + 1, len(families.lengths))])
    return Families(families.rows[families.ranks < kept[families.numbers]], kept, families.is_ordered)


def _fit_codec(frame: pd.DataFrame, schema: Schema, given: list[Attribute], min_count: int) -> Codec:
    """The codec of the joined rows. It keeps the constraints that name a drawn column, and decodes only those."""
    plain = [own.column for own in given if not own.is_derived or own.year_of]
    codec = fit_codec(frame, replace(schema, columns=[*schema.columns, *plain]), min_count)
    drawn, subjects = set(schema.names), frame[SUBJECT].to_numpy()
    constraints = [own for own in codec.constraints if own.is_invariant and not drawn.isdisjoint(own.names)]
    derived: list[ColumnField] = [
        NumberField.fit(own, own.to_numbers(frame[own.name]))
        if isinstance(own, Measured)
        else CategoricalField.fit(own, frame[own.name], subjects, 1)
        for own in (attribute.column for attribute in given)
        if own not in plain and frame[own.name].notna().any()
    ]
    return Codec(
        link_invented(frame, replace(schema, comparisons=[], conditionals=[]), min_count),
        [*codec.column_fields, *derived],
        [own for own in codec.auxiliary_fields if own.column in {constraint.text for constraint in constraints}],
        codec.combinations,
        constraints,
        [],
        [],
    )


def _chain(codec: Codec, cells: np.ndarray, order: list[int], hidden: list[str]) -> list[int]:
    """The order of drawing: what kind of row it is, then when, then the details, and its children last."""

    def stage(index: int) -> tuple[int, int]:
        if index in order:
            return 1, order.index(index)
        has_few_values = len(pd.unique(cells[:, index])) <= MAX_DISCRETE_VALUES
        return 3 if codec.fields[index].column in hidden else 0 if has_few_values else 2, index

    return sorted((index for name in codec.schema.names if (index := codec.field_of(name)) is not None), key=stage)


def _real_context(siblings: Siblings, families: Families, cells: np.ndarray, chosen: np.ndarray) -> Context:
    """The context of the rows at the `chosen` places, in that order."""
    is_chosen, parts, places = np.isin(np.arange(len(cells)), chosen), [], []
    for block in families.blocks():
        if len(wanted := (rows := np.concatenate(block))[is_chosen[rows]]):
            parts.append(siblings.context(wanted, cells[wanted]))
            places.append(wanted)
        for own in block:
            siblings.add(own, cells[own])
    features = [
        Feature(np.concatenate([part.features[i].values for part in parts]), own.cardinality)
        for i, own in enumerate(parts[0].features)
    ]
    context = Context(np.vstack([part.cells for part in parts]), np.vstack([part.earlier for part in parts]), features)
    return context.take(pd.Index(np.concatenate(places)).get_indexer(chosen))
