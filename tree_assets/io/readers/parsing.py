"""Parsing a table of text into one frame if it fits in memory, or else into batches that are parsed consistently."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np
import pandas as pd

from tree_assets.frames.columns import FORMATS, NOTES, SEPARATOR
from tree_assets.frames.limits import batch_rows, is_large
from tree_assets.io.readers.cells import Cells, TextTable, stacked
from tree_assets.io.readers.totals import find_totals, mentions_total
from tree_assets.io.readers.type_inference import (
    Parsed,
    correct_typos,
    is_filled,
    parse_columns,
    parse_like,
    serial_date_notes,
)
from tree_assets.io.spool import Spool
from tree_assets.schema.options import ColumnOptions

_SAMPLE_CELLS = 1_000  # for each column
_MISFITS = 50  # the number of unparsed cells that join a column's sample after each pass
_MAX_PASSES = 3  # A column that still has misfits after this many passes stays text.


def parse_table(
    table: TextTable, declared: dict[str, ColumnOptions], scratch: Path | None, may_correct: bool
) -> Iterator[pd.DataFrame]:
    """Parse each column as numbers, dates or booleans where it can be. Typos in labels stay unless `may_correct`."""
    if is_large(table.rows, len(table.names)):
        yield from _in_batches(table, declared, scratch, may_correct)
        return
    parsed = parse_columns(stacked(table.chunks()), declared, table.point)
    totals, notes = find_totals(_frame(parsed))
    if totals:  # Their labels may have kept a column as text.
        parsed.clear()
        cells = {name: column.drop(totals).reset_index(drop=True) for name, column in stacked(table.chunks()).items()}
        parsed = parse_columns(cells, declared, table.point)
    frame = _frame(parsed)
    notes += correct_typos(frame, declared) if may_correct else []
    frame.attrs = _attrs(table, parsed, notes + serial_date_notes(parsed, declared))
    yield frame


def _in_batches(
    table: TextTable, declared: dict[str, ColumnOptions], scratch: Path | None, may_correct: bool
) -> Iterator[pd.DataFrame]:
    """Choose each column's format from a sample. Cells that do not fit it join the sample, and it is chosen again."""
    sample, as_text = _sample(table), set[str]()
    for number in count(1):
        examples = parse_columns(dict(sample), declared, table.point)
        examples |= {name: (pd.Series(dtype="str"), None) for name in as_text}
        misfits: dict[str, list[pd.Series]] = defaultdict(list)
        notes: list[str] = []
        with Spool[pd.DataFrame](scratch) as batches:
            for cells in _batches_of_chunks(table):
                parsed = {name: parse_like(texts, examples[name]) for name, texts in cells.items()}
                for name in (name for name, (_, is_misfit) in parsed.items() if is_misfit.any()):
                    misfits[name].append(cells[name][parsed[name][1]].head(_MISFITS))
                batch = pd.DataFrame({name: values for name, (values, _) in parsed.items()}, copy=False)
                notes += correct_typos(batch, declared) if may_correct else []
                batches.extend([] if misfits else [batch])
            if not misfits:
                is_total = any(mentions_total(values.tail(1)).any() for _, values in batch.items())
                notes += ["Kept the last row, which is labelled like a total. If it is one, remove it."] * is_total
                attrs = _attrs(table, examples, notes + serial_date_notes(examples, declared))
                for batch in batches:
                    batch.attrs = attrs
                    yield batch
                return
        for name, parts in misfits.items():
            sample[name] = pd.concat([pd.concat(parts).head(_MISFITS), sample[name]], ignore_index=True)
        as_text |= set(misfits) if number >= _MAX_PASSES else set()


def _sample(table: TextTable) -> Cells:
    """Sample filled cells of each column from every chunk."""
    rng, per_chunk = np.random.default_rng(0), -(-_SAMPLE_CELLS // len(table.spool))

    def sampled(cells: pd.Series) -> pd.Series:
        positions = np.flatnonzero(is_filled(cells))
        return cells.iloc[rng.choice(positions, min(per_chunk, len(positions)), replace=False)]

    return stacked({name: sampled(cells) for name, cells in chunk.items()} for chunk in table.chunks())


def _batches_of_chunks(table: TextTable) -> Iterator[Cells]:
    chunks, at_once = table.chunks(), max(batch_rows(len(table.names)) * len(table.spool) // table.rows, 1)
    while parts := list(islice(chunks, at_once)):
        yield stacked(parts)


def _frame(parsed: dict[str, Parsed]) -> pd.DataFrame:
    return pd.DataFrame({name: values for name, (values, _) in parsed.items()}, copy=False)


def _attrs(table: TextTable, parsed: dict[str, Parsed], notes: list[str]) -> dict[str, object]:
    formats = {name: format for name, (_, format) in parsed.items() if format}
    return {FORMATS: formats, NOTES: list(dict.fromkeys(table.notes + notes)), SEPARATOR: table.separator}
