"""The autoregressive generator, which draws each row given its context and its earlier siblings.

The context is joined to the table as columns that are given. So the rules between a row and its ancestors are found
and enforced as those within one table are. The k-th row of every family is drawn at once.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.groupings import find_groupings
from tree_assets.core import progress
from tree_assets.core.workers import Threads, Workers
from tree_assets.generators.autoregressive.alternatives import (
    CANDIDATE_ROWS,
    Alternatives,
    FamilyCalibration,
    RealFamilies,
)
from tree_assets.generators.autoregressive.conditional.features import Feature
from tree_assets.generators.autoregressive.conditional.rows import Context, RowModel, fit_row_model, held_fields
from tree_assets.generators.autoregressive.discovery import context_decides, find_new_denials
from tree_assets.generators.autoregressive.guard import Guard
from tree_assets.generators.autoregressive.siblings import Siblings, Tracked
from tree_assets.generators.diffusion.encoding.training_set import MAX_DISCRETE_VALUES
from tree_assets.generators.families import Families
from tree_assets.generators.options import Settings
from tree_assets.generators.protocol import Request, TrainingRows
from tree_assets.generators.uniqueness import are_free, are_new, claim, frame_hashes, number_hashes
from tree_assets.learning.codec import Codec, fit_codec
from tree_assets.learning.fields import CategoricalField, ColumnField, NumberField
from tree_assets.learning.regrouping import regroup
from tree_assets.schema.declared.denial import Denial
from tree_assets.schema.entities import entity_codes, holder_codes
from tree_assets.schema.invention import link_invented
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.table import Schema

MAX_ROWS, MIN_ROWS = 60_000, 8_000  # to learn from
MAX_CELLS = 700_000  # rows × drawn fields
_MIN_SUBJECTS_APART = 40  # with a first and with a second row, for the first rows to get a model to themselves
_MIN_PART_FAMILIES = 4_096
_ROWS_AT_ONCE = 8_192  # Larger arrays would leave the processor's cache, and be mapped afresh each time.


class _UniqueSet(NamedTuple):
    known: np.ndarray  # the hash of the columns that each row has already
    fields: list[int]  # those that are yet to be drawn
    used: set[int]  # the hashes that rows have


class _Part(NamedTuple):
    """Some adjacent families of a request, which a worker draws by themselves."""

    first: int  # the place of its first row in the request
    given: np.ndarray  # the cells of its context
    families: Families
    unique: list[_UniqueSet]
    rng: np.random.Generator


@dataclass(frozen=True)
class AutoregressiveGenerator:
    """A `Generator` that draws a row one field after another.

    Attributes
    ----------
    codec : Codec
        It has fields for the context too.
    tracked : Tracked
    models : list of RowModel
        One for all rows that are drawn; or one for the first row of each family and one for the others; or none.
    unique_sets : list of tuple of str
    order : list of int
        The fields in which each row must follow the one before. If no row can, its family ends there.
    distinct : list of list of int
        The sets of fields in which no two siblings agree.
    inherits_first : bool
        Whether the context holds the first row of each family.
    calibration : FamilyCalibration, optional
    denials : list of Denial
        The constraints, declared or found, for which values are ruled out.
    """

    codec: Codec
    tracked: Tracked
    models: list[RowModel]
    unique_sets: list[tuple[str, ...]]
    order: list[int] = field(default_factory=list)
    distinct: list[list[int]] = field(default_factory=list)
    inherits_first: bool = False
    calibration: FamilyCalibration | None = None
    denials: list[Denial] = field(default_factory=list)
    kind: Literal["autoregressive"] = "autoregressive"

    @classmethod
    def fit(cls, rows: TrainingRows, settings: Settings, seed: int, workers: Workers, threads: int = 1) -> Self:
        rng, min_count, schema = np.random.default_rng(seed), settings.encoding.min_category_count, rows.schema
        whole = rows.families or Families.singletons(np.arange(len(rows.frame)))
        families, inherits_first = whole.cut_short(min_count), rows.fixed is not None
        frame = rows.frame.iloc[families.rows].reset_index(drop=True)
        subjects = rng.permutation(len(frame))[entity_codes(frame, schema)]
        codec = _fit_codec(frame, rows, subjects, min_count)
        codec = replace(codec, groupings=find_groupings(frame, codec.schema, families.numbers, rows.fixed or ()))
        cells, names = codec.encode(frame), [name for name in schema.names if name not in (rows.fixed or ())]

        def fields_of(columns: list[str]) -> list[int]:
            return _fields(codec, [name for name in columns if name in names])

        times, varying = fields_of(schema.order_by), _fields(codec, [c.column.name for c in rows.context if c.varies])
        drawn = _chain(codec, cells, fields_of(names), times, [rows.target, *rows.last])
        tracked, order, distinct = Tracked([], [], None, []), [], []
        if whole.lengths.max() > 1:
            tracked = Tracked.fit(codec, cells, drawn, varying, next(iter(times), None), subjects, min_count)
        if inherits_first:
            distinct = [fields for rule in schema.unique_sets if (fields := fields_of(rule.names))]
        is_decided = bool(varying and times) and context_decides(codec, tracked, times[0], varying)
        found = find_new_denials(rows, whole, codec, drawn, whole.is_ordered and not is_decided, min_count)
        denials = [*rows.denials, *found]
        if families.is_ordered and times:
            # A context that differs between siblings may bear on their times, so those are sorted once they are drawn.
            order = times if not varying or any(denial.needs_order for denial in denials) else []
            has_ties = pd.DataFrame(np.column_stack([families.numbers, cells[:, times]])).dropna().duplicated().any()
            distinct += [] if has_ties else [times]
        budget, models = int(np.clip(MAX_CELLS // max(len(drawn), 1), MIN_ROWS, MAX_ROWS)), []
        by_name = holder_codes(frame, (given.column.name for given in rows.context))
        holders = {index: codes for name, codes in by_name.items() for index in _fields(codec, [name])}
        for part in _parts(families, subjects, inherits_first) if drawn else ():
            chosen = rng.permutation(np.flatnonzero(part))[:budget]
            siblings = Siblings(tracked, codec, whole.lengths, inherits_first)
            context = _real_context(siblings, _stepped(families, denials), cells, chosen)
            about = subjects[chosen], {index: codes[chosen] for index, codes in holders.items()}
            models.append(fit_row_model(codec, drawn, context, *about, min_count, seed, workers))
        generator = cls(codec, tracked, models, rows.unique_sets, order, distinct, inherits_first, denials=denials)
        if not models:
            return generator
        real, redraw = RealFamilies(cells, families, subjects, holders), partial(generator._redraw, drawn, rng)
        return replace(generator, calibration=FamilyCalibration.fit(codec, drawn, real, redraw, settings.sampling, rng))

    @property
    def schema(self) -> Schema:
        return self.codec.schema

    def with_schema(self, schema: Schema) -> Self:
        return replace(self, codec=replace(self.codec, schema=schema))

    def draw(self, request: Request) -> pd.DataFrame:
        unique, given, rng = self._unique_sets(request), self._context_cells(request.context), request.rng
        parts = _split(request.families, self._alternative_count, unique)
        tasks = (
            _Part(rows.start, given[rows], families, [own._replace(known=own.known[rows]) for own in unique], stream)
            for (rows, families), stream in zip(parts, rng.spawn(len(parts)) if parts[1:] else [rng], strict=True)
        )
        workers = request.workers if parts[1:] else Threads(1)
        results = workers.map(self._draw_part, tasks, request.influence, request.is_steered)
        drawn = list(progress.tracked(results, len(given), "rows", lambda result: len(result[1])))
        cells, places = (np.concatenate(arrays) for arrays in zip(*drawn, strict=True))
        del given, drawn  # Each is as large as the cells.
        for known, fields, used in unique:
            used.update((known[places] + _hashes(self.codec, fields, cells, rng)).tolist())
        ruled = [self.codec.fields_of(c.name for c in denial.columns) for denial in self.denials if denial.summaries]
        held = held_fields(self.codec, self.models, [*self.distinct, *ruled, *(fields for _, fields, _ in unique)])
        cells, groups = regroup(self.codec, cells, rng, request.first, held, request.families.numbers[places])
        return self.codec.decode(cells, request.seed, request.first, request.total, groups).set_axis(places)

    @property
    def _alternative_count(self) -> int:
        return self.calibration.alternatives if self.calibration else 1

    def _draw_part(
        self, part: _Part, influence: Callable[[pd.DataFrame, np.ndarray], np.ndarray] | None, is_steered: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cells of the rows that are kept, and the place of each in the request."""
        first, given, families, unique, rng = part
        alternatives = Alternatives.of(families, self._alternative_count)
        places, numbers = alternatives.families.rows, alternatives.families.numbers
        cells, rows = self._draw_cells(given, alternatives, unique, rng)
        if self.calibration and len(rows):
            influences = (
                influence(self.codec.decode_candidates(cells[rows]), first + places[rows]) if influence else None
            )
            is_chosen = self.calibration.choose(self.codec, cells, rows, alternatives, rng, influences, is_steered)
            chosen = rows[is_chosen[numbers[rows]]]
            hashes = [
                known[places[chosen]] + _hashes(self.codec, fields, cells[chosen], rng) for known, fields, _ in unique
            ]
            # Alternatives of different families know nothing of each other, except that the first ones all agree.
            is_unique = are_new([used for *_, used in unique], hashes, len(chosen)).all()
            rows = chosen if is_unique else rows[numbers[rows] % alternatives.count == 0]
        return cells[rows], first + places[rows]

    def _redraw(
        self, drawn: list[int], rng: np.random.Generator, cells: np.ndarray, alternatives: Alternatives
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw alternatives of real families, in their real context."""
        context, families = cells.copy(), alternatives.families
        context[:, len(self.codec.column_fields) :] = np.nan
        if self.inherits_first:
            context[families.rows] = self._with_common_categories(context[families.rows - families.ranks])
        else:
            context[:, drawn] = np.nan
        return self._draw_cells(context, alternatives, [], rng)

    def _unique_sets(self, request: Request) -> list[_UniqueSet]:
        known = request.known
        return [
            _UniqueSet(
                frame_hashes(known, (name for name in names if name in known), request.rng),
                _fields(self.codec, [name for name in names if name in self.schema.names]),
                request.used[names],
            )
            for names in self.unique_sets
        ]

    def _draw_cells(
        self, given: np.ndarray, alternatives: Alternatives, unique: list[_UniqueSet], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cells of each row of each alternative, and the positions of the rows to keep, in their order."""
        families, cells = alternatives.families, given[alternatives.families.rows]
        siblings = Siblings(self.tracked, self.codec, families.lengths, self.inherits_first)
        is_valid, has_ended = np.full(len(cells), not self.models), np.zeros(len(families.lengths), bool)
        drawn = self.models[0].drawn if self.models else []
        guard = Guard(self.denials, self.codec, drawn, next(iter(self.order), None), families.lengths, rng)
        accept = _Acceptance(self, alternatives, unique, siblings, guard, rng)

        def sample_field(block: np.ndarray, places: np.ndarray, *link_and_inputs: Any) -> np.ndarray:
            return guard.sample(families.numbers[block[places]], *link_and_inputs)

        for number, ranks in enumerate(_stepped(families, self.denials).blocks() if self.models else ()):
            ranks = [rows[~has_ended[families.numbers[rows]]] for rows in ranks]
            if not len(block := np.concatenate(ranks)):
                break
            for rows in np.array_split(block, -(-len(block) // _ROWS_AT_ONCE)):
                if self.inherits_first and not number:
                    repaired, is_repaired = self.models[0].enforce(cells[rows], rng, strict=True)
                    cells[rows[is_repaired]] = repaired[is_repaired]
                    is_valid[rows] = accept(rows, np.arange(len(rows)), cells[rows])
                else:
                    model, context = self.models[-bool(number)], siblings.context(families.numbers[rows], cells[rows])
                    cells[rows], is_valid[rows] = model.sample(
                        context, partial(sample_field, rows), partial(accept, rows), rng
                    )
            if number and families.is_ordered and (deadline := self.tracked.deadline):
                is_valid[block] &= ~(cells[block, deadline[0]] > deadline[1])
            if number and self.order:
                has_ended[families.numbers[block]] = ~is_valid[block]
            for rows in ranks:
                siblings.add(families.numbers[rows], cells[rows])
                guard.add(families.numbers[rows], cells[rows], is_valid[rows])
        times = cells[:, _fields(self.codec, self.schema.order_by[::-1])]
        rows = np.lexsort([*times.T, families.numbers])
        return cells, rows[is_valid[rows]]

    def _context_cells(self, context: pd.DataFrame) -> np.ndarray:
        cells = self.codec.unobserved(len(context))
        for index in _fields(self.codec, list(context.columns)):
            column_field = self.codec.column_fields[index]
            cells[:, index] = column_field.encode(context[column_field.column])
        return self._with_common_categories(cells) if self.inherits_first else cells

    def _with_common_categories(self, first_rows: np.ndarray) -> np.ndarray:
        """The first rows may have had no common category, and then get the first one."""
        is_category = np.arange(first_rows.shape[1]) < len(self.codec.column_fields)
        is_category &= [column_field.cardinality > 0 for column_field in self.codec.fields]
        return np.where(is_category & np.isnan(first_rows), 0, first_rows)


class _Acceptance:
    """Accepts the candidates that follow the sibling before them, break no constraint and repeat nothing unique."""

    def __init__(
        self,
        generator: AutoregressiveGenerator,
        alternatives: Alternatives,
        unique: list[_UniqueSet],
        siblings: Siblings,
        guard: Guard,
        rng: np.random.Generator,
    ) -> None:
        self._guard = guard
        self._generator, self._families, self._siblings, self._rng = generator, alternatives.families, siblings, rng
        numbers, places = alternatives.families.numbers, alternatives.families.rows
        # Each alternative has hashes apart, since those of one family must not stand in each other's way.
        salts = (numbers % alternatives.count).astype(np.uint64)
        self._sets = [_UniqueSet(known[places] + salts, fields, set()) for known, fields, _ in unique]
        self._used = [used for *_, used in unique]  # by earlier rows of the copy
        family_hashes = number_hashes(numbers.astype(float), "(family)", rng)
        self._sets += [_UniqueSet(family_hashes, fields, set()) for fields in generator.distinct]

    def __call__(self, block: np.ndarray, places: np.ndarray, cells: np.ndarray) -> np.ndarray:
        rows, is_accepted = block[places], np.ones(len(places), bool)
        families = self._families
        for index in reversed(self._generator.order):  # An empty time sorts last.
            times = cells[:, index], self._siblings.previous(families.numbers[rows], index)
            now, before = np.nan_to_num(times, nan=np.inf)
            is_accepted = (now > before) | ((now == before) & is_accepted)
        is_accepted |= families.ranks[rows] == 0
        is_accepted &= self._guard.allows(families.numbers[rows], cells)
        codec = self._generator.codec
        hashes = [known[rows] + _hashes(codec, fields, cells, self._rng) for known, fields, _ in self._sets]
        is_accepted &= are_free(self._used, hashes[: len(self._used)], len(rows))
        hashes = [own[is_accepted] for own in hashes]
        is_accepted[is_accepted] = claim([used for *_, used in self._sets], hashes, int(is_accepted.sum()))
        return is_accepted


def _split(families: Families, alternatives: int, unique: list[_UniqueSet]) -> list[tuple[slice, Families]]:
    """Cut the rows into parts that are calibrated at once, unless the rows of two parts could repeat a unique set.

    Each rank of a part is a step with a fixed cost, so few and long families stay together.
    """
    rows, lengths = len(families.rows), families.lengths
    count = min(-(-rows * alternatives // CANDIDATE_ROWS), len(lengths) * alternatives // _MIN_PART_FAMILIES)
    firsts = np.unique(families.numbers[np.arange(count) * rows // max(count, 1)])[1:]
    slices = [slice(*ends) for ends in pairwise([0, *families.starts[firsts], rows])]
    if any(len(pd.unique(known)) < sum(len(pd.unique(known[part])) for part in slices) for known, *_ in unique):
        return [(slice(0, rows), families)]
    parts = (Families(np.arange(own.sum()), own, families.is_ordered) for own in np.split(lengths, firsts))
    return list(zip(slices, parts, strict=True))


def _hashes(codec: Codec, fields: list[int], cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    hashes = np.zeros(len(cells), np.uint64)
    for index in fields:
        numbers = np.where(cells[:, index] == codec.missing_code(index), np.nan, cells[:, index])
        hashes += number_hashes(numbers, codec.fields[index].column, rng)
    return hashes


def _fields(codec: Codec, names: list[str]) -> list[int]:
    """The fields of those named columns that have one."""
    return [index for name in names if (index := codec.field_of(name)) is not None]


def _fit_codec(frame: pd.DataFrame, rows: TrainingRows, subjects: np.ndarray, min_count: int) -> Codec:
    """The codec of the joined rows. It keeps the constraints that name a drawn column, and decodes only those."""
    schema, ruled = replace(rows.schema, unique_sets=[]), [given.column for given in rows.context if given.has_rules]
    codec = fit_codec(frame, replace(schema, columns=[*schema.columns, *ruled]), min_count)
    if rows.fixed is not None:  # Its context is its first row, so it has no other columns.
        return replace(codec, uniques=[], unique_sets=[])
    exact = [c for c in codec.constraints if c.is_invariant or (c.kind == "equation" and c.fit == "partial")]
    constraints = [found for found in exact if set(found.names) & set(schema.names)]
    others: list[ColumnField] = [
        NumberField.fit(column, column.to_numbers(frame[column.name]))
        if isinstance(column, Measured)
        else CategoricalField.fit(column, frame[column.name], subjects, 1)
        for column in (given.column for given in rows.context if not given.has_rules)
        if frame[column.name].notna().any()
    ]
    texts = {constraint.text for constraint in constraints}
    return Codec(
        link_invented(frame, replace(schema, comparisons=[], conditionals=[]), min_count),
        [*codec.column_fields, *others],
        [auxiliary for auxiliary in codec.auxiliary_fields if auxiliary.column in texts],
        codec.combinations,
        constraints,
        [],
        [],
    )


def _stepped(families: Families, denials: list[Denial]) -> Families:
    """The families as they are drawn. Where a constraint reads the siblings, each row must see all those before it."""
    return replace(families, is_ordered=True) if any(denial.summaries for denial in denials) else families


def _chain(codec: Codec, cells: np.ndarray, fields: list[int], times: list[int], last: list[str | None]) -> list[int]:
    """Order the fields for drawing: those with few values, then the time, then the rest, and then the `last`."""

    def stage(index: int) -> tuple[int, int]:
        if index in times:
            return 1, times.index(index)
        has_few_values = len(pd.unique(cells[:, index])) <= MAX_DISCRETE_VALUES
        return 3 if codec.fields[index].column in last else 0 if has_few_values else 2, index

    return sorted(fields, key=stage)


def _parts(families: Families, subjects: np.ndarray, inherits_first: bool) -> list[np.ndarray]:
    """Mask the rows that each model learns from."""
    is_later = families.ranks > 0
    if inherits_first:
        return [is_later] if is_later.any() else []
    fewest = min(len(np.unique(subjects[families.ranks == rank])) for rank in (0, 1))
    return [~is_later, is_later] if families.is_ordered and fewest >= _MIN_SUBJECTS_APART else [is_later | True]


def _real_context(siblings: Siblings, families: Families, cells: np.ndarray, chosen: np.ndarray) -> Context:
    """The context of the real rows at the `chosen` places, in that order."""
    is_chosen, parts, places = np.isin(np.arange(len(cells)), chosen), [], []
    for ranks in families.blocks():
        block = np.concatenate(ranks)
        if len(wanted := block[is_chosen[block]]):
            parts.append(siblings.context(families.numbers[wanted], cells[wanted]))
            places.append(wanted)
        for rows in ranks:
            siblings.add(families.numbers[rows], cells[rows])
    features = [
        Feature(np.concatenate([part.features[i].values for part in parts]), feature.cardinality)
        for i, feature in enumerate(parts[0].features)
    ]
    context = Context(np.vstack([part.cells for part in parts]), np.vstack([part.earlier for part in parts]), features)
    return context.take(pd.Index(np.concatenate(places)).get_indexer(chosen))
