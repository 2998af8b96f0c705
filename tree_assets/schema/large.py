"""A source that is too large for memory. Its schema is fitted to a sample, and then made to avoid every real value."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.fake.checksums import CheckedKeys
from tree_assets.fake.networks import IpAddresses
from tree_assets.fake.repeats import Repeats
from tree_assets.frames.categorical import sorted_hashes, text_hashes
from tree_assets.frames.columns import ReadColumns
from tree_assets.frames.dtypes import unboxed
from tree_assets.schema.kinds.avoidance import RealValues, Rows
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.invented import Id, Invented, fit_key_form
from tree_assets.schema.kinds.text import Label
from tree_assets.schema.table import Schema

SAMPLE_CELLS = 12_500_000  # The synthesizer trains on this many cells, less the holdout.
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 25_000, 625_000
_MAX_COUNTED = 10_000_000  # cells, whose repeats are counted. In the order of their hashes, the first are a sample.

ColumnBatches = Callable[[], Iterable[pd.Series]]


def sample_masks(
    batches: Iterable[pd.DataFrame], rows: int, entity: list[str], cells: int = SAMPLE_CELLS
) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
    """Each batch, and a mask of its rows that are in the sample. An entity's rows are in it together or not at all."""
    rng = stream(0, "sample")
    for batch in batches:
        fraction = np.clip(cells // batch.shape[1], MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS) / rows
        draws = rng.random(len(batch))
        if keys := [name for name in entity if name in batch]:
            hashes = pd.util.hash_pandas_object(pd.DataFrame({name: text_hashes(batch[name]) for name in keys}), False)
            draws = np.where(batch[keys].isna().all(axis=1), draws, hashes.to_numpy() / 2.0**64)
        yield batch, draws < fraction


def avoiding_all(schema: Schema, sample: pd.DataFrame, read_column: Callable[[str], Iterable[pd.Series]]) -> Schema:
    """Refit the invented columns to the whole source, so that they avoid all its values and repeat as those do."""
    columns = [_refitted(column, sample[column.name], partial(read_column, column.name)) for column in schema.columns]
    text_columns = [column for column in schema.kept if column.dtype.is_text or column.kind == "phone"]

    def batches() -> Iterator[Rows]:
        for parts in zip(*(read_column(column.name) for column in text_columns), strict=True):
            yield (
                text_columns,
                pd.DataFrame({column.name: part for column, part in zip(text_columns, parts, strict=True)}),
            )

    real = RealValues(batches)
    return replace(schema, columns=columns).avoiding(real, real.people_for(schema.columns, sample))


def with_all_keys(schema: Schema, sample: pd.DataFrame, read: ReadColumns, known: dict[str, Id]) -> Schema:
    """Refit the invented keys of a fitted schema to the whole source. `known` keeps them, for its other schemas."""

    def refitted(column: Any) -> Any:
        if isinstance(column, Label):
            return replace(column, rare=refitted(column.rare))
        if not isinstance(column, Id):
            return column
        if (name := column.name) not in known:
            known[name] = _refitted(column, sample[name], lambda: (batch[name] for batch in read([name])))
        repeats = column.repeats if column.parent or column.declared.unique else known[name].repeats
        return replace(column, form=known[name].form, repeats=repeats)

    return replace(schema, columns=list(map(refitted, schema.columns)))


def _refitted(column: Column, sample: pd.Series, read: ColumnBatches) -> Any:
    if isinstance(column, Label) and isinstance(column.rare, Id):
        return replace(column, rare=_refitted(column.rare, sample, read))
    if not isinstance(column, Invented):
        return column

    def batches() -> Iterator[pd.Series]:
        return (unboxed(series).dropna() for series in read())

    sample = unboxed(sample).dropna()
    column = column if column.declared.unique else replace(column, repeats=_repeats(batches))
    match column:
        case Id(form=CheckedKeys(checksum=checksum)):
            return replace(column, form=CheckedKeys.fit(sample.astype("str"), checksum, batches))
        case Id(form=IpAddresses()):
            return replace(column, form=IpAddresses.fit(sample.astype("str"), batches()))
        case Id():
            return replace(column, form=fit_key_form(column.name, sample, batches()))
    return column


def _repeats(batches: ColumnBatches) -> Repeats:
    hashes = sorted_hashes(map(text_hashes, batches()))[:_MAX_COUNTED]
    return Repeats.of_sizes(np.diff(np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1], True])))
