"""Splitting a table's rows into train, valid and test: at random, by group, or by time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.ensemble.folds import Units
from tree_assets.ensemble.objective import has_target
from tree_assets.ensemble.options import Loss, Splitting
from tree_assets.ensemble.target import choose_loss, exposure_column, read_target
from tree_assets.frames.categorical import factorized
from tree_assets.frames.columns import require_columns
from tree_assets.schema.entities import count_entities, entity_codes
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.times import DAY, MIN_DAYS, Datetime
from tree_assets.schema.table import Schema

PARTS = ("train", "valid", "test", "unused")
TRAIN, VALID, TEST, UNUSED = range(4)


@dataclass(frozen=True)
class Splits:
    parts: Array  # uint8 (rows,): positions in PARTS
    units: Array  # (rows,): the number of a row's date, in order, or of its group. Empty for a random split
    loss: Loss
    warnings: list[str]
    horizon: int | None = None  # set if the units are dates

    @property
    def training_units(self) -> Units | None:
        return Units(self.units[self.rows(TRAIN)], self.horizon) if len(self.units) else None

    def rows(self, part: int) -> np.ndarray:
        return np.flatnonzero(self.parts == part)

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(PARTS, np.bincount(self.parts, minlength=len(PARTS)).tolist(), strict=True))


def split_rows(frame: pd.DataFrame, schema: Schema, target: str, options: Splitting) -> Splits:
    """Assign each row to a part. Rows without a target, or of a class too rare to learn, are unused."""
    for role, name in {"The target": target, "`time`": options.time, "`group`": options.group}.items():
        require_columns(filter(None, [name]), frame.columns, role)
    is_one_date = bool(options.time) and frame[options.time].nunique() == 1
    if is_one_date:  # There is no later date to test on, as when all customers are asked about on one day.
        options = options.model_copy(update={"time": None})
    loss = choose_loss(frame, schema, target, options)
    y = read_target(frame, schema, target, loss)
    exposure = exposure_column(schema, options.exposure, loss, target)
    is_exposed = exposure.to_numbers(frame[exposure.name]) > 0 if exposure else np.ones(len(y), bool)
    labelled = has_target(y, loss) & is_exposed
    classes = factorized(y)[0] if loss == "log_loss" else np.zeros(len(y), int)

    rng, units = stream(options.random_state, "split"), np.zeros(0, int)
    if options.time:
        parts, units = _by_time(frame[options.time], schema, labelled, options)
    elif options.group:
        parts, units = _by_group(frame[options.group], labelled, options.split, rng)
    elif schema.has_histories:
        parts, units = _by_group(pd.Series(entity_codes(frame, schema)), labelled, options.split, rng)
    else:
        parts = _at_random(np.where(labelled, classes, -1), options.split, rng)
    parts = np.where(labelled, parts, UNUSED).astype(np.uint8)
    rare = in_rare_class(classes, entity_codes(frame, schema), parts == TRAIN, options.min_category_count)
    parts[rare] = UNUSED

    counted = "entities in training" if schema.entity else "training rows"
    left_out = {
        f"they have no {target!r}": ~labelled & is_exposed,
        f"their {options.exposure!r} is not above 0": ~is_exposed,
        f"they have no {options.time!r}": units < 0,
        f"their class has fewer {counted} than min_category_count, {options.min_category_count}": rare,
    }
    warnings = [f"Rows left out because {why}: {rows.sum():,}." for why, rows in left_out.items() if rows.any()]
    if is_one_date:
        warnings.append("All rows have one date, so the test rows are not later than the training rows.")
    elif not (options.time or options.group or schema.has_histories):
        warnings += _random_split_warnings(schema, target)
    splits = Splits(parts, units, loss, warnings, options.horizon if options.time else None)
    _refuse_empty_part(splits, target)
    return splits


def _at_random(strata: np.ndarray, fractions: tuple, rng: np.random.Generator) -> np.ndarray:
    """A stratified split: each part gets the same mix of classes."""
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    parts = np.empty(len(strata), int)
    for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        parts[rows] = _by_fraction(np.ones(len(rows)), fractions)
    return parts


def _by_group(
    values: pd.Series, labelled: np.ndarray, fractions: tuple, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    groups, names = factorized(values)
    # A row with no group is a group by itself.
    groups = np.where(groups < 0, len(names) + np.cumsum(groups < 0) - 1, groups)
    groups = rng.permutation(groups.max() + 1)[groups]
    return _by_fraction(np.bincount(groups, labelled), fractions, end_in_test=True)[groups], groups


def _by_time(
    values: pd.Series, schema: Schema, labelled: np.ndarray, options: Splitting
) -> tuple[np.ndarray, np.ndarray]:
    column = schema.column(str(values.name))
    if not isinstance(column, Measured):
        raise TreeAssetsError(
            f"`time` names {column.name!r}, which is of kind {column.kind} and has no order. "
            "Give it kind: date and its format under `columns`."
        )
    units, dates, starts = number_dates(values, column, [start for start in options.split if isinstance(start, str)])
    if list(starts) != sorted(starts):
        raise TreeAssetsError("`split` gives the first date of valid, then the first of test. Put them in order.")
    if len(starts):
        parts = np.searchsorted(starts, dates, side="right")
    else:
        parts = _by_fraction(np.bincount(units + 1, labelled)[1:], options.split, end_in_test=True)
    # A label that looks `horizon` dates ahead has seen the next part.
    for boundary in np.searchsorted(parts, [VALID, TEST]):
        parts[max(boundary - options.horizon, 0) : boundary] = UNUSED
    return np.append(parts, UNUSED)[units], units


def number_dates(
    values: pd.Series, column: Measured, given_dates: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Number the distinct dates in order.

    Returns the position of each row's date (-1 if it is missing), the distinct dates as numbers, and `given_dates` as
    numbers.
    """
    moments = np.concatenate([column.to_numbers(values), list(map(column.number_of, given_dates))])
    if isinstance(column, Datetime):
        days = np.floor(column.wall_clock(moments) / DAY)
        moments = days if pd.Series(days).nunique() >= MIN_DAYS else moments
    units, dates = pd.factorize(moments[: len(values)], sort=True)
    return units, dates, moments[len(values) :]


