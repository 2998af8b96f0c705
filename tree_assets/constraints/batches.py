"""Validating a source a batch at a time, with the same verdict as `validate` gives on all of it."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from tree_assets.constraints.validate import (
    cells_taken_as_empty,
    describe_empty_cells,
    dropped_notes,
    unique_rules,
)
from tree_assets.constraints.violations import Violation, counted_rows, find_violations, valid_rows
from tree_assets.schema.table import Schema


def validate_batches(
    batches: Iterable[pd.DataFrame], schema: Schema, max_bad_rows: float
) -> tuple[np.ndarray, list[str]]:
    """A mask of the valid rows, and notes. Raises `BrokenRulesError` if the others exceed `max_bad_rows`.

    It holds a byte for each row, and eight more for each rule of uniqueness.
    """
    unique = unique_rules(schema)
    hashes: dict[str, list[np.ndarray]] = {text: [] for text in unique}
    first: dict[str, tuple[Violation, pd.DataFrame, int]] = {}  # of each rule: a violation, its cells, and their start
    broken, emptied = Counter[str](), Counter[str]()
    masks, words, start = [], dict[str, str | None](), 0
    for batch in batches:
        violations = [violation for violation in find_violations(batch, schema) if violation.rule not in unique]
        masks.append(valid_rows(violations, len(batch)))
        for violation in violations:
            broken[violation.rule] += len(violation.rows)
            first.setdefault(violation.rule, (violation, batch[violation.columns].copy(), start))
        for column, count, word in cells_taken_as_empty(batch, schema, masks[-1]):
            emptied[column.name] += count
            words.setdefault(column.name, word)
        for text, rule in unique.items():
            hashes[text].append(rule.hashes(batch))
        start += len(batch)
    valid = np.concatenate(masks)
    reasons = [violation.describe(cells, start, broken[rule]) for rule, (violation, cells, start) in first.items()]
    for text in unique:
        if len(rows := _repeating_rows(np.concatenate(hashes.pop(text)))):
            valid[rows] = False
            reasons.append(f"`{text}` fails in {counted_rows(len(rows))} (row {rows[0] + 1} repeats an earlier one)")
    notes = [
        describe_empty_cells(column, emptied[column.name], words[column.name])
        for column in schema.measured
        if column.name in words
    ]
    return valid, notes + dropped_notes(valid, reasons, max_bad_rows)


def _repeating_rows(hashes: np.ndarray) -> np.ndarray:
    """The positions of all but the first of each hash. A hash table would take several times the memory."""
    order = np.argsort(hashes, kind="stable")
    hashes.sort()
    return np.sort(order[1:][hashes[1:] == hashes[:-1]])
