"""The generator of a single time series.

The times come from a `Timeline`. The other columns are drawn row after row, as a history's are, given the time, the row
before and a `Forecast` of each number. A long series is cut into stretches, which are drawn side by side.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Never, Self

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.sample import FEW_VALUES
from tree_assets.constraints.enforcement.timeline import Timeline
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.frames.columns import with_text_labels
from tree_assets.generators.autoregressive.conditional.calendar import calendar_features
from tree_assets.generators.autoregressive.conditional.features import Feature
from tree_assets.generators.autoregressive.conditional.rows import Context, RowModel, fit_row_model, running_fields
from tree_assets.generators.autoregressive.generator import MAX_CELLS, MAX_ROWS, MIN_ROWS
from tree_assets.generators.options import Settings
from tree_assets.generators.protocol import Request, TrainingRows
from tree_assets.generators.series.forecast import Forecast
from tree_assets.generators.steering import Balance, Given, Influence
from tree_assets.learning.codec import Codec, fit_codec
from tree_assets.learning.fields import NumberField
from tree_assets.learning.regrouping import regroup
from tree_assets.schema.entities import entity_codes
from tree_assets.schema.options import ColumnOptions
from tree_assets.schema.table import Schema

MIN_SERIES_ROWS = 30
_STRETCH_ROWS, _WARM_UP_ROWS = 500, 30  # Each stretch starts with rows that are thrown away.
_CELLS_AT_ONCE = 4_000_000
_MAX_STRAY = 0.02  # of the rows may lack a time, or repeat one
_RETRIES = 4


@dataclass(frozen=True)
class SeriesGenerator:
    """A `RootGenerator` whose rows come in order, each time once. It cannot be steered.

    Attributes
    ----------
    codec : Codec
        Its last column fields hold the forecasts.
    timeline : Timeline
    forecasts : dict of int to Forecast
        By the field of each number.
    end, year : int
        The slot near which the real rows end, and the slots in their last year. Later rows repeat that year's levels.
    model : RowModel, optional
        A series of nothing but times has none.
    is_unbroken : bool
        Whether it has a running total, so that all its rows are one stretch.
    """

    codec: Codec
    timeline: Timeline
    forecasts: dict[int, Forecast]
    end: int
    year: int
    model: RowModel | None = None
    is_unbroken: bool = False
    kind: Literal["series"] = "series"

    @classmethod
    def fit(
        cls,
        rows: TrainingRows,
        settings: Settings,
        seed: int,
        workers: Workers,
        threads: int = 1,
        held_out: np.ndarray | None = None,
    ) -> Self:
        """Fit it. Of the rows in the mask `held_out` it reads only the times, so that they leave no gaps."""
        min_count, schema, rng = settings.encoding.min_category_count, rows.schema, stream(seed, "series")
        order, times = _in_order(frame := with_text_labels(rows.frame), schema)
        frame, is_learnt = frame.iloc[order], np.ones(len(order), bool) if held_out is None else ~held_out[order]
        codec = fit_codec(frame[is_learnt], schema, min_count)
        unique_sets = [found for found in codec.unique_sets if set(schema.order_by) <= set(found.rule.names)]
        # What the time decides, such as its year, goes on with it past the end.
        constraints = [
            replace(found, limits={}) if found.kind == "equation" and set(found.names) & set(schema.order_by) else found
            for found in codec.constraints
        ]
        codec = replace(codec, constraints=constraints, uniques=[], unique_sets=unique_sets)
        timeline, slots = Timeline.fit(schema.column(schema.order_by[0]), times, min_count)  # type: ignore[arg-type]
        cells = np.where(is_learnt[:, None], codec.encode(frame), np.nan)
        entities = rng.permutation(len(frame))[entity_codes(frame, schema)]
        drawn = [i for i, field in enumerate(codec.column_fields) if field.column not in schema.order_by]
        drawn.sort(key=lambda index: (codec.fields[index].column == rows.target, *_stage(cells[:, index])))
        numbers = [index for index in drawn if isinstance(codec.fields[index], NumberField)]
        forecasts = {index: Forecast.fit(cells[:, index], slots, entities, min_count) for index in numbers}
        end, year = timeline.rows + round(timeline.spare[-1]), 0
        if timeline.column.kind in ("date", "datetime") and np.ptp(times[:, 0]) >= (
            days := 365 * timeline.column.rule_unit
        ):
            year = int(slots[-1] - slots[np.searchsorted(times[:, 0], times[-1, 0] - days)])
        generator = cls(_with_forecast_fields(codec, numbers), timeline, forecasts, end, year)
        chosen = rng.permutation(np.flatnonzero(is_learnt[1:] & is_learnt[:-1]) + 1)
        chosen = chosen[: int(np.clip(MAX_CELLS // max(len(drawn), 1), MIN_ROWS, MAX_ROWS))]
        if not drawn:
            return generator
        if len(chosen) < MIN_SERIES_ROWS // 3:
            raise TreeAssetsError("Too few rows in a row are left to learn a series from. Lower `holdout`.")
        cells = np.insert(cells, [len(codec.column_fields)] * len(numbers), np.nan, axis=1)
        context = generator._real_context(cells, slots, chosen)
        model = fit_row_model(generator.codec, drawn, context, entities[chosen], {}, min_count, seed, workers)
        return replace(generator, model=model, is_unbroken=bool(running_fields(model)))

    @property
    def schema(self) -> Schema:
        return self.codec.schema

    def with_schema(self, schema: Schema) -> Self:
        return replace(self, codec=replace(self.codec, schema=schema))

    def stream(
        self, rows: int, seed: int, workers: Workers, given: Given, balance: Balance, influence: Influence | None = None
    ) -> Iterator[pd.DataFrame]:
        if given is not None or balance is not None:
            _refuse("given or balanced")
        slots = self.timeline.consecutive(rows, stream(seed, "times"))
        if np.isnan(self.timeline.times(slots[-1:])).any():
            raise TreeAssetsError(
                f"Column {self.timeline.column.name!r} has no room for {rows:,} times up to its max. "
                "Ask for fewer rows, or widen the limit."
            )
        return self._batches(slots, seed)

    def draw(self, request: Request) -> pd.DataFrame:
        _refuse("drawn again where they break a rule across rows")

    def comparable_rows(self, frame: pd.DataFrame, given: Given, balance: Balance, seed: int) -> pd.DataFrame:
        _refuse("given or balanced")

    def impute(self, frame: pd.DataFrame, seed: int, workers: Workers, point: bool = False) -> pd.DataFrame:
        _refuse("imputed")

    def distorted_columns(self, frame: pd.DataFrame, seed: int) -> dict[str, float]:
        return {}

    def _batches(self, slots: np.ndarray, seed: int) -> Iterator[pd.DataFrame]:
        codec, counts = self.codec, Counter[str]()
        size = max(len(slots), 1) if self.is_unbroken else max(_CELLS_AT_ONCE // len(codec.fields), _STRETCH_ROWS)
        for start in range(0, max(len(slots), 1), size):
            rng, cells = stream(seed, "draw", start), self._timed(slots[start : start + size])
            if self.model and len(cells):
                cells = self._draw_cells(self.model, slots, start, len(cells), rng)
            cells, groups = regroup(codec, cells, rng, counts, range(len(codec.column_fields)))
            yield codec.decode(cells, seed, start, len(slots), groups).set_axis(
                pd.RangeIndex(start, start + len(cells))
            )

    def _draw_cells(
        self, model: RowModel, slots: np.ndarray, start: int, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw so many rows from `start` on, one of each stretch at a time."""
        stretches = 1 if self.is_unbroken else -(-count // _STRETCH_ROWS)
        length, warm_up = -(-count // stretches), 0 if self.is_unbroken else _WARM_UP_ROWS
        rows = (start + np.arange(-warm_up, length)[:, None] + length * np.arange(stretches)).clip(0, len(slots) - 1)
        cells = self._timed(slots[rows].ravel()).reshape(*rows.shape, -1)
        expected, gaps = self._expected(slots[rows]), slots[rows] - slots[(rows - 1).clip(0)]
        deviations = np.zeros((self._reach + len(rows), *expected.shape[1:]))
        last = self.codec.unobserved(stretches)
        for place, (index, forecast) in enumerate(self.forecasts.items()):
            last[:, index] = self.codec.fields[index].rounded(forecast.nearest(expected[0, :, place]))  # type: ignore[attr-defined]
        previous = last
        for step, now in enumerate(rows):
            before = deviations[step : step + self._reach][::-1]
            context = self._context(cells[step], slots[now], gaps[step], expected[step], before, last, previous)
            cells[step] = previous = _sample(model, context, rng)
            last = np.where(np.isnan(previous), last, previous)
            latest = previous[:, list(self.forecasts)] - expected[step]
            deviations[self._reach + step] = np.where(np.isnan(latest), before[0], latest)
        return cells[warm_up:].swapaxes(0, 1).reshape(-1, cells.shape[2])[:count]

    def _real_context(self, cells: np.ndarray, slots: np.ndarray, chosen: np.ndarray) -> Context:
        """The context of the `chosen` rows, as `_draw_cells` would have built it."""
        expected, last = self._expected(slots), pd.DataFrame(cells).ffill().to_numpy()[chosen - 1]
        deviations = pd.DataFrame(cells[:, list(self.forecasts)] - expected).ffill().fillna(0).to_numpy()
        lags = {lag for forecast in self.forecasts.values() for lag in forecast.lags}
        before = {lag - 1: deviations[(chosen - lag).clip(0)] * (chosen >= lag)[:, None] for lag in lags}
        gaps = slots[chosen] - slots[chosen - 1]
        return self._context(cells[chosen], slots[chosen], gaps, expected[chosen], before, last, cells[chosen - 1])

    def _context(
        self,
        cells: np.ndarray,
        slots: np.ndarray,
        gaps: np.ndarray,
        expected: np.ndarray,
        before: np.ndarray | dict[int, np.ndarray],
        last: np.ndarray,
        previous: np.ndarray,
    ) -> Context:
        """`before[k]` has the deviations from what was `expected`, k + 1 rows earlier, as (rows, numbers)."""
        features = [Feature(self._positions(slots).astype(float)), Feature(gaps.clip(1).astype(float))]
        features += calendar_features(self.timeline.column, self.timeline.times(slots)[:, 0])
        cells, first = cells.copy(), len(self.codec.column_fields) - len(self.forecasts)
        for place, (index, forecast) in enumerate(self.forecasts.items()):
            lagged = np.array([before[lag - 1][:, place] for lag in forecast.lags])
            predicted = np.clip(expected[:, place] + forecast.weights @ lagged, *forecast.limits)
            cells[:, first + place] = predicted if forecast.is_anchor else np.nan
            features += [] if forecast.is_anchor else [Feature(predicted)]
            features += map(Feature, [predicted - last[:, index], expected[:, place], lagged[0]])
            if self.codec.fields[index].missing:
                features.append(Feature(np.isnan(previous[:, index]).astype(float)))
        return Context(cells, last, features)

    def _timed(self, slots: np.ndarray) -> np.ndarray:
        """The cells of rows of which only the times are known."""
        cells = self.codec.unobserved(len(slots))
        cells[:, self.codec.fields_of(self.schema.order_by)] = self.timeline.times(slots)
        return cells

    def _positions(self, slots: np.ndarray) -> np.ndarray:
        """The slots, with those past the end moved back into the last year."""
        return np.where(slots > self.end, self.end - (self.end - slots) % (self.year or 1), slots)

    def _expected(self, slots: np.ndarray) -> np.ndarray:
        """What level and season give each number, along a last axis."""
        expected = [forecast.expected(slots, self._positions(slots)) for forecast in self.forecasts.values()]
        return np.stack(expected, axis=-1) if expected else np.empty((*slots.shape, 0))

    @cached_property
    def _reach(self) -> int:
        return max((forecast.lags[-1] for forecast in self.forecasts.values()), default=1)


def _stage(cells: np.ndarray) -> tuple[bool, float]:
    """Columns of few values are drawn first. Of the others, a running total comes after what it adds up."""
    ranks = pd.Series(cells).rank()
    return ranks.nunique() > FEW_VALUES, -float(np.nan_to_num(ranks.diff().abs().mean()))


def _with_forecast_fields(codec: Codec, numbers: list[int]) -> Codec:
    """Add a field for each number's forecast. It is given, so the number can be drawn as a change from it."""
    fields = [field for index in numbers if isinstance(field := codec.fields[index], NumberField)]
    unlimited = (replace(field.source, declared=ColumnOptions()) for field in fields)
    forecasts = [
        NumberField(column=f"(forecast of {column.name})", source=column, bounds=(0, 0), negative=True)
        for column in unlimited
    ]
    return replace(codec, column_fields=[*codec.column_fields, *forecasts])


def _sample(model: RowModel, context: Context, rng: np.random.Generator) -> np.ndarray:
    """Draw each row until it obeys the rules, since no time may be left out."""
    cells, pending = context.cells.copy(), np.arange(len(context.cells))
    for _ in range(_RETRIES):
        cells[pending], is_valid = model.sample(
            context.take(pending),
            lambda _, link, known, features: link.conditional.sample(known, features, rng),
            lambda rows, _: np.ones(len(rows), bool),
            rng,
        )
        if not len(pending := pending[~is_valid]):
            return cells
    raise TreeAssetsError("At some time of the series, no row obeys the rules. Loosen them, or ask for fewer rows.")


def _in_order(frame: pd.DataFrame, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the rows by time, and their times. Raise `TreeAssetsError` unless they are one series."""
    names, remedy = schema.order_by, "If it holds several, name the column that tells them apart with `entity`."
    subject = "`order_by` without `entity` says that the table is one series, which has each time once"
    times = pd.DataFrame({name: schema.column(name).to_numbers(frame[name]) for name in names})
    times = times.dropna().drop_duplicates().sort_values(names)
    if (stray := len(frame) - len(times)) > _MAX_STRAY * len(frame):
        raise TreeAssetsError(f"{subject}, but {stray:,} of its {len(frame):,} rows repeat or lack one. {remedy}")
    if len(times) < MIN_SERIES_ROWS:
        raise TreeAssetsError(f"A series needs {MIN_SERIES_ROWS} rows, and this has {len(times)}. Remove `order_by`.")
    if names[1:] and (names[2:] or times[names[0]].nunique() < 2 or times[names[1]].nunique() > len(times) / 2):
        raise TreeAssetsError(
            "The `order_by` of a series is one column, or a pair such as [year, month]. Join them into a date."
        )
    sets = {f"{column.name}: unique": [column.name] for column in schema.modelled if column.declared.unique}
    for text, unique in (sets | {rule.text: rule.names for rule in schema.unique_sets}).items():
        if not set(names) <= set(unique):
            raise TreeAssetsError(f"`{text}` cannot be kept in a series. Give the column `kind: id`, or remove it.")
    return times.index.to_numpy(), times.to_numpy()


def _refuse(action: str) -> Never:
    raise TreeAssetsError(
        f"Each row of a series follows from those before it, so its cells cannot be {action}. "
        "Fit a model without `order_by` for that."
    )
