"""How the histories of the copy unfold beside the real ones: their lengths, gaps, transitions and autocorrelation.

The rows of one history are not independent, so each standard error counts histories.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from tree_assets.frames.dtypes import unboxed
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import Estimate, kolmogorov_moments, total_variation
from tree_assets.quality.histories import MAX_ROWS, Histories
from tree_assets.quality.measures import Dynamic, Example
from tree_assets.schema.entities import entity_codes
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.table import Schema

MAX_HISTORIES = 5_000  # of each side
EXAMPLES, EXAMPLE_ROWS, EXAMPLE_COLUMNS = 3, 8, 20
_MAX_CATEGORIES = 12  # The rarer ones count as one.
_STRETCH_ROWS = 10
_DIGITS = 6  # of a gap, so that equal gaps tie


def compare_dynamics(encoder: OrdinalEncoder, schema: Schema, real: Histories, copy: Histories) -> list[Dynamic]:
    """Compare the lengths, the gaps in time, and how each column follows from the row before."""
    dynamics = [_distributions("length", "", [real.lengths, copy.lengths], [len(real), len(copy)])]
    counts = [int((side.lengths > 1).sum()) for side in (real, copy)]
    if min(counts):
        dynamics += _steps(encoder, schema, [real.steps(), copy.steps()], counts)
    return dynamics


def compare_series(encoder: OrdinalEncoder, schema: Schema, real: pd.DataFrame, copy: pd.DataFrame) -> list[Dynamic]:
    """The same for a single series, over the rows that both have. Its stretches count as histories."""
    rows, pairs = min(len(real), len(copy), MAX_HISTORIES * _STRETCH_ROWS), []
    for side in (real, copy):
        order = np.lexsort([schema.column(name).to_numbers(side[name]) for name in reversed(schema.order_by)])
        encoded = encoder.transform(side.iloc[order[:rows]])
        pairs.append((encoded[:-1], encoded[1:]))
    return list(_steps(encoder, schema, pairs, [rows // _STRETCH_ROWS] * 2)) if rows >= _STRETCH_ROWS else []


def examples(batch: pd.DataFrame, schema: Schema) -> list[Example]:
    """The first few synthetic histories that have more than one row."""
    entities, names = entity_codes(batch, schema), list(dict.fromkeys([*schema.order_by, *schema.names]))
    columns = [schema.column(name) for name in names if name not in schema.entity][:EXAMPLE_COLUMNS]
    chosen = np.flatnonzero(np.bincount(entities) > 1)[:EXAMPLES]
    return [_example(batch[entities == entity], columns) for entity in chosen]


def _example(history: pd.DataFrame, columns: list[Column]) -> Example:
    rows = history.head(MAX_ROWS)
    cells = {column.name: unboxed(column.formatted(rows[column.name])) for column in columns}
    texts = {name: values.astype("str").fillna("").tolist() for name, values in cells.items()}
    fixed = {name: values[0] for name, values in texts.items() if len(set(values)) == 1}
    numbers = [column for column in columns if isinstance(column, Measured) and column.name not in fixed]
    return Example(
        len(history),
        fixed,
        {name: values[:EXAMPLE_ROWS] for name, values in texts.items() if name not in fixed},
        {column.name: column.to_numbers(rows[column.name]) for column in numbers},
    )


def _steps(
    encoder: OrdinalEncoder, schema: Schema, sides: list[tuple[np.ndarray, np.ndarray]], counts: list[int]
) -> Iterator[Dynamic]:
    for index, column in enumerate(encoder.columns):
        pairs = [np.array([before[:, index], after[:, index]]) for before, after in sides]
        if not isinstance(column, Measured):
            yield _transitions(column.name, pairs, counts)
            continue
        pairs = [pair[:, ~np.isnan(pair).any(axis=0)] for pair in pairs]
        if [column.name] == schema.order_by[:1] and all(pair.size for pair in pairs):
            gaps = [((after - before) / column.rule_unit).round(_DIGITS) for before, after in pairs]
            yield _distributions("gap", column.name, gaps, counts)
        elif all(pair.size and np.ptp(pair, axis=1).all() for pair in pairs):
            yield _autocorrelation(column.name, pairs, counts)


def _distributions(measure: str, column: str, sides: list[np.ndarray], counts: list[int]) -> Dynamic:
    """Compare two samples by their medians and by the Kolmogorov-Smirnov distance."""
    error, bias = kolmogorov_moments(*counts)
    with np.errstate(divide="ignore"):  # Its p-value, which is not used, fails for samples of one.
        distance = Estimate(float(ks_2samp(*sides, method="asymp").statistic), error, bias=bias)
    return Dynamic(measure, column, float(np.median(sides[0])), float(np.median(sides[1])), distance)


def _transitions(column: str, pairs: list[np.ndarray], counts: list[int]) -> Dynamic:
    """How often a category repeats, and the total variation distance between the pairs of consecutive categories."""
    size = _MAX_CATEGORIES + 2
    codes = [np.nan_to_num(np.minimum(pair, _MAX_CATEGORIES), nan=size - 1).astype(int) for pair in pairs]
    tables = [
        np.bincount(before * size + after, minlength=size**2) * count / len(before)
        for (before, after), count in zip(codes, counts, strict=True)
    ]
    distance, error, bias = map(float, total_variation(*tables))
    real, copy = (float(np.equal(*np.nan_to_num(pair, nan=-1)).mean()) for pair in pairs)
    return Dynamic("transitions", column, real, copy, Estimate(distance, error, bias=bias))


def _autocorrelation(column: str, pairs: list[np.ndarray], counts: list[int]) -> Dynamic:
    """Spearman's correlation of a number with its value in the next row."""
    real, copy = (float(pd.DataFrame(pair.T).corr("spearman").iloc[0, 1]) for pair in pairs)
    error = np.hypot((1 - real**2) / np.sqrt(counts[0]), (1 - copy**2) / np.sqrt(counts[1]))
    return Dynamic("autocorrelation", column, real, copy, Estimate(abs(real - copy), float(error)))