def _by_fraction(sizes: np.ndarray, fractions: tuple, end_in_test: bool = False) -> np.ndarray:
    """Cut a sequence of groups of these sizes at the cumulative fractions. The first group always trains."""
    middles = (sizes.cumsum() - sizes / 2) / max(sizes.sum(), 1)
    parts = np.searchsorted(np.cumsum(fractions)[:2] / sum(fractions), middles)
    filled = np.flatnonzero(sizes)
    if end_in_test:
        parts[filled[-1:]] = TEST
    parts[filled[:1]] = TRAIN
    return parts


def in_rare_class(classes: np.ndarray, entities: np.ndarray, training: np.ndarray, min_count: int) -> np.ndarray:
    """Mask the training rows of classes that are too rare for a saved model to name, if two classes would be left."""
    common = np.flatnonzero(count_entities(classes[training], entities[training]) >= min_count)
    return training & ~np.isin(classes, common) & (len(common) >= 2)


def _random_split_warnings(schema: Schema, target: str) -> Iterator[str]:
    if dated := [name for name in schema.of_kind("date", "datetime") if name != target]:
        yield (
            f"The rows were split at random, though {dated[0]!r} holds dates. If you will predict later rows, "
            "these figures may be too good: name the column with `time`."
        )
    if schema.entity:
        yield (
            f"The rows were split at random, though the key {schema.entity[0]!r} repeats. "
            "If you will predict for new keys, these figures may be too good: name the column with `group`."
        )


def _refuse_empty_part(splits: Splits, target: str) -> None:
    for part in ("train", "test"):
        if not splits.counts[part]:
            found = ", ".join(f"{count:,} {name}" for name, count in splits.counts.items())
            raise TreeAssetsError(
                f"No row with a value of {target!r} is left to {part} on ({found}). "
                "Give more rows, dates or groups, or change `split` or `horizon`."
            )
