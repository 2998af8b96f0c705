"""The model of how a history goes on after its first row."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion.encoding.codec import Codec, fit_codec
from tree_assets.diffusion.encoding.quantiles import winsorize
from tree_assets.diffusion.encoding.training_set import MAX_DISCRETE_VALUES
from tree_assets.generators.conditional.features import Feature
from tree_assets.generators.conditional.rows import Context, RowModel, fit_row_model
from tree_assets.relational.histories.layout import Layout
from tree_assets.relational.histories.summaries import Summaries, commonest_codes
from tree_assets.tables.schema import Schema

MAX_ROWS, MIN_ROWS = 60_000, 8_000  # to learn from
MAX_CELLS = 700_000  # rows × drawn fields


@dataclass(frozen=True)
class Transitions:
    """Draws the rows of a history after the first. It holds no real row."""

    codec: Codec
    rows: RowModel | None  # None where nothing changes within a history
    fixed: list[str]  # the columns that belong to the entity
    order: list[int]  # the fields that the rows of a history are sorted by
    distinct: list[list[int]]  # sets of fields in which no two rows of a history agree
    counted: list[tuple[int, int]]
    deadline: tuple[int, float] | None
    mean_length: float
    max_length: int | None = None  # of the real histories, winsorized

    def summaries(self, first: np.ndarray, lengths: np.ndarray, drawn: list[int]) -> Summaries:
        """The summaries of histories that have only their `first` cells so far."""
        return Summaries(first, lengths, self.codec.fields, drawn, self.counted, self.deadline)


def fit_transitions(
    frame: pd.DataFrame, schema: Schema, target: str | None, min_count: int, seed: int, workers: Workers
) -> Transitions:
    """Fit the model of each row given those before it."""
    layout = Layout.of(frame, schema, min_count, seed)
    # The longest few histories are cut short, so that no single entity teaches the model much.
    kept = np.minimum(layout.lengths, np.sort(layout.lengths)[-min_count - 1])
    entities = np.repeat(np.arange(len(kept)), kept)
    starts = np.cumsum(kept) - kept
    frame = layout.frame.iloc[np.arange(len(entities)) + (layout.starts - starts)[entities]]
    codec = fit_codec(frame, replace(schema, unique_sets=[]), min_count)
    codec, cells = replace(codec, uniques=[], unique_sets=[]), codec.encode(frame)
    order = _fields(codec, schema.order_by, layout.fixed)
    drawn = _chain(codec, cells, layout.fixed, order, target)
    times = cells[:, order[0]] if order else np.array([np.nan])
    model = Transitions(
        codec,
        None,
        layout.fixed,
        order,
        _distinct(layout, codec, order, cells, entities),
        commonest_codes(cells, codec.fields, drawn),
        None if np.isnan(times).all() else (order[0], float(np.nanmax(winsorize(times, entities, min_count)))),
        float(kept.mean()),
        int(np.ceil(winsorize(layout.lengths.astype(float), np.arange(len(kept)), min_count).max())),
    )
    if not drawn or kept.max() == 1:
        return model
    rng = stream(seed, "transitions")
    later = rng.permutation(np.setdiff1d(np.arange(len(cells)), starts))
    chosen = later[: int(np.clip(MAX_CELLS // len(drawn), MIN_ROWS, MAX_ROWS))]
    context, rows = _real_context(model.summaries(cells[starts], layout.lengths, drawn), cells, kept, chosen)
    shuffled = rng.permutation(len(rows))
    groups = rng.permutation(len(kept))[entities[rows[shuffled]]]
    return replace(model, rows=fit_row_model(codec, drawn, context.take(shuffled), groups, min_count, seed, workers))


def _fields(codec: Codec, names: list[str], fixed: list[str]) -> list[int]:
    """The fields of those named columns that change within a history."""
    return [field for name in names if name not in fixed and (field := codec.field_of(name)) is not None]


def _chain(codec: Codec, cells: np.ndarray, fixed: list[str], order: list[int], target: str | None) -> list[int]:
    """The order of drawing: what kind of event it is, then when, then the details, and the target last."""

    def stage(index: int) -> tuple[int, int]:
        if index in order:
            return 1, order.index(index)
        has_few_values = len(pd.unique(cells[:, index])) <= MAX_DISCRETE_VALUES
        return 3 if codec.fields[index].column == target else 0 if has_few_values else 2, index

    return sorted(_fields(codec, [own.column for own in codec.column_fields], fixed), key=stage)


def _distinct(
    layout: Layout, codec: Codec, order: list[int], cells: np.ndarray, entities: np.ndarray
) -> list[list[int]]:
    """The declared unique sets, and the time if no entity has one twice."""
    declared = [own for rule in layout.schema.unique_sets if (own := _fields(codec, rule.names, layout.fixed))]
    times = pd.DataFrame(np.column_stack([entities, cells[:, order]])).dropna()
    return [*declared, order] if order and not times.duplicated().any() else declared


def _real_context(
    summaries: Summaries, cells: np.ndarray, lengths: np.ndarray, chosen: np.ndarray
) -> tuple[Context, np.ndarray]:
    """The context of the `chosen` rows, with their own cells, and their positions in the order that it has them."""
    starts, is_chosen = np.cumsum(lengths) - lengths, np.isin(np.arange(len(cells)), chosen)
    histories, parts, rows = np.arange(len(lengths)), [], []
    for position in range(1, lengths.max()):
        histories = histories[lengths[histories] > position]
        if len(wanted := histories[is_chosen[starts[histories] + position]]):
            parts.append(summaries.context(wanted))
            rows.append(starts[wanted] + position)
        summaries.add(histories, cells[starts[histories] + position])
    features = [
        Feature(np.concatenate([part.features[i].values for part in parts]), own.cardinality)
        for i, own in enumerate(parts[0].features)
    ]
    positions = np.concatenate(rows)
    return Context(cells[positions], np.vstack([part.earlier for part in parts]), features), positions
