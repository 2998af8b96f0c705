"""The model of a row given its context: a conditional for each field, which reads the context and the fields before."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tree_assets.core.progress import tracked
from tree_assets.core.workers import Workers, stop_if_cancelled
from tree_assets.generators.autoregressive.conditional.calendar import calendar_features
from tree_assets.generators.autoregressive.conditional.categories import CategoryConditional
from tree_assets.generators.autoregressive.conditional.classifier import Classifier
from tree_assets.generators.autoregressive.conditional.examples import Examples
from tree_assets.generators.autoregressive.conditional.features import Feature, FeatureEncoder, Features, joined
from tree_assets.generators.autoregressive.conditional.formulas import differences
from tree_assets.generators.autoregressive.conditional.numbers import NumberConditional
from tree_assets.learning.codec import Codec
from tree_assets.learning.fields import NumberField
from tree_assets.learning.ranges import find_ranges, grouping_keys

MAX_ATTEMPTS = 12
STRICT_ATTEMPTS = 3  # After this many, a row is no longer rejected for breaking an inferred constraint.

Accept = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from positions in the batch, and their cells, to a mask


class Context(NamedTuple):
    """What is known of some rows before they are drawn.

    Attributes
    ----------
    cells : ndarray of shape (rows, fields)
        The cells of the rows themselves. Only the fields that are not drawn are read, such as those of their entity.
    earlier : ndarray of shape (rows, fields)
        The value that each field had before, which it may repeat or change from. NaN where there is none.
    features : list of Feature
        Anything else: a position, summaries of other rows, or the columns of a parent.
    """

    cells: np.ndarray
    earlier: np.ndarray
    features: list[Feature]

    def take(self, rows: np.ndarray) -> "Context":
        """The context of the rows at these positions."""
        features = [Feature(feature.values[rows], feature.cardinality) for feature in self.features]
        return Context(self.cells[rows], self.earlier[rows], features)

    def known(self) -> np.ndarray:
        """The cells and then the earlier values, as (2 × fields, rows)."""
        return np.vstack([self.cells.T, self.earlier.T])


@dataclass(frozen=True)
class FieldModel:
    """One field of the chain: how it is drawn, and how the later ones read it."""

    field: int
    conditional: NumberConditional | CategoryConditional
    encoder: FeatureEncoder


# From positions in the batch, a field, and those rows' `known` values and features, to the field's values.
SampleField = Callable[[np.ndarray, FieldModel, np.ndarray, Features], np.ndarray]


@dataclass(frozen=True)
class EquationSwitch:
    """Draws whether a row is one of those in which a partial equation holds, given all its fields but the result."""

    residual: int  # the equation's auxiliary field
    target: int  # the place of its result among the drawn fields
    holds: Classifier


@dataclass(frozen=True)
class RowModel:
    """Draws rows of a codec given their context. It holds no real row."""

    codec: Codec
    encoder: FeatureEncoder  # of the context
    links: list[FieldModel]
    switches: list[EquationSwitch] = dataclasses.field(default_factory=list)

    @property
    def drawn(self) -> list[int]:
        """The fields that it draws, in order."""
        return [link.field for link in self.links]

    def sample(
        self, context: Context, sample_field: SampleField, accept: Accept, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Redraw each row until it obeys the rules and is accepted. Return the cells, and which rows succeeded."""
        cells, pending = context.cells.copy(), np.arange(len(context.cells))
        for attempt in range(MAX_ATTEMPTS):
            proposed = self._propose(context.take(pending) if attempt else context, partial(sample_field, pending), rng)
            cells[pending], is_valid = self.enforce(proposed, rng, attempt < STRICT_ATTEMPTS)
            if is_valid.any():
                is_valid[is_valid] = accept(pending[is_valid], cells[pending[is_valid]])
            pending = pending[~is_valid]
            if not len(pending):
                break
        return cells, ~np.isin(np.arange(len(cells)), pending)

    def enforce(self, cells: np.ndarray, rng: np.random.Generator, strict: bool) -> tuple[np.ndarray, np.ndarray]:
        """Repair the drawn fields of the rows that break a constraint. Return all cells, and which rows are valid."""
        cells, is_valid = self.codec.measured(cells), self.codec.holds(cells)
        if len(broken := np.flatnonzero(~is_valid)):
            rows = cells[broken]
            cells[broken], is_valid[broken] = self.codec.enforce(rows, self._is_given(rows), rng, strict)
        for index in self.drawn:  # A formula may overdraw a balance that is never negative.
            if strict and isinstance(field := self.codec.fields[index], NumberField) and not field.negative:
                is_valid &= ~(cells[:, index] < 0)
        return cells, is_valid

    def _propose(
        self, context: Context, sample_field: Callable[..., np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        known, features = context.known(), self.encoder.encode(_context_features(self.codec, self.drawn, context, {}))
        parts = [features]
        for link in self.links:
            stop_if_cancelled()
            known[link.field] = sample_field(link, known, features)
            parts.append(link.encoder.encode(_field_features(self.codec, link.field, known)))
            features = joined([features, parts[-1]])
        cells = known[: len(self.codec.fields)].T
        if not self.switches:
            return cells
        cells = self.codec.measured(cells)
        for switch in self.switches:
            cells[:, switch.residual] = np.where(switch.holds.sample(_without(parts, switch.target), rng), 0, np.nan)
        return self.codec.enforce(cells, self._is_given(cells), rng)[0]

    def _is_given(self, cells: np.ndarray) -> np.ndarray:
        is_given = np.zeros(cells.shape, bool)
        is_given[:, _given_fields(self.codec, self.drawn)] = True
        return is_given


def fit_row_model(
    codec: Codec,
    drawn: Sequence[int],
    context: Context,
    entities: np.ndarray,
    holders: Mapping[int, np.ndarray],
    min_count: int,
    seed: int,
    workers: Workers,
) -> RowModel:
    """Fit the conditionals of all fields, in parallel.

    Parameters
    ----------
    codec : Codec
    drawn : sequence of int
        The fields to draw, in order. The other columns' fields are part of the context.
    context : Context
        The context of the real rows, in random order, with all their cells.
    entities : ndarray of shape (rows,)
        The entity of each row, numbered in random order.
    holders : mapping of int to ndarray
        For the fields of the context that are about others than those entities, whom each cell is about.
    min_count : int
        No value that fewer entities have is kept.
    seed, workers
    """
    known = context.known()
    groups = [
        _context_features(codec, drawn, context, holders),
        *(_field_features(codec, field, known) for field in drawn),
    ]
    encoders = [FeatureEncoder.fit(group, entities, min_count) for group in groups]
    parts = [encoder.encode(group) for encoder, group in zip(encoders, groups, strict=True)]
    shared = codec, list(drawn), known, parts, entities, holders, min_count, seed
    conditionals = list(tracked(workers.map(_fit_conditional, range(len(drawn)), *shared), len(drawn), "columns"))
    links = list(map(FieldModel, drawn, conditionals, encoders[1:]))
    switches = []
    for residual, target in _partial_equations(codec, drawn):
        examples = Examples(_without(parts, target), entities, min_count, seed)
        switches.append(EquationSwitch(residual, target, Classifier.fit(1 - np.isnan(known[residual]), examples)))
    return RowModel(codec, encoders[0], links, switches)


def running_fields(model: RowModel) -> set[int]:
    """The fields that never fall, and those of the running totals and of what they add up."""
    count, found = len(model.codec.fields), set[int]()
    for link in model.links:
        if isinstance(number := link.conditional, NumberConditional):
            found |= {link.field} if number.never_falls and number.anchor == count + link.field else set()
            for terms in ([*formula.added, *formula.subtracted] for formula in number.formulas):
                if count + link.field in terms and len(terms) > 1:
                    found |= {term % count for term in terms}
    return found


def held_fields(codec: Codec, models: list[RowModel], ruled: list[list[int]]) -> set[int]:
    """The fields that cannot change once all rows are drawn, since they are given, or `ruled` across rows."""
    held = {*_given_fields(codec, models[0].drawn if models else []), *codec.fields_of(codec.schema.order_by)}
    return held.union(*ruled, *map(running_fields, models))


def _partial_equations(codec: Codec, drawn: Sequence[int]) -> Iterator[tuple[int, int]]:
    """For each equation that holds in some rows, the field of its residual and the place in `drawn` of its result."""
    names, equations = [field.column for field in codec.fields], (c for c in codec.constraints if c.kind == "equation")
    for equation in (equation for equation in equations if equation.fit == "partial"):
        fields = (names.index(equation.rule.names[place]) for place in equation.movable)
        if places := [drawn.index(field) for field in fields if field in drawn]:
            yield names.index(equation.text), places[0]


def _without(parts: list[Features], place: int) -> Features:
    """Join the features of the context and of each drawn field, except the field at this place."""
    return joined([*parts[: place + 1], *parts[place + 2 :]])


def _fit_conditional(
    position: int,
    codec: Codec,
    drawn: list[int],
    known: np.ndarray,
    parts: list[Features],
    entities: np.ndarray,
    holders: Mapping[int, np.ndarray],
    min_count: int,
    seed: int,
) -> NumberConditional | CategoryConditional:
    index, count = drawn[position], len(codec.fields)
    field, examples = codec.fields[index], Examples(joined(parts[: position + 1]), entities, min_count, seed + position)
    if not isinstance(field, NumberField):
        return CategoryConditional.fit(known[index], count + index, known, examples)
    readable = [*_given_fields(codec, drawn), *drawn[:position], *(count + column for column in drawn)]
    terms = [column for column in readable if units_of(codec, column % count) == units_of(codec, index)]
    conditional = NumberConditional.fit(field.source, known[index], count + index, terms, known, examples)
    keys = grouping_keys({column: known[column] for column in readable if column < count})
    found = find_ranges(field.source, known[index], keys, entities, holders, min_count)
    if not found or codec.schema.is_ignored([field.column, codec.fields[found[0]].column]):
        return conditional
    return replace(conditional, group=found[0], ranges=found[1])


def units_of(codec: Codec, index: int) -> str | None:
    """The kind of unit that a field is measured in, or None if it is not a number."""
    field = codec.fields[index]
    return field.source.kind.replace("decimal", "number") if isinstance(field, NumberField) else None


def _given_fields(codec: Codec, drawn: Sequence[int]) -> list[int]:
    return [index for index in range(len(codec.column_fields)) if index not in drawn]


def _context_features(
    codec: Codec, drawn: Sequence[int], context: Context, holders: Mapping[int, np.ndarray]
) -> list[Feature]:
    given = [
        Feature(context.cells[:, i], codec.fields[i].cardinality, holders.get(i)) for i in _given_fields(codec, drawn)
    ]
    earlier = [feature for index in drawn for feature in _value_features(codec, index, context.earlier[:, index])]
    return [*context.features, *given, *earlier]


def _field_features(codec: Codec, index: int, known: np.ndarray) -> list[Feature]:
    """A field's value, and how it differs from the earlier one."""
    values, earlier = known[index], known[len(codec.fields) + index]
    change = (values != earlier).astype(float) if codec.fields[index].cardinality else differences(values, earlier)
    return [*_value_features(codec, index, values), Feature(change)]


def _value_features(codec: Codec, index: int, values: np.ndarray) -> list[Feature]:
    field = codec.fields[index]
    parts = calendar_features(field.source, values) if isinstance(field, NumberField) else []
    return [Feature(values, field.cardinality), *parts]
